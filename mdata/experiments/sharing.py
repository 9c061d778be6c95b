"""Many folds in a short time: each half of them goes on from one model, trained on what all of that half train on.

That model sees no image that one of its folds is scored on, nor any relative of one. Of ten folds, each then gets
over three times the steps (after TreeCV: Joulani et al., 2015).
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from mdata.core.dataset import Dataset, Split
from mdata.curate.splits import has_targets
from mdata.models.config import Budget
from mdata.models.training.jobs import Job
from mdata.runs import WEIGHTS

_LEAST_FOLDS = 6
_TIME_SHARE = 0.6  # that goes to the two starts
_LEAST_IMAGE_SHARE = 1 / 3  # of each fold's training images, that its start trains on
_NO_FALL = (1.0,)  # the drops of a start, whose folds bring the learning rate down
_RATE_SHARE, _WARM_UP_STEPS = 0.5, 5  # of a fold, whose optimizer is new


def with_shared_starts(jobs: list[Job], dataset: Dataset, job_for: Callable[[Split], Job]) -> list[Job]:
    """For timed jobs, whose time in all stays the same. Returns `jobs` where they have too little in common."""
    if len(jobs) < _LEAST_FOLDS or len({job.weights for job in jobs}) > 1 or jobs[0].config.drops:
        return jobs
    halves = jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :]
    commons = [_in_common([job.split for job in half]) for half in halves]
    for half, common in zip(halves, commons, strict=True):
        most = max(len(job.split.train_ids) for job in half)
        if len(common.train_ids) < _LEAST_IMAGE_SHARE * most or not has_targets(dataset, common.train_ids):
            return jobs
    each_s = jobs[0].budget.seconds or 0
    start_budget, fold_budget = (
        Budget(None, _TIME_SHARE * each_s * len(jobs) / 2),
        Budget(None, (1 - _TIME_SHARE) * each_s),
    )
    starts = [_as_start(job_for(common), start_budget) for common in commons]
    return [_after(start, job, fold_budget) for start, half in zip(starts, halves, strict=True) for job in half]


def _in_common(splits: Sequence[Split]) -> Split:
    in_all = set.intersection(*(set(split.train_ids) for split in splits))
    return Split(f"start-of-{splits[0].name}", tuple(id_ for id_ in splits[0].train_ids if id_ in in_all), ())


def _as_start(job: Job, budget: Budget) -> Job:
    return replace(job, config=replace(job.config, drops=_NO_FALL), budget=budget)


def _after(start: Job, job: Job, budget: Budget) -> Job:
    """The fold keeps the sizes and anchors that its start has learned with."""
    rate = _RATE_SHARE * start.config.learning_rate
    config = replace(
        start.config, max_objects=job.config.max_objects, learning_rate=rate, warm_up_steps=_WARM_UP_STEPS, drops=()
    )
    return replace(job, config=config, budget=budget, weights=start.folder / WEIGHTS, start=start)
