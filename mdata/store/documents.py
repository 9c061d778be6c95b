"""A sample as the document that FiftyOne keeps for it."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from bson import ObjectId

from mdata.core.images import read_header
from mdata.core.objects import Objects
from mdata.core.sample import Lineage, Sample
from mdata.store.connection import Document
from mdata.store.labels import marks_document, objects_document, read_mark, read_objects
from mdata.store.schema import DRAFTS, MARKS, TRUTH, LabelType

# What FiftyOne adds to every document, and mdata never reads.
BOOKKEEPING = ("_media_type", "_rand", "_dataset_id", "created_at", "last_modified_at")


def sample_document(sample: Sample, kind: LabelType) -> Document:
    """Without the bookkeeping, and without keys that have no value."""
    size, lineage = (sample.width, sample.height), sample.lineage
    document = {
        "_id": ObjectId(sample.id),
        "filepath": str(sample.path),
        "tags": list(sample.tags),
        "metadata": {"_cls": "ImageMetadata", "width": sample.width, "height": sample.height},
        TRUTH: None if sample.objects is None else objects_document(sample.objects, size, kind),
        MARKS: marks_document(sample.marks, size) if sample.marks else None,
        DRAFTS: None if sample.drafts is None else objects_document(sample.drafts, size, "Polyline"),
        "original_path": sample.name,
        "image_id": sample.number or None,
        "fold": sample.fold,
        "family": sample.family,
        "augmented_from": lineage and lineage.source_id,
        "augmentation": lineage and json.dumps({**lineage.parameters, "labels": lineage.source_digest}),
        "clip": sample.clip,
        "time_s": sample.time_s,
        **sample.fields,
    }
    return {key: value for key, value in document.items() if value is not None}


def read_samples(documents: Sequence[Document]) -> Iterator[Sample]:
    """Takes the documents apart. One may be a user's, added through FiftyOne with little more than a path."""
    sizes = list(map(_size, documents))

    def field(name: str) -> Iterator[tuple[Objects | None, list[Document]]]:
        values = [document.pop(name, None) for document in documents]
        present = [row for row, value in enumerate(values) if value]
        read = iter(read_objects([values[row] for row in present], [sizes[row] for row in present]))
        return (next(read) if value else (None, []) for value in values)

    for document, size, (truth, lines), (drafts, _) in zip(documents, sizes, field(TRUTH), field(DRAFTS), strict=True):
        yield _sample(document, size, truth, lines, drafts)


def _size(document: Document) -> tuple[int, int]:
    metadata = document.pop("metadata", None) or {}
    size = (metadata.get("width", 0), metadata.get("height", 0)) if document.get("image_id") else (0, 0)
    return size if all(size) else read_header(Path(document["filepath"]))[:2]


def _sample(
    document: Document, size: tuple[int, int], objects: Objects | None, lines: list[Document], drafts: Objects | None
) -> Sample:
    path, marks = Path(document.pop("filepath")), document.pop(MARKS, None) or {}
    source_id, made = document.pop("augmented_from", None), document.pop("augmentation", None)
    parameters = json.loads(made) if made else {}
    return Sample(
        path,
        document.pop("original_path", None) or path.name,
        width=size[0],
        height=size[1],
        objects=objects,
        marks=tuple(read_mark(polyline, size) for polyline in (marks.get("polylines") or []) + lines),
        tags=tuple(document.pop("tags", None) or ()),
        id=str(document.pop("_id")),
        number=document.pop("image_id", None) or 0,
        fold=document.pop("fold", None),
        family=document.pop("family", None),
        lineage=Lineage(source_id, parameters.pop("labels", ""), parameters) if source_id else None,
        clip=document.pop("clip", None),
        time_s=document.pop("time_s", None),
        drafts=drafts,
        fields={key: value for key, value in document.items() if value is not None},
    )
