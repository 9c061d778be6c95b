"""Merges one imported image into the project: three ways, between its files, the project and the ledger."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from mdata.converters.reading import Entry, Problem
from mdata.core.ledger import LedgerLine
from mdata.core.objects import SOURCE_KEYS, split_outlines
from mdata.core.sample import SPLITS, Sample
from mdata.history.settling import is_other_picture

Prefer = Literal["file", "store"]

_GONE = "gone"  # in the place of the digest of a label file, once the user has said what follows from its loss
_ROUNDING_PX = 0.02  # of an export and an import

_CONFLICT = (
    "its labels changed both in the file and in the project, whose version is kept. "
    "Import again with `--prefer file` or `--prefer store`"
)
_OTHER_FILE = (
    "it shows the same picture as {}, whose labels differ and are kept. "
    "Import again with `--prefer file` or `--prefer store`"
)
_OTHER_PICTURE = (
    "the photo has changed, and the project has labels for the old one that no file gives. "
    "Import again with `--prefer store` if they still fit, or else with `--prefer file`"
)
_FILE_GONE = (
    "the labels of {} are no longer in this file, and the project keeps them. Put them back; or import again with "
    "`--prefer store` to keep them permanently, or `--prefer file` to make the image unlabelled"
)


@dataclass(frozen=True)
class MergeRules:
    """What holds for a whole import."""

    classes: Mapping[str, int]
    encoding: str
    prefer: Prefer | None
    label_suffixes: Collection[str]  # of the format that was read
    label_files: Collection[str]  # that were read
    is_repeated: bool  # whether this path has been imported before


class Merged(NamedTuple):
    sample: Sample | None  # the stored one itself if nothing changes; None for one that stays deleted
    line: LedgerLine
    in_step_with: Sample | None = None  # whose labels the line's `stored_digest` is to be of, once classes have ids
    problem: Problem | None = None


def first_line(entry: Entry, sample_id: str, encoding: str) -> LedgerLine:
    sample = entry.sample
    label_file = str(entry.label_file or "")
    return LedgerLine(sample_id, label_file, encoding, sample.labels_digest(), "", sample.content, sample.splits)


class ImageMerge:
    """`incoming` is the entry's sample under the project's class names. `line` is None if no import has seen it."""

    def __init__(
        self, entry: Entry, incoming: Sample, stored: Sample, line: LedgerLine | None, rules: MergeRules
    ) -> None:
        self.entry, self.incoming, self.stored, self.line, self.rules = entry, incoming, stored, line, rules
        self.new_line = first_line(entry, stored.id, rules.encoding)
        self.is_other_picture = is_other_picture(stored, incoming) and (
            line is None or line.content != incoming.content or _size(stored) != _size(incoming)
        )

    def merge(self, *, has_moved: bool) -> Merged:
        if (
            self.is_other_picture
            and not self.entry.label_file
            and self.stored.path != self.entry.key
            and not has_moved
            and self.line
        ):
            return Merged(self.stored, self.line)  # what was labelled is the picture inside the label file
        merged = self._with_label_file() if self.entry.label_file else self._without_label_file()
        assert merged.sample is not None
        if merged.problem and self.is_other_picture:
            return merged
        sample, line = self._placed(merged.sample, has_moved), merged.line._replace(content=self.incoming.content)
        if self.line:
            is_same_scene = not self.is_other_picture or (
                bool(sample.objects) and self.line.file_digest == line.file_digest
            )
            earlier = (*self.line.earlier_contents, *[self.stored.content] * self.is_other_picture)
            line = line._replace(earlier_contents=earlier if is_same_scene else ())
        splits, known = self.incoming.splits, self.line.splits if self.line else self.stored.splits
        if splits != known and (splits or self._tells_of_splits(has_moved)):
            sample = replace(sample, tags=(*splits, *(tag for tag in sample.tags if tag not in SPLITS)))
            known = splits
        return merged._replace(sample=sample, line=line._replace(splits=known))

    def _with_label_file(self) -> Merged:
        stored, incoming, line = self.stored, self.incoming, self.line
        if line and line.file_digest == self.new_line.file_digest and not self.is_other_picture:
            return Merged(self._with_source_keys(stored), line._replace(label_file=self.new_line.label_file))
        is_other_file = line is not None and self._is_other_file(line)
        if stored.labels_digest() == incoming.labels_digest() or (is_other_file and _nearly_equal(stored, incoming)):
            complete = stored if stored.is_labelled or not incoming.is_labelled else replace(stored, drafts=None)
            return Merged(complete if is_other_file else self._with_source_keys(complete), self.new_line, stored)
        if line is None or is_other_file:
            is_edited = stored.objects is not None
        else:
            is_edited = stored.labels_digest(self.rules.classes) != line.stored_digest
        if not is_edited or self.rules.prefer == "file":
            fields = {key: value for key, value in stored.fields.items() if key != SOURCE_KEYS} | {**incoming.fields}
            taken = replace(stored, objects=incoming.objects, marks=incoming.marks, drafts=None, fields=fields)
            return Merged(taken, self.new_line, incoming)
        if self.rules.prefer == "store":
            return Merged(_scaled(stored, incoming), self.new_line, incoming)
        if is_other_file:
            return self._refused(self.new_line.label_file, _OTHER_FILE.format(stored.path))
        return self._refused(self.new_line.label_file, _OTHER_PICTURE if self.is_other_picture else _CONFLICT)

    def _without_label_file(self) -> Merged:
        """A file that has gone missing says nothing about its image."""
        stored, line, prefer = self.stored, self.line, self.rules.prefer
        is_gone = line is not None and stored.objects is not None and self._is_gone(line)
        if is_gone or (self.is_other_picture and stored.objects is not None):
            if prefer is None:
                if line and is_gone:
                    return self._refused(line.label_file, _FILE_GONE.format(stored.file_name))
                return self._refused(str(self.entry.key), _OTHER_PICTURE)
            sample = _scaled(stored, self.incoming) if prefer == "store" else replace(stored, objects=None, marks=())
            kept = line._replace(file_digest=_GONE) if line and is_gone else line or self.new_line
            return Merged(
                sample, kept, replace(sample, objects=None, marks=()) if is_gone or prefer == "file" else None
            )
        if stored.objects or stored.marks or (line and line.label_file):
            return Merged(stored, line or self.new_line)
        if line and line.file_digest == self.new_line.file_digest:
            return Merged(stored, line)
        if self.incoming.is_labelled:  # by YOLO's convention, or because the user says so
            return Merged(
                stored if stored.is_labelled else replace(stored, objects=self.incoming.objects, drafts=None),
                self.new_line,
                self.incoming,
            )
        if (
            line
            and ".txt" in self.rules.label_suffixes
            and stored.labels_digest(self.rules.classes) == line.stored_digest
        ):
            return Merged(replace(stored, objects=None), self.new_line, self.incoming)
        return Merged(stored, line or self.new_line, None if line else self.incoming)

    def _refused(self, file: str, message: str) -> Merged:
        """The ledger keeps what it knew, so that the next import asks again."""
        line = self.line or self.new_line._replace(label_file="", file_digest="")
        return Merged(self.stored, line, problem=Problem(Path(file), None, message, rejected=True))

    def _placed(self, sample: Sample, has_moved: bool) -> Sample:
        incoming = self.incoming
        if (
            self.is_other_picture
            or has_moved
            or not sample.content
            or (sample.path != incoming.path and not sample.path.exists())
        ):
            place = {
                "path": incoming.path,
                "width": incoming.width,
                "height": incoming.height,
                "content": incoming.content,
            }
            if has_moved:
                place["name"] = incoming.name
            return replace(sample, **place)  # type: ignore[arg-type]
        return sample

    def _with_source_keys(self, sample: Sample) -> Sample:
        keys = self.incoming.fields.get(SOURCE_KEYS)
        is_same_file = self.line is None or not self._is_other_file(self.line)
        if keys and keys != sample.fields.get(SOURCE_KEYS) and is_same_file:
            return replace(sample, fields={**sample.fields, SOURCE_KEYS: keys})
        return sample

    def _is_other_file(self, line: LedgerLine) -> bool:
        """Whether the stored labels came from a file that still counts, as when VOC boxes would replace outlines."""
        is_elsewhere = (
            line.label_file not in ("", self.new_line.label_file) and line.label_file not in self.rules.label_files
        )
        return is_elsewhere and os.path.exists(line.label_file)

    def _is_gone(self, line: LedgerLine) -> bool:
        is_of_this_format = os.path.splitext(line.label_file)[1].lower() in self.rules.label_suffixes
        if line.file_digest == _GONE or not is_of_this_format:
            return False
        return line.label_file in self.rules.label_files or not os.path.exists(line.label_file)

    def _tells_of_splits(self, has_moved: bool) -> bool:
        """Whether finding the image in no split is news. A single file or another format may know of none."""
        is_same_file = self.line is not None and self.line.label_file == self.new_line.label_file != ""
        return has_moved or (self.rules.is_repeated and is_same_file)


def _size(sample: Sample) -> tuple[int, int]:
    return sample.width, sample.height


def _nearly_equal(first: Sample, second: Sample) -> bool:
    """As labels are after a trip through another format."""
    one, other = first.objects, second.objects
    if one is None or other is None or one.labels != other.labels or one.ring_lengths() != other.ring_lengths():
        return False
    pairs = (one.boxes_xyxy, other.boxes_xyxy), (one.points(), other.points()), (one.ignore, other.ignore)
    return all(np.allclose(left, right, rtol=0, atol=_ROUNDING_PX) for left, right in pairs)


def _scaled(sample: Sample, like: Sample) -> Sample:
    """With its labels stretched to the size of `like`."""
    if _size(sample) == _size(like):
        return sample
    scale, objects = np.divide(_size(like), _size(sample)), sample.objects
    if objects:
        outlines = split_outlines(objects.points() * scale, objects.ring_lengths())
        objects = replace(objects, boxes_xyxy=objects.boxes_xyxy * np.tile(scale, 2), outlines=outlines)
    return replace(
        sample, objects=objects, marks=tuple(mark._replace(points=mark.points * scale) for mark in sample.marks)
    )
