"""Compares runs with the first of them."""

from collections.abc import Sequence
from dataclasses import dataclass

from mdata.core.errors import MdataError, UsageError
from mdata.curate.folding import with_families
from mdata.experiments.evaluating import SEVERITIES, RunEvaluator
from mdata.history.repository import Repository
from mdata.runs import EXTERNAL, Run, scored_run
from mdata.scoring.comparison import Difference, difference
from mdata.scoring.evaluation import warnings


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
    scorings = [RunEvaluator(repository.root, run, dataset, repository.reporter) for run in runs]
    first, *others = scorings
    for other in others:
        _check_paired(first.run, other.run)
    differences: list[Difference] = []
    for effect, severity in [(None, 0.0), *((effect, severity) for effect in under for severity in SEVERITIES)]:
        condition = f"simulated {effect} {severity:g}" if effect else "as photographed"
        base, *rest = (
            s.scorer(s.predictions_under(effect, severity) if effect else s.run.predictions(s.root)) for s in scorings
        )
        differences += [
            difference((first.run.name, o.run.name), (base, scorer), condition)
            for o, scorer in zip(others, rest, strict=True)
        ]
    notes = [
        f"{s.run.name}: {warning}"
        for s in scorings
        for warning in warnings(any(split.allows_leaks for split in s.run.splits), s.run.is_stale(s.dataset))
    ]
    return Compared(len(first.samples), differences, notes)


def _check_paired(first: Run, second: Run) -> None:
    own, other = ({frozenset(split.test_ids) for split in run.splits} for run in (first, second))
    own_images, other_images = frozenset().union(*own), frozenset().union(*other)
    if own_images != other_images:
        why = f"{len(own_images)} and {len(other_images)} images, of which they share {len(own_images & other_images)}"
    elif own != other and EXTERNAL not in (first.model, second.model):
        why = "the same images, but dealt to other folds"
    else:
        return
    raise MdataError(
        f"{first.name} and {second.name} cannot be paired: they were scored on {why}. Train both on the same folds."
    )
