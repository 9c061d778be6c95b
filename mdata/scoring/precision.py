"""COCO's average precision, with a weight on each image.

Weights of 0 and 1 score a fold or a tag, and the counts of a resample give its score, all from one matching.
All classes lie end to end in one ranking, so the time goes by the predictions and not by the classes.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mdata.core.objects import Floats, Indices
from mdata.scoring.matching import IOU_THRESHOLDS, Matches

RECALLS = np.linspace(0, 1, 101)
_VALUES_AT_ONCE = 500_000


def ap_table(matches: Matches, weights: Floats | None = None) -> Floats:
    """(weightings, images) -> (weightings, classes, thresholds); NaN for a class with nothing to find."""
    weights = np.ones((1, matches.overlaps.image_count)) if weights is None else weights
    table = np.zeros((len(weights), matches.overlaps.class_count, len(IOU_THRESHOLDS)))
    ranking = _Ranking(matches, np.arange(len(matches.overlaps.predicted.scores)))
    step = max(1, _VALUES_AT_ONCE // (len(ranking.images) + len(matches.counted) + 1))
    for start in range(0, len(weights), step):
        part, part_weights = table[start : start + step], weights[start : start + step]
        targets = _targets(matches, part_weights)
        for threshold, curve in enumerate(ranking.curves(part_weights, targets)):
            # Each hit stands for the sampled recalls that it is the first of its class to reach.
            firsts = np.flatnonzero(np.diff(curve.classes, prepend=-1))
            reached = np.searchsorted(RECALLS, curve.recall, side="right")
            newly = np.diff(reached, prepend=0)
            newly[:, firsts] = reached[:, firsts]
            sums = np.add.reduceat(newly * curve.precision, firsts, axis=1)
            part[:, curve.classes[firsts], threshold] = sums / len(RECALLS)
        part[targets == 0] = np.nan
    return table


def means(table: Floats) -> Floats:
    """(weightings, 2): AP and AP50 over the classes that have objects; NaN where none has."""
    present = np.count_nonzero(~np.isnan(table[..., 0]), axis=1)
    sums = np.column_stack([np.nansum(table.mean(axis=2), axis=1), np.nansum(table[..., 0], axis=1)])
    return np.asarray(sums / np.where(present, present, np.nan)[:, None])


def precision_curves(matches: Matches, class_number: int) -> Floats:
    """(IoU thresholds, `RECALLS`): the best precision at or beyond each recall."""
    ranking = _Ranking(matches, np.flatnonzero(matches.overlaps.predicted.classes == class_number))
    weights = np.ones((1, matches.overlaps.image_count))
    curves = ranking.curves(weights, _targets(matches, weights))
    return np.array([np.append(curve.precision[0], 0)[np.searchsorted(curve.recall[0], RECALLS)] for curve in curves])


def _targets(matches: Matches, weights: Floats) -> Floats:
    """(weightings, classes): the weight of the objects that are to be found."""
    truth, class_count = matches.overlaps.truth, matches.overlaps.class_count
    classes, images = truth.classes[matches.counted], truth.images[matches.counted]
    return np.array([np.bincount(classes, row[images], class_count) for row in weights])


class _Curve(NamedTuple):
    """At each hit, class after class."""

    classes: Indices
    recall: Floats  # (weightings, hits)
    precision: Floats  # the best from that hit on


class _Ranking:
    """Some rows of the predictions, by class, and within it best first."""

    def __init__(self, matches: Matches, rows: Indices) -> None:
        predicted = matches.overlaps.predicted
        rows = rows[np.lexsort((-predicted.scores[rows], predicted.classes[rows]))]
        self.images, self.classes = predicted.images[rows], predicted.classes[rows]
        self.hits = [np.flatnonzero(hit[rows] >= 0) for hit in matches.hit]
        self.excused = [np.flatnonzero(excused[rows]) for excused in matches.excused]
        self.class_starts = np.searchsorted(self.classes, self.classes)

    def curves(self, weights: Floats, targets: Floats) -> Iterator[_Curve]:
        """One for each IoU threshold."""
        ranked = weights[:, self.images]
        before = _sums_before(ranked)
        for hits, excused in zip(self.hits, self.excused, strict=True):
            classes, starts = self.classes[hits], self.class_starts[hits]
            hits_before = _sums_before(ranked[:, hits])
            true_positives = hits_before[:, 1:] - hits_before[:, np.searchsorted(hits, starts)]
            judged = before[:, hits + 1] - before[:, starts]
            if len(excused):
                excused_before = _sums_before(ranked[:, excused])
                judged -= excused_before[:, np.searchsorted(excused, hits)]
                judged += excused_before[:, np.searchsorted(excused, starts)]
            # Lowered by its class, no precision can be the running maximum within an earlier class.
            lowered = true_positives / np.maximum(judged, 1) - classes
            best = np.maximum.accumulate(lowered[:, ::-1], axis=1)[:, ::-1] + classes
            yield _Curve(classes, true_positives / np.maximum(targets[:, classes], 1), np.asarray(best, dtype=float))


def _sums_before(values: Floats) -> Floats:
    """(rows, n) -> (rows, n + 1): the sum of each row's first 0, 1, ... n values."""
    sums = np.zeros((len(values), values.shape[1] + 1))
    np.cumsum(values, axis=1, out=sums[:, 1:])
    return sums
