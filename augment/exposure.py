"""A picture on its way through the mine's light, air, lens and sensor.

All of these multiply light or add to it, smoothly across the frame. So each effect only updates two coarse fields,
and `develop` touches the full-size pixels once for any number of effects. Light is taken as the square of the pixel
value: close to sRGB, and a single instruction each way.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from mdata.core.images import Pixels

Field = NDArray[np.floating]  # float32 and coarse: (rows, columns, 3 or 1); light runs from 0 to 1 for white

WHITE = 255**2
LUMINANCE = np.array([[0.2126, 0.7152, 0.0722]], dtype=np.float32)

_CELL_PX = 6  # the side of a cell of the fields, while the longer side has this many cells:
_FEWEST_CELLS, _MOST_CELLS = 80, 384
_STRIP_VALUES = 200_000  # developed at a time, so that they stay in the processor's cache
_BANK_VALUES = 1 << 19


@dataclass(frozen=True)
class Sensor:
    """Noise of variance `shot * light + read`."""

    shot: float = 0.0
    read: float = 0.0
    seed: int = 0


@dataclass(frozen=True)
class Exposure:
    """The light at the sensor is `scene * gain + veil`."""

    scene: Pixels | NDArray[np.uint16]  # pixel values; or, as uint16, light from 0 to WHITE
    coarse_scene: Field
    gain: Field
    veil: Field
    sensor: Sensor = Sensor()
    grey: bool = False  # an infrared camera

    @classmethod
    def of(cls, pixels: Pixels) -> Exposure:
        rows, columns, _ = pixels.shape
        side_px = max(rows, columns)
        side_cells = min(max(side_px / _CELL_PX, _FEWEST_CELLS), _MOST_CELLS)
        shrink = max(1, side_px / side_cells)
        size = max(1, round(columns / shrink)), max(1, round(rows / shrink))
        coarse = np.square(cv2.resize(pixels, size).astype(np.float32) / 255)
        return cls(pixels, coarse, np.ones_like(coarse), np.zeros_like(coarse))

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns of the fields."""
        return self.gain.shape[0], self.gain.shape[1]

    def light(self) -> Field:
        """A coarse view of the light so far."""
        return self.coarse_scene * self.gain + self.veil

    def through(self, transmission: Field | float, added: Field | float = 0.0) -> Exposure:
        """After a layer that lets through a share of the light and adds some more."""
        if isinstance(transmission, np.ndarray):
            transmission = in_colour(transmission)
        return replace(self, gain=self.gain * transmission, veil=self.veil * transmission + added)

    def develop(self) -> Pixels:
        rows, columns, _ = self.scene.shape
        # The fields are smooth, so on a large picture a few rows of pixels can share one row of them.
        band = min(4, max(1, rows // 400))
        bands = -(-rows // band)
        per_strip = max(1, _STRIP_VALUES // (band * columns * 3))
        gain, veil = (cv2.resize(field, (self.shape[1], bands)) for field in (self.gain, self.veil * WHITE))
        rng = np.random.default_rng(self.sensor.seed)
        developed = np.empty((rows, columns, 3), np.uint8)
        buffer = np.zeros((per_strip * band, columns, 3), np.float32)
        for first in range(0, bands, per_strip):
            count = min(per_strip, bands - first)
            strip = slice(first * band, (first + count) * band)
            scene, light = self.scene[strip], buffer[: len(developed[strip])]
            np.copyto(light, scene)
            if scene.dtype == np.uint8:
                np.square(light, out=light)
            banded = buffer[: count * band].reshape(count, band, columns, 3)
            banded *= cv2.resize(gain[first : first + count], (columns, count))[:, None]
            banded += cv2.resize(veil[first : first + count], (columns, count))[:, None]
            developed[strip] = self._recorded(light, rng)
        return developed

    def _recorded(self, light: NDArray, rng: np.random.Generator) -> NDArray:
        light = cv2.transform(light, LUMINANCE) if self.grey else light
        if self.sensor.shot or self.sensor.read:
            spread = light * np.float32(self.sensor.shot * WHITE)
            spread += np.float32(self.sensor.read * WHITE**2)
            start = int(rng.integers(_BANK_VALUES))
            noise = _noise_bank(max(light.size, _STRIP_VALUES))[start : start + light.size].reshape(light.shape)
            cv2.accumulateProduct(cv2.sqrt(spread, spread), noise, light)
            cv2.threshold(light, 0, 0, cv2.THRESH_TOZERO, light)
        values = cv2.convertScaleAbs(cv2.sqrt(light, light))
        return cv2.cvtColor(values, cv2.COLOR_GRAY2RGB) if self.grey else values


Effect = Callable[[Exposure, float, np.random.Generator], Exposure]  # the float is the severity, above 0 and up to 1


def in_colour(field: Field, colour: tuple[float, float, float] = (1, 1, 1)) -> Field:
    """A field of one channel as three. numpy is slow to broadcast along so short an axis."""
    if field.ndim == 3 and field.shape[2] == 3:
        return field
    return np.asarray(cv2.merge([field * np.float32(share) for share in colour]), dtype=np.float32)


@cache
def _noise_bank(strip_values: int) -> NDArray[np.float32]:
    """Normal noise, drawn once and read from a random place for each strip."""
    return np.random.default_rng(0).standard_normal(_BANK_VALUES + strip_values, dtype=np.float32)
