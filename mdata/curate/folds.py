"""Gives the labelled originals of a dataset their folds. Copies follow by themselves."""

from collections import Counter
from dataclasses import replace

import numpy as np

from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError
from mdata.core.folding import Folding
from mdata.core.objects import Indices
from mdata.core.progress import Reporter
from mdata.core.sample import Sample
from mdata.curate.balancing import UNASSIGNED, assign
from mdata.curate.closeness import reserved_for_test
from mdata.curate.keys import read_keys, sort_key
from mdata.curate.units import Units


def require_folding(dataset: Dataset) -> Folding:
    if dataset.folding is None:
        raise MdataError("There are no folds yet. Run `mdata kfold --k 10` first.")
    return dataset.folding


def fold_members(dataset: Dataset) -> list[Sample]:
    """The originals that belong in a fold. One that cannot be read has no family, and waits."""
    reserved = reserved_for_test(dataset)
    return [sample for sample in dataset.labelled_originals if sample.family and sample.id not in reserved]


def fold_units(dataset: Dataset, folding: Folding) -> Units:
    return Units(dataset, fold_members(dataset), folding.group_by, by_family=not folding.allow_leaks)


def join_folds(dataset: Dataset, reporter: Reporter) -> Dataset:
    """Give new images their folds, if there are folds. Returns `dataset` itself if all is so.

    Old images stay where they are, unless a new one joins two families; then the smaller moves.
    """
    if (folding := dataset.folding) is None:
        return dataset
    reserved = filter(None, map(dataset.by_id.get, reserved_for_test(dataset)))
    dataset = dataset.updated(replace(sample, fold=None) for sample in reserved if sample.fold is not None)
    units = fold_units(dataset, folding)
    folds = _present_folds(units, folding.k)
    is_first_time = bool((folds == UNASSIGNED).all())
    if folding.leave_one_out:
        new = np.flatnonzero(folds == UNASSIGNED)
        folds[new] = np.arange(len(new)) + (0 if is_first_time else folding.k)
        folding = replace(folding, k=max(int(folds.max(initial=0)) + 1, 2 if is_first_time else folding.k))
    if (folds == UNASSIGNED).any():
        if folding.order_by:
            folds = _in_order(read_keys(dataset, units.samples, folding.order_by), units, folding.k, folds)
        else:
            folds = assign(units.counts, folding.k, folding.seed, folds)
    pairs = zip(units.samples, folds[units.of_sample].tolist(), strict=True)
    changed = [(sample, fold) for sample, fold in pairs if sample.fold != fold]
    if not changed:
        return dataset
    moved = sum(sample.fold is not None for sample, _ in changed)
    if not is_first_time and len(changed) > moved:
        reporter.say(f"New images that joined the folds: {len(changed) - moved}.")
    if moved:
        reporter.say(f"Images that moved to the fold of their family: {moved}. Earlier runs that split them are stale.")
    return replace(dataset.updated(replace(sample, fold=fold) for sample, fold in changed), folding=folding)


def _present_folds(units: Units, k: int) -> Indices:
    """For each unit, the fold that has most of it."""
    pairs = zip(units.of_sample.tolist(), units.samples, strict=True)
    images = Counter((unit, sample.fold) for unit, sample in pairs if sample.fold in range(k))
    folds = np.full(len(units), UNASSIGNED)
    for (unit, fold), _ in reversed(images.most_common()):
        folds[unit] = fold
    return folds


def _in_order(values: list[object], units: Units, k: int, assigned: Indices) -> Indices:
    """Consecutive stretches of about equal size. A unit is as late as its latest image, so no future trains."""
    latest = {}
    for rank, row in enumerate(sorted(range(len(values)), key=lambda row: sort_key(values[row]))):
        latest[int(units.of_sample[row])] = rank
    order = np.array(sorted(latest, key=latest.__getitem__))
    folds = assigned.copy()
    if (assigned != UNASSIGNED).any():  # a new unit takes the fold of what came just before it
        before = np.maximum.accumulate(assigned[order]).clip(0)
        folds[order] = np.where(assigned[order] == UNASSIGNED, before, assigned[order])
        return folds
    sizes = units.counts[order, 0]
    fold = -1
    for place, (unit, middle) in enumerate(zip(order, np.cumsum(sizes) - sizes / 2, strict=True)):
        wanted = max(int(middle * k / sizes.sum()), k - (len(order) - place))  # enough are left for the later folds
        fold = folds[unit] = min(max(wanted, fold), fold + 1)
    return folds
