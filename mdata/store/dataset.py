"""One project's dataset in FiftyOne's database."""

import socket
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import bson
import numpy as np
from bson import ObjectId
from numpy.typing import NDArray
from packaging.version import Version
from pymongo import DeleteOne, InsertOne, ReplaceOne, UpdateOne
from pymongo.database import Database
from pymongo.errors import DuplicateKeyError, OperationFailure
from pymongo.results import BulkWriteResult

from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError
from mdata.core.files import check_format
from mdata.core.parallel import map_threads
from mdata.core.progress import SILENT
from mdata.store import schema
from mdata.store.connection import Document, connect, fiftyone_version
from mdata.store.documents import SampleReader

FORMAT = 2
STAMP = "last_modified_at"
NO_STAMP = 0  # of a document that was inserted without FiftyOne

_OWNERS = "mdata_owners"  # apart from the dataset's record, which FiftyOne copies when it clones
_KEPT = "mdata_chunks"
_UNREAD = ("_media_type", "_rand", "_dataset_id", "created_at")
_IMAGES_PER_READ = 300
_IDS_PER_QUERY = 10_000
_OBJECTS_PER_WRITE = 3000  # as Python lists, outlines take fifteen times the memory of arrays
_STAMP_INDEX = [("_id", 1), (STAMP, 1)]

# The BSON of {"_id": ObjectId, "last_modified_at": date}, so that numpy can read a batch of them as it comes.
_STAMP_DOCUMENT = np.dtype(
    {"names": ["size", "id", "stamp"], "formats": ["<i4", "S12", "<i8"], "offsets": [0, 9, 39], "itemsize": 48}
)

Write = InsertOne[Document] | ReplaceOne[Document] | UpdateOne | DeleteOne


@dataclass(frozen=True)
class Owner:
    """Which project a dataset belongs to, and where in that project's history it stands."""

    project_id: str
    host: str
    root: str
    name: str = ""  # the dataset's, as the project last knew it
    snapshot: str | None = None
    pending: str | None = None  # the snapshot that a write in progress leads to
    by_command: bool = True  # whether that write is a command's, which must be undone if it is cut off
    is_upgraded: bool = False  # whether the dataset has all that this format adds to format 1


class StoredDataset:
    def __init__(self, database: Database[Document], record: Document) -> None:
        self.database = database
        self.id: ObjectId = record["_id"]
        self.name: str = record["name"]
        self.samples = database[record["sample_collection_name"]]
        refuse_later_fiftyone(record.get("version"), f"The dataset {self.name}")

    @classmethod
    def find(cls, database: Database[Document], name: str) -> StoredDataset | None:
        record = database.datasets.find_one({"$or": [{"name": name}, {"slug": schema.slug(name)}]})
        return cls(database, record) if record else None

    @classmethod
    def of_project(cls, database: Database[Document], project_id: str) -> list[StoredDataset]:
        """Whatever they are called now; the newest first."""
        ids = database[_OWNERS].distinct("_id", {"project_id": project_id})
        return [cls(database, record) for record in database.datasets.find({"_id": {"$in": ids}}).sort("_id", -1)]

    @classmethod
    def create(
        cls, database: Database[Document], owner: Owner, like: StoredDataset | None = None
    ) -> StoredDataset | None:
        """A new dataset, empty or with the samples of `like`; None if the name is taken."""
        if cls.find(database, owner.name):
            return None
        record = schema.dataset_record(ObjectId(), owner.name)
        stored = cls(database, record)
        if like:
            record["sample_fields"] = like.record()["sample_fields"]
            like.samples.aggregate([{"$set": {"_dataset_id": stored.id}}, {"$out": stored.samples.name}])
            kept = like.kept_chunks()
            stored.keep_chunks(list(kept), kept.__getitem__)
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
        check_format(record.pop("format"), FORMAT, "The project's dataset in FiftyOne")
        return Owner(**record)

    def set_owner(self, owner: Owner) -> None:
        self.database[_OWNERS].replace_one({"_id": self.id}, asdict(owner) | {"format": FORMAT}, upsert=True)

    def keep_chunks(self, names: Sequence[str], read: Callable[[str], bytes]) -> None:
        """Hold just these chunks, which have all of the present that the samples do not."""
        kept, prefix = self.database[_KEPT], f"{self.id}/"
        held = {id_.removeprefix(prefix) for id_ in kept.distinct("_id", {"_id": {"$regex": f"^{prefix}"}})}
        writes: list[Write] = [InsertOne({"_id": prefix + name, "data": read(name)}) for name in set(names) - held]
        writes += [DeleteOne({"_id": prefix + name}) for name in held - set(names)]
        if writes:
            kept.bulk_write(writes)

    def kept_chunks(self) -> dict[str, bytes]:
        documents = self.database[_KEPT].find({"_id": {"$regex": f"^{self.id}/"}})
        return {document["_id"].partition("/")[2]: document["data"] for document in documents}

    def stamps(self) -> tuple[NDArray[np.bytes_], NDArray[np.int64]]:
        """Every sample's id as 12 bytes, in order, and when it was last modified, in ms. No document is opened."""
        self.samples.create_index(_STAMP_INDEX)
        batches: Iterable[Any] = self.samples.find_raw_batches(
            {}, ["_id", STAMP], hint=_STAMP_INDEX, batch_size=200_000
        )
        rows = np.concatenate([_stamp_rows(b""), *map(_stamp_rows, batches)])
        return rows["id"], rows["stamp"]

    def fetch(self, ids: Sequence[str], recorded: Dataset) -> tuple[SampleReader, dict[str, int]]:
        """The samples of these ids as they are now, and their stamps."""
        reader = SampleReader(recorded)
        stamps: dict[str, int] = {}
        unread = dict.fromkeys([*_UNREAD, *schema.derived_fields(self.record()["sample_fields"])], False) if ids else {}
        for start in range(0, len(ids), _IDS_PER_QUERY):
            query = {"_id": {"$in": list(map(ObjectId, ids[start : start + _IDS_PER_QUERY]))}}
            batches: Iterable[Any] = self.samples.find_raw_batches(query, unread, batch_size=_IMAGES_PER_READ)
            for documents in map(bson.decode_all, batches):
                stamps |= {str(document["_id"]): _stamp_ms(document.pop(STAMP, None)) for document in documents}
                reader.read(documents)
        return reader, stamps

    def mend_count(self, count: int) -> None:
        """After a kill of mongod its estimate, which FiftyOne shows as the dataset's length, can be wrong."""
        if self.samples.estimated_document_count() != count:
            with suppress(OperationFailure):  # on a team's server only an administrator may
                self.database.validate_collection(self.samples)

    def record(self) -> Document:
        return self.database.datasets.find_one({"_id": self.id}) or {"sample_fields": []}

    def redeclare(self, names: set[str], fields: Iterable[Mapping[str, Any]]) -> None:
        others = [field for field in self.record()["sample_fields"] if field["name"] not in names]
        self.database.datasets.update_one({"_id": self.id}, {"$set": {"sample_fields": [*others, *fields]}})

    def bulk(self, writes: Iterable[tuple[Write, int]]) -> int:
        """Each write comes with the number of its objects. Returns how many of them found no document.

        The server stores one batch while the next is made.
        """

        def unmatched(batch: list[Write]) -> int:
            result: BulkWriteResult = self.samples.bulk_write(batch)
            return len(batch) - result.inserted_count - result.matched_count - result.deleted_count

        return sum(map_threads(unmatched, _batches(writes), workers=1))


def hex_ids(ids: NDArray[np.bytes_]) -> list[str]:
    return ids.tobytes().hex(" ", 12).split()


def refuse_later_fiftyone(version: str | None, what: str) -> None:
    """mdata writes FiftyOne's documents itself, in the form of the installed release."""
    if version and Version(version).release[:2] > Version(fiftyone_version()).release[:2]:
        raise MdataError(
            f"{what} has been migrated by FiftyOne {version}, and this mdata works with {fiftyone_version()}. "
            f"Upgrade mdata, or run `fiftyone migrate --all --version {fiftyone_version()}` with the newer FiftyOne."
        )


def project_folder(dataset_name: str) -> Path | None:
    """Where the project of a dataset lies, if it has one on this computer."""
    stored = StoredDataset.find(connect(SILENT), dataset_name)
    owner = stored and stored.owner()
    return Path(owner.root) if owner and owner.host == socket.gethostname() else None


def _stamp_rows(batch: bytes) -> NDArray[np.void]:
    size = _STAMP_DOCUMENT.itemsize
    if len(batch) % size == 0 and ((rows := np.frombuffer(batch, _STAMP_DOCUMENT))["size"] == size).all():
        return rows
    documents = bson.decode_all(batch)  # some have no stamp
    return np.array([(size, row["_id"].binary, _stamp_ms(row.get(STAMP))) for row in documents], _STAMP_DOCUMENT)


def _stamp_ms(stamp: object) -> int:
    return int(bson.DatetimeMS(stamp)) if isinstance(stamp, datetime) else NO_STAMP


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
