"""What can be worked out again, and so is no part of snapshots: predictions, suspects, sizes, the outcomes of a score.

An image's document holds 16 MB, and a crowded image's predictions take megabytes for each run. These fields give way,
so that there is always room for the labels.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import chain, islice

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

Labels = Mapping[str, Mapping[str, Objects]]  # field -> sample id -> its shapes
Values = Mapping[str, Mapping[str, object]]  # field -> sample id -> a number or a text
TruthOutcomes = Mapping[str, Mapping[str, Mapping[str, object]]]  # sample id -> object id -> attributes

_CROWDED_BYTES, _FULL_BYTES = 7 << 20, 13 << 20
_SLIGHT_BYTES = 1 << 19
_OBJECT_BYTES, _POINT_BYTES = 600, 32  # at most, as BSON
_OUTCOMES_PER_IMAGE = 6000
_IDS_PER_QUERY = 10_000
_WRITE_ID = "mdata_write_id"  # in a field's `info`
_SIZE = {"$bsonSize": "$$ROOT"}


def write_derived(stored: StoredDataset, dataset: Dataset, labels: Labels, values: Values) -> None:
    """Replace these fields in all images."""
    kinds = {field: label_type(by_image.values()) for field, by_image in labels.items()}
    declared = [schema.derived_labels(field, kinds[field], by_image.values()) for field, by_image in labels.items()]
    for declaration in declared:
        declaration["info"][_WRITE_ID] = str(ObjectId())
    declared += [schema.derived_value(field, by_image.values()) for field, by_image in values.items()]
    _declare(stored, declared)

    names = {*labels, *values}
    stored.samples.update_many(
        {"$or": [{name: {"$exists": True}} for name in names]}, {"$unset": dict.fromkeys(names, "")}
    )
    if labels:
        _make_room(stored, names)
    ids = dataset.by_id.keys() & set().union(*labels.values(), *values.values())
    update_derived(stored, dataset, ids, labels, values)


def update_derived(
    stored: StoredDataset, dataset: Dataset, ids: Collection[str], labels: Labels, values: Values
) -> None:
    """Replace fields that `write_derived` has made, in just these images. A dataset that was built anew has none."""
    declared = stored.record()["sample_fields"]
    if not {*labels, *values} <= set(schema.derived_fields(declared)):
        return
    kinds = {field: schema.declared_type(declared, field) or "Polyline" for field in labels}
    sizes = _sizes(stored, ids, without=labels) if labels else {}

    def update(id_: str) -> tuple[Write, int]:
        fields = {field: by_image.get(id_) for field, by_image in values.items()} | dict.fromkeys(labels)
        room_bytes, count = (_FULL_BYTES - sizes.get(id_, _SLIGHT_BYTES)) / 2, 0
        for field, by_image in labels.items():
            if id_ in by_image:
                sample, objects = dataset.by_id[id_], _best_within(by_image[id_].with_ids(field + id_), room_bytes)
                fields[field] = _labels_document(field, objects, (sample.width, sample.height), kinds[field])
                count += len(objects)
        return UpdateOne({"_id": ObjectId(id_)}, {"$set": fields}), count

    stored.bulk(map(update, ids))


def write_pictures(stored: StoredDataset, dataset: Dataset, files: Mapping[str, str]) -> None:
    """The files that the App shows in the place of images, by sample id. Only those that differ are written."""
    if schema.BRIGHTENED not in schema.derived_fields(stored.record()["sample_fields"]):
        _declare(stored, [schema.derived_value(schema.BRIGHTENED, ())])
    documents = stored.samples.find({schema.BRIGHTENED: {"$ne": None}}, [schema.BRIGHTENED])
    earlier = {str(document["_id"]): document[schema.BRIGHTENED] for document in documents}
    ids = {id_ for id_, _ in earlier.items() ^ files.items()}
    update_derived(stored, dataset, ids, {}, {schema.BRIGHTENED: files})


def write_truth_outcomes(stored: StoredDataset, runs: Sequence[TruthOutcomes]) -> None:
    """Give labels these attributes in the place of earlier ones. The server merges them, so no edit is written over."""
    kind = schema.declared_type(stored.record()["sample_fields"], schema.TRUTH) or "Polyline"
    path = f"{schema.TRUTH}.{kind.lower()}s"
    is_no_outcome = {"$ne": [{"$indexOfBytes": ["$$this.k", schema.SCORING_PREFIX]}, 0]}
    cleared = {"$arrayToObject": {"$filter": {"input": {"$objectToArray": "$$label"}, "cond": is_no_outcome}}}

    def update(sample_id: str) -> tuple[Write, int]:
        merged: dict[str, dict[str, object]] = {}
        outcomes = chain.from_iterable(run.get(sample_id, {}).items() for run in runs)
        for id_, attributes in islice(outcomes, _OUTCOMES_PER_IMAGE):
            merged.setdefault(id_, {}).update(attributes)
        row = {"$indexOfArray": [list(map(ObjectId, merged)), "$$label._id"]}  # -1 takes the last, which is empty
        with_outcomes = {"$mergeObjects": [cleared, {"$arrayElemAt": [{"$literal": [*merged.values(), {}]}, row]}]}
        stage = {"$set": {path: {"$map": {"input": f"${path}", "as": "label", "in": with_outcomes}}}}
        return UpdateOne({"_id": ObjectId(sample_id), path: {"$type": "array"}}, [stage]), len(merged)

    stored.bulk(map(update, set().union(*runs)))


def derived_label_fields(record: Document) -> dict[str, str]:
    """A dataset's fields of predictions and suspects, each with an id that changes whenever it is written anew."""
    declared = {field["name"]: field for field in record["sample_fields"] if field["embedded_doc_type"]}
    return {name: declared[name]["info"].get(_WRITE_ID, "") for name in schema.derived_fields(declared.values())}


def _declare(stored: StoredDataset, fields: Sequence[Document]) -> None:
    names = {field["name"] for field in fields}
    if taken := names & {field["name"] for field in schema.users_fields(stored.record()["sample_fields"])}:
        raise MdataError(f"mdata needs the field name {min(taken)!r}, which you use. Rename yours in FiftyOne.")
    stored.redeclare(names, fields)


def _labels_document(field: str, objects: Objects, size: tuple[int, int], kind: schema.LabelType) -> Document:
    """Outlines that need a look are filled, so that they show in the App's grid."""
    document = objects_document(objects, size, kind)
    for polyline in document.get("polylines", ()):
        polyline["filled"] = field == schema.SUSPECTS or polyline.get("outcome") in FALSE_ALARMS
    return document


def _make_room(stored: StoredDataset, coming: set[str]) -> None:
    """Crowded images lose their older derived labels, but not the latest."""
    fields = [field for field in stored.record()["sample_fields"] if field["embedded_doc_type"]]
    for name in [name for name in schema.derived_fields(fields) if name not in coming][:-1]:  # in the order of writing
        crowded = {"$expr": {"$gt": [_SIZE, _CROWDED_BYTES]}}
        if not stored.samples.update_many(crowded, {"$unset": {name: ""}}).matched_count:
            break


def _sizes(stored: StoredDataset, ids: Collection[str], without: Collection[str]) -> dict[str, int]:
    """In bytes, of the documents that are not slight. For many images, one pass over all is quicker."""
    chosen = {"_id": {"$in": list(map(ObjectId, ids))}} if len(ids) <= _IDS_PER_QUERY else {}
    is_large = {"$expr": {"$gt": [_SIZE, _SLIGHT_BYTES]}}
    stages: list[Document] = [{"$match": chosen | is_large}, {"$unset": list(without)}, {"$project": {"bytes": _SIZE}}]
    return {str(document["_id"]): document["bytes"] for document in stored.samples.aggregate(stages)}


def _best_within(objects: Objects, room_bytes: float) -> Objects:
    sizes = [_OBJECT_BYTES + _POINT_BYTES * sum(map(len, outline)) for outline in objects.outlines]
    if sum(sizes) <= room_bytes:
        return objects
    order = np.argsort(-objects.scores, kind="stable")
    return objects[order[np.cumsum(np.array(sizes)[order]) <= room_bytes]]
