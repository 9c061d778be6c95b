"""The Python API. Each command of the command line is one call here.

Methods import what only they need, so that a quick command does not wait for torch or scipy.
"""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from mdata.converters.reading import DEFAULT_ENCODING, ReadOptions
from mdata.core.collector import collector_paused
from mdata.core.dataset import Dataset
from mdata.core.errors import UsageError
from mdata.core.files import WORK_FOLDER
from mdata.core.folding import Folding
from mdata.core.progress import SILENT, Reporter
from mdata.runs import Run, field_suffix, list_runs, scored_run
from mdata.snapshot import Snapshot
from mdata.workflow import classes as class_changes
from mdata.workflow import results
from mdata.workflow.history import History, State
from mdata.workflow.project_file import ProjectFile, find_root
from mdata.workflow.repository import Repository
from mdata.workflow.settling import remake_missing_copies
from mdata.workflow.statistics import count, describe_folds, statistics

if TYPE_CHECKING:
    from mdata.augment.recipe import Severity
    from mdata.curate.audit import Finding
    from mdata.scoring.evaluation import Evaluation
    from mdata.scoring.scores import Scorer

    Effects = Iterable[str] | Mapping[str, Severity | None]


class Project:
    """The project at or above `folder`; if there is none, the first import makes one in `folder`.

    Mistakes raise `mdata.MdataError`. Pass a `Reporter` to hear of progress.
    """

    def __init__(self, folder: str | Path = ".", reporter: Reporter = SILENT) -> None:
        self.root = find_root(Path(folder)) or Path(folder).resolve()
        self.reporter = reporter
        self._work = self.root / WORK_FOLDER
        self._repository = Repository(self.root, reporter)

    @property
    def dataset_name(self) -> str:
        """What to give `fiftyone.load_dataset`."""
        with self._repository.opened():
            return ProjectFile.read(self.root).dataset

    def dataset(self) -> Dataset:
        """The images and labels as they are now, edits in the App included."""
        return self._repository.read()

    @collector_paused()
    def import_(
        self,
        format: str,
        path: str | Path,
        *,
        encoding: str = DEFAULT_ENCODING,
        prefer: Literal["file", "store"] | None = None,
        strip_numbers: bool = False,
        missing_labels: Literal["empty", "unlabelled"] | None = None,
        frames_per_second: float = 1.0,
        keep_still_frames: bool = False,
    ) -> results.Imported:
        """Add what is at `path`. Files that cannot be read are left out, and listed in the result's `problems`."""
        from mdata.converters.formats import FORMATS, read
        from mdata.workflow.importing import Merger

        options = ReadOptions(
            self._work, encoding, strip_numbers, missing_labels, frames_per_second, keep_still_frames, self.reporter
        )
        reading = read(format, Path(path).expanduser(), options)
        self._repository.create()
        with self._repository.change(f"import {format} {path}") as change:
            merger = Merger(change.dataset, FORMATS[format].suffixes, encoding, prefer)
            change.dataset = merger.merge(reading, Path(path).expanduser().resolve())
        outcomes: dict[str, Any] = {outcome: merger.outcomes[outcome] for outcome in ("added", "updated", "unchanged")}
        return results.Imported(**_totals(change.dataset), **outcomes, problems=merger.problems, notes=merger.notes)

    @collector_paused()
    def export(
        self, format: str, out: str | Path, *, fold: int | None = None, link: bool = False, boxes: bool = False
    ) -> results.Exported:
        """Write the project, or one fold's train and val sets. `link` links the images; `boxes` drops outlines."""
        from mdata.curate.splits import fold_splits
        from mdata.workflow.exporting import export

        dataset = self.dataset() if fold is None else self._with_families(folds=True)[0]
        split = None if fold is None else fold_splits(dataset, fold)[0]
        remake_missing_copies(dataset, self.reporter)
        return export(
            dataset, format, Path(out).expanduser().resolve(), split, link=link, boxes=boxes, reporter=self.reporter
        )

    def stats(self) -> results.Stats:
        """Images, objects and sizes for each class, split and fold."""
        dataset = self.dataset()
        runs = {run.name: run.state(self.root, dataset) for run in list_runs(self.root)}
        return statistics(dataset, ProjectFile.read(self.root).dataset, runs)

    def rename_class(self, old: str, new: str) -> results.Counts:
        """Like merging and dropping, this is remembered and applied to later imports."""
        class_changes.refuse_taken(self.dataset(), new)
        return self._change_classes(f"classes rename {old} {new}", class_changes.merging([old], new))

    def merge_classes(self, names: Sequence[str], into: str) -> results.Counts:
        return self._change_classes(
            f"classes merge {' '.join(names)} --into {into}", class_changes.merging(names, into)
        )

    def drop_classes(self, names: Sequence[str]) -> results.Counts:
        """Remove the classes and their objects, which then count as background."""
        return self._change_classes(f"classes drop {' '.join(names)}", dict.fromkeys(names))

    def augment(
        self,
        effects: "Effects" = (),
        *,
        preset: str | None = None,
        copies: int = 1,
        seed: int = 0,
        classes: Sequence[str] = (),
        tags: Sequence[str] = (),
        workers: int | None = None,
    ) -> results.Augmented:
        """Store `copies` copies of each labelled original, each under all the effects.

        `effects` is names, or names with a severity or a range of them: `{"dust": (0.3, 0.9), "mirror": None}`.
        """
        from mdata.augment.recipe import make_recipe
        from mdata.workflow.augmenting import new_copies, newly_hidden, select

        if not (recipe := make_recipe(effects, preset)) or copies < 1:
            raise UsageError("Name an effect, such as --dust, or a --preset; and ask for 1 or more --copies.")
        with self._repository.change(f"augment {' '.join(f'--{name}' for name in recipe)} --copies {copies}") as change:
            dataset = change.dataset
            sources = select(dataset.labelled_originals, dataset, classes, tags)
            made = new_copies(dataset, sources, recipe, copies, seed, self._work / "copies", self.reporter, workers)
            change.dataset = dataset.updated(made)
        return results.Augmented(**_totals(change.dataset), added=len(made), hidden=newly_hidden(made, dataset))

    def preview(
        self,
        effects: "Effects" = (),
        *,
        preset: str | None = None,
        seed: int = 0,
        classes: Sequence[str] = (),
        tags: Sequence[str] = (),
    ) -> Path:
        """Write a contact sheet of the effects, or of all of them, and return its path. Stores nothing."""
        from mdata.augment.preview import contact_sheet
        from mdata.augment.recipe import make_recipe
        from mdata.core.images import save_image
        from mdata.workflow.augmenting import select

        dataset, sheet = self.dataset(), self._work / "preview.jpg"
        originals = dataset.labelled_originals or dataset.samples
        save_image(
            sheet,
            contact_sheet(
                select(originals, dataset, classes, tags), list(dataset.classes), make_recipe(effects, preset), seed
            ),
        )
        return sheet

    def clear_copies(self) -> results.Augmented:
        """Remove every augmented copy and its image. `restore` makes them again."""
        with self._repository.change("augment --clear") as change:
            before = change.dataset.samples
            change.dataset = replace(change.dataset, samples=tuple(sample for sample in before if sample.is_original))
        shutil.rmtree(self._work / "copies", ignore_errors=True)
        return results.Augmented(**_totals(change.dataset), removed=len(before) - len(change.dataset.samples))

    def kfold(
        self,
        k: int = 10,
        *,
        seed: int = 0,
        group_by: str | None = None,
        leave_one_out: bool = False,
        order_by: str | None = None,
        allow_leaks: bool = False,
    ) -> results.Folded:
        """Find the families anew and deal them to `k` folds."""
        from mdata.curate.folds import class_share_error, deal_afresh, explain_balance

        folding = Folding(k, seed, group_by, leave_one_out, order_by, allow_leaks)
        with self._repository.change("kfold") as change:
            change.dataset = deal_afresh(change.dataset, folding, self._work / "cache", self.reporter)
            change.event = f"kfold --k {(change.dataset.folding or folding).k}"
        dataset = change.dataset
        sizes, folds = Counter(sample.family for sample in dataset.labelled_originals), describe_folds(dataset)
        return results.Folded(
            len(folds),
            len(sizes),
            max(sizes.values()),
            folds,
            class_share_error(dataset),
            allow_leaks,
            explain_balance(dataset),
        )

    def audit(self) -> list["Finding"]:
        """Look for what would spoil a score, and save each finding as a view in the App."""
        from mdata.curate.audit import audit
        from mdata.curate.likeness import open_likeness
        from mdata.models.config import input_side_px
        from mdata.store.views import View, replace_views

        dataset = self.dataset()
        originals = [sample for sample in dataset.samples if sample.is_original]
        with open_likeness(originals, self._work / "cache", self.reporter) as likeness:
            findings = audit(dataset, likeness, input_side_px(originals))
        with self._repository.opened() as link:
            replace_views(link.stored, "audit", [View(f.kind, f"{f.message} {f.cure}", f.sample_ids) for f in findings])
        return findings

    def train(
        self,
        *,
        model: str | None = None,
        fold: int | None = None,
        holdout: str | None = None,
        final: bool = False,
        minutes: float | None = None,
        steps: int | None = None,
        epochs: int | None = None,
        name: str | None = None,
        seed: int = 0,
        copies: bool = True,
        augment: Sequence[str] = (),
        allow_leaks: bool = False,
    ) -> "Evaluation | results.FinalRun":
        """Train and evaluate a model for every fold, one fold or a held-out tag; or (`final`) train on everything.

        `minutes` is for the whole call; `steps` and `epochs` are for each model. `copies` says whether the stored
        copies train, and `augment` names effects to apply on the fly.
        """
        from mdata.curate import splits

        if (fold is not None) + (holdout is not None) + final > 1 or (allow_leaks and holdout is None):
            raise UsageError(
                "Give at most one of --fold, --holdout and --final. --allow-leaks goes with --holdout or kfold."
            )
        dataset, snapshot = self._with_families(folds=holdout is None and not final)
        if holdout is not None:
            chosen = [splits.holdout_split(dataset, holdout, allow_leaks)]
        else:
            chosen = [splits.final_split(dataset)] if final else splits.fold_splits(dataset, fold)
        from mdata.workflow.training import Request, train

        remake_missing_copies(dataset, self.reporter)
        chosen = chosen if copies else [splits.without_copies(dataset, split) for split in chosen]
        run = train(snapshot, chosen, Request(model, minutes, steps, epochs, name, seed, tuple(augment)), self.reporter)
        return results.FinalRun(run.name, run.model, run.folder(self.root)) if final else self.evaluate(run.name)

    def evaluate(
        self,
        run: str | None = None,
        *,
        predictions: str | Path | None = None,
        fold: int | None = None,
        split: str | None = None,
        name: str | None = None,
        by: Sequence[str] = (),
        under: Sequence[str] = (),
        false_alarms: float | None = None,
    ) -> "Evaluation":
        """Score a run, by default the latest, against the labels as they are now, and write its report.

        `predictions` is another detector's output, which becomes a run; `fold`, `split` and `name` go with it.
        `by` names fields to break the score down by, `under` effects to simulate, and `false_alarms` a budget for
        each image that sets the threshold in the place of the best F1.
        """
        from mdata.workflow.evaluating import Scoring
        from mdata.workflow.external import adopt

        if (run, predictions).count(None) == 0 or (predictions is None and (fold, split, name) != (None,) * 3):
            raise UsageError("Name a run, or give --predictions; --fold, --split and --name go with the latter.")
        dataset = self.dataset()
        if predictions is None:
            chosen = scored_run(self.root, run)
        else:
            chosen = adopt(Path(predictions).expanduser(), self.root, dataset, fold, split, name)
        evaluation, scorer = Scoring(self.root, chosen, dataset, self.reporter).evaluate(by, under, false_alarms)
        self._store_outcomes(chosen, dataset, scorer)
        return evaluation

    def compare(self, *runs: str, under: Sequence[str] = ()) -> results.Compared:
        """Each later run against the first, on the same images."""
        from mdata.workflow.comparing import compare
        from mdata.workflow.evaluating import Scoring

        if len(runs) < 2:
            raise UsageError("Name two runs or more. `mdata stats` lists them.")
        chosen, (dataset, _) = [scored_run(self.root, name) for name in runs], self._with_families(folds=False)
        return compare([Scoring(self.root, run, dataset, self.reporter) for run in chosen], under)

    @contextmanager
    def app(self, run: str | None = None, *, port: int | None = None) -> Iterator[str]:
        """Serve the FiftyOne App within a `with` block, showing a run's predictions. Yields its address."""
        from mdata.scoring.outcomes import UNSURE
        from mdata.store.app import serve
        from mdata.workflow.evaluating import latest_scorer

        dataset, field = self.record(), None
        remake_missing_copies(dataset, self.reporter)
        if shown := latest_scorer(self.root, run, dataset):
            field = self._store_outcomes(shown[0], dataset, shown[1])  # labels may have changed, or the store be new
        try:
            with serve(self.dataset_name, field, UNSURE, port) as address:
                yield address
        finally:
            self.record()

    def record(self) -> Dataset:
        """Add the present to the history, if edits have changed it. Every changing method does this first."""
        return self._repository.record()

    def history(self) -> list[State]:
        """Every state that the project has been in, oldest first."""
        self.record()
        return History(self.root).states

    def restore(self, state: int | None = None) -> results.Restored:
        """Return to a state of the history; by default, to just before the last command that changed something."""
        with self._repository.change("restore") as change:
            history, present = History(self.root), change.dataset
            chosen = history.state(state)
            change.event = f"restore {chosen.id}"
            change.dataset = replace(
                Snapshot(self.root, chosen.snapshot).load(),
                last_image_number=present.last_image_number,  # an id that was exported never means another image
                last_class_number=present.last_class_number,
            )
        remake_missing_copies(change.dataset, self.reporter)
        undone = [later.event for later in history.states[chosen.id + 1 :]]
        return results.Restored(
            **_totals(change.dataset), state=chosen.id, undone=undone, previous_state=history.states[-1].id
        )

    def relink(self, old: str | Path, new: str | Path) -> results.Relinked:
        """Look below the folder `new` for the images that were below `old`."""
        from mdata.workflow.relinking import relink

        with self._repository.change(f"relink {old} {new}") as change:
            change.dataset, found = relink(
                change.dataset, Path(old).expanduser().resolve(), Path(new).expanduser().resolve()
            )
        remake_missing_copies(change.dataset, self.reporter)
        return results.Relinked(found, sum(not sample.path.exists() for sample in change.dataset.samples))

    def _change_classes(self, event: str, changes: class_changes.ClassChanges) -> results.Counts:
        with self._repository.change(event) as change:
            change.dataset = class_changes.change_classes(change.dataset, changes)
        return count(change.dataset.samples, change.dataset.classes)

    def _with_families(self, *, folds: bool) -> tuple[Dataset, Snapshot]:
        from mdata.curate.folds import join
        from mdata.curate.splits import require_folding

        with self._repository.change("new images get their families and folds", by_command=False) as change:
            if folds:
                require_folding(change.dataset)
            change.dataset = join(change.dataset, self._work / "cache", self.reporter)
        return change.dataset, change.snapshot

    def _store_outcomes(self, run: Run, dataset: Dataset, scorer: "Scorer") -> str:
        """Returns the field of the predictions."""
        from mdata.workflow.evaluating import marked

        fields = [f"{kind}_{field_suffix(run.name)}" for kind in ("predictions", "missed")]
        with self._repository.opened() as link:
            link.stored.write_run_fields(run.name, dataset.by_id, dict(zip(fields, marked(scorer), strict=True)))
        return fields[0]


def _totals(dataset: Dataset) -> dict[str, Any]:
    return vars(count(dataset.samples, dataset.classes))
