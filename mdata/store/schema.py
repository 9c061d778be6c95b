"""A FiftyOne dataset's own record, as its SDK would write it. The tests compare the two."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, Literal

from bson import ObjectId

from mdata.core.objects import SOURCE_KEYS, Objects
from mdata.core.sample import DECISIONS, DRAFT_PRIORITY
from mdata.store.connection import Document, fiftyone_version

LabelType = Literal["Polyline", "Detection"]

TRUTH = "ground_truth"
MARKS = "marks"
DRAFTS = "drafts"
SUSPECTS, SUSPICION, BRIGHTENED = "suspects", "suspicion", "brightened"
SCORING_PREFIX = "mdata_"  # of an evaluation's key. Such attributes of labels are never read back.
_DERIVED = "mdata_derived"  # in the `info` of a field that can be worked out again, such as predictions

_FIELDS = "fiftyone.core.fields."
_KINDS: dict[type, str] = {str: "String", float: "Float", int: "Int", bool: "Boolean"}
_PLAIN_FIELDS = {
    "original_path": ("String", "The image's path below the folder that it was imported from"),
    "image_id": ("Int", "The image's id in exports"),
    "fold": ("Int", "The fold in which the image is held out"),
    "family": ("String", "Shared by images that must stay on one side of a split"),
    "augmented_from": ("String", "The id of the original that this is a copy of"),
    "augmentation": ("String", "How the copy was made"),
    "clip": ("String", "The video that the frame came from"),
    "time_s": ("Float", "The frame's time in its video"),
    DRAFT_PRIORITY: ("Float", "How much a model would learn from the image's labels"),
    DECISIONS: ("String", "The suspects that were accepted or dismissed"),
    SOURCE_KEYS: ("String", "Other keys of the label file, kept for export"),
}


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def slug(name: str) -> str:
    """FiftyOne's form of a name for addresses; two names with one slug cannot both exist."""
    return re.sub(r"[ +_.-]+", "-", re.sub(r"[^A-Za-z0-9 +_.-]", "", name)).strip("-").lower()


def _field(name: str, kind: str, **settings: Any) -> Document:
    declared: Document = {
        "name": name,
        "ftype": f"{_FIELDS}{kind}Field",
        "embedded_doc_type": None,
        "subfield": None,
        "fields": [],
    }
    return (
        declared
        | {"db_field": "_id" if name == "id" else name, "description": None, "info": None, "read_only": False}
        | settings
    )


def _identity() -> list[Document]:
    return [_field("id", "ObjectId"), _field("tags", "List", subfield=f"{_FIELDS}StringField")]


_GEOMETRY_FIELDS = {
    "Polyline": [("points", "PolylinePoints"), ("closed", "Boolean"), ("filled", "Boolean"), ("shape", "String")],
    "Detection": [("mask", "Array"), ("mask_path", "String")],
}


def labels_field(name: str, kind: LabelType, extra: Iterable[tuple[str, str]] = (), **settings: Any) -> Document:
    nested, labels = f"{_FIELDS}EmbeddedDocumentField", "fiftyone.core.labels."
    plain = [("label", "String"), ("confidence", "Float"), ("index", "Int"), ("ignore", "Boolean")]
    plain += extra
    attributes = [
        *_identity(),
        _field("attributes", "Dict", embedded_doc_type=f"{labels}Attribute", subfield=nested),
        *(_field(*declared) for declared in plain + _GEOMETRY_FIELDS[kind]),
        *([_field("bounding_box", "List", subfield=f"{_FIELDS}FloatField")] if kind == "Detection" else []),
    ]
    listed = _field(f"{kind.lower()}s", "List", embedded_doc_type=labels + kind, subfield=nested, fields=attributes)
    return _field(name, "EmbeddedDocument", embedded_doc_type=f"{labels}{kind}s", fields=[listed], **settings)


def derived_labels(name: str, kind: LabelType, per_image: Iterable[Objects]) -> Document:
    """Declared with the attributes that its objects have, so that the App can filter by them."""
    example = next((objects.attributes[0] for objects in per_image if objects), {})
    attributes = [(key, _KINDS[type(value)]) for key, value in example.items()]
    return labels_field(name, kind, attributes, info={_DERIVED: True})


def derived_value(name: str, values: Iterable[object]) -> Document:
    kind = next(
        (_KINDS[type(value)] for value in values if value is not None), "String" if name == BRIGHTENED else "Float"
    )
    return _field(name, kind, info={_DERIVED: True})


def declared_type(declared: Iterable[Document], name: str) -> LabelType | None:
    labels = next((field["embedded_doc_type"] for field in declared if field["name"] == name), None)
    return labels and ("Detection" if labels.endswith("Detections") else "Polyline")


def editable_field(name: str, kind: LabelType) -> Document:
    """`TRUTH` or `DRAFTS`."""
    description = "Model-labelled: never trained on or scored until accepted" if name == DRAFTS else None
    return labels_field(name, kind, description=description)


def standard_fields() -> list[Document]:
    sizes = {"size_bytes": "Int", "mime_type": "String", "width": "Int", "height": "Int", "num_channels": "Int"}
    metadata = [_field(name, kind) for name, kind in sizes.items()]
    return [
        *_identity(),
        _field("filepath", "String"),
        _field(
            "metadata", "EmbeddedDocument", embedded_doc_type="fiftyone.core.metadata.ImageMetadata", fields=metadata
        ),
        _field("created_at", "DateTime", read_only=True),
        _field("last_modified_at", "DateTime", read_only=True),
        _field("_media_type", "String"),
        _field("_rand", "Float"),
        _field("_dataset_id", "ObjectId"),
        editable_field(TRUTH, "Polyline"),
        labels_field(MARKS, "Polyline", description="Lines and points: kept for export, never trained on"),
        editable_field(DRAFTS, "Polyline"),
        *(_field(name, kind, description=text) for name, (kind, text) in _PLAIN_FIELDS.items()),
    ]


_STANDARD_NAMES = frozenset(field["name"] for field in standard_fields())


def derived_fields(declared: Iterable[Document]) -> list[str]:
    return [field["name"] for field in declared if _DERIVED in (field.get("info") or {})]


def users_fields(declared: Sequence[Document]) -> tuple[Document, ...]:
    ours = _STANDARD_NAMES.union(derived_fields(declared))
    return tuple(sorted((field for field in declared if field["name"] not in ours), key=lambda field: field["name"]))


def dataset_record(dataset_id: ObjectId, name: str) -> Document:
    return {
        "_id": dataset_id,
        "name": name,
        "slug": slug(name),
        "version": fiftyone_version(),
        "created_at": now(),
        "last_modified_at": now(),
        "sample_collection_name": f"samples.{dataset_id}",
        "persistent": True,
        "media_type": "image",
        "sample_fields": standard_fields(),
        "app_config": {"color_scheme": {"_id": ObjectId(), "color_by": "value", "opacity": 0.4, "fields": []}},
        "active_label_schemas": [TRUTH],  # which switches on the App's editor
        "label_schemas": {TRUTH: editor_schema([], "Polyline")},
        **{key: [] for key in ("tags", "default_classes", "frame_fields", "saved_views", "workspaces")},
        **{key: {} for key in ("info", "classes", "annotation_runs", "brain_methods", "evaluations", "runs")},
    }


def editor_schema(classes: Sequence[str], kind: LabelType) -> Document:
    ignore = {"name": "ignore", "type": "bool", "component": "toggle"}
    choice = {"classes": list(classes), "component": "dropdown"} if classes else {"component": "text"}
    return {"type": f"{kind.lower()}s", "attributes": [ignore], **choice}
