"""Over- and underexposure."""

import numpy as np

from mdata.augment.exposure import Exposure

_MAX_STOPS = 2.0


def brightness(exposure: Exposure, severity: float, rng: np.random.Generator) -> Exposure:
    """Up to two stops brighter or darker."""
    return exposure.through(2 ** (_MAX_STOPS * severity * (1 if rng.random() < 0.5 else -1)))
