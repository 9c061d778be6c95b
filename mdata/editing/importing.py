"""Adds what a reader found to the project, and accounts for every image of it."""

import codecs
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from mdata.converters.formats import FORMATS, read
from mdata.converters.reading import Entry, Problem, Reading, ReadOptions
from mdata.converters.writing import exported_classes
from mdata.core.counts import Counts, totals
from mdata.core.dataset import ClassChanges, Dataset
from mdata.core.ledger import LedgerLine
from mdata.core.sample import Sample, is_intact
from mdata.editing.matching import Match, match_images
from mdata.editing.merging import ImageMerge, Merged, MergeRules, Prefer, first_line
from mdata.history.project_file import ProjectFile
from mdata.history.repository import Repository
from mdata.history.settling import is_other_picture, new_image_id

_NAMED = 3
_DELETED = (
    "its labels changed in the file, but its image was deleted from the project. "
    "Import again with `--prefer file` to bring it back, or with `--prefer store`"
)
_NOTES = {
    "moved": "Images that were found under another name or in another folder: {}.",
    "twice": "Images that the project already has from another folder, and that were not added again: {}.",
    "replaced": "Photos that have changed, and whose copies and folds are made again: {}.",
    "split": "Images that are now in another split: {}.",
    "deleted": "Images that were deleted from the project, and stay deleted: {}.",
    "gone": "Images that are gone from this folder, and stay in the project: {}. Put them back, or exclude them.",
    "encoding": "Files imported in another encoding, and left alone: {}. `mdata restore` undoes an import.",
}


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


def import_labels(
    repository: Repository, format: str, path: Path, options: ReadOptions, prefer: Prefer | None
) -> Imported:
    reading, source = read(format, path, options), path.resolve()
    repository.create()
    with repository.change(f"import {format} {path}") as change:
        dataset = change.dataset
        rules = MergeRules(
            classes=dataset.classes,
            encoding=codecs.lookup(options.encoding).name.removesuffix("-sig"),
            prefer=prefer,
            label_suffixes=FORMATS[format].suffixes,
            label_files={str(entry.label_file) for entry in reading.entries if entry.label_file},
            is_repeated=source in dataset.sources,
        )
        # The project's own export has the names of its day, to which the changes before that day do not apply.
        exported = exported_classes(source, ProjectFile.read(repository.root).id)
        class_changes = dataset.class_changes if exported is None else dataset.class_changes_since(exported)
        importing = _Import(dataset, reading, source, rules, class_changes)
        change.dataset = importing.merged()
    return Imported(
        **totals(change.dataset),
        added=importing.outcomes["added"],
        updated=importing.outcomes["updated"],
        unchanged=importing.outcomes["unchanged"],
        problems=importing.problems,
        notes=importing.notes(),
    )


class _Import:
    def __init__(
        self, dataset: Dataset, reading: Reading, source: Path, rules: MergeRules, class_changes: ClassChanges
    ) -> None:
        self.dataset, self.reading, self.source, self.rules = dataset, reading, source, rules
        self.class_changes = class_changes
        self.outcomes = Counter[str]()  # added, updated, unchanged
        self.problems: list[Problem] = []
        self._noted: dict[str, list[str]] = defaultdict(list)  # names of images, by their key in `_NOTES`
        self._renamed = Counter[str]()  # objects, by the name in their file
        self._samples: dict[str, Sample] = {}
        self._lines: dict[str, Merged] = {}  # by path
        self._vacated: list[str] = []  # paths
        self._keys = {str(entry.key) for entry in reading.entries}
        self._known_ids = dataset.ledger.sample_ids()

    def merged(self) -> Dataset:
        # A file is only ever read in the encoding that it came in: another could garble it without an error.
        lines = self.dataset.ledger.where("encoding", self.rules.encoding.__ne__)
        other_encoding = {line.label_file for line in lines.values()} - {""}
        self.problems = [problem for problem in self.reading.problems if str(problem.file) not in other_encoding]
        entries = _with_distinct_clips(self.reading.entries, self.dataset)
        for entry, match in zip(entries, match_images(entries, self.dataset), strict=True):
            if str(entry.label_file) in other_encoding:
                self._noted["encoding"].append(entry.sample.name)
                self.outcomes["unchanged"] += 1
            else:
                self.outcomes[self._merge(entry, match)] += 1
        self._noted["gone"] = self._gone_images()
        dataset = self._with_classes(self.dataset.updated(self._samples.values()))
        sources = (*dataset.sources, self.source) if entries and not self.rules.is_repeated else dataset.sources
        repairs = Counter(problem.kind for problem in self.problems if not problem.rejected)
        return replace(
            dataset,
            ledger=dataset.ledger.changed(self._changed_lines(dataset)),
            sources=sources,
            repairs={**dataset.repairs, self.source: repairs},
        )

    def notes(self) -> list[str]:
        notes = list(self.reading.notes)
        for kind, names in self._noted.items():
            if names:
                examples = ", ".join(names[:_NAMED]) + (", ..." if names[_NAMED:] else "")
                notes.append(_NOTES[kind].format(f"{len(names):,} ({examples})"))
        if self._renamed:
            changes = (
                f"{old} {f'became {new}' if (new := self.class_changes[old]) else 'was dropped'} ({count:,})"
                for old, count in self._renamed.items()
            )
            notes.append(f"As `mdata classes` said earlier: {', '.join(changes)}.")
        return notes

    def _merge(self, entry: Entry, match: Match | None) -> str:
        incoming = entry.sample.renamed(self.class_changes)
        if match is None:
            return self._add(entry, incoming, new_image_id(incoming, self._known_ids, self.dataset.by_id))
        key, line = str(entry.key), self.dataset.ledger.get(match.path)
        line = line if line and line.sample_id == match.sample_id else None
        has_moved = match.path != key and self._has_left(match, entry)
        if has_moved and line:
            self._vacated.append(match.path)
        stored = self._samples.get(match.sample_id) or self.dataset.by_id.get(match.sample_id)
        if stored is None:
            assert line is not None
            return self._merge_deleted(entry, incoming, line)
        merged = self._lines[key] = ImageMerge(entry, incoming, stored, line, self.rules).merge(has_moved=has_moved)
        assert merged.sample is not None
        self.problems += filter(None, [merged.problem])
        events = {
            "moved": has_moved,
            "twice": match.path != key and not has_moved,
            "replaced": is_other_picture(stored, merged.sample),
            "split": merged.sample.split != stored.split and stored.id not in self.dataset.locked_ids,
        }
        for kind in filter(events.get, events):
            self._noted[kind].append(incoming.name)
        if merged.sample is stored:
            return "unchanged"
        self._take(entry, incoming, merged.sample)
        return "updated"

    def _add(self, entry: Entry, incoming: Sample, id_: str) -> str:
        self._known_ids.add(id_)
        self._take(entry, incoming, replace(incoming, id=id_))
        self._lines[str(entry.key)] = Merged(incoming, first_line(entry, id_, self.rules.encoding), incoming)
        return "added"

    def _take(self, entry: Entry, incoming: Sample, sample: Sample) -> None:
        self._samples[sample.id] = sample
        if entry.sample.objects and incoming is not entry.sample and sample.objects is incoming.objects:
            self._renamed.update(label for label in entry.sample.objects.labels if label in self.class_changes)

    def _merge_deleted(self, entry: Entry, incoming: Sample, line: LedgerLine) -> str:
        new_line = first_line(entry, line.sample_id, self.rules.encoding)
        has_changed = bool(entry.label_file) and new_line.file_digest != line.file_digest
        if has_changed and self.rules.prefer == "file":
            return self._add(entry, incoming, line.sample_id)
        if has_changed and self.rules.prefer is None:
            self.problems.append(Problem(Path(new_line.label_file), None, _DELETED, rejected=True))
        else:
            self._noted["deleted"].append(incoming.name)
        self._lines[str(entry.key)] = Merged(None, new_line if has_changed and self.rules.prefer else line)
        return "unchanged"

    def _has_left(self, match: Match, entry: Entry) -> bool:
        """Whether the picture is no longer where it was seen."""
        if match.path in self._keys:  # else this import would have matched it there
            return True
        stored = self.dataset.by_id.get(match.sample_id)
        if stored and str(stored.path) != match.path:  # mdata holds its pixels, so its label file tells
            line = self.dataset.ledger.get(match.path)
            return bool(line and line.label_file and not os.path.exists(line.label_file))
        return not (is_intact(stored) if stored else os.path.exists(match.path))

    def _gone_images(self) -> list[str]:
        prefix, vacated = os.path.join(self.source, ""), set(self._vacated)
        unseen = (key for key in self.dataset.ledger if key.startswith(prefix) and key not in self._keys)
        samples = (self.dataset.by_id.get(self.dataset.ledger[key].sample_id) for key in unseen if key not in vacated)
        return [
            sample.name
            for sample in samples
            if sample and sample.id not in self._samples and not sample.is_excluded and not sample.path.exists()
        ]

    def _with_classes(self, dataset: Dataset) -> Dataset:
        """With the declared and the new classes; without those whose last objects this import has replaced.

        So a typing error that is mended in its file leaves no class behind.
        """
        declared = [self.class_changes.get(name, name) for name in self.reading.classes] if self._samples else []
        used = _labels(self._samples.values())
        dataset = dataset.with_classes([*filter(None, declared), *used])
        replaced = [self.dataset.by_id[id_] for id_ in self._samples if id_ in self.dataset.by_id]
        if doubtful := set(_labels(replaced)) & dataset.classes.keys() - {*declared, *used}:
            table = self.dataset.table
            others = table.take(table.is_original & ~table.among("id", self._samples))
            unused = {name for name in doubtful if dataset.classes[name] not in others.objects["class_id"]}
            return replace(dataset, classes={name: id_ for name, id_ in dataset.classes.items() if name not in unused})
        return dataset

    def _changed_lines(self, dataset: Dataset) -> dict[str, LedgerLine | None]:
        lines: dict[str, LedgerLine | None] = dict.fromkeys(self._vacated)
        for key, (_, line, in_step_with, _) in self._lines.items():
            lines[key] = (
                line._replace(stored_digest=in_step_with.labels_digest(dataset.classes)) if in_step_with else line
            )
        return {key: line for key, line in lines.items() if line != dataset.ledger.get(key)}


def _labels(samples: Collection[Sample]) -> list[str]:
    return list(dict.fromkeys(label for sample in samples if sample.objects for label in sample.objects.labels))


def _with_distinct_clips(entries: Sequence[Entry], dataset: Dataset) -> Sequence[Entry]:
    """Cameras use a file name again, but two videos never share a `clip`. The frames of each lie in one folder."""
    if not any(entry.sample.clip for entry in entries):
        return entries
    frames = map(dataset.by_id.__getitem__, dataset.table.ids(dataset.table["is_frame"]))
    clips = {frame.path.parent: frame.clip for frame in frames}
    named = []
    for entry in entries:
        frame = entry.sample
        if frame.clip and frame.path.parent not in clips:
            names = (frame.clip if number == 1 else f"{frame.clip} ({number})" for number in count(1))
            clips[frame.path.parent] = next(name for name in names if name not in clips.values())
        named.append(entry._replace(sample=replace(frame, clip=clips[frame.path.parent])) if frame.clip else entry)
    return named
