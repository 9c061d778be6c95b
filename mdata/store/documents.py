"""A sample as the document that FiftyOne keeps for it."""

import json
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, NamedTuple, NotRequired, TypedDict

import msgspec
from bson import ObjectId

from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError
from mdata.core.images import ImageError, read_header
from mdata.core.objects import Objects
from mdata.core.sample import Lineage, Sample
from mdata.store.connection import Document
from mdata.store.labels import marks_document, objects_document, read_mark, read_objects
from mdata.store.schema import DRAFTS, MARKS, TRUTH, LabelType

LabelTypes = Mapping[str, LabelType]  # of `TRUTH` and `DRAFTS`

# Anything can be stored through FiftyOne or pymongo, and these are what taking it apart can then raise.
_DAMAGE = (MdataError, ArithmeticError, AttributeError, LookupError, TypeError, ValueError, EOFError, zlib.error)
_Number = Annotated[int, msgspec.Meta(ge=-(2**30), le=2**30)]


class _PlainFields(msgspec.Struct):
    filepath: str
    original_path: str | None = None
    tags: tuple[str, ...] | None = None
    image_id: _Number | None = None
    fold: _Number | None = None
    family: str | None = None
    augmented_from: str | None = None
    augmentation: str | None = None
    clip: str | None = None
    time_s: float | None = None


class _Geometry(TypedDict):
    turn_deg: float
    mirror: bool
    flip: bool


class _Paste(TypedDict):
    donor_id: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{24}$")]
    shape_key: str
    region: tuple[int, int, int, int]
    place: tuple[int, int, int, int]
    mirror: bool
    order: str


class _Parameters(TypedDict):
    paste: NotRequired[_Paste]
    seed: int
    severities: dict[str, float]
    geometry: _Geometry


class _Picture(NamedTuple):
    size: tuple[int, int]
    content: str


_NOT_USERS = frozenset({"_id", "metadata", TRUTH, DRAFTS, MARKS, *_PlainFields.__struct_fields__})


def sample_document(sample: Sample, types: LabelTypes) -> Document:
    """Without what FiftyOne adds to every document, and without keys that have no value."""
    size, lineage = (sample.width, sample.height), sample.lineage

    def labels(field: str, objects: Objects | None) -> Document | None:
        if objects is None:
            return None
        return objects_document(objects, size, "Polyline" if any(objects.outlines) else types[field])

    document = {
        "_id": ObjectId(sample.id),
        "filepath": str(sample.path),
        "tags": list(sample.tags),
        "metadata": {"_cls": "ImageMetadata", "width": sample.width, "height": sample.height},
        TRUTH: labels(TRUTH, sample.objects),
        MARKS: marks_document(sample.marks, size) if sample.marks else None,
        DRAFTS: labels(DRAFTS, sample.drafts),
        "original_path": sample.name,
        "image_id": sample.number or None,
        "fold": sample.fold,
        "family": sample.family,
        "augmented_from": lineage and lineage.source_id,
        "augmentation": lineage and json.dumps(lineage.parameters),
        "clip": sample.clip,
        "time_s": sample.time_s,
        **sample.fields,
    }
    return {key: value for key, value in document.items() if value is not None}


class SampleReader:
    """Takes documents apart. What they do not hold, such as a picture's content, comes from the `recorded` dataset."""

    def __init__(self, recorded: Dataset) -> None:
        self.recorded = recorded
        self.samples: dict[str, Sample] = {}
        self.unreadable: dict[str, str] = {}  # by id: the image's name and the cause

    def read(self, documents: Sequence[Document]) -> None:
        try:
            self.samples |= {sample.id: sample for sample in self._samples(documents)}
        except _DAMAGE as error:
            if len(documents) > 1:
                for document in documents:
                    self.read([document])
                return
            (document,) = documents
            cause = f"its file {error.path} cannot be read" if isinstance(error, ImageError) else str(error)
            name = document.get("original_path") or Path(str(document.get("filepath"))).name
            self.unreadable[str(document["_id"])] = f"{name} (sample {document['_id']}): {cause}"

    def _samples(self, documents: Sequence[Document]) -> Iterator[Sample]:
        plain = [msgspec.convert(document, _PlainFields) for document in documents]
        pictures = list(map(self._picture, documents, plain, strict=True))

        def labels(field: str) -> Iterator[tuple[Objects | None, list[Document]]]:
            rows = [row for row, document in enumerate(documents) if _is_set(document.get(field))]
            read = iter(read_objects([documents[row][field] for row in rows], [pictures[row].size for row in rows]))
            return (next(read) if _is_set(document.get(field)) else (None, []) for document in documents)

        for document, fields, (size, content), (objects, lines), (drafts, _) in zip(
            documents, plain, pictures, labels(TRUTH), labels(DRAFTS), strict=True
        ):
            id_, path = str(document["_id"]), Path(fields.filepath)
            lines = ((document.get(MARKS) or {}).get("polylines") or []) + lines
            yield Sample(
                path,
                fields.original_path or path.name,
                *size,
                objects=objects,
                marks=tuple(read_mark(polyline, size) for polyline in lines),
                tags=fields.tags or (),
                id=id_,
                number=max(fields.image_id or 0, 0),
                fold=fields.fold,
                family=fields.family,
                lineage=self._lineage(id_, fields),
                clip=fields.clip,
                time_s=fields.time_s,
                drafts=drafts,
                fields={key: value for key, value in document.items() if key not in _NOT_USERS and value is not None},
                content=content,
            )

    def _picture(self, document: Document, fields: _PlainFields) -> _Picture:
        """A sample that was added through FiftyOne may have no size, or one that ignores EXIF."""
        id_, path = str(document["_id"]), Path(fields.filepath)
        known = self.recorded.by_id.get(id_)
        if known and (fields.augmented_from or known.path == path):
            return _Picture((known.width, known.height), known.content)
        metadata = document.get("metadata") or {}
        size = (int(metadata.get("width") or 0), int(metadata.get("height") or 0))
        is_sized = bool(fields.image_id) and min(size) > 0
        if is_sized and not known and (fields.augmented_from or id_ in self._imported_contents):
            return _Picture(size, self._imported_contents.get(id_, ""))
        try:
            header = read_header(path)
        except ImageError:
            if known:
                return _Picture((known.width, known.height), known.content)
            if is_sized:
                return _Picture(size, "")
            raise
        return _Picture((header.width, header.height), header.content)

    @cached_property
    def _imported_contents(self) -> dict[str, str]:
        return {line.sample_id: line.content for line in self.recorded.ledger.values()}

    def _lineage(self, id_: str, fields: _PlainFields) -> Lineage | None:
        if not fields.augmented_from and not fields.augmentation:
            return None
        with suppress(msgspec.DecodeError):
            parameters: dict[str, Any] = msgspec.json.decode(fields.augmentation or "", type=dict)
            msgspec.convert(parameters, _Parameters)
            parameters.pop("labels", None)  # a digest, in a dataset of format 1
            if source := re.fullmatch("[0-9a-f]{24}", fields.augmented_from or ""):
                known = self.recorded.by_id.get(id_)
                return Lineage(source[0], parameters, bool(known and known.lineage and known.lineage.is_edited))
        raise ValueError(
            "mdata keeps the fields `augmentation` and `augmented_from` for its copies, and did not write this"
        )


def _is_set(labels: object) -> bool:
    """Saving a view such as `map_labels` gives an unlabelled image `{"polylines": None}`, which confirms nothing."""
    return any(labels.values()) if isinstance(labels, dict) else bool(labels)
