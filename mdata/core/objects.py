"""The objects of one image: one column type for truth and predictions.

Coordinates are continuous pixels of the upright image: (0, 0) is the top left corner of the first pixel
and (width, height) the bottom right corner of the last.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdata.core.ids import stable_id

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]
Ring = Floats  # (points, 2) as x, y; not closed by a repeated point; a hole hangs on a zero-width slit
Outline = tuple[Ring, ...]  # the parts of one object; empty for an object that has only a box

IGNORE_LABEL = "__ignore__"  # an ignore region that belongs to no class
STEPS_PER_PIXEL = 10_000  # coordinates are stored and compared to this precision
NO_ATTRIBUTES: Mapping[str, Any] = {}

# The attribute (of an object) or field (of a sample) in which a reader keeps, as JSON text, the keys of a
# label file that mdata has no use for, so that an export can write them back.
SOURCE_KEYS = "source_keys"
MODEL_LABELLED = "model_labelled"  # the attribute that names the model which drew a shape


def to_steps(coordinates: Floats) -> NDArray[np.int32]:
    """Pixels as whole steps, which are equal after any trip through the store."""
    return np.rint(coordinates * STEPS_PER_PIXEL).astype("<i4")


def from_steps(steps: bytes) -> Floats:
    return np.frombuffer(steps, "<i4") / STEPS_PER_PIXEL


def outline_box(outline: Outline) -> tuple[float, ...]:
    """The tight box of an outline, as x0, y0, x1, y1."""
    points = outline[0] if len(outline) == 1 else np.concatenate(outline)
    return (*points.min(axis=0).tolist(), *points.max(axis=0).tolist())


class Shape(NamedTuple):
    """One row of `Objects`. Give a box or an outline; the box of an outline is computed."""

    label: str
    box_xyxy: Sequence[float] = ()
    outline: Outline = ()
    ignore: bool = False
    score: float | None = None
    id: str = ""
    attributes: Mapping[str, Any] = NO_ATTRIBUTES


@dataclass(frozen=True, eq=False, slots=True)
class Objects:
    """Columns of equal length. Index with a mask or positions to filter, and iterate for `Shape` rows."""

    labels: tuple[str, ...]
    boxes_xyxy: Floats  # (n, 4); the tight box where there is an outline
    outlines: tuple[Outline, ...]
    ignore: Flags  # (n,); an ignore region is neither a target nor background
    scores: Floats  # (n,); NaN where there is none, as in most truth
    ids: tuple[str, ...]  # "" until the object is stored
    attributes: tuple[Mapping[str, Any], ...]  # whatever else users and readers attach; never mutated

    def __post_init__(self) -> None:
        count = len(self.labels)
        lengths = {len(self.outlines), len(self.ignore), len(self.scores), len(self.ids), len(self.attributes)}
        if self.boxes_xyxy.shape != (count, 4) or lengths != {count}:
            raise ValueError(f"every column of Objects must have {count} rows, as the labels do")

    @classmethod
    def of(cls, shapes: Iterable[Shape]) -> Objects:
        """Columns from rows."""
        columns = tuple(zip(*shapes, strict=True)) or ((),) * len(Shape._fields)
        labels, boxes, outlines, ignore, scores, ids, attributes = columns
        return cls(
            labels,
            tight_boxes(boxes, outlines),
            outlines,
            np.array(ignore, dtype=bool),
            np.array(scores, dtype=float),
            ids,
            attributes,
        )

    @classmethod
    def joined(cls, parts: Sequence[Objects]) -> Objects:
        """The rows of all the parts, end to end."""

        def column(name: str) -> Any:
            pieces = [getattr(part, name) for part in (NO_OBJECTS, *parts)]
            return tuple(chain(*pieces)) if isinstance(pieces[0], tuple) else np.concatenate(pieces)

        return cls(*(column(field.name) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[Shape]:
        scores = [None if score != score else score for score in self.scores.tolist()]
        boxes, ignore = self.boxes_xyxy.tolist(), self.ignore.tolist()
        return map(Shape, self.labels, boxes, self.outlines, ignore, scores, self.ids, self.attributes, strict=True)

    def __getitem__(self, index: NDArray[Any] | slice) -> Objects:
        rows = [] if isinstance(index, slice) else np.arange(len(self))[index].tolist()

        def picked(column: tuple[Any, ...]) -> tuple[Any, ...]:
            return column[index] if isinstance(index, slice) else tuple([column[row] for row in rows])

        return Objects(
            picked(self.labels),
            self.boxes_xyxy[index],
            picked(self.outlines),
            self.ignore[index],
            self.scores[index],
            picked(self.ids),
            picked(self.attributes),
        )

    @property
    def targets(self) -> Objects:
        """The objects that a detector should find: all but the ignore regions."""
        return self[~self.ignore] if np.count_nonzero(self.ignore) else self

    def ignoring(self, which: Flags) -> Objects:
        """With the objects for which `which` is true turned into ignore regions."""
        return replace(self, ignore=self.ignore | which)

    def points(self) -> Floats:
        """Every outline's points, ring after ring: (points, 2)."""
        rings = [ring for outline in self.outlines for ring in outline]
        return np.concatenate(rings) if rings else np.empty((0, 2))

    def ring_lengths(self) -> list[list[int]]:
        """Per object, how many of `points()` each of its rings has."""
        return [[len(ring) for ring in outline] for outline in self.outlines]

    def renamed(self, changes: Mapping[str, str | None]) -> Objects:
        """With each label that `changes` names replaced, or dropped for None; itself if there is none."""
        if changes.keys().isdisjoint(self.labels):
            return self
        labels = [changes.get(label, label) for label in self.labels]
        renamed = replace(self, labels=tuple(label or "" for label in labels))
        return renamed[np.array([label is not None for label in labels])] if None in labels else renamed

    def digest(self, classes: Mapping[str, int] | None = None) -> str:
        """Equal for equal objects, whatever their ids; and, given the `classes`, whatever those are called."""
        return stable_id(
            self.labels if classes is None else tuple(map(classes.get, self.labels, self.labels, strict=True)),
            to_steps(self.boxes_xyxy).tobytes(),
            to_steps(self.points()).tobytes() if any(self.outlines) else b"",
            self.ring_lengths(),
            self.ignore.tobytes(),
            [sorted(attributes.items()) for attributes in self.attributes],
        )

    def with_ids(self, seed: str) -> Objects:
        """These objects, with an id made from `seed` for each that has none."""
        if all(self.ids):
            return self
        prefix = stable_id(seed, self.ids)[:18]
        return replace(self, ids=tuple(known or f"{prefix}{row:06x}" for row, known in enumerate(self.ids)))


def split_outlines(points: Floats, ring_lengths: Iterable[Iterable[int]]) -> tuple[Outline, ...]:
    """The inverse of `Objects.points` and `Objects.ring_lengths`, for work on all points at once."""
    outlines, start = [], 0
    for lengths in ring_lengths:
        rings = []
        for length in lengths:
            rings.append(points[start : start + length])
            start += length
        outlines.append(tuple(rings))
    return tuple(outlines)


def owners_of(per_image: Sequence[Objects]) -> Indices:
    """For each row of `Objects.joined(per_image)`, the position of its image."""
    return np.repeat(np.arange(len(per_image)), [len(objects) for objects in per_image])


def tight_boxes(boxes: Sequence[Sequence[float]] | Floats, outlines: Sequence[Outline]) -> Floats:
    """Those of the outlines, and `boxes` where there is none."""
    outlined = [row for row, outline in enumerate(outlines) if outline]
    if not outlined:
        return np.array(boxes, dtype=float).reshape(-1, 4)
    tight = np.empty((len(outlines), 4))
    if bare := [row for row, outline in enumerate(outlines) if not outline]:
        tight[bare] = [boxes[row] for row in bare]
    points = np.concatenate([ring for row in outlined for ring in outlines[row]])
    starts = np.cumsum([0] + [sum(map(len, outlines[row])) for row in outlined[:-1]])
    tight[outlined, :2] = np.minimum.reduceat(points, starts)
    tight[outlined, 2:] = np.maximum.reduceat(points, starts)
    return tight


NO_OBJECTS = Objects.of([])
