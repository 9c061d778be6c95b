"""The operating point: the confidence from which a prediction counts. It is judged at IoU 0.5."""

import math
from typing import NamedTuple

import numpy as np

from mdata.core.objects import Flags, Floats, Indices
from mdata.scoring.matching import Matches


class Thresholds(NamedTuple):
    for_new_images: float | None  # chosen on all the images; None where none is of any use
    each_image: Floats  # what it is judged by
    self_chosen: int  # images whose threshold could not be chosen without them


def choose_threshold(matches: Matches, images: Flags, false_alarms_per_image: float | None) -> float | None:
    """From those images alone: the threshold of the best F1, or the lowest that keeps to the budget.

    None if it would find no object. Images that are all empty can still set a budget's threshold.
    """
    predicted = matches.overlaps.predicted
    rows = np.flatnonzero(images[predicted.images] & ~matches.excused[0])
    if not len(rows):
        return None
    rows = rows[np.argsort(-predicted.scores[rows])]
    scores = predicted.scores[rows]
    hits = np.cumsum(matches.hit[0, rows] >= 0)
    cuts = np.flatnonzero(np.diff(scores, append=-1))  # a threshold cannot part equal scores
    targets = np.count_nonzero(matches.counted & images[matches.overlaps.truth.images])
    if false_alarms_per_image is None:
        last = int(cuts[(hits[cuts] / (cuts + 1 + targets)).argmax()])
        is_useful = hits[last] > 0
    else:
        within_budget = cuts + 1 - hits[cuts] <= false_alarms_per_image * np.count_nonzero(images)
        last = int(cuts[within_budget].max(initial=-1))
        is_useful = last >= 0 and (hits[last] > 0 or not targets)
    # Halfway to the next score, as other images' scores will not be these very ones.
    return float(np.append(scores, 0.0)[last : last + 2].mean()) if is_useful else None


def choose_thresholds(matches: Matches, parts: Indices, false_alarms_per_image: float | None) -> Thresholds:
    """Each part of the images is judged by the threshold of the others, or where they have none, by that of all.

    With no useful threshold at all, a budget lets no prediction count. Without a budget every one counts, so that
    the errors show what went wrong.
    """
    overall = choose_threshold(matches, np.ones(len(parts), dtype=bool), false_alarms_per_image)
    if overall is None:
        return Thresholds(None, np.full(len(parts), 0.0 if false_alarms_per_image is None else math.inf), 0)
    each_image, self_chosen = np.full(len(parts), overall), 0
    for part in np.unique(parts):
        from_others = choose_threshold(matches, parts != part, false_alarms_per_image)
        if from_others is None:
            self_chosen += int(np.count_nonzero(parts == part))
        else:
            each_image[parts == part] = from_others
    return Thresholds(overall, each_image, self_chosen)
