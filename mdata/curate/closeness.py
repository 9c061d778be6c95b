"""Which originals are too close to held-out ones to be used. Every way out of a project asks here."""

from collections.abc import Iterable, Set

from mdata.core.dataset import Dataset
from mdata.core.sample import is_intact
from mdata.core.table import family_key
from mdata.curate.keys import key_reader


def near_duplicates(dataset: Dataset, ids: Iterable[str]) -> set[str]:
    """The originals that must not train while these are scored: themselves, their families and their neighbours.

    A neighbour takes its exact twins with it.
    """
    table, scored = dataset.table, set(ids)
    if not scored:
        return set()
    former = [image for image in dataset.splitting.former if image.id in scored] if dataset.splitting else []
    families = set(table.texts("family", table.among("id", scored))) - {""}
    families |= {family_key(image.family) for image in former if image.family}
    near = scored | {id_ for pair in dataset.neighbours if not scored.isdisjoint(pair) for id_ in pair}
    twins = {*table.texts("content", table.among("id", near)), *(image.content for image in former)} - {""}
    return near | set(table.ids(table.is_original & (table.among("family", families) | table.among("content", twins))))


def reserved_for_test(dataset: Dataset, *, with_kin: bool = True) -> set[str]:
    """The locked test set, and what goes with it. These are in no fold, and train no model.

    An excluded test image still counts, since it may be included again. An image that was tagged `test` after the
    lock is neither scored nor trained on.
    """
    if not dataset.splitting:
        return set()
    tagged = {sample.id for sample in dataset.samples if sample.split == "test" and sample.is_original}
    return tagged | (_kin_and_groups(dataset, dataset.locked_ids) if with_kin else set())


def needs_families(dataset: Dataset) -> bool:
    """Whether an image has yet to be compared with the others, before its near-duplicates are known."""
    uncompared = filter(None, map(dataset.by_id.get, dataset.uncompared))
    return not all(sample.family for sample in dataset.labelled_originals) or any(map(is_intact, uncompared))


def held_out_ids(dataset: Dataset, split: str) -> set[str]:
    """Of the usable originals of "val" or "test"."""
    tagged = {sample.id for sample in dataset.labelled_originals if sample.split == split}
    return tagged & dataset.locked_ids if dataset.splitting and split == "test" else tagged


def left_out_of_split(dataset: Dataset) -> set[str]:
    """The originals that would leak where their tags put them: too close to test, or in train and close to val."""
    test = held_out_ids(dataset, "test")
    near_test = reserved_for_test(dataset) if dataset.splitting else near_duplicates(dataset, test)
    val = held_out_ids(dataset, "val") - near_test
    usable = {sample.id for sample in dataset.labelled_originals}
    return usable & (near_test | _kin_and_groups(dataset, val)) - test - val


def _kin_and_groups(dataset: Dataset, ids: Set[str]) -> set[str]:
    """After `split --group-by`, a new image of a held-out group is held out too."""
    group_by = dataset.splitting and dataset.splitting.group_by
    if not group_by or not ids:
        return near_duplicates(dataset, ids)
    read = key_reader(dataset, group_by)
    groups = {sample.id: read(sample) for sample in dataset.samples if sample.is_original}
    held_out = {str(group) for id_ in ids if (group := groups.get(id_)) is not None}
    members = (id_ for id_, group in groups.items() if group is not None and str(group) in held_out)
    return near_duplicates(dataset, {*ids, *members})
