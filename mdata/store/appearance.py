"""The App's colours, sidebar and pictures. What the user has set there stays."""

from collections.abc import Sequence
from typing import Any

from mdata.core.drawing import class_colour
from mdata.core.sample import DECISIONS, DRAFT_PRIORITY
from mdata.curate.suspects import KINDS
from mdata.scoring.outcomes import FALSE_ALARMS, HIT
from mdata.store.schema import BRIGHTENED, DRAFTS, MARKS, SUSPECTS, SUSPICION, TRUTH

_HIT, _FALSE_ALARM, _SUSPECT = "#ffffff", "#ff1744", "#ff9100"
_IMAGE = ["original_path", "fold", "family", SUSPICION, DRAFT_PRIORITY, "clip", "time_s"]
_BOOKKEEPING = "bookkeeping"
_INTERNAL = ["id", "filepath", "created_at", "last_modified_at", "image_id", "augmented_from", "augmentation"]
_INTERNAL += ["source_keys", DECISIONS, BRIGHTENED, MARKS]


def arrange(dataset: Any, predictions: str | None, classes: Sequence[str]) -> None:
    from fiftyone.core.odm.dataset import ActiveFields

    config = dataset.app_config
    shown = [field for field in (SUSPECTS, predictions, DRAFTS, TRUTH) if field and dataset.has_field(field)]
    config.active_fields = ActiveFields(exclude=False, paths=shown)
    _colour(config.color_scheme, predictions, classes)
    if not config.sidebar_groups or any(group.name == _BOOKKEEPING for group in config.sidebar_groups):
        config.sidebar_groups = _sidebar(dataset, shown)
    if dataset.has_field(BRIGHTENED) and BRIGHTENED not in config.media_fields:
        config.media_fields.append(BRIGHTENED)
        config.grid_media_field = config.modal_media_field = BRIGHTENED
        config.media_fallback = True
    dataset.save()


def _colour(scheme: Any, predictions: str | None, classes: Sequence[str]) -> None:
    by_class = {name: class_colour(classes, name) for name in classes}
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
    others = [name for name in present if name not in (*shown, *of_runs, *_IMAGE, *_INTERNAL)]
    metadata = [f"metadata.{name}" for name in dataset.get_field("metadata").get_field_schema()]
    return [
        Group(name="tags", paths=[], expanded=False),
        Group(name="labels", paths=shown, expanded=True),
        Group(name="image", paths=[name for name in _IMAGE if name in present] + others, expanded=True),
        Group(name="runs", paths=of_runs, expanded=False),
        Group(name=_BOOKKEEPING, paths=[name for name in _INTERNAL if name in present] + metadata, expanded=False),
    ]
