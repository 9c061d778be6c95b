"""Dust in the air: `I = J t + A (1 - t)`, with `t = exp(-optical depth)` and the airlight `A` following the lamps."""

import numpy as np

from mdata.augment.exposure import Exposure, in_colour
from mdata.augment.fields import clouds, discs, lamplight

MAX_OPTICAL_DEPTH = 2.2

# The airlight's colour, as a share of the light that comes from the surfaces behind it.
_COAL = (0.3, 0.29, 0.28)
_ROCK = (1.4, 1.27, 1.08)


def dust(exposure: Exposure, severity: float, rng: np.random.Generator) -> Exposure:
    """Coal or rock dust, at random."""
    return (coal_dust if rng.random() < 0.5 else rock_dust)(exposure, severity, rng)


def coal_dust(exposure: Exposure, severity: float, rng: np.random.Generator) -> Exposure:
    """Dust that absorbs more than it scatters, and so darkens."""
    return _dust(exposure, severity, rng, _COAL)


def rock_dust(exposure: Exposure, severity: float, rng: np.random.Generator) -> Exposure:
    """Pale dust, which greys."""
    return _dust(exposure, severity, rng, _ROCK)


def _dust(
    exposure: Exposure, severity: float, rng: np.random.Generator, colour: tuple[float, float, float]
) -> Exposure:
    billows = clouds(exposure.shape, rng)
    transmission = np.exp(-MAX_OPTICAL_DEPTH * severity * np.exp(0.4 * billows - 0.08))
    specks = discs(exposure.shape, rng, round(90 * severity), (0.001, 0.007), blur=0.0015)  # lit, near the lens
    airlight = lamplight(exposure) * ((1 - transmission) * np.exp(0.1 * billows) + 0.55 * specks)
    return exposure.through(transmission, in_colour(airlight, colour))
