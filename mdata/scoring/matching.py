"""Which predictions hit which objects, by COCO's rules but with no cap on their number."""

from dataclasses import dataclass

import numpy as np

from mdata.core.objects import Flags, Indices
from mdata.scoring.overlaps import Overlaps

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)


@dataclass(frozen=True)
class Matches:
    overlaps: Overlaps
    counted: Flags  # (truth,): the objects that are to be found
    hit: Indices  # (thresholds, predicted): the row of the counted object that was found, or -1
    excused: Flags  # (thresholds, predicted): no hit, but no false alarm either


def match(overlaps: Overlaps, only: tuple[Flags, Flags] | None = None) -> Matches:
    """`only` selects the objects and the predictions of a size range; the others count neither for nor against."""
    truth_in_range, predicted_in_range = only or (
        overlaps.is_target,
        np.ones(len(overlaps.predicted.scores), dtype=bool),
    )
    counted = overlaps.is_target & truth_in_range
    near = overlaps.same_class & (overlaps.amounts >= IOU_THRESHOLDS[0])
    with_target = overlaps.is_target[overlaps.objects]
    matched = _greedy(overlaps, np.flatnonzero(near & with_target), counted)
    inside = np.zeros(len(predicted_in_range))
    np.maximum.at(inside, overlaps.predictions[near & ~with_target], overlaps.amounts[near & ~with_target])
    is_hit = np.append(counted, False)[matched]
    excused = ~is_hit & ((matched >= 0) | (inside >= IOU_THRESHOLDS[:, None]) | ~predicted_in_range)
    return Matches(overlaps, counted, np.where(is_hit, matched, -1), excused)


def _greedy(overlaps: Overlaps, candidates: Indices, preferred: Flags) -> Indices:
    """Each prediction in order of score takes the free object that it overlaps most, a preferred one if it can.

    Predictions of different images or classes never compete, so the n-th best of every such group move together.
    """
    predictions, objects, amounts = (
        overlaps.predictions[candidates],
        overlaps.objects[candidates],
        overlaps.amounts[candidates],
    )
    predicted = overlaps.predicted
    hit = np.full((len(IOU_THRESHOLDS), len(predicted.scores)), -1)
    taken = np.zeros((len(IOU_THRESHOLDS), len(preferred)), dtype=bool)
    rivals = np.unique(predictions)
    rivals = rivals[np.lexsort((-predicted.scores[rivals], predicted.classes[rivals], predicted.images[rivals]))]
    groups = predicted.images[rivals] * overlaps.class_count + predicted.classes[rivals]
    turn = np.zeros(len(predicted.scores), dtype=np.intp)
    turn[rivals] = np.arange(len(rivals)) - np.searchsorted(groups, groups)
    order = np.lexsort(
        (objects, amounts, preferred[objects], predictions, turn[predictions])
    )  # a prediction's best pair comes last
    for pairs in np.split(order, np.flatnonzero(np.diff(turn[predictions[order]])) + 1) if len(order) else ():
        free = (amounts[pairs] >= IOU_THRESHOLDS[:, None]) & ~taken[:, objects[pairs]]
        firsts = np.flatnonzero(np.diff(predictions[pairs], prepend=-1))
        best = np.maximum.reduceat(np.where(free, np.arange(len(pairs)), -1), firsts, axis=1)
        thresholds, columns = np.nonzero(best >= 0)
        chosen = pairs[best[thresholds, columns]]
        hit[thresholds, predictions[chosen]] = objects[chosen]
        taken[thresholds, objects[chosen]] = True
    return hit
