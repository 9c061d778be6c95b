"""Pixels per millimetre, for each place in a photo."""

import math
from dataclasses import dataclass

import numpy as np

from mdata.core.errors import UsageError
from mdata.core.objects import Floats

_AGREEMENT = 0.15
_SIDEWAYS = 3
_APART = 0.1  # of the picture: markers nearer than this cannot tell the slope from their own errors
_FARTHEST = 0.25  # of the farthest marker's scale: beyond that, a rock is too near the horizon to size


@dataclass(frozen=True)
class Scale:
    """Exactly one of the three is given."""

    marker_diameter_mm: float | None = None
    marker_area_mm2: float | None = None
    mm_per_pixel: float | None = None

    def __post_init__(self) -> None:
        given = [value for value in vars(self).values() if value is not None]
        if len(given) != 1 or not 0 < given[0] < math.inf:
            raise UsageError("Give one of --marker-diameter-mm, --marker-area-mm2 and --mm-per-pixel, above 0.")

    def __str__(self) -> str:
        if self.mm_per_pixel:
            return f"{self.mm_per_pixel:g} mm a pixel"
        size = (
            f"{self.marker_diameter_mm:g} mm across" if self.marker_diameter_mm else f"of {self.marker_area_mm2:g} mm²"
        )
        return f"markers {size}"

    def of_markers(self, lengths_px: Floats, areas_px2: Floats) -> Floats:
        """A ball's diameter, like a disc's long axis, is the same from any angle and when it is partly hidden."""
        if self.marker_diameter_mm:
            return lengths_px / self.marker_diameter_mm
        return np.sqrt(areas_px2 / (self.marker_area_mm2 or math.nan))


def agree(marker_places: Floats, marker_scales: Floats) -> bool:
    """Whether there are markers, and one perspective explains them all. If not, one of them is no marker."""
    fitted = pixels_per_mm(marker_places, marker_places, marker_scales)
    return len(fitted) > 0 and bool((abs(fitted / marker_scales - 1) < _AGREEMENT).all())


def pixels_per_mm(places: Floats, marker_places: Floats, marker_scales: Floats) -> Floats:
    """On a plane it is pixels per mm, and not its inverse, that is linear in the row. NaN where it is not known.

    Places are (n, 2), as shares of the width and the height. Where markers lie side by side, as in a photo on its
    side, the column takes the place of the row.
    """
    if not len(marker_scales):
        return np.full(len(places), math.nan)
    across, down = np.ptp(marker_places, axis=0)
    axis = 0 if across > _SIDEWAYS * down else 1
    middle, slope = marker_places[:, axis].mean(), 0.0
    if np.ptp(offsets := marker_places[:, axis] - middle) >= _APART:
        slope = offsets @ marker_scales / (offsets @ offsets)
    scales = marker_scales.mean() + slope * (places[:, axis] - middle)
    return np.where(scales >= _FARTHEST * marker_scales.min(), scales, math.nan)
