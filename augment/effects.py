"""The one function that applies effects: to copies, in training and in users' pipelines."""

import zlib
from collections.abc import Iterable, Mapping
from importlib import import_module

import numpy as np

from mdata.augment import catalog
from mdata.augment.catalog import GEOMETRY
from mdata.augment.exposure import Effect, Exposure
from mdata.core.errors import UsageError
from mdata.core.images import Pixels

EFFECTS: Mapping[str, Effect] = {
    name: getattr(import_module(f"mdata.augment.{listing.module}"), name.replace("-", "_"))
    for name, listing in catalog.EFFECTS.items()
}


def apply_effects(image: Pixels, severities: Mapping[str, float], seed: int) -> Pixels:
    """An RGB image under the named effects, each at a severity from 0 (nothing) to 1. Geometry is passed over."""
    if unknown := severities.keys() - {*EFFECTS, *GEOMETRY}:
        raise ValueError(f"there is no effect {unknown.pop()!r}; choose from {', '.join(EFFECTS)}")
    chosen = [name for name in EFFECTS if severities.get(name, 0) > 0]
    if not chosen:
        return image
    exposure = Exposure.of(image)
    for name in chosen:
        exposure = EFFECTS[name](exposure, float(severities[name]), random_stream(seed, name))
    return exposure.develop()


spoil = apply_effects  # the manual gives both names


def check_effects(names: Iterable[str], option: str) -> None:
    if unknown := [name for name in names if name not in EFFECTS]:
        raise UsageError(f"{option} takes {', '.join(EFFECTS)}; not {unknown[0]!r}.")


def random_stream(seed: int, purpose: str) -> np.random.Generator:
    """Random numbers for one purpose, so that adding an effect leaves the others as they were."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])
