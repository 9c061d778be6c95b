"""The `kfold` command: new folds, and an account of how even they are."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from mdata.core.counts import Part, describe_folds
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError, UsageError
from mdata.core.folding import Folding
from mdata.core.words import many
from mdata.curate.balancing import worst_share_error
from mdata.curate.folds import fold_units, join_folds, require_folding
from mdata.curate.joining import find_families_anew, join_families
from mdata.curate.keys import read_keys
from mdata.curate.units import Units, class_counts
from mdata.history.repository import Repository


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
    if folding.leave_one_out and (not folding.group_by or folding.order_by):
        raise UsageError("--leave-one-out needs --group-by, and does not go with --order-by.")
    with repository.change("kfold") as change:
        change.dataset, units = _with_new_folds(change.dataset, folding, repository)
        change.event = f"kfold --k {require_folding(change.dataset).k}"
    dataset = change.dataset
    folds = describe_folds(dataset)
    per_fold = np.zeros((len(folds), len(dataset.classes)))
    np.add.at(
        per_fold,
        [dataset.by_id[sample.id].fold or 0 for sample in units.samples],
        class_counts(units.samples, list(dataset.classes)),
    )
    family_sizes = Counter(sample.family for sample in units.samples)
    uneven = (_uneven(name, objects, units) for name, objects in zip(dataset.classes, per_fold.T, strict=True))
    return Folded(
        k=len(folds),
        families=len(family_sizes),
        largest_family=max(family_sizes.values()),
        folds=folds,
        worst_share_error=worst_share_error(per_fold),
        allow_leaks=folding.allow_leaks,
        notes=list(filter(None, [_test_set_note(dataset, units), _pasted_note(dataset), *uneven])),
    )


def require_labelled(dataset: Dataset, *keys: str | None) -> None:
    """Fails before the slow part, also where an image has no value for one of the `keys`."""
    if not dataset.labelled_originals:
        raise MdataError(
            "No image is labelled yet, so there is nothing to split. Run `mdata import` on labelled images."
        )
    for key in filter(None, keys):
        read_keys(dataset, dataset.labelled_originals, key)


def _with_new_folds(dataset: Dataset, folding: Folding, repository: Repository) -> tuple[Dataset, Units]:
    require_labelled(dataset, folding.group_by, folding.order_by)
    in_folds = (sample for sample in dataset.samples if sample.is_original and sample.fold is not None)
    dataset = replace(dataset.updated(replace(sample, fold=None) for sample in in_folds), folding=folding)
    # What was kept from a locked test set, and what was not, goes by the families of that day.
    dataset = join_families(dataset, repository) if dataset.locked_ids else find_families_anew(dataset, repository)
    units = fold_units(dataset, folding)
    if len(units) < (k := 2 if folding.leave_one_out else folding.k):
        cure = f"Use --k {len(units)} or less." if len(units) > 1 else "Import images of other scenes."
        raise MdataError(f"{k} folds cannot be filled: {units.describe()}, and each must stay in one fold. {cure}")
    return join_folds(dataset, repository.reporter), units


def _test_set_note(dataset: Dataset, units: Units) -> str:
    tested = sum(sample.split == "test" for sample in dataset.labelled_originals)
    if tested and dataset.splitting:
        others = sum(bool(sample.family) for sample in dataset.labelled_originals) - len(units.samples) - tested
        related = f", and {others:,} related to them," if others > 0 else ""
        return f"The {many(tested, 'image')} of the locked test set{related} are in no fold."
    if tested:
        return (
            f"The folds include the {many(tested, 'image')} tagged test. To keep them apart, run `mdata split --keep`."
        )
    return ""


def _pasted_note(dataset: Dataset) -> str:
    pasted = (dataset.by_id[id_] for id_ in dataset.table.ids(dataset.table.is_pasted))
    parted = sum(len({source.fold for source in dataset.sources_of(copy)}) > 1 for copy in pasted)
    if not parted:
        return ""
    return (
        f"Pasted copies whose two photos are in different folds, so that fewer models train on them: {parted:,}. "
        "Run `mdata augment --paste` again to replace those that it can."
    )


def _uneven(name: str, per_fold: np.ndarray, units: Units) -> str:
    """For a class that some fold lacks or has far too much of, the numbers that say why."""
    absent = np.count_nonzero(per_fold == 0)
    if not per_fold.any() or not (absent or per_fold.max() > 2 * per_fold.mean()):
        return ""
    state = f"absent from {absent} of {len(per_fold)} folds" if absent else "uneven over the folds"
    return f"{name} is {state}: {units.describe_class(name)}."
