"""Which of train, val and test each image is written to, in an export or a release."""

from collections import Counter
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass

from mdata.core.counts import Part, describe
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError
from mdata.core.folding import LEAKS_STAMP
from mdata.core.sample import SPLITS, Sample
from mdata.core.words import many
from mdata.curate.closeness import left_out_of_split, reserved_for_test
from mdata.curate.splits import fold_splits

_NOTES = {
    "excluded": "Excluded or missing images left out: {:,}.",
    "unlabelled": "Unlabelled images left out, since a trainer would treat them as empty: {:,}.",
    "held out": "Images left out, as they belong to a test set or are too close to a held-out image: {:,}.",
    "copy": "Copies of held-out images left out, since copies belong only in train: {:,}.",
    "pasted": "Pasted copies left out, since their two photos do not train together: {:,}.",
    "untagged": "Images that have no split, and so are in train: {:,}.",
}


@dataclass(frozen=True)
class Sides:
    of: dict[str, str | None]  # by id; None for an image in no split. Images that are left out are absent
    leaking: Set[str] = frozenset()  # originals in `of` that have near-duplicates on another side, or are listed on two
    untagged: Set[str] = frozenset()  # originals that are in train for want of a split

    @classmethod
    def find(cls, dataset: Dataset, *, allow_leaks: bool = False) -> Sides:
        """By the images' tags. If any is held out, all must have their families."""
        is_split = has_held_out(dataset)
        left_out, leaking = _too_close(dataset, allow_leaks) if is_split else (set(), set())
        sides = {}
        for sample in dataset.samples:
            source, *_ = sources = dataset.sources_of(sample)
            is_idle_copy = sample is not source and not _may_train(sources, left_out)
            if not (sample.is_excluded or source.id in left_out or is_idle_copy):
                sides[sample.id] = source.split or ("train" if is_split and source.is_labelled else None)
        untagged = {sample.id for sample in dataset.labelled_originals if sides.get(sample.id) and not sample.split}
        return cls(sides, leaking, untagged)

    @classmethod
    def of_fold(cls, dataset: Dataset, fold: int) -> Sides:
        (split,) = fold_splits(dataset, fold)
        sides: dict[str, str | None] = {
            **dict.fromkeys(split.train_ids, "train"),
            **dict.fromkeys(split.test_ids, "val"),
        }
        return cls(sides, set(sides) if split.allows_leaks else set())

    def check_leaks(self, samples: Iterable[Sample], dataset: Dataset, allow_leaks: bool) -> bool:
        """Whether to write these samples would leak, which only `allow_leaks` permits."""
        leaking = [sample for sample in dataset.originals_of(samples) if sample.id in self.leaking]
        if leaking and not allow_leaks:
            raise MdataError(
                f"The imported split leaks: {many(len(leaking), 'image')}, such as {leaking[0].name}, "
                "with a near-duplicate in another split, or listed in two. Choose one:\n"
                "  mdata split              makes a new split from whole families\n"
                "  mdata split --keep       keeps the test set, and leaves its family out of training\n"
                "  mdata audit --fix leaks  moves only the families that cross\n"
                "  --allow-leaks            writes it as it is, to compare with published figures"
            )
        return bool(leaking)

    def parts(self, dataset: Dataset) -> dict[str, Part]:
        """The labelled images of each split that has any."""
        table = dataset.table
        ids = {name: [id_ for id_, side in self.of.items() if side == name] for name in SPLITS}
        rows = {name: table.among("id", ids[name]) & table.is_usable for name in SPLITS}
        return {name: describe(dataset, chosen) for name, chosen in rows.items() if chosen.any()}

    def left_out(self, samples: Iterable[Sample], dataset: Dataset, *, with_unlabelled: bool = False) -> Counter[str]:
        """How many of the samples are not written, by the keys of `_NOTES`."""
        reasons = Counter[str]()
        for sample in samples:
            sources = dataset.sources_of(sample)
            if sample.id in self.of and (sample.is_labelled or with_unlabelled):
                continue
            if sample.is_excluded or any(source.is_excluded for source in sources):
                reasons["excluded"] += 1
            elif not all(source.is_labelled for source in sources):
                reasons["unlabelled"] += 1
            elif sample.is_pasted:
                reasons["pasted"] += 1
            else:
                reasons["held out" if sample.is_original else "copy"] += 1
        return reasons

    def notes(
        self, samples: Sequence[Sample], dataset: Dataset, *, with_unlabelled: bool, has_leaks: bool
    ) -> list[str]:
        counts = self.left_out(samples, dataset, with_unlabelled=with_unlabelled)
        counts["untagged"] = sum(sample.id in self.untagged for sample in samples)
        notes = [text.format(counts[reason]) for reason, text in _NOTES.items() if counts[reason]]
        return [*notes, LEAKS_STAMP] if has_leaks else notes


def has_held_out(dataset: Dataset) -> bool:
    table = dataset.table
    is_held_out = table["split"] > SPLITS.index("train")
    return bool(dataset.locked_ids) or bool((table.is_original & table.is_usable & is_held_out).any())


def _may_train(sources: Sequence[Sample], left_out: Set[str]) -> bool:
    """Whether a copy of these belongs in train. One of two folds would leak to whoever goes by an export's folds."""
    is_held_out = any(source.split in ("val", "test") or source.id in left_out for source in sources)
    is_usable = all(source.is_usable for source in sources)
    return is_usable and not is_held_out and len({source.fold for source in sources}) == 1


def _too_close(dataset: Dataset, allow_leaks: bool) -> tuple[set[str], set[str]]:
    """The originals to leave out, and those that stay and leak.

    A split that the user's files gave is the user's to mend. Of any other, mdata leaves out what would leak.
    """
    originals = dataset.labelled_originals
    related = left_out_of_split(dataset)
    if allow_leaks:
        left_out = reserved_for_test(dataset, with_kin=False) - dataset.locked_ids
    else:
        left_out = {id_ for id_ in related if dataset.splitting or not dataset.by_id[id_].split}
    left_out |= {sample.id for sample in originals if not sample.family}  # unreadable, so never compared
    listed_twice = set() if dataset.splitting else {sample.id for sample in originals if sample.splits[1:]}
    return left_out, (related | listed_twice) - left_out
