"""The App's colours, sidebar and pictures. What the user has set there stays."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

from mdata.core.sample import DECISIONS
from mdata.review.suspects import KINDS
from mdata.scoring.outcomes import FALSE_ALARMS, HIT
from mdata.store.schema import BRIGHTENED, DRAFTS, MARKS, SUSPECTS, TRUTH

# Classes are cool and dark enough for the App's white captions, so that what needs a look stands out in warm colours.
_CLASSES = ("#009e73", "#1565d8", "#8e44ad", "#00838f", "#6b8e23", "#5c6bc0", "#795548", "#37a0c9")
_HIT, _FALSE_ALARM, _SUSPECT = "#90a4ae", "#ff0033", "#ff5500"
_BOOKKEEPING = "bookkeeping"
_INTERNAL = ["id", "filepath", "created_at", "last_modified_at", "image_id", "augmented_from", "augmentation"]
_INTERNAL += ["source_keys", DECISIONS, BRIGHTENED, MARKS]


def arrange(dataset: Any, predictions: str | None, classes: Sequence[str], *, has_dark: bool) -> None:
    from fiftyone.core.odm.dataset import ActiveFields

    config = dataset.app_config
    shown = [field for field in (SUSPECTS, predictions, DRAFTS) if field and _is_used(dataset, field)] + [TRUTH]
    config.active_fields = ActiveFields(exclude=False, paths=shown)
    _colour(config.color_scheme, predictions, classes)
    if not config.sidebar_groups or any(group.name == _BOOKKEEPING for group in config.sidebar_groups):
        config.sidebar_groups = _sidebar(dataset, shown)
    if has_dark and BRIGHTENED not in config.media_fields:
        config.media_fields.append(BRIGHTENED)
        config.grid_media_field = config.modal_media_field = BRIGHTENED
        config.media_fallback = True
    dataset.save()


def _is_used(dataset: Any, field: str) -> bool:
    return bool(dataset.has_field(field) and dataset.exists(field).limit(1).values("id"))


def _colour(scheme: Any, predictions: str | None, classes: Sequence[str]) -> None:
    by_class = dict(zip(classes, cycle(_CLASSES)))
    wanted = {TRUTH: ("label", by_class), DRAFTS: ("label", by_class)}
    if predictions:
        wanted[predictions] = "outcome", {HIT: _HIT} | dict.fromkeys(FALSE_ALARMS, _FALSE_ALARM)
    wanted[SUSPECTS] = "kind", dict.fromkeys(KINDS, _SUSPECT)
    if scheme is not None:
        fields = {field["path"]: dict(field) for field in scheme.fields or ()}
        for path, (attribute, colours) in wanted.items():
            field = fields.setdefault(path, {"path": path, "colorByAttribute": attribute})
            chosen = {entry["value"]: entry["color"] for entry in field.get("valueColors") or ()}
            field["valueColors"] = [{"value": value, "color": colour} for value, colour in (colours | chosen).items()]
        scheme.fields = list(fields.values())


def _sidebar(dataset: Any, shown: list[str]) -> list[Any]:
    from fiftyone import SidebarGroupDocument as Group

    present = [name for name in dataset.get_field_schema() if name not in ("tags", "metadata")]
    of_runs = [name for name in present if name.startswith(("predictions_", "mdata_")) and name not in shown]
    rest = [name for name in present if name not in (*shown, *of_runs)]
    useful = [name for name in rest if name not in _INTERNAL and _is_used(dataset, name)]
    metadata = [f"metadata.{name}" for name in dataset.get_field("metadata").get_field_schema()]
    return [
        Group(name="tags", paths=[], expanded=False),
        Group(name="labels", paths=shown, expanded=True),
        Group(name="image", paths=useful, expanded=True),
        Group(name="metadata", paths=metadata, expanded=False),
        Group(name="runs", paths=of_runs, expanded=False),
        Group(name=_BOOKKEEPING, paths=[name for name in rest if name not in useful], expanded=False),
    ]
