"""Pixels per millimetre, for each place in a photo."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, cast, get_args

import numpy as np

from mdata.core.errors import UsageError
from mdata.core.objects import Floats
from mdata.core.sample import Sample
from mdata.pages.language import tr

Far = Literal["top", "bottom", "left", "right", "none"]

AGREEMENT = 0.15
_MOST_GAIN = 3  # how many times the markers' relative error a typical rock's may be
_FARTHEST = 0.25  # of the farthest marker's scale: beyond that, a rock is too near the horizon to size
_MOST_TOO_FAR = 0.05  # of a photo's rocks
_STEEPEST = 4  # near rocks' scale over far ones'. Any two markers fit some line, and a false one makes it steep


@dataclass(frozen=True)
class Scale:
    """Exactly one of the first three is given."""

    marker_diameter_mm: float | None = None
    marker_area_mm2: float | None = None
    mm_per_pixel: float | None = None
    far: Far = "top"  # the edge of the photos that is farthest from the camera
    marker_aspect: float | None = None  # a flat marker's length over its width
    far_of_photos: tuple[tuple[str, Far], ...] = ()  # names of photos that have another far edge
    is_far_given: bool = False  # by a user who has looked, so the rocks need not agree with the markers

    def __post_init__(self) -> None:
        sizes = self.marker_diameter_mm, self.marker_area_mm2, self.mm_per_pixel
        given = [size for size in sizes if size is not None]
        if len(given) != 1 or not 0 < given[0] < math.inf:
            raise UsageError("Give one of --marker-diameter-mm, --marker-area-mm2 and --mm-per-pixel, above 0.")
        if not {self.far, *(far for _, far in self.far_of_photos)} <= {*get_args(Far)}:
            raise UsageError(f"--far is one of {', '.join(get_args(Far))}. For one photo, write PHOTO=left.")
        if self.marker_aspect is not None and not (self.marker_area_mm2 and 1 <= self.marker_aspect < math.inf):
            raise UsageError("--marker-aspect is 1 or more, and goes with --marker-area-mm2.")

    def of_photos(self, photos: Sequence[Sample]) -> list[Scale]:
        """Each with its own far edge."""
        scales = [self] * len(photos)
        for name, far in self.far_of_photos:
            named = [number for number, photo in enumerate(photos) if _is_named(photo, name)]
            if len(named) != 1:
                raise UsageError(
                    f"--far names {name}, and {len(named)} photos have that name. Name one as the report does."
                )
            scales[named[0]] = replace(self, far=far, is_far_given=True)
        return scales

    def in_words(self) -> str:
        if self.mm_per_pixel:
            return tr("{mm:g} mm a pixel", mm=self.mm_per_pixel)
        if self.marker_diameter_mm:
            return tr("markers {mm:g} mm across", mm=self.marker_diameter_mm)
        return tr("markers of {mm2:g} mm²", mm2=self.marker_area_mm2)

    def nearness(self, places: Floats) -> Floats:
        """Places are (n, 2), as shares of the width and the height. 0 is the far edge, and 1 the near one."""
        along = places[:, 0 if self.far in ("left", "right") else 1]
        return 1 - along if self.far in ("bottom", "right") else along


def read_far(written: str | Sequence[str]) -> tuple[Far | None, tuple[tuple[str, Far], ...]]:
    """`left` is for all photos, and `31.JPG=left` for one. Returns `Scale.far` and `Scale.far_of_photos`."""
    parts = (entry.rpartition("=") for entry in ([written] if isinstance(written, str) else written))
    edges = {name: cast(Far, edge) for name, _, edge in parts}
    return edges.pop("", None), tuple(edges.items())


def _is_named(photo: Sample, name: str) -> bool:
    return f"/{photo.name}".casefold().endswith("/" + name.replace("\\", "/").casefold())


class PhotoScale(NamedTuple):
    """On a plane it is pixels per mm, and not its inverse, that is linear from the far edge to the near one."""

    at_far_edge: float
    at_near_edge: float
    least: float = 0  # what is sized
    refusal: str | None = None  # why the photo has no scale

    @classmethod
    def refused(cls, why: str) -> PhotoScale:
        return cls(math.nan, math.nan, refusal=why)

    def pixels_per_mm(self, nearness: Floats) -> Floats:
        """NaN where it is not known."""
        scales = self.at_far_edge + (self.at_near_edge - self.at_far_edge) * nearness
        return np.where(scales >= self.least, scales, math.nan)


def uniform_scale(marker_scales: Floats) -> PhotoScale:
    mean = float(marker_scales.mean())
    if (abs(marker_scales / mean - 1) >= AGREEMENT).any():
        return PhotoScale.refused(tr("its markers differ in size, though --far is none"))
    return PhotoScale(mean, mean)


def perspective_scale(marker_nearness: Floats, marker_scales: Floats, rock_nearness: Floats) -> PhotoScale:
    """The line through two markers or more, unless they cannot tell it or cannot all be markers."""
    too_close = tr(
        "its markers are at nearly the same distance, so they do not give the perspective. Put one near and one far, "
        "or give --far if the top is not the far edge (--far none for a view from straight above)"
    )
    offsets = marker_nearness - marker_nearness.mean()
    if np.ptp(offsets) < 0.01:
        return PhotoScale.refused(too_close)

    def shares(nearness: Floats) -> Floats:
        """(places, markers): what each marker adds to the least-squares line there."""
        weights = 1 / len(offsets) + np.outer(nearness - marker_nearness.mean(), offsets) / (offsets @ offsets)
        return weights * marker_scales

    far_edge, near_edge = shares(np.array([0.0, 1.0])).sum(axis=1).tolist()
    scale = PhotoScale(far_edge, near_edge, _FARTHEST * float(marker_scales.min()))
    at_rocks = shares(rock_nearness if len(rock_nearness) else np.array([0.5]))
    gains = np.linalg.norm(at_rocks, axis=1) / at_rocks.sum(axis=1).clip(scale.least, marker_scales.max())
    fitted = shares(marker_nearness).sum(axis=1)
    if np.median(gains) > _MOST_GAIN:
        return PhotoScale.refused(too_close)
    if (abs(fitted / marker_scales - 1) >= AGREEMENT).any():
        return PhotoScale.refused(tr("no single perspective fits its markers, so one of them is not a marker"))
    if fitted[marker_nearness.argmax()] < (1 - AGREEMENT) * fitted[marker_nearness.argmin()]:
        return PhotoScale.refused(
            tr("its near marker looks smaller than its far one, so one of them is not a marker, or --far is wrong")
        )
    if np.mean(at_rocks.sum(axis=1) < scale.least) > _MOST_TOO_FAR:
        return PhotoScale.refused(
            tr("its markers put rocks at the horizon. One is not a marker, or the far one is too near")
        )
    farthest, nearest = np.quantile(at_rocks.sum(axis=1), [_MOST_TOO_FAR, 1 - _MOST_TOO_FAR])
    if len(marker_scales) == 2 and nearest > _STEEPEST * farthest:
        too_steep = tr(
            "its two markers put the far rocks over {times} times as far away as the near ones. "
            "One may not be a marker. If both are, put a third between them",
            times=_STEEPEST,
        )
        return PhotoScale.refused(too_steep)
    return scale
