"""Intervals by resampling families. Look-alikes succeed and fail together, so images would claim too much."""

from collections.abc import Iterator, Sequence

import numpy as np

from mdata.core.objects import Floats, Indices
from mdata.core.parallel import map_threads
from mdata.core.sample import Sample
from mdata.scoring.matching import Matches
from mdata.scoring.precision import ap_table, means

Interval = tuple[float, float]

RESAMPLES = 400
MIN_FAMILIES = 5
_AT_ONCE = 50


def family_numbers(samples: Sequence[Sample]) -> Indices:
    """From 0. An image whose family is not known yet is taken as alone in it."""
    return np.unique([sample.family or sample.id for sample in samples], return_inverse=True)[1]


def resampled(matches: Matches, samples: Sequence[Sample]) -> Floats | None:
    """(resamples, 2): AP and AP50. The same samples always get the same draws, which pairs two runs.

    None where the families are unknown or too few.
    """
    families = family_numbers(samples)
    if not all(sample.family for sample in samples) or families.max() + 1 < MIN_FAMILIES:
        return None
    return np.concatenate([*map(means, resampled_tables(matches, samples))])


def resampled_tables(matches: Matches, samples: Sequence[Sample]) -> Iterator[Floats]:
    """The `ap_table` of some resamples at a time."""
    return map_threads(lambda weights: ap_table(matches, weights), _draws(family_numbers(samples)), 2)


def interval(values: Floats) -> Interval:
    """The middle 95%."""
    low, high = np.nanquantile(values, [0.025, 0.975]).tolist()
    return low, high


def _draws(families: Indices) -> Iterator[Floats]:
    rng, count = np.random.default_rng(0), families.max() + 1
    for _ in range(RESAMPLES // _AT_ONCE):
        drawn = [np.bincount(row, minlength=count) for row in rng.integers(count, size=(_AT_ONCE, count))]
        yield np.array(drawn, dtype=float)[:, families]
