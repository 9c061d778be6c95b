"""Stores a project's families and folds."""

from collections import Counter
from dataclasses import dataclass

from mdata.core.counts import Part, describe_folds
from mdata.core.dataset import Dataset
from mdata.core.folding import Folding
from mdata.curate.folds import class_share_error, deal_afresh, explain_balance, join, require_folding
from mdata.history.repository import Repository
from mdata.history.snapshot import Snapshot


@dataclass(frozen=True)
class Folded:
    k: int
    families: int
    largest_family: int
    folds: list[Part]
    worst_share_error: float  # of any class in any fold, in fair shares
    allow_leaks: bool
    notes: list[str]


def kfold(repository: Repository, folding: Folding) -> Folded:
    with repository.change("kfold") as change:
        change.dataset = deal_afresh(change.dataset, folding, repository.work / "cache", repository.reporter)
        change.event = f"kfold --k {require_folding(change.dataset).k}"
    dataset = change.dataset
    family_sizes = Counter(sample.family for sample in dataset.labelled_originals if sample.family)
    folds = describe_folds(dataset)
    return Folded(
        k=len(folds),
        families=len(family_sizes),
        largest_family=max(family_sizes.values()),
        folds=folds,
        worst_share_error=class_share_error(dataset),
        allow_leaks=folding.allow_leaks,
        notes=explain_balance(dataset),
    )


def with_families(repository: Repository, *, folds: bool) -> tuple[Dataset, Snapshot]:
    """The present, once new images have joined their families and folds. With `folds`, there must be folds."""
    with repository.change("new images get their families and folds", by_command=False) as change:
        if folds:
            require_folding(change.dataset)
        change.dataset = join(change.dataset, repository.work / "cache", repository.reporter)
    return change.dataset, change.snapshot
