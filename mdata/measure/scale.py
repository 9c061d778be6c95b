"""Pixels per millimetre, for each row of a photo."""

import math
from dataclasses import dataclass

import numpy as np

from mdata.core.errors import UsageError
from mdata.core.objects import Floats

_ROWS_APART = 0.1  # of the height: markers nearer than this cannot tell the slope from their own errors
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


def pixels_per_mm(rows_px: Floats, marker_rows_px: Floats, marker_scales: Floats, height: int) -> Floats:
    """On a plane it is pixels per mm, and not its inverse, that is linear in the row. NaN where it is not known."""
    if not len(marker_scales):
        return np.full(len(rows_px), math.nan)
    offsets, slope = marker_rows_px - marker_rows_px.mean(), 0.0
    if np.ptp(offsets) >= _ROWS_APART * height:
        slope = offsets @ marker_scales / (offsets @ offsets)
    scales = marker_scales.mean() + slope * (rows_px - marker_rows_px.mean())
    return np.where(scales >= _FARTHEST * marker_scales.min(), scales, math.nan)
