"""What each model trains on and is scored on."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from mdata.core.dataset import Dataset, Split
from mdata.core.errors import MdataError, UsageError
from mdata.core.sample import Sample
from mdata.curate.dealing import FamilyKFold
from mdata.curate.folds import class_counts, require_folding


def fold_splits(dataset: Dataset, fold: int | None = None) -> list[Split]:
    """One fold's split, or those of all folds that can be scored."""
    folding = require_folding(dataset)
    scored = range(1 if folding.order_by else 0, folding.k)  # the first stretch has no past to learn from
    if fold is not None and fold not in scored:
        raise UsageError(f"There is no fold {fold} to score. The folds are {scored[0]} to {scored[-1]}.")
    splits = []
    for number in scored if fold is None else [fold]:
        test = [sample for sample in dataset.labelled_originals if sample.fold == number]
        usable = range(number) if folding.order_by else set(range(folding.k)) - {number}
        train = [sample for sample in dataset.labelled_originals if sample.fold in usable]
        if not test:
            raise MdataError(f"Fold {number} has no labelled image left. Run `mdata kfold` again.")
        splits.append(_split(dataset, f"fold-{number}", train, test, folding.allow_leaks))
    return splits


def holdout_split(dataset: Dataset, tag: str, allow_leaks: bool) -> Split:
    """Scored on the images with the tag. Images of another held-out split do not train either."""
    tag = "val" if tag in ("valid", "validation") else tag
    test = [sample for sample in dataset.labelled_originals if tag in sample.tags]
    if not test:
        tags = sorted({tag for sample in dataset.labelled_originals for tag in sample.tags})
        raise MdataError(f"No labelled image is tagged {tag!r}. The tags are: {', '.join(tags) or 'none'}.")
    train = [s for s in dataset.labelled_originals if tag not in s.tags and s.split in (None, "train")]
    return _split(dataset, "holdout", train, test, allow_leaks)


def final_split(dataset: Dataset) -> Split:
    return _split(dataset, "final", dataset.labelled_originals, [], allow_leaks=False)


def search_split(dataset: Dataset, split: Split, seed: int) -> Split:
    """About a tenth of a split's training images, in whole families, to judge settings on; and the rest to train."""
    originals = [sample for id_ in split.train_ids if (sample := dataset.by_id[id_]).is_original]
    counts, families = class_counts(originals, list(dataset.classes)), [sample.family for sample in originals]
    usable = set(split.train_ids)
    if (k := min(10, len(set(families)))) > 1:
        parts = FamilyKFold(k, seed).split(originals, counts, families)
        for rest, judged in sorted(parts, key=lambda part: abs(10 * len(part[1]) - len(counts))):  # families are uneven
            inner = _split(dataset, split.name, [originals[n] for n in rest], [originals[n] for n in judged], False)
            inner = replace(inner, train_ids=tuple(id_ for id_ in inner.train_ids if id_ in usable))
            if has_targets(dataset, inner.train_ids) and has_targets(dataset, inner.test_ids):
                return inner
    raise MdataError(f"A search needs labelled objects in two families or more, and {split.name} trains on fewer.")


def has_targets(dataset: Dataset, ids: Sequence[str]) -> bool:
    return any((objects := dataset.by_id[id_].objects) and len(objects.targets) for id_ in ids)


def kin(dataset: Dataset, ids: Iterable[str]) -> set[str]:
    """The originals that must not train while these are scored: themselves, their families and their neighbours.

    A neighbour takes its exact twins with it.
    """
    table, scored = dataset.table, set(ids)
    families = set(table.texts("family", table.among("id", scored))) - {""}
    near = scored | {id_ for pair in dataset.neighbours if not scored.isdisjoint(pair) for id_ in pair}
    twins = set(table.texts("content", table.among("id", near))) - {""}
    return near | set(table.ids(table.is_original & (table.among("family", families) | table.among("content", twins))))


def _split(dataset: Dataset, name: str, train: Sequence[Sample], test: Sequence[Sample], allow_leaks: bool) -> Split:
    test_ids = tuple(sample.id for sample in test)
    barred = set() if allow_leaks else kin(dataset, test_ids)
    kept = {sample.id for sample in train if sample.id not in barred}
    table = dataset.table
    usable = table["is_labelled"] & ~table["is_excluded"]
    train_ids = tuple(table.ids(usable & (table.among("id", kept) | table.among("source", kept))))
    return Split(name, train_ids, test_ids, len(train) - len(kept), allow_leaks)


def without_copies(dataset: Dataset, split: Split) -> Split:
    return replace(split, train_ids=tuple(id_ for id_ in split.train_ids if dataset.by_id[id_].is_original))
