"""Scores a run against the labels as they are now, and writes its report."""

import math
import shutil
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path

import numpy as np

from mdata.augment.effects import check_effects
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError, UsageError
from mdata.core.files import replace_tables
from mdata.core.objects import NO_OBJECTS, Flags, Objects
from mdata.core.progress import SILENT, Reporter
from mdata.curate.keys import key_reader, sort_key
from mdata.editing.choosing import Choice
from mdata.experiments.outcomes import store_outcomes
from mdata.history.repository import Repository
from mdata.pages.language import choose_language, tr
from mdata.runs import (
    EXTERNAL,
    ModelRecord,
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
from mdata.scoring.scores import AveragePrecision, Row, Scorer
from mdata.scoring.sizing import size_errors
from mdata.scoring.tables import tables

SEVERITIES = (0.25, 0.5, 0.75, 1.0)
_MAX_GROUPS = 50
_CUT_CONFIDENCE = 0.15  # a detector's whole output has lower ones
_FEW_STEPS, _GOOD_AP50 = 200, 0.9


def evaluate(
    repository: Repository,
    run: str | None,
    *,
    on: Choice | None = None,
    predictions: str | Path | None = None,
    fold: int | None = None,
    split: str | None = None,
    name: str | None = None,
    by: Sequence[str] = (),
    under: Sequence[str] = (),
    false_alarms: float | None = None,
    best_f1: bool = False,
    lang: str | None = None,
) -> Evaluation:
    makes_run = predictions is not None or on is not None
    if (run, on) != (None, None) if predictions is not None else (fold, split) != (None, None):
        raise UsageError(
            "Name a run, perhaps with --on, or give --predictions; --fold and --split go with --predictions."
        )
    if name is not None and not makes_run:
        raise UsageError("--name is for the new run that --on or --predictions makes.")
    if false_alarms is not None and (best_f1 or not 0 <= false_alarms < math.inf):
        raise UsageError("Give --best-f1, or --false-alarms of 0 or more.")
    check_effects(under, "--under")
    language = choose_language(lang)
    if on is not None:
        from mdata.experiments.rescoring import run_on

        chosen, dataset = run_on(repository, run, on, name)
    elif predictions is None:
        dataset, chosen = repository.read(), scored_run(repository.root, run)
    else:
        from mdata.experiments.external import adopt

        chosen, dataset = adopt(Path(predictions).expanduser(), repository, fold, split, name)
    if false_alarms is None and not best_f1:
        false_alarms = _saved_budget(repository.root, chosen)
    try:
        evaluator = RunEvaluator(repository.root, chosen, dataset, repository.reporter)
        evaluation, scorer = evaluator.evaluate(by, under, false_alarms, language)
    except BaseException:
        if makes_run:  # the run that was just made would block its name
            shutil.rmtree(chosen.folder(repository.root))
        raise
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
        per_image = [predictions.get(sample.id, NO_OBJECTS).renamed(changes) for sample in self.samples]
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

                predicted = predict_under(
                    self.run.model_folder(self.root, split), held_out, effect, severity, self.reporter
                )
                save_predictions(self.folder / split.name, predicted, condition)
                known |= predicted
        return known

    def evaluate(
        self, by: Sequence[str], under: Sequence[str], false_alarms_per_image: float | None, lang: str
    ) -> tuple[Evaluation, Scorer]:
        predictions = self.run.predictions(self.root)
        scorer = self.scorer(predictions, false_alarms_per_image)
        fold_numbers = np.array([self.fold_of[sample.id] for sample in self.samples])
        folds = scorer.by_images({split.name: fold_numbers == fold for fold, split in enumerate(self.run.splits)})
        trained = [self.folder / split.name for split in self.run.splits] if self.run.has_model else []
        covered = sum(sample.id in predictions for sample in self.samples)
        scores = {kind: scorer.overall(kind) for kind in scorer.matches}
        records = [read_model_record(folder) for folder in trained]
        evaluation = Evaluation(
            run=self.run.name,
            model=self.run.model,
            release=self.run.release or None,
            images=len(self.samples),
            covered=covered,
            box=scores["box"],
            mask=scores.get("mask"),
            overall=scores[scorer.main_kind],
            judged_by=scorer.main_kind,
            operating_point=scorer.operating_point(),
            classes=scorer.by_class(),
            folds=folds,
            over_folds=Spread.of([row.overall for row in folds]),
            sizes=scorer.by_size(),
            size_errors=size_errors(self.samples, scorer.confident, scorer.classes) if "mask" in scorer.kinds else [],
            groups=scorer.by_images(self._groups(by)),
            simulated={effect: self._simulated(scorer, effect) for effect in under},
            seconds_per_image=float(np.mean([record.seconds_per_image for record in records])) if trained else None,
            left_out=sum(split.left_out for split in self.run.splits),
            allow_leaks=any(split.allows_leaks for split in self.run.splits),
            stale=self.run.is_stale(self.dataset),
            notes=[*self._notes(scorer, covered), *_training_notes(records, scores[scorer.main_kind])],
            report=self.folder / "report.html",
        )
        self._save(evaluation, scorer, trained, lang)
        return evaluation, scorer

    def _simulated(self, clean: Scorer, effect: str) -> dict[float, Row]:
        scorers = {0.0: clean} | {
            severity: self.scorer(self.predictions_under(effect, severity)) for severity in SEVERITIES
        }
        return {severity: scorer.as_one_row(effect, clean.thresholds) for severity, scorer in scorers.items()}

    def _groups(self, by: Sequence[str]) -> dict[str, Flags]:
        tags = sorted({tag for sample in self.samples for tag in sample.tags})[:_MAX_GROUPS]
        groups: dict[str, Flags] = {
            tr("tag {tag}", tag=tag): np.array([tag in sample.tags for sample in self.samples]) for tag in tags
        }
        groups = {name: images for name, images in groups.items() if not images.all()}
        for key in by:
            read = key_reader(self.dataset, key)
            values = np.array(["none" if (value := read(sample)) is None else str(value) for sample in self.samples])
            if len(distinct := set(values.tolist())) > _MAX_GROUPS:
                raise MdataError(f"{key!r} has {len(distinct)} values, and --by takes at most {_MAX_GROUPS}.")
            groups |= {f"{key} {value}": values == value for value in sorted(distinct, key=sort_key)}
        return groups

    def _notes(self, scorer: Scorer, covered: int) -> list[str]:
        notes: list[str] = []
        scored = len(self.samples)
        if self.run.model == EXTERNAL:
            notes.append(
                tr("The predictions cover {covered:,} of the {scored:,} scored images.", covered=covered, scored=scored)
            )
            if covered < scored:
                notes.append(tr("The others count as having no detections."))
            if not self.run.source:
                notes.append(
                    tr(
                        "mdata cannot tell what this detector trained on. "
                        "`mdata export --fold N` gives sets that do not leak."
                    )
                )
            lowest = min((objects.scores.min() for objects in scorer.predictions if len(objects)), default=0)
            if lowest > _CUT_CONFIDENCE:
                notes.append(
                    tr(
                        "No confidence is below {lowest:.2f}. If the predictions were cut at a threshold, AP is too "
                        "low: predict again with a threshold of 0.02.",
                        lowest=float(lowest),
                    )
                )
        if self.run.unscored:
            notes.append(
                tr(
                    "Chosen images that are left out, as the model saw them or their near-duplicates: {count:,}.",
                    count=self.run.unscored,
                )
            )
        if gone := len(self.fold_of) - scored:
            notes.append(
                tr("Images of the run that are no longer in the project, or no longer labelled: {gone:,}.", gone=gone)
            )
        if not all(sample.family for sample in self.samples):
            notes.append(tr("There is no interval, as the families are not known yet. `mdata kfold` finds them."))
        elif len({sample.family for sample in self.samples}) < MIN_FAMILIES:
            notes.append(
                tr("There is no interval, as the scored images form fewer than {least} families.", least=MIN_FAMILIES)
            )
        return notes

    def _facts(self) -> dict[str, str]:
        run = self.run
        facts: dict[str, str] = {tr("model"): run.model, tr("from"): run.budget}
        if run.model != EXTERNAL:
            facts = {
                tr("model"): f"{run.model} ({run.size})",
                tr("from"): run.source,
                tr("budget"): run.budget,
                tr("options"): run.options,
                tr("release"): run.release,
                tr("snapshot"): run.snapshot,
                tr("seed"): str(run.seed),
            }
        facts[tr("started")] = run.started[:19].replace("T", " ")
        facts[tr("scored")] = tr(
            "{time}, against the labels of that moment", time=f"{datetime.now():%Y-%m-%d %H:%M:%S}"
        )
        facts[tr("versions")] = ", ".join(f"{package} {version}" for package, version in run.versions.items())
        return {name: text for name, text in facts.items() if text}

    def _save(self, evaluation: Evaluation, scorer: Scorer, trained: Sequence[Path], lang: str) -> None:
        point = evaluation.operating_point
        score = SavedScore(self.run.labels_digest(self.dataset), point.threshold, point.false_alarm_budget)
        self.run.save_score(self.root, score)
        losses = {folder.name: [sum(terms.values()) for terms in read_losses(folder)] for folder in trained}
        write_report(evaluation, scorer, losses, self._facts(), lang)
        files = {name.replace(" ", "-"): table.csv() for name, table in tables(evaluation).items()}
        replace_tables(self.folder / "tables", files, self.reporter)


def _training_notes(records: Sequence[ModelRecord], score: AveragePrecision | None) -> Iterator[str]:
    steps = min((record.steps for record in records), default=_FEW_STEPS)
    if steps < _FEW_STEPS and score and score.ap50 < _GOOD_AP50:
        yield tr(
            "The training was short (steps: {steps}), so the score may be too low. Give more --minutes or --steps.",
            steps=steps,
        )
    if any(record.shared_steps for record in records):
        yield tr("To save time, the folds shared their first steps. Nothing leaks, but their scores are more alike.")


def shown_runs(root: Path, name: str | None, dataset: Dataset) -> list[Run]:
    """Those with scored images that are still labelled: the named one first, then from the latest back."""
    labelled = {sample.id for sample in dataset.labelled_originals}
    runs = [run for run in list_runs(root) if run.finished and not labelled.isdisjoint(run.splits[0].test_ids)]
    return [*([scored_run(root, name)] if name else []), *(run for run in reversed(runs) if run.name != name)]


def saved_scorer(root: Path, run: Run, dataset: Dataset) -> Scorer:
    """By the rule that the run was last scored by."""
    return RunEvaluator(root, run, dataset, SILENT).scorer(run.predictions(root), _saved_budget(root, run))


def _saved_budget(root: Path, run: Run) -> float | None:
    score = run.saved_score(root)
    return score.false_alarms_per_image if score else None
