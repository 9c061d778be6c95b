"""The figures of a photo, a blast or a project."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mdata.core.errors import MdataError
from mdata.measure.curves import (
    FITTED_SHARES,
    RosinRammler,
    Swebrec,
    intervals,
    shares_passing,
    sizes_passed,
    sound_fits,
)
from mdata.measure.fines import MOST_FACTOR
from mdata.measure.rocks import BINS, Curve, Survey
from mdata.measure.sieving import Sieving

REPORTED = {"d10": 0.1, "d50": 0.5, "d80": 0.8}
_MIN_FITTED = 10  # whole rocks


@dataclass(frozen=True)
class Figures:
    """Of the photos that have a scale. None where they do not tell."""

    name: str
    photos: int
    rocks: int  # all that were sized
    cut: int  # of them, by the frame: they are "at least" their size
    unoutlined_share: float | None  # of the pictures, less their markers
    d10_mm: float | None = None
    d50_mm: float | None = None
    d80_mm: float | None = None
    resolved_mm: float | None = None  # below it the curve is extrapolated; without fines, the smallest rock
    extrapolated: tuple[str, ...] = ()  # those of d10, d50 and d80 that lie among the fines
    at_least: tuple[str, ...] = ()  # those that rest on cut boulders, and so are lower bounds
    intervals_mm: dict[str, tuple[float, float]] | None = None  # 95%, of the others
    largest_mm: float | None = None  # the greatest length
    rosin_rammler: RosinRammler | None = None
    swebrec: Swebrec | None = None
    oversize_share: float | None = None  # by the weighting
    oversize_count: int | None = None  # with cut rocks that are oversize already
    bins: dict[str, int] | None = None

    def size_mm(self, name: str) -> float | None:
        return {"d10": self.d10_mm, "d50": self.d50_mm, "d80": self.d80_mm}[name]


class Calibration(NamedTuple):
    fines: float
    misfit: float  # the largest difference from the sieves that is left, as a share passing


def figures_of(survey: Survey, name: str, photos: Sequence[int]) -> Figures:
    """`photos` are in rising order."""
    method = survey.method
    photos = [photo for photo in photos if survey.has_scale[photo]]
    if not photos:
        return Figures(name, photos=0, rocks=0, cut=0, unoutlined_share=None)
    rows = survey.sized_rocks(photos)
    in_bins = np.bincount(survey.bins[rows], minlength=len(BINS)).tolist()
    counted = Figures(
        name,
        photos=len(photos),
        rocks=len(rows),
        cut=int(survey.is_cut[rows].sum()),
        unoutlined_share=max(0.0, float(1 - survey.outlined_px2[photos].sum() / survey.ground_px2[photos].sum())),
        largest_mm=float(survey.measures_mm["length"][rows].max()) if len(rows) else None,
        oversize_count=int(survey.is_oversize[rows].sum()) if method.oversize_mm else None,
        bins=dict(zip(BINS, in_bins, strict=True)) if method.bin_limits_mm else None,
    )
    curve = survey.curve(photos)
    if not len(rows) or not len(curve.sizes_mm):
        return counted
    resolved_mm = survey.resolved_mm[photos].mean() if method.fines else curve.sizes_mm.min()
    oversize_share = float(curve.weights[curve.is_oversize].sum() / curve.weights.sum())
    counted = replace(counted, oversize_share=oversize_share if method.oversize_mm else None)
    return _with_curve(counted, curve, float(resolved_mm))


def _with_curve(figures: Figures, curve: Curve, resolved_mm: float) -> Figures:
    shares = list(REPORTED.values())
    passed = sizes_passed(curve.sizes_mm, curve.weights, [*shares, *FITTED_SHARES])
    sizes, to_fit = dict(zip(REPORTED, passed.tolist(), strict=False)), passed[len(REPORTED) :]
    below_cut = curve.sizes_mm < curve.sizes_mm[curve.is_cut].min(initial=np.inf)
    known_share = curve.weights[below_cut].sum() / curve.weights.sum()
    figures = replace(
        figures,
        d10_mm=sizes["d10"],
        d50_mm=sizes["d50"],
        d80_mm=sizes["d80"],
        resolved_mm=resolved_mm,
        extrapolated=tuple(name for name, size in sizes.items() if size < resolved_mm),
        at_least=tuple(name for name, share in REPORTED.items() if share > known_share),
    )
    if figures.rocks - figures.cut < _MIN_FITTED or to_fit[-1] <= 1.001 * to_fit[0]:
        return figures
    bounds = intervals(curve.sizes_mm, curve.weights, curve.photos, shares).tolist()
    measured = REPORTED.keys() - {*figures.extrapolated, *figures.at_least}
    intervals_mm = {name: (low, high) for name, (low, high) in zip(REPORTED, bounds, strict=True) if name in measured}
    rosin_rammler, swebrec = (None, None) if figures.at_least else sound_fits(to_fit, figures.largest_mm or 0)
    return replace(figures, intervals_mm=intervals_mm or None, rosin_rammler=rosin_rammler, swebrec=swebrec)


def calibrate(survey: Survey, sieving: Sieving) -> Calibration:
    """The fines factor that brings the curve of all the photos nearest to the sieves, by least squares."""
    from scipy.optimize import minimize_scalar

    photos = np.flatnonzero(survey.has_scale).tolist()
    if not len(survey.sized_rocks(photos)):
        refusal = next((scale.refusal for scale in survey.scales if scale.refusal), "it has no outlined rock")
        raise MdataError(f"No photo could be sized, so --sieve has nothing to calibrate. The first: {refusal}.")

    def misfits(factor: float) -> np.ndarray:
        curve = survey.curve(photos, factor)
        return shares_passing(curve.sizes_mm, curve.weights, sieving.sizes_mm) - sieving.passing

    best = minimize_scalar(lambda factor: np.square(misfits(factor)).sum(), bounds=(0.01, MOST_FACTOR))
    factor = round(float(best.x), 2)
    return Calibration(factor, float(abs(misfits(factor)).max()))
