"""COCO's average precision, with a weight on each image.

Weights of 0 and 1 score a fold or a tag, and the counts of a resample give its score, all from one matching.
"""

from collections.abc import Iterator

import numpy as np

from mdata.core.objects import Floats
from mdata.scoring.matching import IOU_THRESHOLDS, Matches

RECALLS = np.linspace(0, 1, 101)
_VALUES_AT_ONCE = 500_000


def ap_table(matches: Matches, weights: Floats | None = None) -> Floats:
    """(weightings, images) -> (weightings, classes, thresholds); NaN for a class with nothing to find."""
    weights = np.ones((1, matches.overlaps.image_count)) if weights is None else weights
    table = np.full((len(weights), matches.overlaps.class_count, len(IOU_THRESHOLDS)), np.nan)
    step = max(1, _VALUES_AT_ONCE // (len(matches.overlaps.predicted.scores) + 1))
    for number in np.unique(matches.overlaps.truth.classes[matches.counted]).tolist():
        ranking = _Ranking(matches, number)
        for start in range(0, len(weights), step):
            for threshold, (recall, precision) in enumerate(ranking.curves(weights[start : start + step])):
                # Each hit stands for the sampled recalls that it is the first to reach.
                reached = np.diff(np.searchsorted(RECALLS, recall, side="right"), prepend=0)
                table[start : start + step, number, threshold] = (reached * precision).sum(axis=1) / len(RECALLS)
        table[weights[:, ranking.target_images].sum(axis=1) == 0, number] = np.nan
    return table


def means(table: Floats) -> Floats:
    """(weightings, 2): AP and AP50 over the classes that have objects; NaN where none has."""
    present = np.count_nonzero(~np.isnan(table[..., 0]), axis=1)
    sums = np.column_stack([np.nansum(table.mean(axis=2), axis=1), np.nansum(table[..., 0], axis=1)])
    return np.asarray(sums / np.where(present, present, np.nan)[:, None])


def precision_curves(matches: Matches, class_number: int) -> Floats:
    """(IoU thresholds, `RECALLS`): the best precision at or beyond each recall."""
    curves = _Ranking(matches, class_number).curves(np.ones((1, matches.overlaps.image_count)))
    return np.array([np.append(precision[0], 0)[np.searchsorted(recall[0], RECALLS)] for recall, precision in curves])


class _Ranking:
    """One class's predictions, best first."""

    def __init__(self, matches: Matches, class_number: int) -> None:
        truth, predicted = matches.overlaps.truth, matches.overlaps.predicted
        rows = np.flatnonzero(predicted.classes == class_number)
        rows = rows[np.argsort(-predicted.scores[rows], kind="stable")]
        self.images = predicted.images[rows]
        self.hits = [np.flatnonzero(hit[rows] >= 0) for hit in matches.hit]
        self.excused = [np.flatnonzero(excused[rows]) for excused in matches.excused]
        self.target_images = truth.images[matches.counted & (truth.classes == class_number)]

    def curves(self, weights: Floats) -> Iterator[tuple[Floats, Floats]]:
        """For each threshold, at each hit: the recall, and the best precision from there on."""
        own = weights[:, self.images]
        guessed, targets = own.cumsum(axis=1), np.maximum(weights[:, self.target_images].sum(axis=1, keepdims=True), 1)
        for hits, excused in zip(self.hits, self.excused, strict=True):
            found, judged = own[:, hits].cumsum(axis=1), guessed[:, hits]
            if len(excused):
                judged -= np.pad(own[:, excused].cumsum(axis=1), ((0, 0), (1, 0)))[:, np.searchsorted(excused, hits)]
            precision = found / np.maximum(judged, 1)
            yield found / targets, np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
