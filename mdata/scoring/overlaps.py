"""Which predictions touch which objects, and how much, for all images at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from pycocotools import mask as rle

from mdata.core.geometry import box_areas, box_ring, shared_areas
from mdata.core.objects import NO_OBJECTS, Flags, Floats, Indices, Objects, Outline, owners_of, tight_boxes
from mdata.core.sample import Sample
from mdata.core.touching import touching

Kind = Literal["box", "mask", "mixed"]  # mixed is by mask where both of a pair have outlines, and else by box
Pairs = tuple[Indices, Indices, Floats]

TOUCHING = 0.1  # below this overlap, a prediction has nothing to do with an object
_MASK_PAIRS_AT_ONCE = 1000


@dataclass(frozen=True)
class Column:
    """The objects of many images, end to end."""

    images: Indices
    classes: Indices  # -1 for a label outside the class list, as that of an ignore region for all classes
    boxes_xyxy: Floats
    outlines: Sequence[Outline]
    scores: Floats
    ignore: Flags

    @classmethod
    def of(cls, per_image: Sequence[Objects], classes: Sequence[str]) -> Column:
        numbers = {name: number for number, name in enumerate(classes)}
        joined = Objects.joined(per_image)
        class_numbers = np.array([numbers.get(label, -1) for label in joined.labels], dtype=np.intp)
        return cls(
            owners_of(per_image), class_numbers, joined.boxes_xyxy, joined.outlines, joined.scores, joined.ignore
        )

    @property
    def is_outlined(self) -> Flags:
        return np.array(list(map(bool, self.outlines)), dtype=bool)


@dataclass(frozen=True)
class Overlaps:
    """One entry of `predictions`, `objects` and `amounts` for each pair that touches, whatever their classes."""

    image_count: int
    class_count: int
    truth: Column
    predicted: Column
    is_target: Flags  # (truth,); the others are ignore regions
    predictions: Indices  # rows of `predicted`
    objects: Indices  # rows of `truth`
    amounts: Floats  # IoU; with an ignore region, the share of the prediction that lies within it

    @classmethod
    def of(
        cls, samples: Sequence[Sample], per_image: Sequence[Objects], classes: Sequence[str], kind: Kind
    ) -> Overlaps:
        """For masks, an object that has only a box is an ignore region."""
        labelled = [sample.objects or NO_OBJECTS for sample in samples]
        truth, predicted = Column.of(labelled, classes), Column.of(per_image, classes)
        is_target = ~truth.ignore & (truth.classes >= 0)
        if kind == "mask":
            is_target &= truth.is_outlined
        if kind == "box":
            predictions, objects, amounts = _box_pairs(truth, predicted, is_target)
        elif kind == "mask":
            predictions, objects, amounts = _mask_pairs(truth, predicted, is_target, samples)
        else:
            predictions, objects, amounts = _mixed_pairs(truth, predicted, is_target, samples)
        near = amounts >= TOUCHING
        return cls(
            len(samples), len(classes), truth, predicted, is_target, predictions[near], objects[near], amounts[near]
        )

    @property
    def same_class(self) -> Flags:
        """For each pair. A region without a class is of every class."""
        classes = self.truth.classes[self.objects]
        return np.asarray((classes == self.predicted.classes[self.predictions]) | (classes < 0))


def _box_pairs(truth: Column, predicted: Column, is_target: Flags) -> Pairs:
    predictions, objects = touching(predicted.boxes_xyxy, truth.boxes_xyxy, (predicted.images, truth.images))
    predicted_boxes, true_boxes = predicted.boxes_xyxy[predictions], truth.boxes_xyxy[objects]
    shared = shared_areas(predicted_boxes, true_boxes)
    whole = np.where(
        is_target[objects], box_areas(predicted_boxes) + box_areas(true_boxes) - shared, box_areas(predicted_boxes)
    )
    return predictions, objects, shared / np.maximum(whole, 1e-12)


def _mask_pairs(truth: Column, predicted: Column, is_target: Flags, samples: Sequence[Sample]) -> Pairs:
    """On RLE, so that no full-frame bitmap is ever made."""
    predicted_boxes, true_boxes = (tight_boxes(column.boxes_xyxy, column.outlines) for column in (predicted, truth))
    predictions, objects = touching(
        predicted_boxes + np.array([-1, -1, 1, 1]), true_boxes, (predicted.images, truth.images)
    )
    images, amounts = predicted.images[predictions], []
    cuts = np.flatnonzero(np.diff(images, prepend=-1)).tolist()
    for start, end in pairwise([*cuts, len(predictions)]):
        pairs = list(zip(predictions[start:end].tolist(), objects[start:end].tolist(), strict=True))
        sample = samples[images[start]]
        predicted_masks = _encoded(predicted, {prediction for prediction, _ in pairs}, sample)
        true_masks = _encoded(truth, {row for _, row in pairs}, sample)
        for first in range(0, len(pairs), _MASK_PAIRS_AT_ONCE):
            part = pairs[first : first + _MASK_PAIRS_AT_ONCE]
            down, across = ({row: n for n, row in enumerate(set(side))} for side in zip(*part, strict=True))
            crowds = [not is_target[row] for row in across]
            table: Any = rle.iou([predicted_masks[row] for row in down], [true_masks[row] for row in across], crowds)
            amounts += [table[down[prediction], across[row]] for prediction, row in part]
    return predictions, objects, np.array(amounts)


def _mixed_pairs(truth: Column, predicted: Column, is_target: Flags, samples: Sequence[Sample]) -> Pairs:
    def both_outlined(pairs: Pairs) -> Flags:
        return predicted.is_outlined[pairs[0]] & truth.is_outlined[pairs[1]]

    by_box = _box_pairs(truth, predicted, is_target)
    by_mask = _mask_pairs(truth, predicted, is_target, samples)
    kept = np.concatenate([~both_outlined(by_box), both_outlined(by_mask)])
    predictions, objects, amounts = (np.concatenate(column)[kept] for column in zip(by_box, by_mask, strict=True))
    return predictions, objects, amounts


def _encoded(column: Column, rows: set[int], sample: Sample) -> dict[int, Any]:
    outlines = {row: column.outlines[row] or (box_ring(column.boxes_xyxy[row]),) for row in rows}
    polygons: Any = [ring.ravel().tolist() for outline in outlines.values() for ring in outline]
    masks = iter(rle.frPyObjects(polygons, sample.height, sample.width))
    return {
        row: next(masks) if len(outline) == 1 else rle.merge([next(masks) for _ in outline])
        for row, outline in outlines.items()
    }
