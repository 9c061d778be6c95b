"""Glare: a lamp far brighter than white, spread by the lens's long-tailed kernel, then clipped."""

import numpy as np

from mdata.augment.exposure import Exposure, in_colour
from mdata.augment.fields import squared_distances

_LAMP_COLOURS = ((1.0, 0.86, 0.62), (0.88, 0.95, 1.0))  # halogen, LED


def glare(exposure: Exposure, severity: float, rng: np.random.Generator) -> Exposure:
    """A cap lamp that points at the camera."""
    x, y = rng.uniform(0.08, 0.92), rng.uniform(0.05, 0.65)
    distances = squared_distances(exposure.shape, (x, y))
    core = 1 / (1 + distances / np.float32(rng.uniform(0.012, 0.022) ** 2))
    halo = 1 / (1 + distances / np.float32(0.13**2))
    rows, columns = exposure.shape
    bearing = np.arctan2(
        np.arange(rows, dtype=np.float32)[:, None] - y * rows, np.arange(columns, dtype=np.float32) - x * columns
    )
    ray_counts = rng.integers(4, 19, 3).tolist()  # from a scratched cover
    rays = 1 + 0.1 * sum(np.cos(count * bearing + rng.uniform(0, 7)) for count in ray_counts)
    light = severity * (25 * core * np.sqrt(core) * rays + 0.45 * severity * halo + 0.015)
    return exposure.through(1.0, in_colour(light, _LAMP_COLOURS[rng.integers(2)]))
