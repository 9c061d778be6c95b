"""The table of effects, and the one function that applies them: to copies, in training and in users' pipelines."""

import zlib
from collections.abc import Iterable, Mapping

import numpy as np

from mdata.augment.brightness import brightness
from mdata.augment.dust import coal_dust, dust, rock_dust
from mdata.augment.exposure import Effect, Exposure
from mdata.augment.glare import glare
from mdata.augment.lens_dirt import lens_dirt
from mdata.augment.low_light import low_light
from mdata.augment.mist import mist
from mdata.augment.motion_blur import motion_blur
from mdata.augment.noise import noise
from mdata.core.errors import UsageError
from mdata.core.images import Pixels

GEOMETRY = ("rotate", "mirror", "flip")  # these come first, and are a `Placement`

# In the order in which light meets them: the scene, its lighting, the air, the lens, the sensor.
EFFECTS: Mapping[str, Effect] = {
    "motion-blur": motion_blur,
    "brightness": brightness,
    "low-light": low_light,
    "dust": dust,
    "coal-dust": coal_dust,
    "rock-dust": rock_dust,
    "mist": mist,
    "glare": glare,
    "lens-dirt": lens_dirt,
    "noise": noise,
}


def spoil(image: Pixels, severities: Mapping[str, float], seed: int) -> Pixels:
    """An RGB image under the named effects, each at a severity from 0 (nothing) to 1. Geometry is passed over."""
    if unknown := severities.keys() - {*EFFECTS, *GEOMETRY}:
        raise ValueError(f"there is no effect {unknown.pop()!r}; choose from {', '.join(EFFECTS)}")
    chosen = [name for name in EFFECTS if severities.get(name, 0) > 0]
    if not chosen:
        return image
    exposure = Exposure.of(image)
    for name in chosen:
        exposure = EFFECTS[name](exposure, float(severities[name]), stream(seed, name))
    return exposure.develop()


def check_effects(names: Iterable[str], option: str) -> None:
    if unknown := [name for name in names if name not in EFFECTS]:
        raise UsageError(f"{option} takes {', '.join(EFFECTS)}; not {unknown[0]!r}.")


def stream(seed: int, purpose: str) -> np.random.Generator:
    """Random numbers for one purpose, so that adding an effect leaves the others as they were."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])
