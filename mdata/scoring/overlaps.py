"""Which predictions touch which objects, and how much, for all images at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as rle

from mdata.core.geometry import box_areas, box_ring, shared_areas
from mdata.core.objects import NO_OBJECTS, Floats, Objects
from mdata.core.sample import Sample

Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]
Kind = Literal["box", "mask"]
Pairs = tuple[Indices, Indices, Floats]

TOUCHING = 0.1  # below this overlap, a prediction has nothing to do with an object
_PAIRS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Column:
    """The objects of many images, end to end."""

    images: Indices
    classes: Indices  # -1 for a label outside the class list, as that of an ignore region for all classes
    boxes_xyxy: Floats
    scores: Floats
    ignore: Flags

    @classmethod
    def of(cls, per_image: Sequence[Objects], classes: Sequence[str]) -> "Column":
        numbers = {name: number for number, name in enumerate(classes)}
        joined = Objects.joined(per_image)
        images = np.repeat(np.arange(len(per_image)), [len(objects) for objects in per_image])
        own_classes = np.array([numbers.get(label, -1) for label in joined.labels], dtype=np.intp)
        return cls(images, own_classes, joined.boxes_xyxy, joined.scores, joined.ignore)


@dataclass(frozen=True)
class Overlaps:
    """One entry of `guesses`, `objects` and `amounts` for each pair that touches, whatever their classes."""

    image_count: int
    class_count: int
    truth: Column
    predicted: Column
    is_target: Flags  # (truth,); the others are ignore regions
    guesses: Indices  # rows of `predicted`
    objects: Indices  # rows of `truth`
    amounts: Floats  # IoU; with an ignore region, the share of the prediction that lies within it

    @classmethod
    def of(
        cls, samples: Sequence[Sample], predictions: Sequence[Objects], classes: Sequence[str], kind: Kind
    ) -> "Overlaps":
        """For masks, an object that has only a box is an ignore region."""
        labelled = [sample.objects or NO_OBJECTS for sample in samples]
        truth, predicted = Column.of(labelled, classes), Column.of(predictions, classes)
        is_target = ~truth.ignore & (truth.classes >= 0)
        if kind == "box":
            found = _box_pairs(truth, predicted, is_target, len(samples))
        else:
            is_target &= np.array([bool(outline) for objects in labelled for outline in objects.outlines], dtype=bool)
            found = _mask_pairs(samples, predictions, is_target)
        none = (np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))
        guesses, objects, amounts = map(np.concatenate, zip(none, *found, strict=True))
        return cls(len(samples), len(classes), truth, predicted, is_target, guesses, objects, amounts)

    @property
    def same_class(self) -> Flags:
        """For each pair. A region without a class is of every class."""
        classes = self.truth.classes[self.objects]
        return np.asarray((classes == self.predicted.classes[self.guesses]) | (classes < 0))


def _box_pairs(truth: Column, predicted: Column, is_target: Flags, image_count: int) -> list[Pairs]:
    counts = np.bincount(truth.images, minlength=image_count)
    starts = np.cumsum(counts) - counts
    truth_areas, predicted_areas = box_areas(truth.boxes_xyxy), box_areas(predicted.boxes_xyxy)
    found = []
    for rows in np.array_split(np.arange(len(predicted.images)), counts[predicted.images].sum() // _PAIRS_AT_ONCE + 1):
        each = counts[predicted.images[rows]]
        guesses = np.repeat(rows, each)
        objects = np.arange(len(guesses)) + np.repeat(starts[predicted.images[rows]] - (np.cumsum(each) - each), each)
        shared = shared_areas(predicted.boxes_xyxy[guesses], truth.boxes_xyxy[objects])
        whole = np.where(
            is_target[objects], predicted_areas[guesses] + truth_areas[objects] - shared, predicted_areas[guesses]
        )
        amounts = shared / np.maximum(whole, 1e-12)
        touching = amounts >= TOUCHING
        found.append((guesses[touching], objects[touching], amounts[touching]))
    return found


def _mask_pairs(samples: Sequence[Sample], predictions: Sequence[Objects], is_target: Flags) -> list[Pairs]:
    """On RLE, so that no full-frame bitmap is ever made."""
    found = []
    first_guess = first_object = 0
    for sample, predicted in zip(samples, predictions, strict=True):
        truth = sample.objects or NO_OBJECTS
        if len(truth) and len(predicted):
            crowds = (~is_target[first_object : first_object + len(truth)]).tolist()
            table = np.asarray(rle.iou(_encode(predicted, sample), _encode(truth, sample), crowds))
            guesses, objects = np.nonzero(table >= TOUCHING)
            found.append((guesses + first_guess, objects + first_object, table[guesses, objects]))
        first_guess, first_object = first_guess + len(predicted), first_object + len(truth)
    return found


def _encode(objects: Objects, sample: Sample) -> list[Any]:
    outlines = [shape.outline or (box_ring(shape.box_xyxy),) for shape in objects]
    polygons: Any = ([ring.ravel().tolist() for ring in outline] for outline in outlines)
    return [rle.merge(rle.frPyObjects(parts, sample.height, sample.width)) for parts in polygons]
