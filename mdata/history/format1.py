"""Reads a snapshot of format 1: gzipped BSON documents for a preface, the state, the ledger and the samples.

It is converted when it is first loaded, and keeps its id, which the history, runs and the store cite.
"""

import gzip
import os
import zlib
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import bson
from bson.errors import BSONError

from mdata.core.dataset import Dataset
from mdata.core.ids import stable_id
from mdata.core.images import ImageError, read_header
from mdata.core.ledger import Ledger, LedgerLine
from mdata.core.sample import Sample
from mdata.history.chunks import damaged
from mdata.history.encoding import decode_sample, decode_state
from mdata.history.paths import Paths

FILE_ID_DIGITS = 16
_PIECE_BYTES = 1 << 14


def format1_file(folder: Path, snapshot_id: str) -> Path:
    return folder / f"{snapshot_id}.bson.gz"


def read_format1(file: Path, root: Path) -> tuple[Dataset, Path]:
    """The dataset, with its paths as they were, and where the project then lay. It is now at `root`."""
    try:
        with gzip.open(file) as stream:
            documents = bson.decode_file_iter(stream)  # type: ignore[call-overload]
            made_at, state = Path(next(documents)["root"]), next(documents)
            then, now = Paths(made_at, made_at), Paths(root, made_at)
            rows = [row for part in islice(documents, state["ledger_parts"]) for row in part["lines"]]
            stored = list(documents)
    except (OSError, EOFError, zlib.error, BSONError, StopIteration) as error:
        raise damaged(file) from error
    source_digests = {document["id"]: document["lineage"].pop(1) for document in stored if document["lineage"]}
    files = {document["id"]: Path(now.absolute(document["path"])) for document in stored}
    samples = _settled([_sample(document, then, files[document["id"]]) for document in stored], source_digests)
    neighbours = " ".join(id_ for pair in state["neighbours"] for id_ in pair)
    later_keys: dict[str, Any] = {"former_classes": [], "splitting": None, "repairs": [[] for _ in state["sources"]]}
    dataset = decode_state(state | later_keys | {"neighbours": neighbours}, then).updated(samples)
    dataset = dataset.with_classes(label for sample in samples if sample.objects for label in sample.objects.labels)
    ledger = {
        then.absolute(key): _line(dataset, files, id_, then.absolute(file), *rest) for key, id_, file, *rest in rows
    }
    return replace(dataset, ledger=Ledger(changes=ledger)), made_at


def format1_file_id(path: Path) -> str:
    """What weights and studies of format 1 know an image by: its file's size, and the bytes in its middle."""
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            file.seek(max(0, size - _PIECE_BYTES) // 2)
            return stable_id(size, file.read(_PIECE_BYTES).hex())[:FILE_ID_DIGITS]
    except OSError:
        return ""


def _sample(document: dict[str, Any], paths: Paths, file: Path) -> Sample:
    content = "" if document["lineage"] else _content(file, document["size"])
    return decode_sample({"drafts": None, "content": content} | document, paths, {})


def _settled(samples: list[Sample], source_digests: dict[str, str]) -> list[Sample]:
    """Format 1 recorded edits before their copies had followed."""
    by_id, settled = {sample.id: sample for sample in samples}, []
    for sample in samples:
        if sample.lineage is None:
            settled.append(sample)
        elif (source := by_id.get(sample.lineage.source_id)) and source.objects is not None:
            if source_digests[sample.id] != source.labels_digest():
                from mdata.augment.copies import relabel

                sample = relabel(sample, source)
            settled.append(sample)
    return settled


def _content(path: Path, size: list[int]) -> str:
    try:
        header = read_header(path)
    except ImageError:
        return ""
    return header.content if [header.width, header.height] == size else ""


def _line(
    dataset: Dataset,
    files: dict[str, Path],
    id_: str,
    label_file: str,
    encoding: str,
    file_digest: str,
    stored_digest: str,
) -> LedgerLine:
    if (sample := dataset.by_id.get(id_)) is None:
        return LedgerLine(id_, label_file, encoding, file_digest, stored_digest, "", ())
    if stored_digest == sample.labels_digest():  # which went by the names of classes
        stored_digest = sample.labels_digest(dataset.classes)
    earlier_contents = (format1_file_id(files[id_]),)
    return LedgerLine(
        id_, label_file, encoding, file_digest, stored_digest, sample.content, sample.splits, earlier_contents
    )
