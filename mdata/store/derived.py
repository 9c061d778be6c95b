"""What can be worked out again, and so is no part of snapshots: predictions, suspects, sizes, the marks of a score.

An image's document holds 16 MB, and a crowded image's predictions take megabytes for each run. These fields give way,
so that there is always room for the labels.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
from bson import ObjectId
from pymongo import UpdateOne

from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError
from mdata.core.objects import Objects
from mdata.scoring.outcomes import FALSE_ALARMS
from mdata.store import schema
from mdata.store.connection import Document
from mdata.store.dataset import StoredDataset, Write
from mdata.store.labels import label_type, objects_document

Marks = Mapping[str, Mapping[str, Mapping[str, object]]]  # sample id -> object id -> attributes

_CROWDED_BYTES, _FULL_BYTES = 7 << 20, 13 << 20
_SLIGHT_BYTES = 1 << 19
_OBJECT_BYTES, _POINT_BYTES = 600, 32  # at most, as BSON
_MARKS_PER_IMAGE = 6000
_WRITE_ID = "mdata_write_id"  # in a field's `info`
_SIZE = {"$bsonSize": "$$ROOT"}


def write_derived(
    stored: StoredDataset,
    dataset: Dataset,
    labels: Mapping[str, Mapping[str, Objects]],
    values: Mapping[str, Mapping[str, object]],
) -> None:
    """Replace these fields. Each goes by sample id."""
    kinds, names = {field: label_type(found.values()) for field, found in labels.items()}, {*labels, *values}
    if taken := names & {field["name"] for field in schema.users_fields(stored.record()["sample_fields"])}:
        raise MdataError(f"mdata needs the field name {min(taken)!r}, which you use. Rename yours in FiftyOne.")
    declared = [schema.derived_labels(field, kinds[field], found.values()) for field, found in labels.items()]
    for declaration in declared:
        declaration["info"][_WRITE_ID] = str(ObjectId())
    stored.redeclare(names, [*declared, *(schema.derived_value(field, own.values()) for field, own in values.items())])
    stored.samples.update_many(
        {"$or": [{name: {"$exists": True}} for name in names]}, {"$unset": dict.fromkeys(names, "")}
    )
    sizes = _make_room(stored, names) if labels else {}

    def updates() -> Iterator[tuple[Write, int]]:
        for id_ in dataset.by_id.keys() & set().union(*labels.values(), *values.values()):
            sample, room = dataset.by_id[id_], (_FULL_BYTES - sizes.get(id_, _SLIGHT_BYTES)) / 2
            own = {f: _best_within(found[id_].with_ids(f + id_), room) for f, found in labels.items() if id_ in found}
            documents = {
                field: _labels_document(field, found, (sample.width, sample.height), kinds[field])
                for field, found in own.items()
            }
            plain = {field: found.get(id_) for field, found in values.items()}
            yield UpdateOne({"_id": ObjectId(id_)}, {"$set": documents | plain}), sum(map(len, own.values()))

    stored.bulk(updates())


def mark_truth(stored: StoredDataset, dataset: Dataset, runs: Sequence[Marks]) -> None:
    """Give labels these attributes in the place of earlier ones. The server merges them, so no edit is written over."""
    path = f"{schema.TRUTH}.{label_type(sample.objects for sample in dataset.samples).lower()}s"
    is_own = {"$ne": [{"$indexOfBytes": ["$$this.k", schema.SCORING_PREFIX]}, 0]}
    unmarked = {"$arrayToObject": {"$filter": {"input": {"$objectToArray": "$$label"}, "cond": is_own}}}

    def update(sample_id: str) -> tuple[Write, int]:
        merged: dict[str, dict[str, object]] = {}
        for id_, attributes in islice(
            (own for run in runs for own in run.get(sample_id, {}).items()), _MARKS_PER_IMAGE
        ):
            merged.setdefault(id_, {}).update(attributes)
        row = {"$indexOfArray": [list(map(ObjectId, merged)), "$$label._id"]}  # -1 takes the last, which is empty
        marked = {"$mergeObjects": [unmarked, {"$arrayElemAt": [{"$literal": [*merged.values(), {}]}, row]}]}
        stage = {"$set": {path: {"$map": {"input": f"${path}", "as": "label", "in": marked}}}}
        return UpdateOne({"_id": ObjectId(sample_id), path: {"$type": "array"}}, [stage]), len(merged)

    stored.bulk(map(update, set().union(*runs)))


def derived_label_fields(record: Document) -> dict[str, str]:
    """A dataset's fields of predictions and suspects, each with an id that changes whenever it is written anew."""
    declared = {field["name"]: field for field in record["sample_fields"] if field["embedded_doc_type"]}
    return {name: declared[name]["info"].get(_WRITE_ID, "") for name in schema.derived_fields(declared.values())}


def _labels_document(field: str, objects: Objects, size: tuple[int, int], kind: schema.LabelType) -> Document:
    """Outlines that need a look are filled, so that they show in the App's grid."""
    document = objects_document(objects, size, kind)
    for polyline in document.get("polylines", ()):
        polyline["filled"] = field == schema.SUSPECTS or polyline.get("outcome") in FALSE_ALARMS
    return document


def _make_room(stored: StoredDataset, coming: set[str]) -> dict[str, int]:
    """Crowded images lose their older derived labels, but not the latest. Returns the sizes that are not slight."""
    fields = [field for field in stored.record()["sample_fields"] if field["embedded_doc_type"]]
    for name in [name for name in schema.derived_fields(fields) if name not in coming][:-1]:  # in the order of writing
        crowded = {"$expr": {"$gt": [_SIZE, _CROWDED_BYTES]}}
        if not stored.samples.update_many(crowded, {"$unset": {name: ""}}).matched_count:
            break
    found = stored.samples.find({"$expr": {"$gt": [_SIZE, _SLIGHT_BYTES]}}, {"bytes": _SIZE})
    return {str(document["_id"]): document["bytes"] for document in found}


def _best_within(objects: Objects, room_bytes: float) -> Objects:
    sizes = [_OBJECT_BYTES + _POINT_BYTES * sum(map(len, outline)) for outline in objects.outlines]
    if sum(sizes) <= room_bytes:
        return objects
    order = np.argsort(-objects.scores, kind="stable")
    return objects[order[np.cumsum(np.array(sizes)[order]) <= room_bytes]]
