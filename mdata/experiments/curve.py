"""A learning curve: the score on growing shares of the training families, and whether more labels would help."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mdata.core.dataset import Dataset, Split
from mdata.core.errors import MdataError
from mdata.core.intervals import Interval
from mdata.core.objects import Floats
from mdata.core.progress import SILENT
from mdata.curate.balancing import assign
from mdata.curate.splits import has_targets
from mdata.curate.units import class_counts
from mdata.experiments.evaluating import RunEvaluator
from mdata.runs import Run, read_model_record
from mdata.scoring.evaluation import Evaluation
from mdata.scoring.overlaps import Kind
from mdata.scoring.precision import ap_table, means
from mdata.scoring.resampling import MIN_FAMILIES, ap_interval, family_numbers, resampled_tables
from mdata.scoring.scores import AveragePrecision, Scorer

PERCENTS = (25, 50, 100)
HELPS, LEVEL, UNKNOWN = "more labels would help", "more labels would help little", "cannot tell"

_PARTS = 4
_LITTLE_AP = 0.02
_LEAST_AP, _LEAST_EPOCHS = 0.05, 10  # below which a level curve may only show that the training was too short


@dataclass(frozen=True)
class Point:
    run: str
    percent: int  # of the training families
    images: int  # the originals that a model trained on; of folds, the mean
    score: AveragePrecision | None


@dataclass(frozen=True)
class Gain:
    """What the second half of the training families added to the AP."""

    ap: float
    ap_interval: Interval | None  # 95%; None where too few families are scored
    verdict: str


@dataclass(frozen=True)
class Curve:
    """`run`, `box` and `mask` are those of the run on all the training families."""

    run: str
    box: AveragePrecision | None
    mask: AveragePrecision | None
    points: list[Point]
    gain: Gain
    classes: dict[str, Gain]  # those that the scored images show
    notes: list[str]
    is_undertrained: bool  # there is no verdict, and the last model trained briefly or learned little


def check_scored(dataset: Dataset, splits: Sequence[Split]) -> None:
    scored = [id_ for split in splits for id_ in split.test_ids]
    families = {dataset.by_id[id_].family for id_ in scored if has_targets(dataset, [id_])}
    if len(families) < MIN_FAMILIES:
        raise MdataError(
            f"A curve needs objects in at least {MIN_FAMILIES} families of scored images, and has {len(families)}. "
            "Score on all folds, or label more."
        )


def share_of(dataset: Dataset, split: Split, percent: int, seed: int) -> Split:
    """Whole families, with their copies and balanced by class. A larger share holds the smaller ones."""
    originals = [sample for id_ in split.train_ids if (sample := dataset.by_id[id_]).is_original]
    families = family_numbers(originals)
    counts = np.zeros((families.max() + 1, 1 + len(dataset.classes)))
    np.add.at(counts, families, np.column_stack([np.ones(len(originals)), class_counts(originals, [*dataset.classes])]))
    if len(counts) >= _PARTS:
        is_kept = assign(counts, _PARTS, seed)[families] < _PARTS * percent / 100
        kept = {sample.id for sample, keep in zip(originals, is_kept, strict=True) if keep}
        with_copies = set(dataset.table.ids(dataset.table.made_of(kept)))
        train_ids = tuple(id_ for id_ in split.train_ids if id_ in with_copies)
        if has_targets(dataset, train_ids):
            return replace(split, train_ids=train_ids)
    raise MdataError(f"A curve needs labelled objects in {_PARTS} training families or more; {split.name} has fewer.")


def learning_curve(root: Path, dataset: Dataset, runs: Sequence[Run], evaluation: Evaluation) -> Curve:
    """`runs` are one for each of `PERCENTS`, and `evaluation` is the last one's."""
    scorers = [RunEvaluator(root, run, dataset, SILENT).scorer(run.predictions(root)) for run in runs]
    kind = "box" if any(scorer.main_kind == "box" for scorer in scorers) else scorers[-1].main_kind
    points = [
        Point(run.name, percent, _training_images(dataset, run), scorer.overall(kind))
        for percent, run, scorer in zip(PERCENTS, runs, scorers, strict=True)
    ]
    half, whole = (_with_resamples(scorer, kind) for scorer in scorers[-2:])
    epochs = _epochs(root, runs[-1])
    families = family_numbers(scorers[-1].samples)
    truth, counted = scorers[-1].main.overlaps.truth, scorers[-1].main.counted
    classes = {}
    for number in np.unique(truth.classes[counted]).tolist():
        showing = np.unique(families[truth.images[counted & (truth.classes == number)]])
        classes[scorers[-1].classes[number]] = gain(half[:, 1 + number], whole[:, 1 + number], len(showing), epochs)
    notes = evaluation.warnings()
    if epochs < _LEAST_EPOCHS:
        notes.append(f"The last model trained for only {epochs:.1f} epochs, too few to show that the curve is flat.")
    overall = gain(half[:, 0], whole[:, 0], int(families.max()) + 1, epochs)
    is_undertrained = overall.verdict == UNKNOWN and bool(epochs < _LEAST_EPOCHS or whole[0, 0] < _LEAST_AP)
    return Curve(evaluation.run, evaluation.box, evaluation.mask, points, overall, classes, notes, is_undertrained)


def gain(half: Floats, whole: Floats, families: int, epochs: float) -> Gain:
    """`half` and `whole` are an AP and then its resamples, the same for both, so what is hard for both drops out."""
    added = whole - half
    if families < MIN_FAMILIES:
        return Gain(float(added[0]), None, UNKNOWN)
    low, high = ap_interval(added[1:], families, least=-1.0)
    is_level = high < _LITTLE_AP and whole[0] >= _LEAST_AP and epochs >= _LEAST_EPOCHS
    return Gain(float(added[0]), (low, high), LEVEL if is_level else HELPS if low > 0 else UNKNOWN)


def _with_resamples(scorer: Scorer, kind: Kind) -> Floats:
    """(1 + resamples, 1 + classes): the AP of all classes, and of each."""
    matches = scorer.matches[kind]
    table = np.concatenate([ap_table(matches), *resampled_tables(matches, scorer.samples)])
    return np.column_stack([means(table)[:, 0], table.mean(axis=2)])


def _training_images(dataset: Dataset, run: Run) -> int:
    return round(
        sum(dataset.by_id[id_].is_original for split in run.splits for id_ in split.train_ids) / len(run.splits)
    )


def _epochs(root: Path, run: Run) -> float:
    """Of its least trained model."""
    records = (read_model_record(run.folder(root) / split.name) for split in run.splits)
    pairs = zip(records, run.splits, strict=True)
    return float(min(record.steps * record.config["batch_size"] / len(split.train_ids) for record, split in pairs))
