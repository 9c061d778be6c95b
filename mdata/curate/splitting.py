"""The `split` command: train, val and test from whole families, with the test set locked."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from mdata.core.counts import Part
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError, UsageError
from mdata.core.splitting import Splitting
from mdata.core.words import many
from mdata.curate.balancing import UNASSIGNED, assign
from mdata.curate.closeness import held_out_ids, left_out_of_split
from mdata.curate.folding import require_labelled
from mdata.curate.folds import fold_members, join_folds
from mdata.curate.joining import find_families_anew, join_families
from mdata.curate.sides import Sides
from mdata.curate.units import Units
from mdata.history.repository import Repository

_MOST_HELD_OUT = 0.9


@dataclass(frozen=True)
class SplitSummary:
    splits: dict[str, Part]  # as an export has them: with copies in train alone
    families: int
    largest_family: int
    left_out: int  # originals that are in none, as they are too close to held-out ones
    notes: list[str]


def split(
    repository: Repository,
    *,
    val: float | None = None,
    test: float | None = None,
    group_by: str | None = None,
    seed: int | None = None,
    keep: bool = False,
    anew: bool = False,
) -> SplitSummary:
    options = {"val": val, "test": test, "group_by": group_by, "seed": seed}
    given = {name: value for name, value in options.items() if value is not None}
    if keep and (given or anew):
        raise UsageError("--keep uses the split that the images have, and takes no other option.")
    wanted = Splitting(**given)  # type: ignore[arg-type]
    if not 0 < wanted.val + wanted.test <= _MOST_HELD_OUT:
        raise UsageError(f"--val and --test must add up to more than 0, and to {_MOST_HELD_OUT} at most.")
    with repository.change("split" + " --keep" * keep + " --anew" * anew) as change:
        before = change.dataset
        require_labelled(before, group_by)
        if keep:
            after = _adopted(find_families_anew(before, repository))
        elif anew or not before.splitting:
            after = _split_anew(find_families_anew(replace(before, splitting=None), repository), wanted)
        elif any(getattr(before.splitting, name) != value for name, value in given.items()):
            raise MdataError(
                "The project is split already, and its test set is locked. Add --anew to replace the split. "
                "Scores from before and after that cannot be compared."
            )
        else:
            after = _with_new_images(join_families(before, repository), before.splitting)
        change.dataset = join_folds(after, repository.reporter)
    return _summary(change.dataset, list(_notes(before, change.dataset, is_new=keep or anew or not before.splitting)))


def _split_anew(dataset: Dataset, splitting: Splitting) -> Dataset:
    shares = splitting.shares
    units = Units(dataset, fold_members(dataset), splitting.group_by)
    if len(units) < len(shares):
        raise MdataError(
            f"{', '.join(shares)} cannot all be filled: {units.describe()}, and each must stay on one side. "
            "Import images of other scenes."
        )
    parts = assign(units.counts, list(shares.values()), splitting.seed)[units.of_sample]
    sides = dict(zip((sample.id for sample in units.samples), np.array(list(shares))[parts].tolist(), strict=True))
    test_ids = frozenset(id_ for id_, side in sides.items() if side == "test")
    locked = replace(dataset, splitting=replace(splitting, test_ids=test_ids))
    return _tagged(locked, {sample.id: sides.get(sample.id) for sample in dataset.samples})


def _adopted(dataset: Dataset) -> Dataset:
    """Unlabelled test images are locked too, as their labels may follow."""
    originals = [sample for sample in dataset.samples if sample.is_original]
    images = Counter(sample.split or "train" for sample in dataset.labelled_originals)
    if not any(sample.split in ("val", "test") for sample in originals):
        raise MdataError("No image is tagged val or test, so there is no split to keep. Run `mdata split` to make one.")
    total, earlier = images.total(), dataset.splitting or Splitting()
    splitting = Splitting(
        val=images["val"] / total,
        test=images["test"] / total,
        group_by=earlier.group_by,
        is_adopted=True,
        test_ids=dataset.locked_ids | {sample.id for sample in originals if sample.split == "test"},
        former=earlier.former,
    )
    listed_twice = (sample.in_split(sample.split) for sample in originals if sample.splits[1:])
    adopted = replace(dataset.updated(listed_twice), splitting=splitting)
    if "train" not in Sides.find(adopted).of.values():
        raise MdataError(
            "This split leaves nothing to train on: every image is held out, or is in the family of one that is. "
            "Run `mdata split` without --keep."
        )
    return adopted


def _with_new_images(dataset: Dataset, splitting: Splitting) -> Dataset:
    """Images that are in no split join train or val. All others stay, and the test set does not grow."""
    shares = {side: share for side, share in splitting.shares.items() if side != "test"}
    names = list(shares)
    units = Units(dataset, fold_members(dataset), splitting.group_by)
    present = defaultdict(set)
    for unit, sample in zip(units.of_sample.tolist(), units.samples, strict=True):
        present[unit].add(sample.split)
    assigned = np.array(
        [
            next((row for row, name in enumerate(names) if name in present[unit]), UNASSIGNED)
            for unit in range(len(units))
        ],
        int,
    )
    parts = assign(units.counts, list(shares.values()), splitting.seed, assigned)[units.of_sample].tolist()
    pairs = zip(units.samples, parts, strict=True)
    return _tagged(dataset, {sample.id: names[part] for sample, part in pairs if not sample.split})


def _tagged(dataset: Dataset, sides: Mapping[str, str | None]) -> Dataset:
    """Those that lie next to a held-out image, where a chain was cut, get no tag."""
    retagged = (dataset.by_id[id_].in_split(side) for id_, side in sides.items())
    tagged = dataset.updated(sample for sample in retagged if sample is not dataset.by_id[sample.id])
    return tagged.updated(tagged.by_id[id_].in_split(None) for id_ in sorted(left_out_of_split(tagged) & sides.keys()))


def _notes(before: Dataset, after: Dataset, *, is_new: bool) -> Iterator[str]:
    pairs = [(before.by_id[sample.id].split, sample.split) for sample in after.labelled_originals]
    tested = held_out_ids(after, "test")
    if not is_new:
        yield f"The split stays as it was. New images that joined it: {sum(old != new for old, new in pairs):,}."
    elif moved := sum(old not in (None, new) for old, new in pairs):
        undo = "" if before.splitting else " To keep that one, run `mdata restore`, then `mdata split --keep`."
        yield f"This replaces the split that the images had, and {many(moved, 'image')} moved to another part.{undo}"
    if late := sum(sample.split == "test" for sample in after.labelled_originals) - len(tested):
        yield f"Images tagged test since the lock, which are not used: {late:,}. `mdata split --keep` adds them."
    if tested:
        yield "The test set is locked: it is in no fold, and no model trains on it or its family."
    if any(before.by_id[id_].fold is not None for id_ in tested):
        yield "Its images have left their folds. `mdata kfold` balances the folds again."


def _summary(dataset: Dataset, notes: list[str]) -> SplitSummary:
    assert dataset.splitting
    sides = Sides.find(dataset)
    parts, left_out = sides.parts(dataset), sides.left_out(dataset.labelled_originals, dataset).total()
    readable = [sample for sample in dataset.labelled_originals if sample.family]
    units = Units(dataset, readable, dataset.splitting.group_by)
    for name, objects in zip(dataset.classes, units.objects.sum(axis=0), strict=True):
        if objects and (lacking := [side for side, part in parts.items() if not part.classes[name]]):
            notes.append(f"{name} is absent from {' and '.join(lacking)}: {units.describe_class(name)}.")
    family_sizes = Counter(sample.family for sample in readable)
    return SplitSummary(parts, len(family_sizes), max(family_sizes.values()), left_out, notes)
