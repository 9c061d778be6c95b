"""Runs a search's trials and keeps each result in an Optuna study, so that none is run twice."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from mdata.models.config import Budget
from mdata.models.training.jobs import Job, trial_ap50, trial_loss
from mdata.models.training.search import Point, Search, settings_at
from mdata.models.training.workers import Workers

USUAL: Point = {}  # the model's own settings


class Trial(NamedTuple):
    point: Point
    value: float | None  # of the search's measure; None if the training diverged


class _NoLock:
    """The caller holds the folder. Optuna's own lock would outlive a kill, and on Windows needs the right to link."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


class Study:
    def __init__(self, folder: Path, search: Search) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        lock: Any = _NoLock()
        storage = JournalStorage(JournalFileBackend(str(folder / "optuna.log"), lock))
        self.search, self._sign = search, 1 if search.measure == "loss" else -1
        direction: Any = "minimize" if self._sign > 0 else "maximize"
        self._study = optuna.create_study(storage=storage, study_name="mdata", direction=direction, load_if_exists=True)

    @property
    def planned_steps(self) -> int | None:
        """What a time budget came to when the study began. It holds when the study resumes."""
        return self._study.user_attrs.get("steps")

    def plan(self, steps: int) -> None:
        self._study.set_user_attr("steps", steps)

    def results(self) -> list[Trial]:
        return [Trial(trial.params, trial.value) for trial in self._study.trials]

    def best(self) -> Trial | None:
        """Of all that the study has ever tried. The usual settings win a tie. None if every trial diverged."""
        finished = [trial for trial in self.results() if trial.value is not None]
        return min(finished, key=lambda trial: (self._sign * (trial.value or 0), trial.point != USUAL), default=None)

    def run(self, job: Job, steps: int, trials: int, workers: Workers) -> Point:
        """The best of `trials` points, each trained for `steps` on the job's split."""
        rng = np.random.default_rng(job.config.seed)
        rounds = self.search.rounds(self.search.space(job.config), job.config.size, rng)
        points = next(rounds)
        tried: list[tuple[float, Point]] = []
        with suppress(StopIteration):  # a grid comes to an end
            while len(tried) < trials:
                points = points[: trials - len(tried)]
                costs = self.costs(job, steps, points, workers)
                tried += zip(costs, points, strict=True)
                if len(tried) < trials:
                    points = rounds.send(costs)
        return min(tried, key=lambda trial: trial[0])[1] if tried else USUAL

    def costs(self, job: Job, steps: int, points: Sequence[Point], workers: Workers) -> list[float]:
        """Lower is better."""
        known = [point for point, _ in self.results()]
        new = [point for n, point in enumerate(points) if point not in known and point not in points[:n]]
        configs = [job.config.changed(settings_at(point, steps)) for point in new]
        jobs = [replace(job, config=config, budget=Budget(steps=steps), seen=frozenset()) for config in configs]
        space = self.search.space(job.config)
        for position, value in workers.run(trial_loss if self._sign > 0 else trial_ap50, jobs):
            finite = math.isfinite(value)
            self._study.add_trial(
                optuna.trial.create_trial(
                    params=new[position],
                    distributions={name: _distribution(space[name]) for name in new[position]},
                    value=value if finite else None,
                    state=TrialState.COMPLETE if finite else TrialState.FAIL,
                )
            )
            workers.reporter.say(f"Trial {len(self._study.trials)}: {self.search.measure} {value:.3f}")
        results = self.results()
        values = (next(value for tried, value in results if tried == point) for point in points)
        return [math.inf if value is None else self._sign * value for value in values]


def _distribution(values: Sequence[float]) -> BaseDistribution:
    return IntDistribution(values[0], values[-1]) if isinstance(values, range) else CategoricalDistribution(values)
