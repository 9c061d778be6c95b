"""The plugin's operators: Accept, Dismiss, Done, Exclude and Include.

In an open image, only the browser knows what is visible, so `scripts/image_buttons.js` sends the ids. In the grid they
act on a selection, once the user has confirmed a list of what will be done.
"""

import os
from collections import Counter
from typing import Any, NamedTuple

from fiftyone import operators
from fiftyone.operators import types

from mdata.core.errors import MdataError
from mdata.core.sample import EXCLUDED
from mdata.core.words import many
from mdata.project import Project
from mdata.store.dataset import project_folder
from mdata.store.schema import DRAFTS, SUSPECTS, TRUTH

_UNDECIDED = SUSPECTS, DRAFTS
_IS_UNFINISHED = {"$or": [{DRAFTS: {"$ne": None}}, {TRUTH: None}]}


class _Selection(NamedTuple):
    ids: list[str]
    lines: list[str]  # that say what they are


class _Decision(operators.Operator):
    method: str  # of Project
    button: str
    title: str
    icon: str
    when_empty: str

    @property
    def config(self) -> Any:
        return operators.OperatorConfig(name=self.method, label=f"mdata: {self.title}", icon=self.icon)

    def selection(self, ctx: Any) -> _Selection:
        raise NotImplementedError

    def apply(self, project: Project, ids: list[str]) -> str:
        """Returns what to tell the user."""
        return str(getattr(project, self.method)(ids))

    def resolve_placement(self, ctx: Any) -> Any:
        if not ctx.dataset or not project_folder(ctx.dataset.name):
            return None
        return types.Placement(types.Places.SAMPLES_GRID_ACTIONS, types.Button(label=self.button, prompt=True))

    def resolve_input(self, ctx: Any) -> Any:
        if "ids" in ctx.params:
            return None
        selection, form = self.selection(ctx), types.Object()
        for number, line in enumerate(selection.lines):
            form.view(f"line_{number}", types.Notice(label=line))
        if not selection.ids:
            form.view("nothing", types.Warning(label=self.when_empty), invalid=True)
        return types.Property(form, view=types.PromptView(label=self.title, submit_button_label=self.button))

    def execute(self, ctx: Any) -> dict[str, Any]:
        in_open_image = "ids" in ctx.params
        ids = ctx.params["ids"] if in_open_image else self.selection(ctx).ids
        if not ids or not (folder := project_folder(ctx.dataset.name)):
            ctx.ops.notify(self.when_empty, variant="warning")
            return {"done": False}
        try:
            outcome = self.apply(Project(folder), ids)
        except MdataError as error:
            ctx.ops.notify(str(error), variant="error")
            return {"done": False}
        ctx.ops.notify(outcome, variant="success")
        if not in_open_image:
            ctx.ops.clear_selected_labels()
            ctx.ops.clear_selected_samples()
            ctx.ops.close_sample()
            ctx.ops.reload_dataset()
        return {"done": True}


class _ShapeDecision(_Decision):
    when_empty = "Select suspects or drafts, or images that show some."

    def resolve_placement(self, ctx: Any) -> Any:
        return super().resolve_placement(ctx) if ctx.dataset and any(map(ctx.view.has_field, _UNDECIDED)) else None

    def selection(self, ctx: Any) -> _Selection:
        """The selected shapes, or else those of the selected images, as far as the view and the sidebar show them."""
        chosen_ids = {label["label_id"] for label in ctx.selected_labels or ()}
        image_ids = {label["sample_id"] for label in ctx.selected_labels or ()} or _selected_images(ctx)
        images = ctx.view.select(image_ids)
        ids, counts = [], Counter[tuple[str, str]]()
        for field in _UNDECIDED:
            if field not in (ctx.active_fields or ()) or not images.has_field(field):
                continue
            paths = [images._get_label_field_path(field, attribute)[1] for attribute in ("id", "label")]
            for id_, caption in zip(*images.values(paths, unwind=True), strict=True):
                if id_ and (id_ in chosen_ids or not chosen_ids):
                    ids.append(id_)
                    counts[field, caption] += 1
        return _Selection(ids, [f"{count} in {field}: {caption}" for (field, caption), count in counts.most_common()])


class Accept(_ShapeDecision):
    method, button, title, icon = "accept", "Accept", "Accept suspects or drafts", "check"


class Dismiss(_ShapeDecision):
    method, button, title, icon = "dismiss", "Dismiss", "Dismiss suspects or drafts", "close"


class Finish(_Decision):
    method, button, title, icon = "finish", "Done", "Confirm images as completely labelled", "done_all"
    when_empty = "Select images that have drafts, or no labels yet."

    def resolve_placement(self, ctx: Any) -> Any:
        return super().resolve_placement(ctx) if ctx.selected and ctx.view.has_field(DRAFTS) else None

    def selection(self, ctx: Any) -> _Selection:
        images = ctx.dataset.select(_selected_images(ctx)).match(_IS_UNFINISHED)
        paths = [images._get_label_field_path(field, "id")[1] for field in (DRAFTS, TRUTH)]
        ids, drafts, labels = images.values(["id", *paths])
        counts = {
            "Images to confirm": len(ids),
            "Drafts that become labels": sum(len(draft_ids or ()) for draft_ids in drafts),
            "Images that are confirmed empty": sum(not any(shapes) for shapes in zip(drafts, labels, strict=True)),
        }
        return _Selection(ids, [f"{what}: {count}" for what, count in counts.items() if count])

    def execute(self, ctx: Any) -> dict[str, Any]:
        next_id = _next_unfinished(ctx)  # first, as the finished image loses its place in the view
        return super().execute(ctx) | {"next_id": next_id}


class _Exclusion(_Decision):
    excludes: bool

    def resolve_placement(self, ctx: Any) -> Any:
        return super().resolve_placement(ctx) if ctx.selected and self.selection(ctx).ids else None

    def selection(self, ctx: Any) -> _Selection:
        """The selected images that are not so already."""
        ids = ctx.dataset.select(_selected_images(ctx)).match_tags(EXCLUDED, bool=not self.excludes).values("id")
        return _Selection(ids, [f"Images to {self.method}: {len(ids)}. Their copies follow them."] if ids else [])

    def apply(self, project: Project, ids: list[str]) -> str:
        tagged = getattr(project, self.method)(images=ids)
        return f"{self.button}d {many(tagged.changed, 'image')}."


class Exclude(_Exclusion):
    method, button, title, icon = "exclude", "Exclude", "Keep images out of training, scores and exports", "block"
    excludes, when_empty = True, "Select images that are not excluded yet."


class Include(_Exclusion):
    method, button, title, icon = "include", "Include", "Use excluded images again", "undo"
    excludes, when_empty = False, "Select excluded images."


def _selected_images(ctx: Any) -> list[str]:
    """None while an image is open, which hides the grid's selection."""
    return [] if ctx.current_sample else list(ctx.selected or ())


def _next_unfinished(ctx: Any) -> str | None:
    """The drafted or unlabelled image that follows the open one in the view, going round at its end."""
    if not ctx.current_sample or not ctx.view.has_field(DRAFTS):
        return None
    ids = ctx.view.match(_IS_UNFINISHED).values("id")
    place = ids.index(ctx.current_sample) if ctx.current_sample in ids else len(ids)
    return next(iter(ids[place + 1 :] + ids[:place]), None)


def register(plugin: Any) -> None:
    if os.environ.get("FIFTYONE_SERVER"):  # which the user may have started without mdata
        from mdata.app.edit_guard import guard_edits
        from mdata.app.view_guard import guard_views

        guard_edits()
        guard_views()
    for operator in (Accept, Dismiss, Finish, Exclude, Include):
        plugin.register(operator)
