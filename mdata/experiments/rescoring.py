"""Makes a run of a trained model's predictions on chosen images, so that it can be scored and compared on those."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from mdata.core.dataset import Dataset, Split
from mdata.core.errors import MdataError
from mdata.core.objects import Objects
from mdata.core.progress import Reporter
from mdata.core.sample import Sample, check_images
from mdata.core.words import first_few, many
from mdata.curate.closeness import near_duplicates, reserved_for_test
from mdata.curate.joining import near_deleted, with_families
from mdata.curate.seen import seen_ids
from mdata.editing.choosing import Choice, without_missing
from mdata.history.repository import Repository
from mdata.history.snapshot import Snapshot
from mdata.models.building import seen_by
from mdata.models.prediction import predict_photos
from mdata.runs import WEIGHTS, Run, list_runs, new_name, refuse_unfinished, save_predictions

_NAMED = 10


def run_on(repository: Repository, run_name: str | None, choice: Choice, name: str | None) -> tuple[Run, Dataset]:
    """Each image goes to the first of the run's models that saw neither it nor its near-duplicates, or is left out."""
    root, reporter = repository.root, repository.reporter
    source = _trained_run(root, run_name)
    name = new_name(root, f"{source.name[:50]}-on", name)
    dataset, _ = with_families(repository)
    chosen = remaining = _scorable(without_missing(dataset, reporter), choice, reporter)
    splits: list[Split] = []
    for split in source.splits:
        barred = too_close_to_training(source, split, remaining, dataset, repository)
        if unseen := tuple(sample.id for sample in remaining if sample.id not in barred):
            splits.append(Split(split.name, split.train_ids, unseen))
        remaining = [sample for sample in remaining if sample.id in barred]
    account_for_seen(source, remaining, len(chosen), reporter)
    started = datetime.now().astimezone().isoformat()
    run = replace(source, name=name, source=source.name, splits=tuple(splits), started=started, unscored=len(remaining))
    predictions = [_predictions(source, split, root, dataset, reporter) for split in splits]
    for split, predicted in zip(splits, predictions, strict=True):
        save_predictions(run.folder(root) / split.name, predicted)
    return run.finish(root), dataset


def too_close_to_training(
    run: Run, split: Split, samples: Sequence[Sample], dataset: Dataset, repository: Repository
) -> set[str]:
    """The ids of what the split's model saw and of its near-duplicates, which include all such `samples`."""
    seen = seen_ids(seen_by(run.model_folder(repository.root, split) / WEIGHTS), dataset)
    deleted = _deleted(run, split, repository.root, dataset)
    return near_duplicates(dataset, {*seen, *split.train_ids}) | near_deleted(deleted, samples, repository)


def account_for_seen(run: Run, left_out: Sequence[Sample], chosen: int, reporter: Reporter) -> None:
    """Near-duplicates are named before the training images themselves, as they are the surprise."""
    if len(left_out) == chosen:
        raise MdataError(
            f"{run.name} has seen all of the {many(chosen, 'chosen image')}, or their near-duplicates, "
            "so a score would be too high. Choose images that were labelled later, or a locked test set."
        )
    trained = {id_ for split in run.splits for id_ in split.train_ids}
    if names := [sample.name for sample in sorted(left_out, key=lambda sample: sample.id in trained)]:
        listed = ", ".join(first_few(names, _NAMED))
        reporter.say(f"Not scored, as {run.name} saw them or their near-duplicates: {listed}.")


def _trained_run(root: Path, name: str | None) -> Run:
    """That of the name, or the latest."""
    runs = {run.name: run for run in list_runs(root)}
    trained = {name: run for name, run in runs.items() if run.has_model}
    wanted = (runs[name].source or name) if name in runs else name or next(reversed(trained), "")
    if wanted not in trained:
        refuse_unfinished(root, name)
        known = f"The trained runs are: {', '.join(trained)}." if trained else "Run `mdata train` first."
        raise MdataError(f"--on needs a trained run{f', and {name!r} is none' if name else ''}. {known}")
    return trained[wanted]


def _deleted(run: Run, split: Split, root: Path, dataset: Dataset) -> list[Sample]:
    """The originals that the split trained on, and that have since left the project."""
    if not (ids := [id_ for id_ in split.train_ids if id_ not in dataset.by_id]):
        return []
    try:
        then = Snapshot(root, run.snapshot).load()
    except MdataError:  # the run's folder comes from another project
        return []
    return [sample for id_ in ids if (sample := then.by_id[id_]).is_original]


def _scorable(dataset: Dataset, choice: Choice, reporter: Reporter) -> Sequence[Sample]:
    """The locked test set is scored only when it is asked for by its tag."""
    chosen = choice.originals(dataset)
    usable = [sample for sample in chosen if sample.is_usable and sample.family]
    reserved = reserved_for_test(dataset) - (dataset.locked_ids if "test" in choice.tags else set())
    scorable = [sample for sample in usable if sample.id not in reserved]
    reasons = {
        "unlabelled, excluded or unreadable": len(chosen) - len(usable),
        "kept for the locked test set, which `--on test` scores": len(usable) - len(scorable),
    }
    left_out = "; ".join(f"{many(count, 'image')} {reason}" for reason, count in reasons.items() if count)
    if not scorable:
        raise MdataError(f"No chosen image can be scored: {left_out}.")
    if left_out:
        reporter.say(f"Not scored: {left_out}.")
    return scorable


def _predictions(source: Run, split: Split, root: Path, dataset: Dataset, reporter: Reporter) -> dict[str, Objects]:
    """Those that the model made when it was trained are kept, so that the same images get the same score."""
    held_out = replace(source, splits=(split,)).predictions(root)
    new = [dataset.by_id[id_] for id_ in split.test_ids if id_ not in held_out]
    check_images(new)
    if new:
        predicted = predict_photos(source.model_folder(root, split) / WEIGHTS, new)
        tracked = reporter.track(predicted, f"Predicting with {split.name}", len(new))
        held_out |= {sample.id: objects for sample, objects in zip(new, tracked, strict=True)}
    return {id_: held_out[id_] for id_ in split.test_ids}
