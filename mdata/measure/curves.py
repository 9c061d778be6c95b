"""The passing curve of weighted sizes, its intervals, and the two curves that blasters fit to it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdata.core.intervals import interval
from mdata.core.objects import Floats, Indices

FITTED_SHARES = np.linspace(0.05, 0.95, 19)  # the fits go through the sizes that these shares pass

_MOST_MISFIT = 0.12  # the root mean square of the logarithms of a fit's sizes over the measured ones
_MOST_XMAX = 3  # times the longest rock
_DRAWS = 200
_MIN_PHOTOS = 5  # with fewer, an interval comes from drawing rocks
_VALUES_AT_ONCE = 1 << 21


def sizes_passed(sizes: Floats, weights: Floats, shares: Sequence[float] | Floats) -> Floats:
    """The sizes that `shares` of the weight pass. Half of a rock's weight passes its size."""
    order = np.argsort(sizes)
    return np.interp(shares, _passing(weights[order]), sizes[order])


def shares_passing(sizes: Floats, weights: Floats, sieves: Sequence[float] | Floats) -> Floats:
    """The inverse of `sizes_passed`."""
    order = np.argsort(sizes)
    return np.interp(sieves, sizes[order], _passing(weights[order]), left=0, right=1)


def intervals(sizes: Floats, weights: Floats, photos: Indices, shares: Sequence[float] | Floats) -> Floats:
    """95%, as (shares, 2), by drawing whole photos again: the rocks of one photo share its scale and its place."""
    order, rng = np.argsort(sizes), np.random.default_rng(0)
    names, units = np.unique(photos[order], return_inverse=True)
    count, units = (len(names), units) if len(names) >= _MIN_PHOTOS else (len(sizes), np.arange(len(sizes)))
    sizes, weights, draws = sizes[order], weights[order].astype(np.float32), []
    step = max(1, _VALUES_AT_ONCE // len(sizes))
    for start in range(0, _DRAWS, step):
        # Exponential weights, the Bayesian bootstrap, never leave a draw empty.
        drawn = rng.standard_exponential((min(step, _DRAWS - start), count), np.float32)[:, units] * weights
        passing = _passing(drawn).astype(float) + np.arange(len(drawn))[:, None]  # end to end, for one interpolation
        wanted = np.clip(np.arange(len(drawn))[:, None] + shares, passing[:, :1], passing[:, -1:])
        draws.append(np.interp(wanted, passing.ravel(), np.tile(sizes, len(drawn))))
    logs = np.log(np.concatenate(draws))  # widened in logarithms, a size stays above zero
    return np.exp([interval(column, count, bayesian=True) for column in logs.T])


def _passing(weights: Floats) -> Floats:
    total = weights.cumsum(axis=-1)
    return (total - weights / 2) / total[..., -1:]


@dataclass(frozen=True)
class RosinRammler:
    """P = 1 - exp(-ln 2 (x / x50)^n)"""

    x50_mm: float
    n: float

    @classmethod
    def fit(cls, sizes_mm: Floats) -> RosinRammler:
        """To the sizes that `FITTED_SHARES` pass, by least squares on their logarithms."""
        slope, offset, _ = _line(np.log(-np.log2(1 - FITTED_SHARES)), np.log(sizes_mm))
        return cls(math.exp(offset), float(1 / slope))

    def size_mm(self, share: float | Floats) -> Floats:
        return self.x50_mm * (-np.log2(1 - np.asarray(share))) ** (1 / self.n)


@dataclass(frozen=True)
class Swebrec:
    """P = 1 / (1 + (ln(xmax / x) / ln(xmax / x50))^b)"""

    xmax_mm: float
    x50_mm: float
    b: float

    @classmethod
    def fit(cls, sizes_mm: Floats) -> Swebrec:
        """For a given xmax the curve is a line in other coordinates, so only xmax is searched."""
        odds, logs = np.log(1 / FITTED_SHARES - 1), np.log(sizes_mm)
        low, high = math.log(0.01), math.log(5)  # of ln(xmax) - ln(D95)
        for _ in range(3):
            trials = np.linspace(low, high, 25)
            tops = logs[-1] + np.exp(trials)[:, None]
            slopes, offsets, fitted = _line(odds, np.log(tops - logs))
            best = int(np.square(tops - np.exp(fitted) - logs).sum(axis=1).argmin())
            low, high = trials[max(best - 1, 0)], trials[min(best + 1, len(trials) - 1)]
        top = float(tops[best, 0])
        return cls(math.exp(top), math.exp(top - math.exp(offsets[best])), float(1 / slopes[best]))

    def size_mm(self, share: float | Floats) -> Floats:
        return self.xmax_mm * (self.x50_mm / self.xmax_mm) ** ((1 / np.asarray(share) - 1) ** (1 / self.b))


def sound_fits(sizes_mm: Floats, longest_mm: float) -> tuple[RosinRammler | None, Swebrec | None]:
    """To the sizes that `FITTED_SHARES` pass. None for a fit that does not describe them."""

    def is_close(fit: RosinRammler | Swebrec) -> bool:
        return bool(np.sqrt(np.mean(np.log(fit.size_mm(FITTED_SHARES) / sizes_mm) ** 2)) <= _MOST_MISFIT)

    rosin_rammler, swebrec = RosinRammler.fit(sizes_mm), Swebrec.fit(sizes_mm)
    return (
        rosin_rammler if is_close(rosin_rammler) else None,
        swebrec if is_close(swebrec) and swebrec.xmax_mm <= _MOST_XMAX * longest_mm else None,
    )


def _line(x: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    """The slope, the offset and the fitted values, for each row of `y`."""
    centred = x - x.mean()
    slope = y @ centred / (centred @ centred)
    offset = y.mean(axis=-1) - slope * x.mean()
    return slope, offset, offset[..., None] + slope[..., None] * x
