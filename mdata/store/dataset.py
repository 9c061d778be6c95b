"""One project's dataset in FiftyOne's database, read and written in bulk."""

import socket
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import bson
from bson import ObjectId
from pymongo import DeleteOne, IndexModel, InsertOne, UpdateOne
from pymongo.database import Database
from pymongo.errors import DuplicateKeyError, OperationFailure

from mdata.core.dataset import Dataset
from mdata.core.files import check_format
from mdata.core.parallel import map_threads
from mdata.core.progress import SILENT, Reporter
from mdata.core.sample import Sample
from mdata.store import schema
from mdata.store.connection import Document, connect
from mdata.store.documents import BOOKKEEPING, read_samples, sample_document
from mdata.store.labels import label_type

FORMAT = 1
_OWNERS = "mdata_owners"  # apart from the dataset's record, which FiftyOne copies when it clones
_IMAGES_PER_READ = 300
_OBJECTS_PER_WRITE = 3000  # as Python lists, outlines take fifteen times the memory of arrays

Write = InsertOne[Document] | UpdateOne | DeleteOne


@dataclass(frozen=True)
class Owner:
    """Which project a dataset belongs to, and where in that project's history it stands."""

    project_id: str
    host: str
    root: str
    snapshot: str | None = None
    pending: str | None = None  # the snapshot that a write in progress leads to
    format: int = FORMAT


class StoredDataset:
    def __init__(self, database: Database[Document], dataset_id: ObjectId, collection: str) -> None:
        self.database, self.id = database, dataset_id
        self.samples = database[collection]

    @classmethod
    def find(cls, database: Database[Document], name: str) -> "StoredDataset | None":
        record = database.datasets.find_one({"$or": [{"name": name}, {"slug": schema.slug(name)}]})
        return cls(database, record["_id"], record["sample_collection_name"]) if record else None

    @classmethod
    def create(cls, database: Database[Document], name: str, owner: Owner) -> "StoredDataset | None":
        """A new, empty dataset; None if the name is taken."""
        if cls.find(database, name):
            return None
        record = schema.dataset_record(ObjectId(), name)
        stored = cls(database, record["_id"], record["sample_collection_name"])
        stored.set_owner(owner)
        database.datasets.create_index("name", unique=True, background=False)
        try:
            database.datasets.insert_one(record)
        except DuplicateKeyError:  # another project took it this instant
            database[_OWNERS].delete_one({"_id": stored.id})
            return None
        return stored

    def owner(self) -> Owner | None:
        if (record := self.database[_OWNERS].find_one({"_id": self.id}, {"_id": False})) is None:
            return None
        check_format(record["format"], FORMAT, "The project's dataset in FiftyOne")
        return Owner(**record)

    def set_owner(self, owner: Owner) -> None:
        self.database[_OWNERS].replace_one({"_id": self.id}, asdict(owner), upsert=True)

    def read(self, state: Dataset) -> Dataset:
        """`state` with the samples and users' fields that are stored now, App edits and all."""
        declared = self.record()["sample_fields"]
        unread = dict.fromkeys([*BOOKKEEPING, *schema.derived_fields(declared)], False)
        batches: Iterable[Any] = self.samples.find_raw_batches({}, unread, batch_size=_IMAGES_PER_READ)
        samples = [sample for batch in batches for sample in read_samples(bson.decode_all(batch))]
        samples.sort(key=lambda sample: sample.number or float("inf"))
        return replace(state, samples=tuple(samples), field_schema=schema.users_fields(declared))

    def write(self, before: Dataset, after: Dataset, reporter: Reporter = SILENT) -> None:
        """Write only what differs, field by field, so that edits made meanwhile in the App survive."""
        kind = label_type(sample.objects for sample in after.samples)
        self.bulk((DeleteOne({"_id": ObjectId(id_)}), 0) for id_ in before.by_id if id_ not in after.by_id)
        other_kind = self.samples.find({f"{schema.TRUTH}._cls": {"$nin": [f"{kind}s", None]}}, {"_id": True})
        retyped = {str(document["_id"]) for document in other_kind}
        changed = [s for s in after.samples if s is not before.by_id.get(s.id) or s.id in retyped]
        self.bulk(self._changes(before, reporter.track(changed, "Storing"), kind, retyped))
        self._declare(before, after, kind)
        if not before.samples and after.samples:
            self.samples.create_indexes([IndexModel(key) for key in ("filepath", "created_at", "last_modified_at")])

    def mend_count(self) -> None:
        """After a kill of mongod its estimate, which FiftyOne shows as the dataset's length, can be wrong."""
        if self.samples.estimated_document_count() != self.samples.count_documents({}):
            with suppress(
                OperationFailure
            ):  # on a team's server only an administrator may, and mdata counts for itself
                self.database.validate_collection(self.samples)

    def record(self) -> Document:
        return self.database.datasets.find_one({"_id": self.id}) or {"sample_fields": []}

    def redeclare(self, names: set[str], fields: Iterable[Mapping[str, Any]]) -> None:
        others = [field for field in self.record()["sample_fields"] if field["name"] not in names]
        self.database.datasets.update_one({"_id": self.id}, {"$set": {"sample_fields": [*others, *fields]}})

    def _declare(self, before: Dataset, after: Dataset, kind: schema.LabelType) -> None:
        record = self.record()
        if before.field_schema != after.field_schema:
            self.redeclare({field["name"] for field in (*before.field_schema, *after.field_schema)}, after.field_schema)
        if schema.truth_type(record["sample_fields"]) != kind:
            self.redeclare({schema.TRUTH}, [schema.labels_field(schema.TRUTH, kind)])
        editor = record.get("label_schemas", {}).get(schema.TRUTH, {})
        attributes = {"attributes": editor["attributes"]} if "attributes" in editor else {}  # users may add some
        changes = {
            f"label_schemas.{schema.TRUTH}": schema.editor_schema(list(after.classes), kind) | attributes,
            f"classes.{schema.TRUTH}": list(after.classes),
            "last_modified_at": schema.now(),
        }
        self.database.datasets.update_one({"_id": self.id}, {"$set": changes})

    def _changes(
        self, before: Dataset, samples: Iterable[Sample], kind: schema.LabelType, retyped: set[str]
    ) -> Iterator[tuple[Write, int]]:
        now = schema.now()
        bookkeeping = {"_media_type": "image", "_dataset_id": self.id, "created_at": now, "last_modified_at": now}
        for sample in samples:
            old = before.by_id.get(sample.id)
            if old is None:
                order = {"_rand": 0.999 + int(sample.id[:8], 16) / 16**8 / 1000}  # FiftyOne shuffles by it
                yield InsertOne(sample_document(sample, kind) | bookkeeping | order), len(sample.objects or ())
            elif update := _update(old, sample, kind, retype=sample.id in retyped):
                update.setdefault("$set", {})["last_modified_at"] = now
                yield UpdateOne({"_id": ObjectId(sample.id)}, update), len(sample.objects or ())

    def bulk(self, writes: Iterable[tuple[Write, int]]) -> None:
        """Each write comes with the number of its objects. The server stores one batch while the next is made."""
        for _ in map_threads(self.samples.bulk_write, _batches(writes), workers=1):
            pass


def project_folder(dataset_name: str) -> Path | None:
    """Where the project of a dataset lies, if it has one on this computer."""
    stored = StoredDataset.find(connect(SILENT), dataset_name)
    owner = stored and stored.owner()
    return Path(owner.root) if owner and owner.host == socket.gethostname() else None


def _batches(writes: Iterable[tuple[Write, int]]) -> Iterator[list[Write]]:
    batch, load = [], 0
    for write, objects in writes:
        batch.append(write)
        load += objects + 1
        if load >= _OBJECTS_PER_WRITE:
            yield batch
            batch, load = [], 0
    if batch:
        yield batch


def _update(old: Sample, new: Sample, kind: schema.LabelType, *, retype: bool) -> Document:
    same_size = (old.width, old.height) == (new.width, new.height)
    if old.objects is new.objects and old.marks is new.marks and same_size and not retype:
        old, new = replace(old, objects=None, marks=()), replace(new, objects=None, marks=())  # the costly part
    was, becomes = sample_document(old, kind), sample_document(new, kind)
    keys = {key for key in was.keys() | becomes.keys() if was.get(key) != becomes.get(key)}
    keys |= {schema.TRUTH} if retype else set()
    if keys & {schema.TRUTH, schema.MARKS}:  # a line drawn in the App lies in the one and is read as the other
        keys |= {schema.TRUTH, schema.MARKS}
    if not old.number:  # added through FiftyOne, perhaps with no size or one that ignores EXIF
        keys |= {"metadata", "original_path"}
    update = {
        "$set": {key: becomes[key] for key in keys & becomes.keys()},
        "$unset": dict.fromkeys(keys - becomes.keys(), ""),
    }
    return {operator: values for operator, values in update.items() if values}
