"""Searches for settings within one split's training images, and hands them to a training."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mdata.core.dataset import Dataset, Split
from mdata.core.errors import MdataError, UsageError
from mdata.core.files import WORK_FOLDER, read_record, write_atomically, write_record
from mdata.core.ids import stable_id
from mdata.curate.seen import contents, would_leak
from mdata.curate.splits import search_split
from mdata.experiments.options import TrainOptions, flag
from mdata.experiments.preparing import about, check_inputs, choose_splits
from mdata.experiments.resuming import resumable
from mdata.experiments.starting import starting_point, with_backbone_at_hand
from mdata.history.repository import Repository
from mdata.models.catalog import choose_models
from mdata.models.config import Budget, Size
from mdata.models.training.jobs import Job, step_seconds
from mdata.models.training.search import SEARCHES, Point, settings_at
from mdata.models.training.workers import Workers, open_workers
from mdata.pages.language import tr
from mdata.pages.page import write_page
from mdata.pages.table import Cell, Table
from mdata.runs import FORMAT

_USUAL_MINUTES, _PAPER_TRIAL_STEPS = 10, 1000
_SEARCH_SHARE: dict[Size, float] = {"small": 0.15, "paper": 100 / 101}  # of the steps of a model that searches first
_TRIAL_OVERHEAD = 1.2  # building a trial's model and judging it, over training it
_BEST = "best.json"
_OPTIONS = {
    "model",
    "size",
    "fold",
    "holdout",
    "final",
    "allow_leaks",
    "minutes",
    "steps",
    "seed",
    "settings",
    "ray",
    "lang",
}


@dataclass(frozen=True)
class Tuned:
    study: str
    model: str
    size: str
    split: str  # whose training images were searched on
    trials: int
    steps: int  # of each
    measure: str  # "loss" or "AP50", on a tenth of those images that the trials did not train on
    usual: float | None  # with the model's own settings; None if that trial diverged
    best: float
    settings: dict[str, Any]
    report: Path


@dataclass(frozen=True)
class _Best:
    model: str
    size: Size
    settings: dict[str, Any]
    seen: list[str]
    format: int = FORMAT


def tune(repository: Repository, search_name: str, trials: int | None, options: TrainOptions) -> Tuned:
    from mdata.models.training.study import USUAL, Study

    if search_name not in SEARCHES or options.model == "all" or (trials is not None and trials < 1):
        raise UsageError(f"Tune one model, in 1 trial or more, by one of: {', '.join(SEARCHES)}.")
    if refused := options.given().keys() - _OPTIONS:
        raise UsageError(f"A search takes no {', '.join(map(flag, sorted(refused)))}. Give that to `mdata train`.")
    reporter = repository.reporter
    dataset, snapshot, (split, *_) = choose_splits(repository, options)
    check_inputs(dataset, [split], reporter)
    (model,) = choose_models(options.model, dataset.labelled_originals)
    options = with_backbone_at_hand(replace(options, model=model), reporter)
    search = SEARCHES[search_name]
    trials = trials or search.trials[options.size]
    if options.size == "paper" and not options.has_budget:
        options = replace(options, steps=_PAPER_TRIAL_STEPS)
    name = f"{search_name}-{stable_id(snapshot.id, split, replace(options, ray=None, lang=None).given())[:6]}"
    folder = _studies_folder(snapshot.root) / name
    inner = search_split(dataset, split, options.seed)
    config, weights, _ = starting_point(options, snapshot.root, dataset, inner, reporter)
    job = Job(snapshot, inner, config, Budget(), weights, folder)
    with resumable(folder, f"The study {name}", reporter), open_workers(options.ray, reporter) as workers:
        study = Study(folder, search)
        step_s = _TRIAL_OVERHEAD * step_seconds(job)
        steps_in_time = math.ceil(60 * (options.minutes or _USUAL_MINUTES) / step_s / (trials + 1))
        steps = study.planned_steps or options.steps or steps_in_time
        study.plan(steps)
        left_s = max(0, trials + 1 - len(study.results())) * steps * step_s
        reporter.say(f"{trials} trials of {model}, {steps} steps each, on {workers}. This will take {about(left_s)}.")
        study.run(job, steps, trials, workers)
        study.costs(job, steps, [USUAL], workers)
    results = study.results()
    best = study.best()
    if best is None:
        raise MdataError("Every trial diverged. Check the labels with `mdata audit`, or `--set` a lower learning_rate.")
    settings = {**(options.settings or {}), **settings_at(best.point, steps)}
    write_record(folder / _BEST, _Best(model, options.size, settings, sorted(contents(dataset, split.train_ids))))
    tuned = Tuned(
        study=name,
        model=model,
        size=options.size,
        split=split.name,
        trials=len(results) - 1,
        steps=steps,
        measure=search.measure,
        usual=next(trial.value for trial in results if trial.point == USUAL),
        best=best.value or 0.0,
        settings=settings,
        report=folder / "report.html",
    )
    _report(tuned, results, options.lang)
    return tuned


def searched(job: Job, dataset: Dataset, workers: Workers, time_share: float) -> Job:
    """The job with the settings that a swarm finds for it, and with the steps that the swarm leaves.

    Splits search one after another, so on a cluster each search has only `time_share` of its job's time.
    """
    from mdata.models.training.study import Study

    study = Study(job.folder / "search", SEARCHES["swarm"])
    size = job.config.size
    steps = study.planned_steps or job.budget.steps
    if steps is None:
        seconds, share = job.budget.seconds or 0, _SEARCH_SHARE[size]
        probe_s = min(3, 0.01 * seconds)
        cost = 1 - share + share * _TRIAL_OVERHEAD / time_share / workers.at_once(study.search.trials[size])
        steps = max(1, int((seconds - probe_s) / (step_seconds(job, probe_s) * cost)))
    study.plan(steps)
    for_search = int(steps * _SEARCH_SHARE[size] + 1e-6)
    trials = min(study.search.trials[size], for_search)
    each = for_search // max(trials, 1)
    inner = replace(job, split=search_split(dataset, job.split, job.config.seed))
    best = study.run(inner, each, trials, workers)
    left = steps - trials * each
    config = job.config.changed(settings_at(best, each))
    return replace(job, config=config, budget=Budget(steps=left), search_steps=steps - left)


def with_tuned(
    options: TrainOptions, root: Path, dataset: Dataset, splits: Sequence[Split]
) -> tuple[TrainOptions, set[str]]:
    """The options with the model and settings of the study that it names, and the hashes of the images that it saw."""
    if options.tuned is None:
        return options, set()
    studies = {file.parent.name: file for file in _studies_folder(root).glob(f"*/{_BEST}")}
    if options.tuned not in studies:
        raise MdataError(f"There is no study {options.tuned!r}. The studies are: {', '.join(studies) or 'none'}.")
    best = read_record(studies[options.tuned], _Best)
    if options.model not in (None, best.model):
        raise UsageError(f"{options.tuned} tuned {best.model}, not {options.model}.")
    if leaky := [split.name for split in splits if would_leak(set(best.seen), dataset, split)]:
        raise MdataError(
            f"{options.tuned} searched on images that {leaky[0]} is scored on, so the score would be too high. "
            "Train the split that it was tuned for, or --final. `--model yolov3-pso` searches within each fold."
        )
    settings = {**best.settings, **(options.settings or {})}
    return replace(options, model=best.model, size=best.size, settings=settings), set(best.seen)


def _studies_folder(root: Path) -> Path:
    return root / WORK_FOLDER / "studies"


def _report(tuned: Tuned, results: Sequence[tuple[Point, float | None]], lang: str | None) -> None:
    tried = [(point, value) for point, value in results if point]
    names = list(tried[0][0])
    measure = tr("loss") if tuned.measure == "loss" else tuned.measure
    rows: list[list[Cell]] = [[tr("usual"), *(None for _ in names), tuned.usual]]
    rows += [[number, *(f"{point[name]:g}" for name in names), value] for number, (point, value) in enumerate(tried, 1)]
    table = Table([tr("trial"), *names, measure], rows)
    write_atomically(tuned.report.with_name("trials.csv"), table.csv())
    heat = {(point["focal_alpha"], point["focal_gamma"]): value for point, value in tried if "focal_alpha" in point}
    settings = json.dumps(tuned.settings) if tuned.settings else tr("the usual ones")
    values = {"tuned": tuned, "measure": measure, "settings": settings, "trials": table, "heat": heat}
    write_page(tuned.report, "study", tuned.study, lang, **values)
