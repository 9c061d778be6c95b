"""Each rock's size in millimetres, and the weighted sizes that make the curve of some photos."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from mdata.core.errors import UsageError
from mdata.core.objects import NO_OBJECTS, Flags, Floats, Indices, Objects, owners_of
from mdata.core.sample import Sample
from mdata.measure.evenness import contradiction
from mdata.measure.fines import MOST_FACTOR, fines_below
from mdata.measure.markers import Marker, photo_scale, read_markers
from mdata.measure.scale import PhotoScale, Scale
from mdata.measure.shapes import Shapes

Size = Literal["width", "length", "diameter"]
Weighting = Literal["count", "area", "volume"]

BINS = ("srock", "mrock", "nrock")  # the fifth paper's, largest first
_POWERS = {"count": 0, "area": 1, "volume": 1.5}  # of the area
_RESOLVED_SHARE = 1 / 40  # of a photo's mean side: narrower rocks are often not outlined
_STRAYS = 0.1  # of a photo's rocks: the smallest, which are outlined where others like them are not
_STRIPS = np.linspace(0.025, 0.975, 20)  # of a photo, from far to near


@dataclass(frozen=True)
class Method:
    scale: Scale
    rock_classes: tuple[str, ...] = ("rock",)
    marker_class: str = "marker"
    size: Size = "width"
    weighting: Weighting = "area"
    oversize_mm: float | None = None  # judged by a rock's length
    bin_limits_mm: tuple[float, ...] = ()  # between nrock and mrock, and between mrock and srock
    fines: float = 0  # the share of the unoutlined area that is taken for fines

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
        if not 0 <= self.fines <= MOST_FACTOR or (self.fines and self.weighting != "area"):
            raise UsageError(f"--fines is from 0 to {MOST_FACTOR:g}. Like --sieve, it goes with --weighting area.")


class Curve(NamedTuple):
    """A row for each rock of a passing curve, and for each piece of its fines."""

    sizes_mm: Floats
    weights: Floats
    photos: Indices
    is_oversize: Flags
    is_cut: Flags  # so that it is at least that size


class Survey:
    """The outlined rocks of some photos, as columns. A rock whose scale is not known has NaN for its sizes."""

    def __init__(self, photos: Sequence[Sample], method: Method) -> None:
        self.photos, self.method = photos, method
        per_photo = [(photo.objects or NO_OBJECTS).targets for photo in photos]
        everything, owners = Objects.joined(per_photo), owners_of(per_photo)
        labels = np.array(everything.labels, dtype=str)
        is_outlined = np.array(list(map(bool, everything.outlines)), bool)
        is_rock, is_marker = np.isin(labels, method.rock_classes), labels == method.marker_class
        frames = np.reshape([(photo.width, photo.height) for photo in photos], (-1, 2))
        self.only_boxes = int((is_rock & ~is_outlined).sum())
        self.rocks, self.photo_of = everything[is_rock & is_outlined], owners[is_rock & is_outlined]
        self.marker_objects, marker_photo_of = everything[is_marker], owners[is_marker]
        self.rows_of = _rows_by_owner(self.photo_of, len(photos))
        self.marker_rows_of = _rows_by_owner(marker_photo_of, len(photos))
        self._shapes = Shapes.of(self.rocks, frames[self.photo_of])
        marker_shapes = Shapes.of(self.marker_objects, frames[marker_photo_of])
        self.is_cut = self._shapes.is_cut
        self.frames_px2 = frames.prod(axis=1)
        self.ground_px2 = self.frames_px2 - np.bincount(marker_photo_of, marker_shapes.areas_px2, len(photos))
        self.outlined_px2 = np.bincount(self.photo_of, self._shapes.areas_px2, len(photos))
        self.given_scales = method.scale.of_photos(photos)
        self.markers, self.scales, pixels_per_mm = self._scales(marker_shapes)
        self.has_scale = np.array([scale.refusal is None for scale in self.scales], dtype=bool)
        self.areas_mm2 = self._shapes.areas_px2 / pixels_per_mm**2
        self.measures_mm = {
            "width": self._shapes.widths_px / pixels_per_mm,
            "length": self._shapes.lengths_px / pixels_per_mm,
            "diameter": np.sqrt(4 / math.pi * self.areas_mm2),
        }
        self.sizes_mm = self.measures_mm[method.size]
        self.is_oversize = self.measures_mm["length"] > (method.oversize_mm or math.inf)
        self.bins = len(BINS) - 1 - np.searchsorted(method.bin_limits_mm, self.sizes_mm, side="right")

    def sized_rocks(self, photos: Sequence[int]) -> Indices:
        rows = np.concatenate([np.empty(0, np.intp), *(self.rows_of[photo] for photo in photos)])
        return rows[np.isfinite(self.sizes_mm[rows])]

    def curve(self, photos: Sequence[int], fines: float | None = None) -> Curve:
        """Whole rocks stand for those that the frame cuts. None can for a longer one, which counts as it is seen.

        `fines` replaces the method's factor.
        """
        rows = self.sized_rocks(photos)
        rows = rows[self.sizes_mm[rows] > 0]
        lengths, is_cut = self.measures_mm["length"][rows], self.is_cut[rows]
        rows = rows[~is_cut | (lengths > lengths[~is_cut].max(initial=0))]
        weights = np.maximum(self._shapes.weights[rows], 1) * self.areas_mm2[rows] ** _POWERS[self.method.weighting]
        curve = Curve(self.sizes_mm[rows], weights, self.photo_of[rows], self.is_oversize[rows], self.is_cut[rows])
        factor = self.method.fines if fines is None else fines
        return self._with_fines(curve, photos, factor) if factor else curve

    @cached_property
    def resolved_mm(self) -> Floats:
        """For each photo: the size from which rocks are outlined as a rule."""
        sizes = np.sqrt(self.frames_px2 * self._mm2_per_px2) * _RESOLVED_SHARE
        for photo in np.flatnonzero(self.has_scale).tolist():
            rows = self.sized_rocks([photo])
            whole_mm = self.sizes_mm[rows[~self.is_cut[rows]]]
            if len(whole_mm):
                sizes[photo] = max(sizes[photo], np.quantile(whole_mm, _STRAYS))
        return sizes

    @cached_property
    def _mm2_per_px2(self) -> Floats:
        """The mean of each photo."""
        each = [scale.pixels_per_mm(_STRIPS) ** -2 for scale in self.scales]
        return np.array([np.nanmean(strips) if np.isfinite(strips).any() else math.nan for strips in each])

    def _with_fines(self, rocks: Curve, photos: Sequence[int], factor: float) -> Curve:
        parts = [Curve._make(column[rocks.sizes_mm >= self.resolved_mm[rocks.photos]] for column in rocks)]
        unseen_mm2 = factor * (self.ground_px2 - self.outlined_px2).clip(0) * self._mm2_per_px2
        for photo in (photo for photo in photos if self.has_scale[photo]):
            here = slice(*np.searchsorted(rocks.photos, [photo, photo + 1]))
            sizes, weights = fines_below(
                self.resolved_mm[photo], rocks.sizes_mm[here], rocks.weights[here], unseen_mm2[photo]
            )
            never = np.zeros(len(sizes), dtype=bool)
            parts.append(Curve(sizes, weights, np.full(len(sizes), photo), never, never))
        return Curve._make(map(np.concatenate, zip(*parts, strict=True)))

    def _scales(self, marker_shapes: Shapes) -> tuple[list[list[Marker]], list[PhotoScale], Floats]:
        """Each photo's markers and scale, and the pixels per mm at each rock."""
        if mm_per_pixel := self.method.scale.mm_per_pixel:
            given = 1 / mm_per_pixel
            scales = [PhotoScale(given, given)] * len(self.photos)
            return [[] for _ in self.photos], scales, np.full(len(self.rocks), given)
        markers, scales, pixels_per_mm = [], [], np.empty(len(self.rocks))
        for number, (scale, rows) in enumerate(zip(self.given_scales, self.rows_of, strict=True)):
            nearness = scale.nearness(self._shapes.places[rows])
            markers.append(
                read_markers(self.marker_objects, marker_shapes, self.marker_rows_of[number].tolist(), scale)
            )
            name, whole = self.photos[number].name, rows[~self.is_cut[rows] & (self._shapes.widths_px[rows] > 0)]
            fitted = photo_scale(markers[-1], nearness, scale, name)
            why = contradiction(
                markers[-1], fitted, self._shapes.places[whole], self._shapes.widths_px[whole], scale, name
            )
            scales.append(PhotoScale.refused(why) if why else fitted)
            pixels_per_mm[rows] = scales[-1].pixels_per_mm(nearness)
        return markers, scales, pixels_per_mm


def _rows_by_owner(owners: Indices, count: int) -> list[Indices]:
    return np.split(np.arange(len(owners)), np.searchsorted(owners, np.arange(1, count)))[:count]
