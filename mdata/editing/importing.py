"""Merges what a reader found into the project: three ways for each image, against the ledger."""

import codecs
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from mdata.converters.formats import FORMATS, read
from mdata.converters.reading import Entry, Problem, Reading, ReadOptions
from mdata.core.counts import Counts, totals
from mdata.core.dataset import Dataset, LedgerLine
from mdata.core.ids import stable_id
from mdata.core.objects import SOURCE_KEYS
from mdata.core.sample import Sample
from mdata.editing.classes import apply_changes
from mdata.history.repository import Repository
from mdata.history.settling import with_classes

Prefer = Literal["file", "store"]

_CONFLICT = (
    "its labels changed both in the file and in the project, whose version is kept. "
    "Import again with `--prefer file` or `--prefer store`"
)


@dataclass(frozen=True)
class Imported(Counts):
    """The counts are the project's totals afterwards."""

    added: int
    updated: int
    unchanged: int
    problems: list[Problem]
    notes: list[str]

    @property
    def is_complete(self) -> bool:
        return not any(problem.rejected for problem in self.problems)


@dataclass
class Merger:
    """Use once: `merge`, then read `outcomes`, `problems` and `notes`."""

    dataset: Dataset
    label_suffixes: Collection[str]  # of the format that was read
    encoding: str
    prefer: Prefer | None = None
    outcomes: Counter[str] = field(default_factory=Counter)  # added, updated, unchanged
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.encoding = codecs.lookup(self.encoding).name.removesuffix("-sig")
        self._ledger = dict(self.dataset.ledger)
        self._taken: dict[str, Sample] = {}
        self._used_ids = {*self.dataset.by_id, *(line.sample_id for line in self._ledger.values())}
        self._key_of = {line.sample_id: key for key, line in self._ledger.items()}
        self._by_path = {sample.path: sample for sample in self.dataset.samples}

    def merge(self, reading: Reading, source: Path) -> Dataset:
        # A file is only ever read in the encoding that it came in: another could garble it without an error.
        other_encoding = {line.label_file for line in self._ledger.values() if line.encoding != self.encoding} - {""}
        self.problems = [problem for problem in reading.problems if str(problem.file) not in other_encoding]
        for entry in reading.entries:
            outcome = "unchanged" if str(entry.label_file) in other_encoding else self._merge_entry(entry)
            self.outcomes[outcome] += 1
        self.notes = list(reading.notes)
        if passed := sum(str(entry.label_file) in other_encoding for entry in reading.entries):
            self.notes.append(
                f"Files imported in another encoding, and left alone: {passed}. `mdata restore` undoes an import."
            )
        changes = self.dataset.class_changes
        declared = (changes.get(name, name) for name in (reading.classes if self._taken else ()))
        dataset = with_classes(self.dataset.updated(self._taken.values()), filter(None, declared))
        return replace(
            dataset,
            classes=self._without_replaced_classes(dataset, reading),
            ledger=self._ledger,
            sources=tuple(dict.fromkeys((*dataset.sources, source))) if reading.entries else dataset.sources,
        )

    def _merge_entry(self, entry: Entry) -> str:
        file_digest = entry.sample.labels_digest()
        line = self._ledger.get(str(entry.key)) or self._moved_line(entry, file_digest)
        stored = self.dataset.by_id.get(line.sample_id) if line else self._by_path.get(entry.key)
        incoming = apply_changes(entry.sample, self.dataset.class_changes)
        digest = file_digest if incoming is entry.sample else incoming.labels_digest()
        id_ = line.sample_id if line else stored.id if stored else self._new_id(incoming, file_digest)
        stored_digest = stored.labels_digest() if stored else None
        if line is None:
            file_changed, store_changed = True, stored is not None and stored.is_labelled
        else:
            file_changed, store_changed = file_digest != line.file_digest, stored_digest != line.stored_digest
        label_file = str(entry.label_file or "")
        if stored and stored.is_labelled and not label_file and not self._absence_counts(line):
            return "unchanged"  # this format knows nothing of the labels that came from elsewhere
        if line and file_changed and not store_changed and self._other_file_still_counts(line, label_file):
            store_changed = True
        if file_changed and store_changed and digest != stored_digest and self.prefer is None:
            self.problems.append(Problem(entry.label_file or entry.key, None, _CONFLICT, rejected=True))
            return "unchanged"
        if file_changed:
            self._ledger[str(entry.key)] = LedgerLine(id_, label_file, self.encoding, file_digest, digest)
        take = file_changed and (not store_changed or self.prefer == "file")
        if stored is None:
            if take:
                self._taken[id_] = replace(incoming, id=id_)
            return "added" if take else "unchanged"
        other_image = not store_changed and _image(stored) != _image(incoming)
        updated = _updated(stored, incoming, labels=other_image or (take and digest != stored_digest))
        if updated.path != incoming.path and not updated.path.exists():
            updated = replace(updated, path=incoming.path)
        if updated is stored:
            return "unchanged"
        self._taken[id_] = updated
        return "updated"

    def _moved_line(self, entry: Entry, file_digest: str) -> LedgerLine | None:
        """The line of an image of this name, size and labels that is gone from where it was: the folder has moved."""
        id_ = _first_id(entry.sample, file_digest)
        key, known = self._key_of.get(id_), self.dataset.by_id.get(id_)
        if key not in self._ledger or known is None or known.path.exists():
            return None
        line = self._ledger[str(entry.key)] = self._ledger.pop(key)._replace(label_file=str(entry.label_file or ""))
        return line

    def _absence_counts(self, line: LedgerLine | None) -> bool:
        """Whether finding no label file is news: this format's file was deleted, or it is YOLO's word for empty."""
        if line is None:
            return False
        suffix = Path(line.label_file).suffix.lower() if line.label_file else ".txt"
        return suffix in self.label_suffixes and not (line.label_file and Path(line.label_file).exists())

    def _other_file_still_counts(self, line: LedgerLine, label_file: str) -> bool:
        """Whether the stored labels came from another file, as when VOC boxes would replace labelme outlines."""
        return line.label_file not in ("", label_file) and Path(line.label_file).exists()

    def _new_id(self, sample: Sample, file_digest: str) -> str:
        id_ = _first_id(sample, file_digest)
        while id_ in self._used_ids:
            id_ = stable_id(id_)
        self._used_ids.add(id_)
        return id_

    def _without_replaced_classes(self, dataset: Dataset, reading: Reading) -> dict[str, int]:
        """Without classes whose last objects this import replaced, as after a typing error is mended in the file."""
        replaced = [self.dataset.by_id[id_].objects for id_ in self._taken if id_ in self.dataset.by_id]
        doubtful = {label for objects in replaced if objects for label in objects.labels} - set(reading.classes)
        for sample in dataset.samples if doubtful else ():
            if sample.objects and sample.is_original:
                doubtful -= set(sample.objects.labels)
        return {name: number for name, number in dataset.classes.items() if name not in doubtful}


def _first_id(sample: Sample, file_digest: str) -> str:
    """The same for the same data in any project; unlike that of a namesake which a restore has removed."""
    return stable_id(sample.name, sample.width, sample.height, file_digest)


def _image(sample: Sample) -> tuple[Path, int, int]:
    return sample.path, sample.width, sample.height


def _updated(stored: Sample, incoming: Sample, *, labels: bool) -> Sample:
    """The stored sample with the file's image, and with its labels if they are to be taken."""
    if labels:
        fields = {key: value for key, value in stored.fields.items() if key != SOURCE_KEYS} | dict(incoming.fields)
        stored = replace(stored, objects=incoming.objects, marks=incoming.marks, fields=fields)
        if _image(stored) != _image(incoming):
            stored = replace(stored, path=incoming.path, width=incoming.width, height=incoming.height, family=None)
        return stored if stored.split else replace(stored, tags=stored.tags + incoming.tags)
    keys = incoming.fields.get(SOURCE_KEYS)
    if keys and keys != stored.fields.get(SOURCE_KEYS):
        return replace(stored, fields={**stored.fields, SOURCE_KEYS: keys})
    return stored


def import_labels(
    repository: Repository, format: str, path: Path, options: ReadOptions, prefer: Prefer | None
) -> Imported:
    reading = read(format, path, options)
    repository.create()
    with repository.change(f"import {format} {path}") as change:
        merger = Merger(change.dataset, FORMATS[format].suffixes, options.encoding, prefer)
        change.dataset = merger.merge(reading, path.resolve())
    outcomes: dict[str, Any] = {outcome: merger.outcomes[outcome] for outcome in ("added", "updated", "unchanged")}
    return Imported(**totals(change.dataset), **outcomes, problems=merger.problems, notes=merger.notes)
