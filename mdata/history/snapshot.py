"""Snapshots: all of a project that cannot be recomputed, frozen in one file named by its content.

A file is gzipped BSON documents: a preface, the state, the ledger and the samples. BSON holds every value that a
user's field can. Paths are relative to the project. Only the preface, which says where the project then was, is left
out of the hash.
"""

import gzip
import os
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import Any

import bson
from bson.errors import BSONError

from mdata.core.dataset import Dataset, LedgerLine
from mdata.core.encoding import decode_objects, encode_objects
from mdata.core.errors import MdataError
from mdata.core.files import WORK_FOLDER, check_format, write_atomically
from mdata.core.folding import Folding
from mdata.core.objects import from_steps, to_steps
from mdata.core.sample import Lineage, Mark, Sample

FORMAT = 1
_LEDGER_LINES = 5000  # in one document


@dataclass(frozen=True)
class Snapshot:
    root: Path  # the project's folder
    id: str

    @property
    def file(self) -> Path:
        return self.root / WORK_FOLDER / "snapshots" / f"{self.id}.bson.gz"

    @classmethod
    def save(cls, root: Path, dataset: Dataset, *, made_at: Path | None = None) -> "Snapshot":
        """Freeze `dataset`. `made_at` is where the project lay when its paths were right, if it has moved since."""
        paths = _Paths(made_at or root, made_at or root)
        body = b"".join(map(bson.encode, _documents(dataset, paths)))
        snapshot = cls(root, sha256(body).hexdigest()[:16])
        if not snapshot.file.exists():
            preface = bson.encode({"format": FORMAT, "root": str(made_at or root)})
            write_atomically(snapshot.file, gzip.compress(preface + body, compresslevel=1), durable=True)
        return snapshot

    def load(self, *, samples: bool = True, seen_from: Path | None = None) -> Dataset:
        """The dataset, or all of it but its samples; with paths for a project at `seen_from`, if that is given."""
        try:
            with gzip.open(self.file) as stream:
                documents = bson.decode_file_iter(stream)  # type: ignore[call-overload]
                preface, state = next(documents), next(documents)
                check_format(preface["format"], FORMAT, self.file)
                paths = _Paths(seen_from or self.root, Path(preface["root"]))
                lines = [line for part in islice(documents, state["ledger_parts"]) for line in part["lines"]]
                dataset = _decode_state(state, lines, paths)
                return (
                    replace(dataset, samples=tuple(_decode_sample(d, paths) for d in documents)) if samples else dataset
                )
        except (OSError, EOFError, zlib.error, BSONError, StopIteration) as error:
            raise MdataError(f"The snapshot {self.file} is missing or damaged. Put it back from a backup.") from error


class _Paths:
    """Between absolute paths and paths from the project's folder. The work is done once for each folder."""

    def __init__(self, root: Path, former_root: Path) -> None:
        self.root, self.former_root = root, former_root
        self._relative_folder = cache(self._relative)
        self._absolute_folder = cache(self._absolute)

    def relative(self, path: Path | str) -> str:
        folder, _, name = str(path).rpartition(os.sep)
        return f"{self._relative_folder(folder)}/{name}" if path else ""

    def absolute(self, stored: str) -> str:
        folder, _, name = stored.rpartition("/")
        return self._absolute_folder(folder) + name if stored else ""

    def _relative(self, folder: str) -> str:
        try:
            return os.path.relpath(folder + os.sep, self.root).replace(os.sep, "/")
        except ValueError:  # another Windows drive
            return folder.replace(os.sep, "/")

    def _absolute(self, folder: str) -> str:
        here, before = (os.path.normpath(os.path.join(root, folder)) for root in (self.root, self.former_root))
        stayed_behind = folder.startswith("..") and not os.path.isdir(here) and os.path.isdir(before)
        return os.path.join(before if stayed_behind else here, "")


def _documents(dataset: Dataset, paths: _Paths) -> Iterator[dict[str, Any]]:
    lines = [
        [paths.relative(key), line.sample_id, paths.relative(line.label_file), *line[2:]]
        for key, line in dataset.ledger.items()
    ]
    starts = range(0, len(lines), _LEDGER_LINES)
    yield {
        "classes": list(dataset.classes.items()),  # pairs, as a name may be anything and a key may not
        "class_changes": list(dataset.class_changes.items()),
        "folding": dataset.folding and asdict(dataset.folding),
        "neighbours": dataset.neighbours,
        "sources": [paths.relative(os.path.join(source, "")) for source in dataset.sources],
        "last_image_number": dataset.last_image_number,
        "last_class_number": dataset.last_class_number,
        "field_schema": dataset.field_schema,
        "ledger_parts": len(starts),
    }
    yield from ({"lines": lines[start : start + _LEDGER_LINES]} for start in starts)
    yield from ({"path": paths.relative(sample.path), **_encode_sample(sample)} for sample in dataset.samples)


def _decode_state(state: dict[str, Any], lines: list[list[str]], paths: _Paths) -> Dataset:
    return Dataset(
        classes=dict(state["classes"]),
        class_changes=dict(state["class_changes"]),
        folding=state["folding"] and Folding(**state["folding"]),
        neighbours=tuple(map(tuple, state["neighbours"])),
        ledger={paths.absolute(key): LedgerLine(id_, paths.absolute(file), *rest) for key, id_, file, *rest in lines},
        sources=tuple(Path(paths.absolute(source)) for source in state["sources"]),
        last_image_number=state["last_image_number"],
        last_class_number=state["last_class_number"],
        field_schema=tuple(state["field_schema"]),
    )


def same_content(first: Sample | None, second: Sample | None) -> bool:
    if first is second or first is None or second is None:
        return first is second
    return first.path == second.path and bson.encode(_encode_sample(first)) == bson.encode(_encode_sample(second))


def _encode_sample(sample: Sample) -> dict[str, Any]:
    lineage = sample.lineage
    return {
        "id": sample.id,
        "number": sample.number,
        "name": sample.name,
        "size": (sample.width, sample.height),
        "objects": None if sample.objects is None else encode_objects(sample.objects),
        "marks": [
            (m.label, m.kind, to_steps(m.points).tobytes(), m.id, sorted(m.attributes.items())) for m in sample.marks
        ],
        "tags": sample.tags,
        "fold": sample.fold,
        "family": sample.family,
        "lineage": lineage and (lineage.source_id, lineage.source_digest, lineage.parameters),
        "clip": sample.clip,
        "time_s": sample.time_s,
        "fields": sorted(sample.fields.items()),
        **({} if sample.drafts is None else {"drafts": encode_objects(sample.drafts)}),
    }


def _decode_sample(stored: dict[str, Any], paths: _Paths) -> Sample:
    return Sample(
        Path(paths.absolute(stored["path"])),
        stored["name"],
        width=stored["size"][0],
        height=stored["size"][1],
        objects=stored["objects"] and decode_objects(stored["objects"]),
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
        drafts=decode_objects(stored["drafts"]) if "drafts" in stored else None,
        fields=dict(stored["fields"]),
    )
