"""A few columns about every image and object: enough to count and to choose without loading any labels."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdata.core.ids import stable_id
from mdata.core.objects import NO_OBJECTS, Flags, Indices, Objects
from mdata.core.sample import SPLITS, Sample

NONE = -1  # in a column of numbers
_ID = "S24"

# Snapshots store the rows as they lie in memory, so another column needs another format version.
IMAGE_ROW = np.dtype(
    [
        ("id", _ID),
        ("source", _ID),  # of a copy
        ("content", _ID),  # a copy has none, so a pasted one has its donor's id here
        ("labels_digest", _ID),  # by class ids
        ("family", _ID),  # a hash of its name
        ("number", "<i4"),
        ("width", "<i4"),
        ("height", "<i4"),
        ("fold", "<i4"),
        ("split", "i1"),  # a position in SPLITS
        ("is_labelled", "?"),
        ("is_excluded", "?"),
        ("is_frame", "?"),
        ("is_drafted", "?"),  # also where the model found nothing
        ("objects", "<i4"),  # how many rows of the objects are its
        ("drafts", "<i4"),
    ]
)
OBJECT_ROW = np.dtype([("class_id", "<i4"), ("size_px", "<f4"), ("ignore", "?"), ("has_outline", "?")])
DRAFT_ROW = np.dtype([("id", _ID), ("has_outline", "?")])


@dataclass(frozen=True, eq=False)
class Table:
    """Objects and drafts come in the order of their images."""

    images: NDArray[np.void]
    objects: NDArray[np.void]
    drafts: NDArray[np.void]

    @classmethod
    def of(cls, samples: Sequence[Sample], classes: Mapping[str, int]) -> Table:
        images = np.array([_image_row(sample, classes) for sample in samples], IMAGE_ROW)
        labels = Objects.joined([sample.objects for sample in samples if sample.objects])
        objects = np.empty(len(labels), OBJECT_ROW)
        objects["class_id"] = [classes.get(label, NONE) for label in labels.labels]
        objects["size_px"] = np.sqrt((labels.boxes_xyxy[:, 2:] - labels.boxes_xyxy[:, :2]).prod(axis=1))
        objects["ignore"] = labels.ignore
        objects["has_outline"] = list(map(bool, labels.outlines))
        drafts = [(draft.id, bool(draft.outline)) for sample in samples if sample.drafts for draft in sample.drafts]
        return cls(images, objects, np.array(drafts, DRAFT_ROW))

    @classmethod
    def from_bytes(cls, parts: Sequence[Sequence[bytes]]) -> Table:
        """Tables as `to_bytes` gave them, end to end."""
        images, objects, drafts = (b"".join(part[array] for part in parts) for array in range(3))
        return cls(
            np.frombuffer(images, IMAGE_ROW), np.frombuffer(objects, OBJECT_ROW), np.frombuffer(drafts, DRAFT_ROW)
        )

    def to_bytes(self) -> list[bytes]:
        return [self.images.tobytes(), self.objects.tobytes(), self.drafts.tobytes()]

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self.images[column]

    @cached_property
    def is_original(self) -> Flags:
        return np.asarray(self["source"] == b"")

    @cached_property
    def is_pasted(self) -> Flags:
        return np.asarray(~self.is_original & (self["content"] != b""))

    @cached_property
    def is_excluded(self) -> Flags:
        """Itself, or through one of its originals."""
        tagged = self["is_excluded"]
        return tagged | self.copies_of(self.ids(tagged))

    @cached_property
    def is_usable(self) -> Flags:
        """Whether it may train."""
        return np.asarray(self["is_labelled"] & ~self.is_excluded)

    def take(self, rows: Flags | Indices) -> Table:
        rows = np.arange(len(self))[rows]
        objects = self.objects.take(_ranges(self["objects"], rows))
        drafts = self.drafts.take(_ranges(self["drafts"], rows))
        return Table(self.images.take(rows), objects, drafts)

    def changed(self, changes: Mapping[str, Sample | None], classes: Mapping[str, int]) -> Table:
        """With these samples in the place of those of their ids, in the order of the images' numbers."""
        kept = self.take(~self.among("id", changes))
        new = Table.of([sample for sample in changes.values() if sample], classes)
        both = Table.from_bytes([kept.to_bytes(), new.to_bytes()])
        return both.take(np.argsort(both["number"], kind="stable"))

    def ids(self, rows: Flags | Indices | slice = slice(None)) -> list[str]:
        return self.texts("id", rows)

    def texts(self, column: str, rows: Flags | Indices | slice = slice(None)) -> list[str]:
        return list(map(bytes.decode, self[column][rows].tolist()))

    def among(self, column: str, values: Iterable[str]) -> Flags:
        return _among(self[column], values)

    def copies_of(self, ids: Collection[str]) -> Flags:
        """The copies that show any pixel of these originals."""
        return self.among("source", ids) | self._pasted_from(ids)

    def made_of(self, ids: Collection[str]) -> Flags:
        """These originals, and the copies that show pixels of no other."""
        return self.among("id", ids) | (self.among("source", ids) & (~self.is_pasted | self._pasted_from(ids)))

    def _pasted_from(self, ids: Collection[str]) -> Flags:
        rows = self.is_pasted.copy()
        rows[self.is_pasted] = _among(self["content"][self.is_pasted], ids)
        return rows

    def with_classes(self, class_ids: Collection[int]) -> Flags:
        return self._having("objects", np.isin(self.objects["class_id"], list(class_ids)))

    def with_targets(self, class_ids: Collection[int]) -> Flags:
        """As `with_classes`, but an ignore region does not count."""
        return self._having("objects", np.isin(self.objects["class_id"], list(class_ids)) & ~self.objects["ignore"])

    def with_drafts(self, draft_ids: Iterable[str]) -> Flags:
        return self._having("drafts", _among(self.drafts["id"], draft_ids))

    def image_rows(self, column: str) -> Indices:
        """For each of the "objects" or the "drafts", the row of its image."""
        return np.repeat(np.arange(len(self)), self[column])

    def source_rows(self) -> Indices:
        """For each image, the row of its original, which is its own unless it is a copy."""
        rows, copies = np.arange(len(self)), np.flatnonzero(~self.is_original)
        if len(copies):
            row_of = dict(zip(self["id"].tolist(), rows.tolist(), strict=True))
            rows[copies] = [row_of[source] for source in self["source"][copies].tolist()]
        return rows

    def _having(self, column: str, chosen: Flags) -> Flags:
        return np.bincount(self.image_rows(column)[chosen], minlength=len(self)) > 0


def family_key(family: str) -> str:
    """As the column has it."""
    return stable_id(family)


def _image_row(sample: Sample, classes: Mapping[str, int]) -> tuple[object, ...]:
    return (
        sample.id,
        sample.lineage.source_id if sample.lineage else "",
        (sample.lineage.donor_id or "") if sample.lineage else sample.content,
        sample.labels_digest(classes),
        family_key(sample.family) if sample.family else "",
        sample.number,
        sample.width,
        sample.height,
        NONE if sample.fold is None else sample.fold,
        SPLITS.index(sample.split) if sample.split else NONE,
        sample.is_labelled,
        sample.is_excluded,
        sample.clip is not None,
        sample.drafts is not None,
        len(sample.objects or NO_OBJECTS),
        len(sample.drafts or NO_OBJECTS),
    )


def _among(column: NDArray[np.bytes_], values: Iterable[str]) -> Flags:
    """A set does this several times as fast as `np.isin`, which sorts text."""
    wanted = {value.encode() for value in values}
    if not wanted:
        return np.zeros(len(column), bool)
    return np.fromiter(map(wanted.__contains__, column.tolist()), bool, len(column))


def _ranges(counts: Indices, rows: Indices) -> Indices:
    """The positions of the items of `rows`, where all rows' items lie end to end and each row has `counts`."""
    starts, taken = (counts.cumsum() - counts)[rows], counts[rows]
    return np.arange(taken.sum()) + np.repeat(starts - (taken.cumsum() - taken), taken)


NO_IMAGES = Table.from_bytes([])
