"""Which settings to try: the third paper's particle swarm, random search, and the first paper's grid.

A search is a generator. It yields a round of points and is sent their costs, so with the same seed and the same
costs it takes the same course, which is how a study resumes.
"""

import itertools
import math
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mdata.models.config import ModelConfig, Size

Point = dict[str, float]
Space = Mapping[str, Sequence[float]]  # the values that each setting may take, in order
Rounds = Generator[list[Point], list[float]]

_INERTIA, _PULL = 0.8, 2.0  # w, and c1 = c2
_PARTICLES: dict[Size, int] = {"paper": 10, "small": 4}


def schedule_space(config: ModelConfig) -> Space:
    """Burn-in and drops are in thousandths of a trial, which in the paper has 1,000 steps, as the run has."""
    paper = config.size == "paper"
    factors = (0.25, 0.5, 1, 2) if paper else (0.5, 0.7, 1, 1.4)  # short trials favour rates too high for a long run
    return {
        "learning_rate": [float(f"{config.learning_rate * factor:.2g}") for factor in factors],
        "burn_in": range(400, 701) if paper else range(100, 701),
        "momentum": [hundredths / 100 for hundredths in range(85, 96)],
        "first_drop": range(400, 700) if paper else range(700, 920),
        "second_drop": range(700, 1001) if paper else range(920, 1001),
    }


def focal_space(config: ModelConfig) -> Space:
    if config.size == "paper":
        return {"focal_alpha": [n / 20 for n in range(21)], "focal_gamma": [n / 2 for n in range(11)]}
    return {"focal_alpha": [0.25, 0.5, 0.75, 1.0], "focal_gamma": [0.0, 1.0, 2.0, 3.0, 5.0]}


def settings_at(point: Point, steps: int) -> dict[str, Any]:
    """As fields of a `ModelConfig`, for a run of `steps`."""
    settings: dict[str, Any] = dict(point)
    if "burn_in" in settings:
        settings["warm_up_steps"] = max(1, round(settings.pop("burn_in") * steps / 1000))
        settings["drops"] = [settings.pop(name) / 1000 for name in ("first_drop", "second_drop")]
    return settings


def swarm(space: Space, size: Size, rng: np.random.Generator) -> Rounds:
    """Particles move through a continuous box, and a position is floored to pick one value of each setting."""
    lengths = np.array([len(values) for values in space.values()])
    places = rng.uniform(0, lengths, (_PARTICLES[size], len(lengths)))
    speeds = rng.uniform(-lengths / 4, lengths / 4, places.shape)
    personal_best, personal_cost = places.copy(), np.full(len(places), math.inf)
    while True:
        costs = np.array((yield [_decoded(space, place) for place in places]))
        better = costs < personal_cost
        personal_best[better], personal_cost[better] = places[better], costs[better]
        pulls = rng.random((2, *places.shape)) * (
            personal_best - places,
            personal_best[personal_cost.argmin()] - places,
        )
        speeds = (_INERTIA * speeds + _PULL * pulls.sum(axis=0)).clip(-lengths / 2, lengths / 2)
        places = (places + speeds).clip(0, lengths - 1e-6)


def at_random(space: Space, size: Size, rng: np.random.Generator) -> Rounds:
    lengths = [len(values) for values in space.values()]
    while True:
        yield [_decoded(space, rng.uniform(0, lengths)) for _ in range(_PARTICLES[size])]


def grid(space: Space, size: Size, rng: np.random.Generator) -> Rounds:
    yield [dict(zip(space, values, strict=True)) for values in itertools.product(*space.values())]


def _decoded(space: Space, place: np.ndarray) -> Point:
    return {name: values[int(position)] for (name, values), position in zip(space.items(), place, strict=True)}


class Search(NamedTuple):
    rounds: Callable[[Space, Size, np.random.Generator], Rounds]
    space: Callable[[ModelConfig], Space]
    measure: str  # losses of different alphas and gammas cannot be compared, so the grid goes by AP50
    trials: Mapping[Size, int]


SEARCHES = {
    "swarm": Search(swarm, schedule_space, "loss", {"paper": 100, "small": 12}),
    "random": Search(at_random, schedule_space, "loss", {"paper": 100, "small": 12}),
    "grid": Search(grid, focal_space, "AP50", {"paper": 231, "small": 20}),
}
