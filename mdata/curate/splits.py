"""What each model trains on and is scored on."""

from collections import Counter, defaultdict
from collections.abc import Sequence, Set
from dataclasses import replace

import numpy as np

from mdata.core.dataset import Dataset, Split
from mdata.core.errors import MdataError, UsageError
from mdata.core.sample import EXCLUDED, SPLITS, Sample
from mdata.core.splitting import USUAL_SHARE
from mdata.curate.balancing import UNASSIGNED, assign
from mdata.curate.closeness import held_out_ids, left_out_of_split, near_duplicates, reserved_for_test
from mdata.curate.dealing import FamilyKFold
from mdata.curate.folds import fold_members, require_folding
from mdata.curate.units import Units, class_counts


def fold_splits(dataset: Dataset, fold: int | None = None) -> list[Split]:
    """One fold's split, or those of all folds that can be scored."""
    folding = require_folding(dataset)
    scored = range(1 if folding.order_by else 0, folding.k)  # the first stretch has no past to learn from
    if fold is not None and fold not in scored:
        raise UsageError(f"There is no fold {fold} to score. The folds are {scored[0]} to {scored[-1]}.")
    members, splits = fold_members(dataset), []
    for number in scored if fold is None else [fold]:
        test = [sample for sample in members if sample.fold == number]
        usable = range(number) if folding.order_by else set(range(folding.k)) - {number}
        train = [sample for sample in members if sample.fold in usable]
        if not test:
            raise MdataError(f"Fold {number} has no labelled image left. Run `mdata kfold` again.")
        splits.append(_split(dataset, f"fold-{number}", train, test, allow_leaks=folding.allow_leaks))
    return splits


def holdout_split(dataset: Dataset, tag: str, allow_leaks: bool) -> Split:
    """Scored on the images with the tag. Images of another held-out split do not train either."""
    tag = "val" if tag in ("valid", "validation") else tag
    originals = dataset.labelled_originals
    tagged = [sample for sample in originals if tag in sample.tags]
    if not tagged:
        tags = sorted({tag for sample in originals for tag in sample.tags})
        raise MdataError(f"No labelled image is tagged {tag!r}. The tags are: {', '.join(tags) or 'none'}.")
    reserved = reserved_for_test(dataset, with_kin=not allow_leaks)
    unscored = reserved - dataset.locked_ids if tag == "test" else reserved
    if not (test := [sample for sample in tagged if sample.id not in unscored]):
        raise MdataError(f"Every image tagged {tag!r} is kept for the locked test set. Use `--holdout test`.")
    if dataset.splitting and tag in ("val", "test") and not allow_leaks:  # train as an export has it
        reserved |= left_out_of_split(dataset)
    train = [sample for sample in originals if tag not in sample.tags and sample.split in (None, "train")]
    return _split(dataset, "holdout", train, test, allow_leaks=allow_leaks, reserved=reserved)


def usual_holdout(dataset: Dataset) -> str | None:
    """What a run is scored on where a project has a split and no folds."""
    if dataset.folding or not dataset.splitting:
        return None
    return "val" if held_out_ids(dataset, "val") else "test"


def final_split(dataset: Dataset) -> Split:
    """All but a locked test set, which stays fit to score this model too."""
    originals = [sample for sample in dataset.labelled_originals if sample.id not in dataset.locked_ids]
    return _split(dataset, "final", originals, [], reserved=reserved_for_test(dataset))


def search_split(dataset: Dataset, split: Split, seed: int) -> Split:
    """About a tenth of a split's training images, in whole families, to judge settings on; and the rest to train."""
    originals = [sample for id_ in split.train_ids if (sample := dataset.by_id[id_]).is_original]
    counts, families = class_counts(originals, list(dataset.classes)), [sample.family for sample in originals]
    usable = set(split.train_ids)
    if (k := min(10, len(set(families)))) > 1:
        parts = FamilyKFold(k, seed).split(originals, counts, families)
        for rest, judged in sorted(parts, key=lambda part: abs(10 * len(part[1]) - len(counts))):  # families are uneven
            inner = _split(dataset, split.name, [originals[n] for n in rest], [originals[n] for n in judged])
            inner = replace(inner, train_ids=tuple(id_ for id_ in inner.train_ids if id_ in usable))
            if has_targets(dataset, inner.train_ids) and has_targets(dataset, inner.test_ids):
                return inner
    raise MdataError(f"A search needs labelled objects in two families or more, and {split.name} trains on fewer.")


def has_targets(dataset: Dataset, ids: Sequence[str]) -> bool:
    return any((objects := dataset.by_id[id_].objects) and len(objects.targets) for id_ in ids)


def _split(
    dataset: Dataset,
    name: str,
    train: Sequence[Sample],
    test: Sequence[Sample],
    *,
    allow_leaks: bool = False,
    reserved: Set[str] = frozenset(),
) -> Split:
    test_ids = tuple(sample.id for sample in test)
    barred = reserved if allow_leaks else reserved | near_duplicates(dataset, test_ids)
    kept = {sample.id for sample in train if sample.id not in barred}
    table = dataset.table
    train_ids = tuple(table.ids(table.is_usable & table.made_of(kept)))
    return Split(name, train_ids, test_ids, len(train) - len(kept), allow_leaks)


def without_copies(dataset: Dataset, split: Split) -> Split:
    return replace(split, train_ids=tuple(id_ for id_ in split.train_ids if dataset.by_id[id_].is_original))


def settle_leaks(dataset: Dataset) -> Dataset:
    """With no near-duplicates in two of train, val and test. The images must have their families.

    A family that crosses them moves to one as a whole, such that each keeps about its share. What is then still too
    close to a held-out image is excluded; with a locked test set, that is all that is done.
    """
    if not dataset.splitting:
        dataset = _with_whole_families(dataset)
    related = [dataset.by_id[id_] for id_ in sorted(left_out_of_split(dataset))]
    leaking = (sample for sample in related if sample.split in ("train", "val"))
    return dataset.updated(sample.tagged(EXCLUDED) for sample in leaking)


def _with_whole_families(dataset: Dataset) -> Dataset:
    samples = [sample for sample in dataset.labelled_originals if sample.split]
    names = [name for name in SPLITS if any(name in sample.tags for sample in samples)]
    if len(names) < 2:
        return dataset
    listed_once = Counter(sample.split for sample in samples if not sample.splits[1:])
    usual = [1 - USUAL_SHARE * (len(names) - 1), *[USUAL_SHARE] * (len(names) - 1)]
    sizes = [float(listed_once[name]) for name in names]
    units = Units(dataset, samples)
    present: dict[int, set[str]] = defaultdict(set)
    for unit, sample in zip(units.of_sample.tolist(), samples, strict=True):
        present[unit].update(sample.splits)
    assigned = [
        names.index(min(present[unit])) if len(present[unit]) == 1 else UNASSIGNED for unit in range(len(units))
    ]
    parts = assign(units.counts, sizes if all(sizes) else usual, 0, np.array(assigned))[units.of_sample]
    moved = ((sample, sample.in_split(names[part])) for sample, part in zip(samples, parts, strict=True))
    return dataset.updated(new for old, new in moved if new is not old)
