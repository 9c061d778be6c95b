"""The App's colours, sidebar and pictures. What the user has set there stays."""

from collections.abc import Mapping, Sequence
from itertools import cycle

from mdata.core.sample import DECISIONS
from mdata.review.suspects import KINDS
from mdata.scoring.outcomes import FALSE_ALARMS, HIT, IGNORED, UNSURE
from mdata.store.connection import Document
from mdata.store.dataset import StoredDataset
from mdata.store.schema import BRIGHTENED, DRAFTS, MARKS, SCORING_PREFIX, SUSPECTS, TRUTH

# Ore is orange and belts are black, so no shape is either. All are dark enough for the App's white captions. What
# needs a look is pink, which no class is.
_CLASSES = ("#009e73", "#2040e0", "#8e44ad", "#00838f", "#6b8e23", "#5c6bc0", "#795548", "#546e7a")
_HIT, _FALSE_ALARM, _SUSPECT, _DRAFT = "#90a4ae", "#ff0080", "#f000ff", "#00b4ff"
_FORMER = ("#1565d8", "#37a0c9", "#ff0033", "#ff5500")  # that projects of version 0.1.0 have stored
_NOT_CHOSEN = {*_CLASSES, _HIT, _FALSE_ALARM, _SUSPECT, _DRAFT, *_FORMER}
_BOOKKEEPING = "bookkeeping"
_INTERNAL = ["id", "filepath", "created_at", "last_modified_at", "image_id", "augmented_from", "augmentation"]
_INTERNAL += ["source_keys", DECISIONS, BRIGHTENED, MARKS]


def arrange(stored: StoredDataset, predictions: str | None, classes: Sequence[str]) -> None:
    """`predictions` is the field of the run to show."""
    record = stored.record()
    config = record.get("app_config") or {}
    declared = {field["name"]: field for field in record["sample_fields"]}
    # Drafts are listed also while there are none, so that an open App shows those of a later `prelabel`.
    shown = [name for name in (SUSPECTS, predictions, DRAFTS, TRUTH) if name and name in declared]

    changes: Document = {"active_fields": {"exclude": False, "paths": shown}}
    if scheme := config.get("color_scheme"):
        changes["color_scheme.fields"] = _colours(scheme.get("fields") or [], predictions, classes)
        changes["color_scheme.color_pool"] = scheme.get("color_pool") or list(_CLASSES)  # for classes that come later
    groups = config.get("sidebar_groups")
    if not groups or any(group["name"] == _BOOKKEEPING for group in groups):
        changes["sidebar_groups"] = _sidebar(stored, declared, shown)
    media_fields = config.get("media_fields") or ["filepath"]
    if BRIGHTENED in declared and BRIGHTENED not in media_fields:
        changes["media_fields"] = [*media_fields, BRIGHTENED]
        changes |= {"grid_media_field": BRIGHTENED, "modal_media_field": BRIGHTENED, "media_fallback": True}
    settings = {f"app_config.{key}": value for key, value in changes.items()}
    stored.database.datasets.update_one({"_id": stored.id}, {"$set": settings})


def _colours(earlier: Sequence[Document], predictions: str | None, classes: Sequence[str]) -> list[Document]:
    by_class = dict(zip(classes, cycle(_CLASSES)))
    # field -> its swatch in the sidebar, the attribute that colours its shapes, and the colours by value
    wanted = {
        TRUTH: (_CLASSES[0], "label", by_class),
        DRAFTS: (_DRAFT, "label", dict.fromkeys(classes, _DRAFT)),
        SUSPECTS: (_SUSPECT, "kind", dict.fromkeys(KINDS, _SUSPECT)),
    }
    if predictions:
        by_outcome = dict.fromkeys((HIT, IGNORED, UNSURE), _HIT) | dict.fromkeys(FALSE_ALARMS, _FALSE_ALARM)
        wanted[predictions] = _FALSE_ALARM, "outcome", by_outcome
    fields = {field["path"]: dict(field) for field in earlier}
    for path, (swatch, attribute, colours) in wanted.items():
        field = fields.setdefault(path, {"path": path, "colorByAttribute": attribute})
        if not field.get("fieldColor"):
            field["fieldColor"] = swatch
        chosen = {
            entry["value"]: entry["color"]
            for entry in field.get("valueColors") or ()
            if entry["color"] not in _NOT_CHOSEN
        }
        field["valueColors"] = [{"value": value, "color": colour} for value, colour in (colours | chosen).items()]
    return list(fields.values())


def _sidebar(stored: StoredDataset, declared: Mapping[str, Document], shown: list[str]) -> list[Document]:
    present = [name for name in declared if name not in ("tags", "metadata", *shown) and not name.startswith("_")]
    of_runs = [name for name in present if name.startswith(("predictions_", SCORING_PREFIX))]
    rest = [name for name in present if name not in of_runs]
    useful = _in_use(stored, [name for name in rest if name not in _INTERNAL])
    groups = {
        "tags": [],
        "labels": shown,
        "image": useful,
        "metadata": [f"metadata.{field['name']}" for field in declared["metadata"]["fields"]],
        "runs": of_runs,
        _BOOKKEEPING: [name for name in rest if name not in useful],
    }
    return [{"name": name, "paths": paths, "expanded": name in ("labels", "image")} for name, paths in groups.items()]


def _in_use(stored: StoredDataset, names: list[str]) -> list[str]:
    """The fields that some image has a value in, found in one pass."""
    has_value = {name: {"$max": {"$gt": [f"${name}", None]}} for name in names}
    found: Document = next(stored.samples.aggregate([{"$group": {"_id": None, **has_value}}]), {})
    return [name for name in names if found.get(name)]
