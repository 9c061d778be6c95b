"""What a training and a search do first: choose the splits, check their images, and tell the time that it takes."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from mdata.core.dataset import Dataset, Split
from mdata.core.errors import MdataError, UsageError
from mdata.core.objects import NO_OBJECTS
from mdata.core.progress import Reporter
from mdata.core.sample import EXCLUDED, check_images
from mdata.core.words import first_few
from mdata.curate import splits
from mdata.curate.joining import with_families
from mdata.curate.splits import has_targets
from mdata.editing.choosing import without_missing
from mdata.experiments.options import TrainOptions
from mdata.history.repository import Repository
from mdata.history.settling import remake_missing_copies
from mdata.history.snapshot import Snapshot

_FEW_IMAGES, _RARE_SHARE = 30, 0.05  # a class is rare below both
_TOO_FEW_IMAGES, _USUAL_SHARE = 3, 0.25  # and in a small set, below both of these


def choose_splits(repository: Repository, options: TrainOptions) -> tuple[Dataset, Snapshot, list[Split]]:
    fold, holdout, final = options.fold, options.holdout, options.final
    if (fold is not None) + (holdout is not None) + final > 1 or (options.allow_leaks and holdout is None):
        raise UsageError(
            "Give at most one of --fold, --holdout and --final. --allow-leaks goes with --holdout or kfold."
        )
    dataset, snapshot = with_families(repository, folds=holdout is None and not final)
    unreadable = (sample for sample in dataset.labelled_originals if not sample.family)
    dataset = without_missing(dataset.updated(sample.tagged(EXCLUDED) for sample in unreadable), repository.reporter)
    if fold is None and holdout is None and not final:
        holdout = splits.usual_holdout(dataset)
    if holdout is not None:
        chosen = [splits.holdout_split(dataset, holdout, options.allow_leaks)]
    else:
        chosen = [splits.final_split(dataset)] if final else splits.fold_splits(dataset, fold)
    remake_missing_copies(dataset, repository.reporter)
    return dataset, snapshot, chosen if options.copies else [splits.without_copies(dataset, split) for split in chosen]


def check_inputs(dataset: Dataset, chosen: Sequence[Split], reporter: Reporter) -> None:
    for split in chosen:
        related = f"{split.left_out} images are left out of training as near-duplicates of held-out ones"
        if not has_targets(dataset, split.train_ids):
            why = f": {related}" if split.left_out else ". Run `mdata import` on more labelled images"
            raise MdataError(f"There is no labelled object to train on for {split.name}{why}.")
        if split.left_out:
            reporter.say(f"{split.name}: {related}.")
    _note_rare_classes(dataset, chosen, reporter)
    _note_unseen_classes(dataset, chosen, reporter)
    used = {id_ for split in chosen for id_ in (*split.train_ids, *split.test_ids)}
    check_images([sample for sample in dataset.samples if sample.id in used])


def _note_rare_classes(dataset: Dataset, chosen: Sequence[Split], reporter: Reporter) -> None:
    trained = {id_ for split in chosen for id_ in split.train_ids}
    samples = [sample for sample in dataset.samples if sample.id in trained and sample.is_original]
    images = Counter(name for sample in samples for name in set((sample.objects or NO_OBJECTS).targets.labels))
    limit = max(min(_FEW_IMAGES, _RARE_SHARE * len(samples)), min(_TOO_FEW_IMAGES, _USUAL_SHARE * len(samples)))
    if rare := [f"{name} ({count})" for name, count in images.most_common() if count < limit]:
        listed = ", ".join(first_few(rare, 5, " classes"))
        reporter.say(
            f"Few of the {len(samples):,} training photos show {listed}, so expect misses. `mdata select 20 --like "
            "CLASS` finds more to label, and `mdata augment --paste CLASS` pastes the objects into other photos."
        )


def _note_unseen_classes(dataset: Dataset, chosen: Sequence[Split], reporter: Reporter) -> None:
    showing = defaultdict(set)
    for sample in dataset.labelled_originals:
        for name in set((sample.objects or NO_OBJECTS).targets.labels):
            showing[name].add(sample.id)
    unseen = [
        f"{name} in {split.name}"
        for name, ids in sorted(showing.items())
        for split in chosen
        if ids.isdisjoint(split.train_ids) and not ids.isdisjoint(split.test_ids)
    ]
    if unseen:
        listed = ", ".join(first_few(unseen, 5))
        reporter.say(f"These score 0, as no training photo shows them: {listed}. Label them in other scenes too.")


def about(seconds: float) -> str:
    units = (("days", 86400), ("hours", 3600), ("minutes", 60))
    name, length = next((unit for unit in units if seconds > 1.7 * unit[1]), ("seconds", 1))
    return f"about {seconds / length:.0f} {name}"
