"""Makes a run of another detector's predictions, so that it can be scored, compared and shown like any other."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from mdata.converters.predictions import predicting_runs, read_predictions
from mdata.core.dataset import Dataset, Split
from mdata.core.errors import MdataError, UsageError
from mdata.core.objects import Objects
from mdata.curate.closeness import held_out_ids
from mdata.curate.joining import with_families
from mdata.curate.splits import fold_splits, holdout_split
from mdata.history.repository import Repository
from mdata.runs import EXTERNAL, Run, list_runs, new_name, save_predictions


def adopt(
    path: Path, repository: Repository, fold: int | None, tag: str | None, name: str | None
) -> tuple[Run, Dataset]:
    """Scored on the fold or the tag, or else on all labelled originals."""
    root, dataset = repository.root, repository.read()
    predictions = read_predictions(path, dataset)
    if unknown := {label for objects in predictions.values() for label in objects.labels} - dataset.classes.keys():
        raise MdataError(
            f"{path} predicts {unknown.pop()!r}, which is not a class of the project: {', '.join(dataset.classes)}."
        )
    splits = _splits(dataset, fold, tag, predictions)
    stem = re.sub(r"\W+", "-", path.stem).strip("-_")[:40] or EXTERNAL
    run = Run.begin(new_name(root, stem, name), EXTERNAL, "", dataset, 0, str(path), splits)
    if (run_ids := predicting_runs(path)) is not None:
        if predictions and fold is None and tag is None:  # `predict` has a line for every photo that it searched
            run = run.only(predictions.keys())
        for source in (other for other in list_runs(root) if other.id in run_ids):
            dataset, _ = with_families(repository)
            run = _without_seen(run, source, dataset, repository)
    for split in run.splits:
        save_predictions(
            run.folder(root) / split.name, {id_: predictions[id_] for id_ in split.test_ids if id_ in predictions}
        )
    return run.finish(root), dataset


def _without_seen(run: Run, source: Run, dataset: Dataset, repository: Repository) -> Run:
    """`predict` uses the model of a run's first split."""
    from mdata.experiments.rescoring import account_for_seen, too_close_to_training  # which loads torch

    chosen = [dataset.by_id[id_] for split in run.splits for id_ in split.test_ids]
    barred = too_close_to_training(source, source.splits[0], chosen, dataset, repository)
    left_out = [sample for sample in chosen if sample.id in barred]
    account_for_seen(source, left_out, len(chosen), repository.reporter)
    unseen = run.only({sample.id for sample in chosen} - barred)
    return replace(unseen, source=source.name, unscored=run.unscored + len(left_out))


def _splits(dataset: Dataset, fold: int | None, tag: str | None, predictions: Mapping[str, Objects]) -> list[Split]:
    originals = dataset.labelled_originals
    if fold is not None and tag is not None:
        raise UsageError("Give --fold or --split, not both.")
    if not originals:
        raise MdataError("No image is labelled, so there is nothing to score against.")
    if fold is not None and any(sample.fold is None for sample in originals if sample.id in predictions):
        raise MdataError("Some of the predicted images have no fold. Run `mdata kfold`, and export that fold.")
    if fold is None and tag is None and dataset.splitting and predictions:
        tag = next((name for name in ("val", "test") if predictions.keys() <= held_out_ids(dataset, name)), None)
    if tag is not None:
        splits = [holdout_split(dataset, tag, allow_leaks=False)]
    elif fold is not None or (
        dataset.folding and not dataset.folding.order_by and all(s.fold is not None for s in originals)
    ):
        splits = fold_splits(dataset, fold)
    else:
        splits = [Split("all", (), tuple(sample.id for sample in originals))]
    if predictions and not any(id_ in predictions for split in splits for id_ in split.test_ids):
        raise MdataError(
            f"The predictions are for {len(predictions)} images, none of which is among those to be scored."
        )
    return [Split(split.name, (), split.test_ids, allows_leaks=split.allows_leaks) for split in splits]
