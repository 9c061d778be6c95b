"""Compares runs with the first of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from mdata.core.errors import MdataError, UsageError
from mdata.curate.joining import with_families
from mdata.experiments.evaluating import SEVERITIES, RunEvaluator
from mdata.history.repository import Repository
from mdata.runs import Run, scored_run
from mdata.scoring.comparison import Difference, difference
from mdata.scoring.evaluation import warnings
from mdata.scoring.scores import Scorer


@dataclass(frozen=True)
class Compared:
    images: int
    differences: list[Difference]
    notes: list[str]


def compare(repository: Repository, names: Sequence[str], under: Sequence[str]) -> Compared:
    if len(names) < 2:
        raise UsageError("Name two runs or more. `mdata stats` lists them.")
    runs = [scored_run(repository.root, name) for name in names]
    dataset, _ = with_families(repository, folds=False)
    notes: list[str] = []
    if any(run.source for run in runs) or _have_the_same_folds(runs):
        runs, notes = _on_shared_images(runs)
    evaluators = [RunEvaluator(repository.root, run, dataset, repository.reporter) for run in runs]
    first, *others = evaluators
    for other in others:
        _check_paired(first.run, other.run)
    differences: list[Difference] = []
    for effect, severity in [(None, 0.0), *product(under, SEVERITIES)]:
        condition = f"simulated {effect} {severity:g}" if effect else "as photographed"
        base = _scorer(first, effect, severity)
        for other in others:
            scorers = base, _scorer(other, effect, severity)
            differences.append(difference((first.run.name, other.run.name), scorers, condition))
    notes += [
        f"{run.name}: {warning}"
        for run in runs
        for warning in warnings(any(split.allows_leaks for split in run.splits), run.is_stale(dataset))
    ]
    return Compared(len(first.samples), differences, notes)


def _have_the_same_folds(runs: Sequence[Run]) -> bool:
    """Whether each has some or all of the folds of one of them, as a trial with `--fold` has."""
    folds = [{frozenset(split.test_ids) for split in run.splits} for run in runs]
    return set.union(*folds) in folds and bool(set.intersection(*folds))


def _on_shared_images(runs: Sequence[Run]) -> tuple[list[Run], list[str]]:
    """With a note for each run that loses some."""
    scored = [{id_ for split in run.splits for id_ in split.test_ids} for run in runs]
    if not (shared := set.intersection(*scored)):
        raise MdataError("These runs have no scored image in common. Run `mdata evaluate RUN --on` for each.")
    notes = [
        f"{run.name}: {len(ids - shared):,} of its {len(ids):,} images are left out, as not every run has them."
        for run, ids in zip(runs, scored, strict=True)
        if ids != shared
    ]
    return [run.only(shared) for run in runs], notes


def _scorer(evaluator: RunEvaluator, effect: str | None, severity: float) -> Scorer:
    if effect is None:
        return evaluator.scorer(evaluator.run.predictions(evaluator.root))
    return evaluator.scorer(evaluator.predictions_under(effect, severity))


def _check_paired(first: Run, second: Run) -> None:
    first_folds, second_folds = ({frozenset(split.test_ids) for split in run.splits} for run in (first, second))
    first_images, second_images = frozenset().union(*first_folds), frozenset().union(*second_folds)
    if first_images != second_images:
        shared = len(first_images & second_images)
        why = f"{len(first_images)} and {len(second_images)} images, of which they share {shared}"
    elif first_folds != second_folds and first.has_model and second.has_model:
        why = "the same images, but in other folds"
    else:
        return
    raise MdataError(
        f"{first.name} and {second.name} cannot be paired: they were scored on {why}. Train both on the same folds, "
        "or score both on the same images with `mdata evaluate RUN --on`."
    )
