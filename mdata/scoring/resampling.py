"""Intervals by resampling families. Look-alikes succeed and fail together, so images would claim too much."""

from collections.abc import Iterator, Sequence

import numpy as np

from mdata.core.intervals import Interval, interval
from mdata.core.objects import Floats, Indices
from mdata.core.parallel import map_threads
from mdata.core.sample import Sample
from mdata.scoring.matching import Matches
from mdata.scoring.precision import ap_table, means

RESAMPLES = 400
MIN_FAMILIES = 5
_AT_ONCE = 50


def family_numbers(samples: Sequence[Sample]) -> Indices:
    """From 0. An image whose family is not known yet is taken as alone in it."""
    return np.unique([sample.family or sample.id for sample in samples], return_inverse=True)[1]


def family_count(samples: Sequence[Sample]) -> int:
    return int(family_numbers(samples).max()) + 1


def resampled(matches: Matches, samples: Sequence[Sample]) -> Floats | None:
    """(resamples, 2): AP and AP50. The same samples always get the same draws, which pairs two runs.

    None where the families are unknown or too few.
    """
    if not all(sample.family for sample in samples) or family_count(samples) < MIN_FAMILIES:
        return None
    return np.concatenate([*map(means, resampled_tables(matches, samples))])


def resampled_tables(matches: Matches, samples: Sequence[Sample]) -> Iterator[Floats]:
    """The `ap_table` of some resamples at a time."""
    return map_threads(lambda weights: ap_table(matches, weights), _draws(family_numbers(samples)), 2)


def ap_interval(draws: Floats, families: int, least: float = 0.0) -> Interval:
    """95%. `least` is -1 for a difference of two."""
    low, high = interval(draws, families)
    return max(low, least), min(high, 1.0)


def _draws(families: Indices) -> Iterator[Floats]:
    rng, count = np.random.default_rng(0), families.max() + 1
    for _ in range(RESAMPLES // _AT_ONCE):
        drawn = [np.bincount(row, minlength=count) for row in rng.integers(count, size=(_AT_ONCE, count))]
        yield np.array(drawn, dtype=float)[:, families]
