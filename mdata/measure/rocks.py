"""Each rock's size in millimetres, and the figures of a photo, a blast or a project."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal

import numpy as np

from mdata.core.errors import UsageError
from mdata.core.objects import NO_OBJECTS, Flags, Floats, Indices, Objects, owners_of
from mdata.core.sample import Sample
from mdata.measure.curves import FITTED_SHARES, RosinRammler, Swebrec, intervals, sizes_passed
from mdata.measure.scale import Scale, agree, pixels_per_mm
from mdata.measure.shapes import Shapes

Size = Literal["width", "length", "diameter"]
Weighting = Literal["count", "area", "volume"]

BINS = ("srock", "mrock", "nrock")  # the fifth paper's, largest first
_POWERS = {"count": 0, "area": 1, "volume": 1.5}  # of the area
_REPORTED_SHARES = (0.1, 0.5, 0.8)
_ROUND = 0.9
_MIN_FITTED = 10  # rocks


@dataclass(frozen=True)
class Method:
    scale: Scale
    rock_classes: tuple[str, ...] = ("rock",)
    marker_class: str = "marker"
    size: Size = "width"
    weighting: Weighting = "area"
    oversize_mm: float | None = None  # judged by a rock's length
    bin_limits_mm: tuple[float, ...] = ()  # between nrock and mrock, and between mrock and srock

    def __post_init__(self) -> None:
        limits = (0, *self.bin_limits_mm, math.inf)
        if len(limits) not in (2, 4) or not all(low < high for low, high in pairwise(limits)):
            raise UsageError("--bins takes two different sizes in mm, such as 300,600.")
        if self.oversize_mm is not None and not 0 < self.oversize_mm < math.inf:
            raise UsageError("--oversize-mm must be above 0.")
        if self.size not in ("width", "length", "diameter") or self.weighting not in _POWERS:
            raise UsageError("--size is width, length or diameter, and --weighting is count, area or volume.")
        if self.marker_class in self.rock_classes:
            raise UsageError(f"{self.marker_class!r} cannot be both a rock and the marker.")


@dataclass(frozen=True)
class Figures:
    """Of the whole rocks in photos with a scale. None where they do not tell."""

    name: str
    photos: int
    rocks: int  # all that were sized
    cut: int  # of them, by the frame: they are "at least" their size, and no part of the curve
    unoutlined_share: float | None  # of the pictures
    d10_mm: float | None = None
    d50_mm: float | None = None
    d80_mm: float | None = None
    intervals_mm: dict[str, tuple[float, float]] | None = None  # 95%, of d10, d50 and d80
    largest_mm: float | None = None  # the greatest length
    rosin_rammler: RosinRammler | None = None
    swebrec: Swebrec | None = None
    oversize_share: float | None = None  # by the weighting
    oversize_count: int | None = None  # with cut rocks that are oversize already
    bins: dict[str, int] | None = None


class Survey:
    """The outlined rocks of some photos, as columns. A rock whose scale is not known has NaN for its sizes."""

    def __init__(self, photos: Sequence[Sample], method: Method) -> None:
        self.photos, self.method = photos, method
        per_photo = [(photo.objects or NO_OBJECTS).targets for photo in photos]
        everything, owners = Objects.joined(per_photo), owners_of(per_photo)
        labels, outlined = np.array(everything.labels, dtype=str), np.array(list(map(bool, everything.outlines)), bool)
        is_rock, is_marker = np.isin(labels, method.rock_classes), labels == method.marker_class
        frames = np.reshape([(photo.width, photo.height) for photo in photos], (-1, 2))
        self.only_boxes = int((is_rock & ~outlined).sum())
        self.rocks, self.photo_of = everything[is_rock & outlined], owners[is_rock & outlined]
        self.markers, self.marker_photo_of = everything[is_marker], owners[is_marker]
        self._shapes, self._frames_px2 = Shapes.of(self.rocks, frames[self.photo_of]), frames.prod(axis=1)
        self.is_cut = self._shapes.is_cut
        self.has_scale, scales = self._scales(Shapes.of(self.markers, frames[self.marker_photo_of]))
        self.areas_mm2 = self._shapes.areas_px2 / scales**2
        self.measures_mm = {
            "width": self._shapes.widths_px / scales,
            "length": self._shapes.lengths_px / scales,
            "diameter": np.sqrt(4 / math.pi * self.areas_mm2),
        }
        self.sizes_mm = self.measures_mm[method.size]
        self.weights = self._shapes.weights * self.areas_mm2 ** _POWERS[method.weighting]
        self.is_oversize = self.measures_mm["length"] > (method.oversize_mm or math.inf)
        self.bins = len(BINS) - 1 - np.searchsorted(method.bin_limits_mm, self.sizes_mm, side="right")

    @cached_property
    def rows_of(self) -> list[Indices]:
        """For each photo, its rocks."""
        return _rows_by_owner(self.photo_of, len(self.photos))

    @cached_property
    def marker_rows_of(self) -> list[Indices]:
        return _rows_by_owner(self.marker_photo_of, len(self.photos))

    def whole_rocks(self, photos: Sequence[int]) -> Indices:
        rows = self._rows(photos)
        return rows[(self.weights[rows] > 0) & (self.sizes_mm[rows] > 0)]

    def figures(self, name: str, photos: Sequence[int]) -> Figures:
        photos = [photo for photo in photos if self.has_scale[photo]]
        rows, whole, method = self._rows(photos), self.whole_rocks(photos), self.method
        outlined = self._shapes.areas_px2[rows].sum() / self._frames_px2[photos].sum() if photos else None
        rows = rows[np.isfinite(self.sizes_mm[rows])]
        found: dict = {"largest_mm": float(self.measures_mm["length"][rows].max())} if len(rows) else {}
        if method.oversize_mm and photos:
            found["oversize_count"] = int(self.is_oversize[rows].sum())
        if method.bin_limits_mm and photos:
            found["bins"] = dict(zip(BINS, np.bincount(self.bins[rows], minlength=len(BINS)).tolist(), strict=True))
        if len(whole):
            found |= self._curve_figures(whole)
        unoutlined = None if outlined is None else max(0.0, 1 - float(outlined))
        return Figures(name, len(photos), len(rows), int(self.is_cut[rows].sum()), unoutlined, **found)

    def _curve_figures(self, whole: Indices) -> dict:
        sizes, weights, names = self.sizes_mm[whole], self.weights[whole], ("d10", "d50", "d80")
        passed = sizes_passed(sizes, weights, [*_REPORTED_SHARES, *FITTED_SHARES])
        found: dict = {f"{name}_mm": size for name, size in zip(names, passed.tolist(), strict=False)}
        if self.method.oversize_mm:
            found["oversize_share"] = float(weights[self.is_oversize[whole]].sum() / weights.sum())
        if len(whole) >= _MIN_FITTED and passed[-1] > 1.001 * passed[len(names)]:
            bounds = intervals(sizes, weights, self.photo_of[whole], _REPORTED_SHARES).tolist()
            found["intervals_mm"] = dict(zip(names, map(tuple, bounds), strict=True))
            found |= {
                "rosin_rammler": RosinRammler.fit(passed[len(names) :]),
                "swebrec": Swebrec.fit(passed[len(names) :]),
            }
        return found

    def _rows(self, photos: Sequence[int]) -> Indices:
        return np.concatenate([np.empty(0, np.intp), *(self.rows_of[photo] for photo in photos)])

    def _scales(self, markers: Shapes) -> tuple[Flags, Floats]:
        """Which photos have a scale, and the pixels per mm at each rock."""
        scale, scales = self.method.scale, np.empty(len(self.rocks))
        if scale.mm_per_pixel:
            return np.ones(len(self.photos), dtype=bool), np.full(len(self.rocks), 1 / scale.mm_per_pixel)
        own_scales = scale.of_markers(markers.lengths_px, markers.areas_px2)
        still_round = markers.areas_px2 > _ROUND * math.pi / 4 * markers.lengths_px**2  # the frame took only a sliver
        is_usable = (own_scales > 0) & (~markers.is_cut | (still_round & bool(scale.marker_diameter_mm)))
        usable = [rows[is_usable[rows]] for rows in self.marker_rows_of]
        usable = [rows if agree(markers.places[rows], own_scales[rows]) else rows[:0] for rows in usable]
        for rows, own in zip(self.rows_of, usable, strict=True):
            scales[rows] = pixels_per_mm(self._shapes.places[rows], markers.places[own], own_scales[own])
        return np.array([len(own) > 0 for own in usable], dtype=bool), scales


def _rows_by_owner(owners: Indices, count: int) -> list[Indices]:
    return np.split(np.arange(len(owners)), np.searchsorted(owners, np.arange(1, count)))
