"""Which predictions hit which objects, by COCO's rules, for all images at once and with no cap."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as rle

from mdata.core.geometry import box_areas, box_ring, shared_areas
from mdata.core.objects import IGNORE_LABEL, NO_OBJECTS, Floats, Objects
from mdata.core.sample import Sample

Indices = NDArray[np.intp]
Kind = Literal["box", "mask"]

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_PAIRS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Column:
    """The objects of many images, end to end."""

    images: Indices
    classes: Indices  # -1 for a label outside the class list, as that of an ignore region for all classes
    boxes_xyxy: Floats
    scores: Floats
    ignore: NDArray[np.bool_]

    @classmethod
    def of(cls, per_image: Sequence[Objects], classes: Sequence[str]) -> "Column":
        numbers = {name: number for number, name in enumerate(classes)} | {IGNORE_LABEL: -1}
        parts = [NO_OBJECTS, *per_image]
        return cls(
            np.repeat(np.arange(len(per_image)), [len(objects) for objects in per_image]),
            np.array([numbers.get(label, -1) for objects in parts for label in objects.labels], dtype=np.intp),
            np.concatenate([objects.boxes_xyxy for objects in parts]),
            np.concatenate([objects.scores for objects in parts]),
            np.concatenate([objects.ignore for objects in parts]),
        )


@dataclass(frozen=True)
class Matches:
    truth: Column
    predicted: Column
    is_target: NDArray[np.bool_]  # (truth,)
    hit: Indices  # (thresholds, predicted): the row of the truth that was found, or -1
    excused: NDArray[np.bool_]  # (thresholds, predicted): no hit, but inside an ignore region


def match(samples: Sequence[Sample], predictions: Sequence[Objects], classes: Sequence[str], kind: Kind) -> Matches:
    """Match each image's predictions, best first. For masks, an object with only a box is an ignore region."""
    labelled = [sample.objects or NO_OBJECTS for sample in samples]
    truth, predicted = Column.of(labelled, classes), Column.of(predictions, classes)
    is_target = ~truth.ignore & (truth.classes >= 0)
    if kind == "box":
        guesses, objects, overlaps = _box_overlaps(truth, predicted, is_target, len(samples))
    else:
        is_target &= np.array([bool(outline) for objects in labelled for outline in objects.outlines], dtype=bool)
        guesses, objects, overlaps = _mask_overlaps(samples, predictions, is_target)
    same = (truth.classes[objects] == predicted.classes[guesses]) | (truth.classes[objects] < 0)
    real, region = same & is_target[objects], same & ~is_target[objects]
    hit = _greedy(guesses[real], objects[real], overlaps[real], predicted, len(is_target))
    inside = np.zeros(len(predicted.scores))
    np.maximum.at(inside, guesses[region], overlaps[region])
    return Matches(truth, predicted, is_target, hit, (hit < 0) & (inside >= IOU_THRESHOLDS[:, None]))


def _box_overlaps(
    truth: Column, predicted: Column, is_target: NDArray[np.bool_], image_count: int
) -> tuple[Indices, Indices, Floats]:
    """The pairs in one image that overlap enough to matter: prediction, truth, overlap."""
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
        overlaps = shared / np.maximum(whole, 1e-12)
        near = overlaps >= IOU_THRESHOLDS[0]
        found.append((guesses[near], objects[near], overlaps[near]))
    guesses, objects, overlaps = map(np.concatenate, zip(*found, strict=True))
    return guesses, objects, overlaps


def _mask_overlaps(
    samples: Sequence[Sample], predictions: Sequence[Objects], is_target: NDArray[np.bool_]
) -> tuple[Indices, Indices, Floats]:
    found = [(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))]
    first_guess = first_object = 0
    for sample, predicted in zip(samples, predictions, strict=True):
        truth = sample.objects or NO_OBJECTS
        if len(truth) and len(predicted):
            crowds = (~is_target[first_object : first_object + len(truth)]).tolist()
            table = np.asarray(rle.iou(_encode(predicted, sample), _encode(truth, sample), crowds))
            guesses, objects = np.nonzero(table >= IOU_THRESHOLDS[0])
            found.append((guesses + first_guess, objects + first_object, table[guesses, objects]))
        first_guess, first_object = first_guess + len(predicted), first_object + len(truth)
    guesses, objects, overlaps = map(np.concatenate, zip(*found, strict=True))
    return guesses, objects, overlaps


def _encode(objects: Objects, sample: Sample) -> list[Any]:
    outlines = [shape.outline or (box_ring(shape.box_xyxy),) for shape in objects]
    polygons = ([ring.ravel().tolist() for ring in outline] for outline in outlines)
    return [rle.merge(rle.frPyObjects(parts, sample.height, sample.width)) for parts in polygons]


def _greedy(guesses: Indices, objects: Indices, overlaps: Floats, predicted: Column, truth_count: int) -> Indices:
    """Each prediction in order of score takes the free object that it overlaps most.

    Predictions of different images or classes never compete, so the n-th best of every such group move together.
    """
    hit = np.full((len(IOU_THRESHOLDS), len(predicted.scores)), -1)
    taken = np.zeros((len(IOU_THRESHOLDS), truth_count), dtype=bool)
    rivals = np.unique(guesses)
    rivals = rivals[np.lexsort((-predicted.scores[rivals], predicted.classes[rivals], predicted.images[rivals]))]
    groups = predicted.images[rivals] * (predicted.classes.max(initial=0) + 2) + predicted.classes[rivals]
    turn = np.zeros(len(predicted.scores), dtype=np.intp)
    turn[rivals] = np.arange(len(rivals)) - np.searchsorted(groups, groups)
    order = np.lexsort((objects, overlaps, guesses, turn[guesses]))  # a prediction's best pair comes last
    for pairs in np.split(order, np.flatnonzero(np.diff(turn[guesses[order]])) + 1) if len(order) else ():
        free = (overlaps[pairs] >= IOU_THRESHOLDS[:, None]) & ~taken[:, objects[pairs]]
        firsts = np.flatnonzero(np.diff(guesses[pairs], prepend=-1))
        best = np.maximum.reduceat(np.where(free, np.arange(len(pairs)), -1), firsts, axis=1)
        thresholds, columns = np.nonzero(best >= 0)
        chosen = pairs[best[thresholds, columns]]
        hit[thresholds, guesses[chosen]] = objects[chosen]
        taken[thresholds, objects[chosen]] = True
    return hit
