"""Replaces the suspects of a few images, without a look at the others."""

from collections.abc import Collection, Mapping

from bson import ObjectId
from pymongo import UpdateOne

from mdata.core.dataset import Dataset
from mdata.core.objects import Objects
from mdata.store.dataset import StoredDataset, Write
from mdata.store.labels import objects_document
from mdata.store.schema import SUSPECTS, SUSPICION, declared_type


def replace_suspects(
    stored: StoredDataset, dataset: Dataset, ids: Collection[str], labels: Mapping[str, Objects]
) -> None:
    def update(id_: str) -> tuple[Write, int]:
        if id_ not in labels:
            return UpdateOne({"_id": ObjectId(id_)}, {"$unset": {SUSPECTS: "", SUSPICION: ""}}), 0
        sample, suspects = dataset.by_id[id_], labels[id_]
        document = objects_document(suspects, (sample.width, sample.height), "Polyline")
        values = {SUSPECTS: document, SUSPICION: float(suspects.scores.max())}
        return UpdateOne({"_id": ObjectId(id_)}, {"$set": values}), len(suspects)

    if declared_type(stored.record()["sample_fields"], SUSPECTS):  # not in a dataset that was built anew
        stored.bulk(map(update, ids))
