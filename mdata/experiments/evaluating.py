"""Scores a run against the labels as they are now, and writes its report."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path

import numpy as np

from mdata.augment.effects import check_effects
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError, UsageError
from mdata.core.files import write_atomically
from mdata.core.objects import NO_OBJECTS, Flags, Objects
from mdata.core.progress import SILENT, Reporter
from mdata.curate.keys import key_reader, sort_key
from mdata.editing.classes import renamed
from mdata.experiments.outcomes import store_outcomes
from mdata.history.repository import Repository
from mdata.runs import (
    EXTERNAL,
    Run,
    SavedScore,
    list_runs,
    read_losses,
    read_model_record,
    save_predictions,
    scored_run,
)
from mdata.scoring.evaluation import Evaluation, Spread
from mdata.scoring.report import write_report
from mdata.scoring.resampling import MIN_FAMILIES
from mdata.scoring.scores import Row, Scorer
from mdata.scoring.sizing import size_errors
from mdata.scoring.tables import tables

SEVERITIES = (0.25, 0.5, 0.75, 1.0)
_MAX_GROUPS = 50


def evaluate(
    repository: Repository,
    run: str | None,
    *,
    predictions: str | Path | None = None,
    fold: int | None = None,
    split: str | None = None,
    name: str | None = None,
    by: Sequence[str] = (),
    under: Sequence[str] = (),
    false_alarms: float | None = None,
) -> Evaluation:
    if (run, predictions).count(None) == 0 or (predictions is None and (fold, split, name) != (None,) * 3):
        raise UsageError("Name a run, or give --predictions; --fold, --split and --name go with the latter.")
    dataset = repository.read()
    if predictions is None:
        chosen = scored_run(repository.root, run)
    else:
        from mdata.experiments.external import adopt

        chosen = adopt(Path(predictions).expanduser(), repository.root, dataset, fold, split, name)
    evaluation, scorer = RunEvaluator(repository.root, chosen, dataset, repository.reporter).evaluate(
        by, under, false_alarms
    )
    store_outcomes(repository, chosen, dataset, scorer)
    return evaluation


class RunEvaluator:
    """One run, with the images of its splits that are still labelled."""

    def __init__(self, root: Path, run: Run, dataset: Dataset, reporter: Reporter) -> None:
        self.root, self.run, self.dataset, self.reporter = root, run, dataset, reporter
        self.folder = run.folder(root)
        self.fold_of = {id_: fold for fold, split in enumerate(run.splits) for id_ in split.test_ids}
        self.samples = [sample for sample in dataset.labelled_originals if sample.id in self.fold_of]
        if not self.samples:
            raise MdataError(f"None of the images that {run.name} was scored on is in the project any more.")

    def scorer(self, predictions: Mapping[str, Objects], false_alarms_per_image: float | None = None) -> Scorer:
        changes = self.run.class_changes(self.dataset)
        per_image = [renamed(predictions.get(sample.id, NO_OBJECTS), changes) for sample in self.samples]
        folds = np.unique([self.fold_of[sample.id] for sample in self.samples], return_inverse=True)[1]
        return Scorer(self.samples, per_image, list(self.dataset.classes), folds, false_alarms_per_image)

    def predictions_under(self, effect: str, severity: float) -> dict[str, Objects]:
        """Made once, and kept in the run's folder."""
        check_effects([effect], "--under")
        if self.run.model == EXTERNAL:
            raise MdataError(f"--under needs the model, and {self.run.name} is only its predictions.")
        condition = f"{effect}-{severity:g}"
        known = self.run.predictions(self.root, condition)
        for fold, split in enumerate(self.run.splits):
            held_out = [sample for sample in self.samples if self.fold_of[sample.id] == fold]
            if any(sample.id not in known for sample in held_out):
                from mdata.models.conditions import predict_under

                predicted = predict_under(self.folder / split.name, held_out, effect, severity, self.reporter)
                save_predictions(self.folder / split.name, predicted, condition)
                known |= predicted
        return known

    def evaluate(
        self, by: Sequence[str], under: Sequence[str], false_alarms_per_image: float | None
    ) -> tuple[Evaluation, Scorer]:
        if false_alarms_per_image is not None and not 0 <= false_alarms_per_image < math.inf:
            raise UsageError("--false-alarms must be 0 or more.")
        predictions = self.run.predictions(self.root)
        scorer = self.scorer(predictions, false_alarms_per_image)
        fold_numbers = np.array([self.fold_of[sample.id] for sample in self.samples])
        folds = scorer.by_images({split.name: fold_numbers == fold for fold, split in enumerate(self.run.splits)})
        trained = [] if self.run.model == EXTERNAL else [self.folder / split.name for split in self.run.splits]
        covered = sum(sample.id in predictions for sample in self.samples)
        evaluation = Evaluation(
            run=self.run.name,
            model=self.run.model,
            images=len(self.samples),
            covered=covered,
            box=scorer.overall("box"),
            mask=scorer.overall("mask"),
            operating_point=scorer.operating_point(),
            classes=scorer.by_class(),
            folds=folds,
            over_folds=Spread.of([row.mask or row.box for row in folds]),
            sizes=scorer.by_size(),
            size_errors=size_errors(self.samples, scorer.sure, scorer.classes) if "mask" in scorer.kinds else [],
            groups=scorer.by_images(self._groups(by)),
            simulated={effect: self._simulated(scorer, effect) for effect in under},
            seconds_per_image=float(np.mean([read_model_record(f).seconds_per_image for f in trained]))
            if trained
            else None,
            left_out=sum(split.left_out for split in self.run.splits),
            allow_leaks=any(split.allows_leaks for split in self.run.splits),
            stale=self.run.is_stale(self.dataset),
            notes=self._notes(covered),
            report=self.folder / "report.html",
        )
        self._save(evaluation, scorer, trained, false_alarms_per_image)
        return evaluation, scorer

    def _simulated(self, clean: Scorer, effect: str) -> dict[float, Row]:
        scorers = {0.0: clean} | {
            severity: self.scorer(self.predictions_under(effect, severity)) for severity in SEVERITIES
        }
        return {severity: scorer.as_one_row(effect, clean.thresholds) for severity, scorer in scorers.items()}

    def _groups(self, by: Sequence[str]) -> dict[str, Flags]:
        tags = sorted({tag for sample in self.samples for tag in sample.tags})[:_MAX_GROUPS]
        groups = {f"tag {tag}": np.array([tag in sample.tags for sample in self.samples]) for tag in tags}
        groups = {name: images for name, images in groups.items() if not images.all()}
        for key in by:
            read = key_reader(self.dataset, key)
            values = np.array(["none" if (value := read(sample)) is None else str(value) for sample in self.samples])
            if len(distinct := set(values.tolist())) > _MAX_GROUPS:
                raise MdataError(f"{key!r} has {len(distinct)} values, and --by takes at most {_MAX_GROUPS}.")
            groups |= {f"{key} {value}": values == value for value in sorted(distinct, key=sort_key)}
        return groups

    def _notes(self, covered: int) -> list[str]:
        notes = []
        if self.run.model == EXTERNAL:
            rest = " The others count as having no detections." if covered < len(self.samples) else ""
            notes.append(f"The predictions cover {covered:,} of the {len(self.samples):,} scored images.{rest}")
            notes.append(
                "mdata cannot tell what this detector trained on. `mdata export --fold N` gives sets that do not leak."
            )
        if gone := len(self.fold_of) - len(self.samples):
            notes.append(f"Images of the run that are no longer in the project, or no longer labelled: {gone:,}.")
        if not all(sample.family for sample in self.samples):
            notes.append("There is no interval, as the families are not known yet. `mdata kfold` finds them.")
        elif len({sample.family for sample in self.samples}) < MIN_FAMILIES:
            notes.append(f"There is no interval, as the scored images form fewer than {MIN_FAMILIES} families.")
        return notes

    def _save(self, evaluation: Evaluation, scorer: Scorer, trained: Sequence[Path], budget: float | None) -> None:
        run = self.run
        facts = {
            "model": f"{run.model} ({run.size})" if trained else run.model,
            "budget" if trained else "from": run.budget,
            **({"options": run.options} if run.options else {}),
            "started": run.started[:19].replace("T", " "),
            "scored": f"{datetime.now():%Y-%m-%d %H:%M:%S}, against the labels of that moment",
            "snapshot": run.snapshot,
            "seed": str(run.seed),
            "versions": ", ".join(f"{package} {version}" for package, version in run.versions.items()),
        }
        facts = facts if trained else {name: text for name, text in facts.items() if name not in ("snapshot", "seed")}
        write_report(evaluation, scorer, {folder.name: read_losses(folder) for folder in trained}, facts)
        for old in (self.folder / "tables").glob("*.csv"):
            old.unlink()
        for name, table in tables(evaluation).items():
            write_atomically(self.folder / "tables" / f"{name.replace(' ', '-')}.csv", table.csv())
        run.save_score(
            self.root, SavedScore(run.labels_digest(self.dataset), evaluation.operating_point.threshold, budget)
        )


def shown_runs(root: Path, name: str | None, dataset: Dataset) -> list[Run]:
    """Those with scored images that are still labelled: the named one first, then from the latest back."""
    labelled = {sample.id for sample in dataset.labelled_originals}
    runs = [run for run in list_runs(root) if run.finished and not labelled.isdisjoint(run.splits[0].test_ids)]
    return [*([scored_run(root, name)] if name else []), *(run for run in reversed(runs) if run.name != name)]


def saved_scorer(root: Path, run: Run, dataset: Dataset) -> Scorer:
    """By the rule that the run was last scored by."""
    budget = score.false_alarms_per_image if (score := run.saved_score(root)) else None
    return RunEvaluator(root, run, dataset, SILENT).scorer(run.predictions(root), budget)
