"""A training run: one model for each split, within one budget."""

import math
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mdata.core.dataset import Dataset, Split
from mdata.core.errors import MdataError
from mdata.core.progress import Reporter
from mdata.core.words import many
from mdata.curate.seen import contents
from mdata.experiments.curve import PERCENTS, Curve, check_scored, learning_curve, share_of
from mdata.experiments.evaluating import evaluate
from mdata.experiments.options import TrainOptions
from mdata.experiments.preparing import about, check_inputs, choose_splits
from mdata.experiments.resuming import finishing, resumable, unfinished_run
from mdata.experiments.sharing import with_shared_starts
from mdata.experiments.starting import starting_point, with_backbone_at_hand
from mdata.experiments.tuning import searched, with_tuned
from mdata.history.releases import release_of
from mdata.history.repository import Repository
from mdata.history.snapshot import Snapshot
from mdata.models.catalog import MODELS, choose_models
from mdata.models.config import Budget
from mdata.models.device import best_device
from mdata.models.training.jobs import Job, expected_seconds, train_split, train_start
from mdata.models.training.loop import DivergedError
from mdata.models.training.side_by_side import SideBySide
from mdata.models.training.workers import Workers, open_workers
from mdata.runs import Run, has_model, is_trained, new_name
from mdata.scoring.evaluation import Evaluation
from mdata.scoring.scores import AveragePrecision

# With no budget given, a small model gets this for one split, and its whole run a time that grows with the set.
_USUAL_MINUTES_EACH = 5
_USUAL_MINUTES_RANGE, _IMAGES_A_MINUTE = (8, 20), 25
_OVERHEAD_S = 1.5  # building and saving one model


@dataclass(frozen=True)
class FinalRun:
    """A model of all the images, which leaves none to score it on."""

    run: str
    model: str
    folder: Path
    box: None = None
    mask: None = None


@dataclass(frozen=True)
class Ranking:
    """Of several models, by box AP. `run`, `box` and `mask` are those of the first."""

    run: str
    box: AveragePrecision | None
    mask: AveragePrecision | None
    runs: list[Evaluation | FinalRun]
    diverged: list[str]  # the runs that have no model and no score

    @classmethod
    def of(cls, runs: list[Evaluation | FinalRun], diverged: list[str]) -> Ranking:
        ranked = sorted(runs, key=lambda run: -run.box.ap if run.box else 0)
        return cls(ranked[0].run, ranked[0].box, ranked[0].mask, ranked, diverged)


class _Wanted(NamedTuple):
    stem: str  # of the run's name, unless the options give one
    options: TrainOptions
    splits: Sequence[Split]


def train(repository: Repository, options: TrainOptions) -> Evaluation | FinalRun | Ranking | Curve:
    dataset, snapshot, splits = choose_splits(repository, options)
    trained, diverged = _runs(snapshot, dataset, splits, options, repository.reporter)
    if not trained:
        raise MdataError("Every model diverged. Check the labels with `mdata audit`, or `--set` a lower learning_rate.")
    with finishing(repository.root, trained, repository.reporter) as runs:
        if options.curve:
            last = evaluate(repository, runs[-1].name, lang=options.lang)
            return learning_curve(repository.root, dataset, runs, last)
        scored = [
            FinalRun(run.name, run.model, run.folder(repository.root))
            if options.final
            else evaluate(repository, run.name, lang=options.lang)
            for run in runs
        ]
    return Ranking.of(scored, diverged) if options.model == "all" else scored[0]


def _runs(
    snapshot: Snapshot, dataset: Dataset, splits: Sequence[Split], options: TrainOptions, reporter: Reporter
) -> tuple[list[Run], list[str]]:
    """A trained run for each model that was asked for, or for each point of a curve; and the names of the rest.

    Of `all` models, one that diverges stays unfinished, and the others go on.
    """
    check_inputs(dataset, splits, reporter)
    options, seen = with_tuned(options, snapshot.root, dataset, splits)
    models = choose_models(options.model, dataset.labelled_originals)
    wanted = _for_curve(dataset, splits, options, models[0]) if options.curve else _for_models(splits, options, models)
    plans, minutes = [], 0.0
    for stem, run_options, run_splits in wanted:
        run_options = with_backbone_at_hand(run_options, reporter)
        run = _new_or_unfinished(snapshot, dataset, run_splits, run_options, stem, reporter)
        job_for = partial(_job, snapshot, dataset, run, run_options, seen, reporter)
        jobs = [job_for(split) for split in run_splits]
        plans.append((run, with_shared_starts(jobs, dataset, job_for) if _is_hurried(run, run_options) else jobs))
        minutes += run_options.minutes or 0
    if len(plans) > 1 and minutes:
        reporter.say(f"{len(plans)} models will train one after another, for {about(60 * minutes)} in all.")
    diverged = []
    with open_workers(options.ray, reporter) as workers:
        for run, jobs in plans:
            with resumable(run.folder(snapshot.root), f"The run {run.name}", reporter):
                try:
                    _train(run, dataset, jobs, SideBySide(reporter) if _shares_cores(run, options) else workers)
                except DivergedError as error:
                    if options.model != "all":
                        raise
                    reporter.say(f"{run.name}: {error}")
                    diverged.append(run.name)
    return [run for run, _ in plans if run.name not in diverged], diverged


def _for_models(splits: Sequence[Split], options: TrainOptions, models: Sequence[str]) -> Iterator[_Wanted]:
    for model in models:
        name = f"{options.name}-{model}" if options.name and len(models) > 1 else options.name
        yield _Wanted(model, _with_budget(replace(options, model=model, name=name), splits, len(models)), splits)


def _for_curve(dataset: Dataset, splits: Sequence[Split], options: TrainOptions, model: str) -> Iterator[_Wanted]:
    """The run on all the training families is the last, so that later commands take that one."""
    check_scored(dataset, splits)
    if not options.has_budget and options.size == "small":
        options = replace(options, minutes=_usual_minutes(splits, len(PERCENTS)))
    options = _with_budget(replace(options, model=model), splits, len(PERCENTS))
    for percent in PERCENTS[:-1]:
        name = options.name and f"{options.name}-{percent}pc"
        shares = [share_of(dataset, split, percent, options.seed) for split in splits]
        yield _Wanted(f"{model}-{percent}pc", replace(options, name=name), shares)
    yield _Wanted(model, options, splits)


def _with_budget(options: TrainOptions, splits: Sequence[Split], models: int) -> TrainOptions:
    if options.has_budget:
        return replace(options, minutes=options.minutes and options.minutes / models)
    if options.size == "paper":
        paper = MODELS[str(options.model)].paper
        return replace(options, steps=paper.steps, epochs=paper.epochs)
    return replace(options, minutes=_usual_minutes(splits))


def _usual_minutes(splits: Sequence[Split], models_each: int = 1) -> int:
    least, most = _USUAL_MINUTES_RANGE
    images = sum(len(split.test_ids) for split in splits) if splits[1:] else len(splits[0].train_ids)
    return min(max(images // _IMAGES_A_MINUTE, least), most, _USUAL_MINUTES_EACH * len(splits) * models_each)


def _job(
    snapshot: Snapshot,
    dataset: Dataset,
    run: Run,
    options: TrainOptions,
    seen: set[str],
    reporter: Reporter,
    split: Split,
) -> Job:
    config, weights, seen_before = starting_point(options, snapshot.root, dataset, split, reporter)
    steps = math.ceil(options.epochs * len(split.train_ids) / config.batch_size) if options.epochs else options.steps
    budget = Budget(steps, options.minutes and 60 * options.minutes / len(run.splits))
    all_seen = contents(dataset, split.train_ids) | seen | seen_before
    return Job(snapshot, split, config, budget, weights, run.folder(snapshot.root) / split.name, all_seen)


def _shares_cores(run: Run, options: TrainOptions) -> bool:
    """A swarm plans its steps by the pace of a model alone, and a paper's model needs the memory."""
    is_on_this_cpu = options.ray is None and best_device().device.type == "cpu"
    return is_on_this_cpu and run.size == "small" and not MODELS[run.model].searches


def _is_hurried(run: Run, options: TrainOptions) -> bool:
    """Whether its folds get less than the usual time. A curve must train on just the images that it names."""
    is_short = options.minutes is not None and options.minutes < _USUAL_MINUTES_EACH * len(run.splits)
    return is_short and _shares_cores(run, options) and not options.curve


def _train(run: Run, dataset: Dataset, jobs: list[Job], workers: Workers) -> None:
    say = workers.reporter.say
    todo = [job for job in jobs if not is_trained(job.folder)]
    if len(todo) < len(jobs):
        say(f"Resuming the unfinished run {run.name}: {len(jobs) - len(todo)} of {len(jobs)} models are done.")
    starts = {job.start.folder: job.start for job in jobs if job.start}
    if todo:
        todo_starts = _in_turns([start for start in starts.values() if not has_model(start.folder)], workers)
        todo = _in_turns(todo, workers)
        say(_announcement(run, todo_starts, todo, workers))
        run.save(todo[0].snapshot.root)
        for position, steps in workers.run(train_start, todo_starts) if todo_starts else ():
            sharing = [job.split.name for job in jobs if job.start and job.start.folder == todo_starts[position].folder]
            say(f"{sharing[0]} to {sharing[-1]} share a start of {many(steps, 'step')}, on their common images.")
        if MODELS[run.model].searches:
            todo = [searched(job, dataset, workers, _turns(todo, workers) / len(todo)) for job in todo]
        for position, steps in workers.run(train_split, todo):
            job = todo[position]
            epochs = (steps - job.search_steps) * job.config.batch_size / len(job.split.train_ids)
            search = f", after {job.search_steps} of them went to the search" if job.search_steps else ""
            say(f"{job.split.name}: {many(steps, 'step')}, {epochs:.1f} epochs{search}.")
    for folder in starts:
        shutil.rmtree(folder, ignore_errors=True)


def _turns(jobs: Sequence[Job], workers: Workers) -> int:
    return math.ceil(len(jobs) / workers.at_once(len(jobs))) if jobs else 0


def _in_turns(jobs: list[Job], workers: Workers) -> list[Job]:
    """Timed models that train side by side can each have more of the time."""
    if not jobs or not (seconds := jobs[0].budget.seconds):
        return jobs
    return [replace(job, budget=Budget(seconds=seconds * len(jobs) / _turns(jobs, workers))) for job in jobs]


def _announcement(run: Run, starts: Sequence[Job], jobs: Sequence[Job], workers: Workers) -> str:
    first = replace(jobs[0], weights=(jobs[0].start or jobs[0]).weights)  # those of a start are yet to be made
    each_s = _OVERHEAD_S + expected_seconds(first) * (1 if first.budget.seconds else workers.slowdown(len(jobs)))
    starts_s = _turns(starts, workers) * max((start.budget.seconds or 0 for start in starts), default=0)
    what = f" for {len(jobs)} folds" if jobs[1:] else f" for {first.split.name}" * first.split.name.startswith("fold")
    duration = about(starts_s + _turns(jobs, workers) * each_s)
    return f"Training {run.model} ({run.size}){what} on {workers}. This will take {duration}."


def _new_or_unfinished(
    snapshot: Snapshot, dataset: Dataset, splits: Sequence[Split], options: TrainOptions, stem: str, reporter: Reporter
) -> Run:
    each = f"{options.steps} steps each" if options.steps else options.epochs and f"{options.epochs} epochs each"
    budget = each or f"{options.minutes:g} minute{'s' * (options.minutes != 1)}"
    model = str(options.model)
    wanted = Run.begin("", model, snapshot.id, dataset, options.seed, budget, splits)
    wanted = replace(
        wanted, size=options.size, options=options.as_typed, release=release_of(snapshot.root, snapshot.load())
    )
    unfinished = unfinished_run(snapshot.root, wanted, options.name, reporter)
    return unfinished or replace(wanted, name=new_name(snapshot.root, stem, options.name))
