"""The audit's checks of single pictures. They go by the dataset's median, since underground everything is dark."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from mdata.core.objects import NO_OBJECTS, Flags, Floats
from mdata.core.sample import Sample
from mdata.curate.finding import Finding
from mdata.curate.fingerprint import Fingerprint
from mdata.curate.likeness import Likeness

_BLANK_SHARE, _MIN_CONTRAST = 0.2, 0.5
_BLURRED_SHARE = 0.7
_SHARP = 0.6  # no image above this is called blurred, however sharp the others are
_MIN_CLASS_IMAGES = 5


def check_pictures(likeness: Likeness) -> list[Finding]:
    samples, rows = likeness.samples, np.array(list(likeness.digests), dtype=int)
    resized, contrasts = [], np.empty(len(rows))
    for place, row in enumerate(likeness.digests):
        fingerprint = likeness.fingerprint(row)
        contrasts[place] = fingerprint.contrast
        if fingerprint.size != (samples[row].width, samples[row].height):
            resized.append(row)
    blank = _far_below(contrasts, _BLANK_SHARE) | (contrasts < _MIN_CONTRAST)
    shown = rows[~blank]
    blurred = _blurred([samples[row] for row in shown], likeness.measure(sharpness, "Measuring sharpness")[~blank])

    def finding(kind: str, chosen: Iterable[int], what: str, cure: str) -> Finding:
        ids = [samples[row].id for row in chosen]
        return Finding(kind, f"Images that {what}: {len(ids)}.", cure, ids)

    return [
        finding(
            "unreadable images",
            [*likeness.unreadable, *resized],
            "are missing, damaged or no longer their imported size",
            "Put them back, or run `mdata relink OLD NEW`.",
        ),
        finding(
            "blank images",
            rows[blank],
            "show next to nothing beside the others",
            "Delete them in the App unless the camera really sees this.",
        ),
        finding(
            "blurred images",
            shown[blurred],
            "are far more blurred than the others",
            "Check that their labels can be trusted.",
        ),
    ]


def sharpness(fingerprint: Fingerprint) -> float:
    """Fine detail over coarse detail, along the axis that has less: about 1 for a sharp photo.

    The strongest detail counts as much as the average, so one crisp scratch shows that a smooth surface is in focus.
    """
    grey = fingerprint.thumbnail().astype(np.float32)
    ratios = []
    for image in (grey, cv2.transpose(grey)):
        fine, medium, coarse = (cv2.GaussianBlur(image, (0, 1), sigma) for sigma in (0.7, 1.4, 2.8))
        ratios.append(_strength(image - fine) / _strength(medium - coarse))
    return min(ratios)


def _strength(detail: NDArray) -> float:
    values = np.abs(detail).ravel()
    rank = len(values) * 999 // 1000
    return float(np.sqrt(np.partition(values, rank)[rank] * cv2.norm(values))) + 1e-3


def _blurred(samples: Sequence[Sample], sharpnesses: Floats) -> Flags:
    """Beside the whole dataset, and beside the images of each class that it shows: some surfaces are smooth."""
    if not samples:
        return np.zeros(0, dtype=bool)
    rows_by_class = defaultdict(list)
    for row, sample in enumerate(samples):
        for label in set((sample.objects or NO_OBJECTS).labels):
            rows_by_class[label].append(row)
    usual = np.full(len(samples), np.median(sharpnesses))
    for rows in rows_by_class.values():
        if len(rows) >= _MIN_CLASS_IMAGES:
            usual[rows] = np.minimum(usual[rows], np.median(sharpnesses[rows]))
    return np.asarray(sharpnesses < np.minimum(_BLURRED_SHARE * usual, _SHARP))


def _far_below(values: Floats, share: float) -> Flags:
    """Below that share of the median, and an outlier among the values as well."""
    if not len(values):
        return np.zeros(0, dtype=bool)
    logs = np.log(values + 1e-6)
    below = np.median(logs) - logs
    return np.asarray((below > -np.log(share)) & (below > 3 * 1.4826 * np.median(np.abs(below))))
