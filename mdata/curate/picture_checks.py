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
from mdata.pages.language import tr

_BLANK_SHARE, _MIN_CONTRAST = 0.2, 0.5
_BLURRED_SHARE = 0.55
_SHARP = 0.5  # no image above this is called blurred, however sharp the others are
_MIN_CLASS_IMAGES = 5


def check_pictures(likeness: Likeness) -> list[Finding]:
    samples, rows = likeness.samples, np.array(list(likeness.digests), dtype=int)
    contrasts = np.array([likeness.fingerprint(row).contrast for row in likeness.digests])
    blank = _far_below(contrasts, _BLANK_SHARE) | (contrasts < _MIN_CONTRAST)
    shown = rows[~blank]
    blurred = _blurred([samples[row] for row in shown], likeness.measure(sharpness, "Measuring sharpness")[~blank])

    def finding(kind: str, chosen: Iterable[int], message: str, cure: str) -> Finding:
        return Finding(kind, message, cure, [samples[row].id for row in chosen])

    return [
        finding(
            "unreadable images",
            likeness.unreadable,
            tr(
                "Images that are missing, damaged or changed since the import: {count:,}.",
                count=len(likeness.unreadable),
            ),
            tr("Put them back, run `mdata relink OLD NEW` if they have moved, or exclude them."),
        ),
        finding(
            "blank images",
            rows[blank],
            tr("Images that show almost nothing, compared with the others: {count:,}.", count=np.count_nonzero(blank)),
            tr("Exclude them, unless the camera really sees this."),
        ),
        finding(
            "blurred images",
            shown[blurred],
            tr("Images that are far more blurred than the others: {count:,}.", count=np.count_nonzero(blurred)),
            tr("Exclude them, unless their labels can be trusted and the camera really sees this."),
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
