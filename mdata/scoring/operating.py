"""The operating point: the confidence from which a prediction counts. It is judged at IoU 0.5."""

import numpy as np

from mdata.core.objects import Flags, Floats, Indices
from mdata.scoring.matching import Matches

UNINFORMED = 0.5  # the threshold where there is nothing to choose one on


def choose_threshold(matches: Matches, images: Flags, false_alarms_per_image: float | None) -> float:
    """From those images alone: the threshold of the best F1, or the lowest that keeps to the budget."""
    predicted = matches.overlaps.predicted
    rows = np.flatnonzero(images[predicted.images] & ~matches.excused[0])
    if not len(rows):
        return UNINFORMED
    rows = rows[np.argsort(-predicted.scores[rows])]
    scores, found = predicted.scores[rows], np.cumsum(matches.hit[0, rows] >= 0)
    cuts = np.flatnonzero(np.diff(scores, append=-1))  # a threshold cannot part equal scores
    if false_alarms_per_image is None:
        targets = np.count_nonzero(matches.counted & images[matches.overlaps.truth.images])
        last = int(cuts[(found[cuts] / (cuts + 1 + targets)).argmax()])
    else:
        last = int(cuts[cuts + 1 - found[cuts] <= false_alarms_per_image * np.count_nonzero(images)].max(initial=-1))
    # Halfway to the next score, as other images' scores will not be these very ones.
    bounds = np.concatenate([[max(1.0, scores[0] + 1e-6)], scores, [0.0]])
    return float(bounds[last + 1 : last + 3].mean())


def thresholds_from_others(matches: Matches, parts: Indices, false_alarms_per_image: float | None) -> Floats:
    """For each image, a threshold that was chosen without its part of the images."""
    chosen = {part: choose_threshold(matches, parts != part, false_alarms_per_image) for part in set(parts.tolist())}
    return np.array([chosen[part] for part in parts.tolist()])
