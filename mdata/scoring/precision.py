"""COCO's average precision."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdata.core.objects import Floats, Objects
from mdata.core.sample import Sample
from mdata.scoring.matching import IOU_THRESHOLDS, Kind, Matches, match

RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class AveragePrecision:
    """Means over the classes that have objects, 0 to 1."""

    ap: float  # over IoU thresholds 0.5 to 0.95
    ap50: float
    ap50_per_class: dict[str, float]


def average_precision(
    samples: Sequence[Sample], predictions: Sequence[Objects], classes: Sequence[str], kind: Kind
) -> AveragePrecision | None:
    """The score of all the images together; None if they hold nothing to find."""
    matches = match(samples, predictions, classes, kind)
    present = np.unique(matches.truth.classes[matches.is_target]).tolist()
    if not present:
        return None
    table = np.array([precision_curves(matches, number).mean(axis=1) for number in present])  # (classes, thresholds)
    per_class = {classes[number]: float(row[0]) for number, row in zip(present, table, strict=True)}
    return AveragePrecision(float(table.mean()), float(table[:, 0].mean()), per_class)


def precision_curves(matches: Matches, class_number: int) -> Floats:
    """The best precision at or beyond each of `RECALLS`: (thresholds, recalls)."""
    rows = np.flatnonzero(matches.predicted.classes == class_number)
    rows = rows[np.argsort(-matches.predicted.scores[rows], kind="stable")]
    targets = np.count_nonzero(matches.is_target & (matches.truth.classes == class_number))
    curves = np.zeros((len(IOU_THRESHOLDS), len(RECALLS)))
    for curve, hit, excused in zip(curves, matches.hit[:, rows], matches.excused[:, rows], strict=True):
        found = np.cumsum(hit[~excused] >= 0)
        best = np.maximum.accumulate((found / np.arange(1, len(found) + 1))[::-1])[::-1]
        curve[:] = np.append(best, 0)[np.searchsorted(found / targets, RECALLS)]
    return curves
