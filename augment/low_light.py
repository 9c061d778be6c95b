"""Low light: one lamp that falls off, less exposure, and a camera that makes up part of it with gain."""

from dataclasses import replace

import numpy as np

from mdata.augment.exposure import Exposure
from mdata.augment.fields import squared_distances
from mdata.augment.noise import with_noise

_MAX_STOPS = 5.0
_MADE_UP = 0.4  # the share of the lost stops that gain brings back
_SHOT_IN_GOOD_LIGHT = 2.5e-4
_INFRARED_SHARE = 0.15


def low_light(exposure: Exposure, severity: float, rng: np.random.Generator) -> Exposure:
    """A dim, lamp-lit, noisy picture; now and then the grey of an infrared camera."""
    distances = squared_distances(exposure.shape, tuple(rng.uniform(0.25, 0.75, 2)))
    beam = 1 / np.square(1 + distances * np.float32(severity * rng.uniform(3, 7)))  # the cosine-to-the-fourth law
    stops = _MAX_STOPS * severity
    dimmed = exposure.through(beam * np.float32(2 ** (-stops * (1 - _MADE_UP))))
    infrared = rng.random() < _INFRARED_SHARE and severity > 0.4
    return replace(with_noise(dimmed, _SHOT_IN_GOOD_LIGHT * (2 ** (stops * _MADE_UP) - 1), rng), grey=infrared)
