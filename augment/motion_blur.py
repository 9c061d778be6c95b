"""Motion blur along the belt."""

from dataclasses import replace

import cv2
import numpy as np

from mdata.augment.exposure import Exposure

_MAX_SMEAR = 0.035  # of the longer side; 4 m/s for 10 ms is 40 mm, on a view of a little over a metre


def motion_blur(exposure: Exposure, severity: float, rng: np.random.Generator) -> Exposure:
    """A smear along the axis in which the picture already streaks, as a worn belt does along its travel."""
    scene = exposure.scene
    length = 2 * round(severity * _MAX_SMEAR * max(scene.shape[:2]) / 2) + 1  # odd, so that labels stay centred
    down, across = (np.abs(np.diff(exposure.coarse_scene[..., 1], axis=axis)).sum() for axis in (0, 1))
    sideways = across * rng.uniform(0.9, 1.1) < down
    light = np.square(scene, dtype=np.uint16) if scene.dtype == np.uint8 else scene
    smeared = cv2.blur(light, (length, 1) if sideways else (1, length))
    return replace(exposure, scene=np.asarray(smeared, dtype=np.uint16))
