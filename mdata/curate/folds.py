"""Gives the labelled originals of a dataset their families and folds. Copies follow by themselves."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError, UsageError
from mdata.core.folding import Folding
from mdata.core.leaving_out import leave_out
from mdata.core.objects import Floats, Indices
from mdata.core.progress import Reporter
from mdata.core.sample import Sample
from mdata.curate.dealing import UNDEALT, deal, worst_share_error
from mdata.curate.disjoint_sets import DisjointSets
from mdata.curate.families import find_families
from mdata.curate.keys import read_keys, sort_key
from mdata.curate.likeness import open_likeness


def require_folding(dataset: Dataset) -> Folding:
    if dataset.folding is None:
        raise MdataError("There are no folds yet. Run `mdata kfold --k 10` first.")
    return dataset.folding


def deal_afresh(dataset: Dataset, folding: Folding, cache_folder: Path, reporter: Reporter) -> Dataset:
    if folding.leave_one_out and (not folding.group_by or folding.order_by):
        raise UsageError("--leave-one-out needs --group-by, and does not go with --order-by.")
    if folding.k < 2 or folding.seed < 0:
        raise UsageError("--k must be 2 or more, and --seed 0 or more.")
    if not dataset.labelled_originals:
        raise MdataError(
            "No image is labelled yet, so there is nothing to deal. Run `mdata import` on labelled images."
        )
    for key in filter(None, (folding.group_by, folding.order_by)):
        read_keys(dataset, dataset.labelled_originals, key)  # fails before the slow part
    cleared = dataset.updated(replace(s, fold=None, family=None) for s in dataset.samples if s.is_original)
    return join(replace(cleared, folding=folding, neighbours=()), cache_folder, reporter)


def join(dataset: Dataset, cache_folder: Path, reporter: Reporter) -> Dataset:
    """Give new images their families and, if there are folds, their folds. Returns `dataset` itself if all is so.

    Old images stay where they are, unless a new one joins two families; then the smaller moves.
    """
    samples = dataset.labelled_originals
    if not all(sample.family for sample in samples):
        with open_likeness(samples, cache_folder, reporter) as likeness:
            unreadable = [samples[row] for row in likeness.unreadable]
            families = None if unreadable else find_families(likeness)
        if families is None:  # they get neither a family nor a fold until they can be read
            leave_out(list(likeness.unreadable.values()), len(samples), reporter)
            rest = dataset.without(sample.id for sample in unreadable)
            joined = join(rest, cache_folder, reporter)
            return dataset if joined is rest else joined.updated(unreadable)
        named = (replace(s, family=name) for s, name in zip(samples, families.names, strict=True) if s.family != name)
        dataset = replace(dataset.updated(named), neighbours=tuple(sorted({*dataset.neighbours, *families.neighbours})))
    return _join_folds(dataset, dataset.folding, reporter) if dataset.folding and samples else dataset


def class_counts(samples: Sequence[Sample], classes: Sequence[str]) -> Floats:
    """(samples, classes): the objects to be found."""
    columns = {name: column for column, name in enumerate(classes)}
    counts = np.zeros((len(samples), len(columns)))
    for row, sample in enumerate(samples):
        for label in sample.objects.targets.labels if sample.objects else ():
            counts[row, columns[label]] += 1
    return counts


def _join_folds(dataset: Dataset, folding: Folding, reporter: Reporter) -> Dataset:
    samples = dataset.labelled_originals
    units = _units(dataset, folding)
    dealt = np.full(units.max() + 1, UNDEALT)
    held = Counter(
        (unit, s.fold) for unit, s in zip(units.tolist(), samples, strict=True) if s.fold in range(folding.k)
    )
    for (unit, fold), _ in reversed(held.most_common()):  # the fold that has most of a unit comes last, and wins
        dealt[unit] = fold
    if folding.leave_one_out:
        new = np.flatnonzero(dealt == UNDEALT)
        dealt[new] = np.arange(len(new)) + (folding.k if held else 0)
        folding = replace(folding, k=max(int(dealt.max()) + 1, folding.k if held else 2))
    if not held and len(dealt) < folding.k:
        raise MdataError(_too_few(units, folding))
    if (dealt == UNDEALT).any():
        counts = np.zeros((len(dealt), 1 + len(dataset.classes)))
        np.add.at(counts, units, np.column_stack([np.ones(len(samples)), class_counts(samples, list(dataset.classes))]))
        if folding.order_by:
            dealt = _in_order(read_keys(dataset, samples, folding.order_by), units, counts[:, 0], folding.k, dealt)
        else:
            dealt = deal(counts, folding.k, folding.seed, dealt)
    changed = [(s, fold) for s, fold in zip(samples, dealt[units].tolist(), strict=True) if s.fold != fold]
    moved = sum(sample.fold is not None for sample, _ in changed)
    if held and len(changed) > moved:
        reporter.say(f"New images that joined the folds: {len(changed) - moved}.")
    if moved:
        reporter.say(f"Images that moved to the fold of their family: {moved}. Earlier runs that split them are stale.")
    return (
        replace(dataset.updated(replace(s, fold=fold) for s, fold in changed), folding=folding) if changed else dataset
    )


def _units(dataset: Dataset, folding: Folding) -> Indices:
    """For each labelled original, the number of what is dealt as one: its family, joined with its group."""
    samples = dataset.labelled_originals
    sets = DisjointSets(len(samples))
    if not folding.allow_leaks:
        sets.merge_equal(sample.family for sample in samples)
    if folding.group_by:
        sets.merge_equal(map(str, read_keys(dataset, samples, folding.group_by)))
    numbers: dict[int, int] = {}
    return np.array([numbers.setdefault(sets[row], len(numbers)) for row in range(len(samples))])


def _in_order(values: list[object], units: Indices, sizes: Floats, k: int, dealt: Indices) -> Indices:
    """Consecutive stretches of about equal size. A unit is as late as its latest image, so no future trains."""
    latest = {}
    for rank, row in enumerate(sorted(range(len(values)), key=lambda row: sort_key(values[row]))):
        latest[int(units[row])] = rank
    order = np.array(sorted(latest, key=latest.__getitem__))
    folds = dealt.copy()
    if (dealt != UNDEALT).any():  # a newcomer takes the fold of what came just before it
        folds[order] = np.where(dealt[order] == UNDEALT, np.maximum.accumulate(dealt[order]).clip(0), dealt[order])
        return folds
    fold = -1
    for place, (unit, middle) in enumerate(zip(order, np.cumsum(sizes[order]) - sizes[order] / 2, strict=True)):
        wanted = max(int(middle * k / sizes.sum()), k - (len(order) - place))  # enough are left for the later folds
        fold = folds[unit] = min(max(wanted, fold), fold + 1)
    return folds


def _too_few(units: Indices, folding: Folding) -> str:
    sizes = np.bincount(units)
    what = f"groups (by {folding.group_by}, joined where they share a family)" if folding.group_by else "families"
    cure = f"Use --k {len(sizes)} or less." if len(sizes) > 1 else "Import images of other scenes."
    return (
        f"{folding.k} folds cannot be filled: the {len(units)} labelled originals form only {len(sizes)} {what}, "
        f"the largest of {sizes.max()} images, and each must stay in one fold. {cure}"
    )


def class_share_error(dataset: Dataset) -> float:
    """How far the worst class in the worst fold is from a fair share of its objects, in fair shares."""
    samples = [sample for sample in dataset.labelled_originals if sample.fold is not None]
    per_fold = np.zeros((require_folding(dataset).k, len(dataset.classes)))
    np.add.at(per_fold, [sample.fold or 0 for sample in samples], class_counts(samples, list(dataset.classes)))
    return worst_share_error(per_fold)


def explain_balance(dataset: Dataset) -> list[str]:
    """For each class that some fold lacks or has far too much of, the numbers that say why."""
    folding = require_folding(dataset)
    samples, k = dataset.labelled_originals, folding.k
    counts, units = class_counts(samples, list(dataset.classes)), _units(dataset, folding)
    what = "groups" if folding.group_by else "images" if folding.allow_leaks else "families"
    notes = []
    for name, column in zip(dataset.classes, counts.T, strict=True):
        per_fold, per_unit = np.bincount([s.fold or 0 for s in samples], column, k), np.bincount(units, column)
        absent = np.count_nonzero(per_fold == 0)
        if column.any() and (absent or per_fold.max() > 2 * per_fold.mean()):
            state = f"absent from {absent} of {k} folds" if absent else "uneven over the folds"
            notes.append(
                f"{name} is {state}: its {column.sum():.0f} objects lie in {np.count_nonzero(per_unit)} {what}, "
                f"and one of those holds {per_unit.max():.0f}."
            )
    return notes
