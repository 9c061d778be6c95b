"""A dataset's parts as snapshots hold them. Samples are BSON, which holds every value that a user's field can."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import bson
import msgspec

from mdata.core.dataset import Dataset
from mdata.core.encoding import decode_objects, encode_objects
from mdata.core.folding import Folding
from mdata.core.ledger import LedgerLine
from mdata.core.objects import from_steps, to_steps
from mdata.core.sample import Lineage, Mark, Sample
from mdata.core.splitting import FormerImage, Splitting
from mdata.history.paths import Paths


class LedgerRow(msgspec.Struct, array_like=True, gc=False):
    """A path, then a `LedgerLine`; both paths are from the project's folder."""

    key: str
    sample_id: str
    label_file: str
    encoding: str
    file_digest: str
    stored_digest: str
    content: str
    splits: tuple[str, ...]
    earlier_contents: tuple[str, ...]

    def line(self, paths: Paths) -> LedgerLine:
        _, sample_id, label_file, *rest = msgspec.structs.astuple(self)
        return LedgerLine(sample_id, paths.absolute(label_file), *rest)


decode_ledger = msgspec.msgpack.Decoder(list[LedgerRow]).decode


def encode_state(dataset: Dataset, paths: Paths) -> dict[str, Any]:
    """All but the samples and the ledger."""
    splitting = dataset.splitting
    return {
        "classes": list(dataset.classes.items()),  # pairs, as a name may be anything and a key may not
        "class_changes": list(dataset.class_changes.items()),
        "former_classes": list(dataset.former_classes.items()),
        "folding": dataset.folding and asdict(dataset.folding),
        "splitting": splitting and asdict(splitting) | {"test_ids": " ".join(sorted(splitting.test_ids))},
        "neighbours": " ".join(id_ for pair in dataset.neighbours for id_ in pair),
        "uncompared": " ".join(sorted(dataset.uncompared)),
        "sources": [paths.relative(os.path.join(source, "")) for source in dataset.sources],
        "repairs": [list(dataset.repairs.get(source, {}).items()) for source in dataset.sources],
        "last_image_number": dataset.last_image_number,
        "last_class_number": dataset.last_class_number,
        "field_schema": dataset.field_schema,
    }


def decode_state(state: Mapping[str, Any], paths: Paths) -> Dataset:
    neighbours = state["neighbours"].split()
    sources = tuple(Path(paths.absolute(source)) for source in state["sources"])
    return Dataset(
        classes=dict(state["classes"]),
        class_changes=dict(state["class_changes"]),
        former_classes=dict(state["former_classes"]),
        folding=state["folding"] and Folding(**state["folding"]),
        neighbours=tuple(zip(neighbours[::2], neighbours[1::2], strict=True)),
        splitting=state["splitting"] and _decode_splitting(state["splitting"]),
        uncompared=frozenset(state.get("uncompared", "").split()),
        sources=sources,
        repairs={source: dict(counts) for source, counts in zip(sources, state["repairs"], strict=True) if counts},
        last_image_number=state["last_image_number"],
        last_class_number=state["last_class_number"],
        field_schema=tuple(state["field_schema"]),
    )


def _decode_splitting(stored: dict[str, Any]) -> Splitting:
    splitting = Splitting(**stored)
    test_ids = frozenset(stored["test_ids"].split())
    return replace(splitting, test_ids=test_ids, former=tuple(map(FormerImage._make, splitting.former)))


def encode_ledger(lines: Iterable[tuple[str, LedgerLine]], paths: Paths) -> bytes:
    rows = [(paths.relative(key), line.sample_id, paths.relative(line.label_file), *line[2:]) for key, line in lines]
    return msgspec.msgpack.encode(rows)


def encode_sample(sample: Sample, paths: Paths, classes: Mapping[str, int]) -> bytes:
    """Labels are stored as the ids of their classes, so that a rename changes no sample."""
    document = {"path": paths.relative(sample.path), **_document(sample)}
    if sample.objects:
        labels = sample.objects.labels
        document["objects"]["labels"] = list(map(classes.get, labels, labels, strict=True))
    return bson.encode(document)


def decode_sample(stored: dict[str, Any], paths: Paths, class_names: Mapping[int, str]) -> Sample:
    if objects := stored["objects"]:
        objects["labels"] = list(map(class_names.get, objects["labels"], objects["labels"], strict=True))
    return Sample(
        Path(paths.absolute(stored["path"])),
        stored["name"],
        width=stored["size"][0],
        height=stored["size"][1],
        objects=objects and decode_objects(objects),
        marks=tuple(
            Mark(label, kind, from_steps(points).reshape(-1, 2), id_, dict(attributes))
            for label, kind, points, id_, attributes in stored["marks"]
        ),
        tags=tuple(stored["tags"]),
        id=stored["id"],
        number=stored["number"],
        fold=stored["fold"],
        family=stored["family"],
        lineage=stored["lineage"] and Lineage(*stored["lineage"]),
        clip=stored["clip"],
        time_s=stored["time_s"],
        drafts=stored["drafts"] and decode_objects(stored["drafts"]),
        fields=dict(stored["fields"]),
        content=stored["content"],
    )


def split_documents(data: bytes) -> Iterator[bytes]:
    """BSON documents that lie end to end, without decoding them. Each begins with its length."""
    start = 0
    while start < len(data):
        end = start + int.from_bytes(data[start : start + 4], "little")
        yield data[start:end]
        start = end


def are_equal(first: Sample | None, second: Sample | None) -> bool:
    """As far as a snapshot can tell."""
    if first is second or first is None or second is None:
        return first is second
    return first.path == second.path and bson.encode(_document(first)) == bson.encode(_document(second))


def _document(sample: Sample) -> dict[str, Any]:
    lineage = sample.lineage
    return {
        "id": sample.id,
        "number": sample.number,
        "name": sample.name,
        "content": sample.content,
        "size": (sample.width, sample.height),
        "objects": None if sample.objects is None else encode_objects(sample.objects),
        "marks": [
            (mark.label, mark.kind, to_steps(mark.points).tobytes(), mark.id, sorted(mark.attributes.items()))
            for mark in sample.marks
        ],
        "drafts": None if sample.drafts is None else encode_objects(sample.drafts),
        "tags": sample.tags,
        "fold": sample.fold,
        "family": sample.family,
        "lineage": lineage and (lineage.source_id, lineage.parameters, lineage.is_edited),
        "clip": sample.clip,
        "time_s": sample.time_s,
        "fields": sorted(sample.fields.items()),
    }
