"""Writes samples and classes. A write names the stamp that was read, so it never lands on an edit made since."""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from bson import DatetimeMS, ObjectId
from pymongo import DeleteOne, IndexModel, InsertOne, ReplaceOne, UpdateOne

from mdata.core.dataset import Dataset
from mdata.core.sample import Sample
from mdata.core.table import Table
from mdata.store import schema
from mdata.store.connection import Document
from mdata.store.dataset import STAMP, StoredDataset, Write, hex_ids
from mdata.store.documents import LabelTypes, sample_document
from mdata.store.schema import DRAFTS, MARKS, TRUTH

Pair = tuple[Sample | None, Sample | None]  # one image before and after; None where there is none

_CLOCK_TICK_MS = 20  # at most, as on Windows


def label_types(table: Table) -> LabelTypes:
    """Detections while there are only boxes. Until there are labels, the drafts decide."""
    outlined = table.objects["has_outline"] if len(table.objects) else table.drafts["has_outline"]
    truth: schema.LabelType = "Detection" if len(outlined) and not outlined.any() else "Polyline"
    return {TRUTH: truth, DRAFTS: "Polyline" if table.drafts["has_outline"].any() else truth}


class SampleWriter:
    def __init__(self, stored: StoredDataset, table: Table) -> None:
        """`table` is that of the dataset that the store is to hold."""
        self.stored, self.table, self.types = stored, table, label_types(table)
        self.stamp = time.time_ns() // 10**6 - _CLOCK_TICK_MS  # already past, so no later edit here can equal it

    def write(self, pairs: Iterable[Pair], stamps: Mapping[str, int], *, retype: bool = False) -> list[str]:
        """Write the fields that differ. Returns the ids of the images that no longer had their stamp.

        An id without a stamp has no document yet.
        """
        expected: dict[str, int | None] = {}

        def writes() -> Iterator[tuple[Write, int]]:
            for old, new in pairs:
                id_ = (new or old).id  # type: ignore[union-attr]
                expected[id_] = self.stamp if new else None
                yield self._write(id_, old, new, stamps.get(id_), retype), len(new.objects or ()) if new else 0

        if not self.stored.bulk(writes()):
            return []
        ids, found = self.stored.stamps()
        present = dict(zip(hex_ids(ids), found.tolist(), strict=True))
        return [id_ for id_, stamp in expected.items() if present.get(id_) != stamp]

    def mistyped(self) -> list[str]:
        """The ids of the images whose labels are stored as another type than their field now has."""
        others = [{f"{field}._cls": {"$nin": [f"{kind}s", None]}} for field, kind in self.types.items()]
        return [str(document["_id"]) for document in self.stored.samples.find({"$or": others}, ["_id"])]

    def changes_types(self) -> bool:
        declared = self.stored.record()["sample_fields"]
        return any(schema.declared_type(declared, field) != kind for field, kind in self.types.items())

    def rename_classes(self, renames: Mapping[str, str]) -> None:
        """Within the server, in each image as it is at that moment. No label moves, so the stamps stay."""
        labels = f"{TRUTH}.{self.types[TRUTH].lower()}s"
        for old, new in renames.items():
            self.stored.samples.update_many(
                {f"{labels}.label": old}, {"$set": {f"{labels}.$[one].label": new}}, array_filters=[{"one.label": old}]
            )

    def declare(self, before: Dataset, after: Dataset) -> None:
        """Bring the dataset's record up to date: its fields, its classes, and what the App's editor offers."""
        stored = self.stored
        if before.field_schema != after.field_schema:
            names = {field["name"] for field in (*before.field_schema, *after.field_schema)}
            stored.redeclare(names, after.field_schema)
        if self.changes_types():
            stored.redeclare(
                set(self.types), [schema.editable_field(field, kind) for field, kind in self.types.items()]
            )
        record = stored.record()
        changes: Document = {f"classes.{TRUTH}": list(after.classes), STAMP: schema.now()}
        for field, kind in self.types.items():
            editor = record.get("label_schemas", {}).get(field, {})
            attributes = {"attributes": editor["attributes"]} if "attributes" in editor else {}  # users may add some
            changes[f"label_schemas.{field}"] = schema.editor_schema(list(after.classes), kind) | attributes
        others = [field for field in record.get("active_label_schemas") or () if field not in self.types]
        changes["active_label_schemas"] = [TRUTH, *([DRAFTS] if self.table["is_drafted"].any() else []), *others]
        stored.database.datasets.update_one({"_id": stored.id}, {"$set": changes})
        if len(self.table):  # not sooner, since the first import is quicker without them
            stored.samples.create_indexes([IndexModel(key) for key in ("filepath", "created_at", STAMP)])

    def _write(self, id_: str, old: Sample | None, new: Sample | None, stamp: int | None, retype: bool) -> Write:
        as_read = {"_id": ObjectId(id_), STAMP: DatetimeMS(stamp) if stamp else {"$not": {"$type": "date"}}}
        if new is None:
            return DeleteOne(as_read)
        now = DatetimeMS(self.stamp)
        if old is not None:
            update = self._update(old, new, retype)
            return UpdateOne(as_read, update | {"$set": update.get("$set", {}) | {STAMP: now}})
        document = sample_document(new, self.types)
        document |= {"_media_type": "image", "_dataset_id": self.stored.id, "created_at": now, STAMP: now}
        document["_rand"] = 0.999 + int(id_[:8], 16) / 16**8 / 1000  # FiftyOne shuffles by it
        return InsertOne(document) if stamp is None else ReplaceOne(as_read, document)

    def _update(self, old: Sample, new: Sample, retype: bool) -> Document:
        same_size = (old.width, old.height) == (new.width, new.height)
        if old.objects is new.objects and old.marks is new.marks and same_size and not retype:
            old, new = replace(old, objects=None, marks=()), replace(new, objects=None, marks=())  # the costly part
        was, becomes = sample_document(old, self.types), sample_document(new, self.types)
        keys = {key for key in was.keys() | becomes.keys() if was.get(key) != becomes.get(key)}
        if retype:
            keys |= {TRUTH, DRAFTS}
        if keys & {TRUTH, MARKS}:  # a line drawn in the App lies in the one and is read as the other
            keys |= {TRUTH, MARKS}
        if old.number != new.number:  # added through FiftyOne, perhaps with no size or one that ignores EXIF
            keys |= {"metadata", "original_path"}
        update = {
            "$set": {key: becomes[key] for key in keys & becomes.keys()},
            "$unset": dict.fromkeys(keys - becomes.keys(), ""),
        }
        return {operator: values for operator, values in update.items() if values}
