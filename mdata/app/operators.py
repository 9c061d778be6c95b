"""Accept and dismiss, as buttons above the grid and in the view of one image."""

from typing import Any

from fiftyone import operators
from fiftyone.operators import types

from mdata.core.errors import MdataError
from mdata.project import Project
from mdata.store.dataset import project_folder
from mdata.store.schema import DRAFTS, SUSPECTS


class _Decide(operators.Operator):
    verb: str
    icon: str

    @property
    def config(self) -> Any:
        return operators.OperatorConfig(name=self.verb, label=f"mdata: {self.verb} suspects or drafts", icon=self.icon)

    def resolve_placement(self, ctx: Any) -> Any:
        if ctx.dataset and project_folder(ctx.dataset.name):
            place = types.Places.SAMPLES_VIEWER_ACTIONS if ctx.current_sample else types.Places.SAMPLES_GRID_ACTIONS
            return types.Placement(place, types.Button(label=self.verb.capitalize(), prompt=False))
        return None

    def execute(self, ctx: Any) -> None:
        folder, ids = project_folder(ctx.dataset.name), _chosen(ctx)
        if folder is None or not ids:
            ctx.ops.notify("Select suspects or drafts, or images that have some.", variant="warning")
            return
        try:
            decided = getattr(Project(folder), self.verb)(ids)
        except MdataError as error:
            ctx.ops.notify(str(error), variant="error")
            return
        ctx.ops.clear_selected_labels()
        ctx.ops.clear_selected_samples()
        ctx.ops.close_sample()  # the App draws an image anew only from the grid
        ctx.ops.reload_dataset()
        ctx.ops.notify(str(decided), variant="success")


class Accept(_Decide):
    verb, icon = "accept", "check"


class Dismiss(_Decide):
    verb, icon = "dismiss", "close"


def _chosen(ctx: Any) -> list[str]:
    """The selected shapes; or else all that the view shows in the open image, or in the selected images."""
    if ctx.selected_labels:
        return [label["label_id"] for label in ctx.selected_labels if label["field"] in (SUSPECTS, DRAFTS)]
    ids, images = [], ctx.view.select([ctx.current_sample] if ctx.current_sample else ctx.selected or [])
    for field in (SUSPECTS, DRAFTS):
        if images.has_field(field):
            ids += [id_ for id_ in images.values(images._get_label_field_path(field, "id")[1], unwind=True) if id_]
    if images.has_field(DRAFTS):  # where the model found nothing, the draft is that the image is empty
        ids += ctx.dataset.select(images.values("id")).match({f"{DRAFTS}.polylines": {"$size": 0}}).values("id")
    return ids


def register(plugin: Any) -> None:
    plugin.register(Accept)
    plugin.register(Dismiss)
