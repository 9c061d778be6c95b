"""Sensor noise of variance `a x + b`, in the range that Brooks et al. measured (Unprocessing, 2019)."""

import math
from dataclasses import replace

import numpy as np

from mdata.augment.exposure import Exposure, Sensor

MAX_SHOT = 0.012


def read_noise(shot: float) -> float:
    """The `b` that goes with an `a`: `ln b = 2.18 ln a + 1.20`."""
    return math.exp(1.20) * math.pow(shot, 2.18)


def with_noise(exposure: Exposure, shot: float, rng: np.random.Generator) -> Exposure:
    known = exposure.sensor
    return replace(exposure, sensor=Sensor(known.shot + shot, known.read + read_noise(shot), int(rng.integers(2**63))))


def noise(exposure: Exposure, severity: float, rng: np.random.Generator) -> Exposure:
    """Grain that grows with the light."""
    return with_noise(exposure, MAX_SHOT * severity**2, rng)
