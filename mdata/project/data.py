"""Bringing data in and out, expanding it and splitting it."""

import shutil
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from mdata.converters.reading import DEFAULT_ENCODING, ReadOptions
from mdata.core.collector import collector_paused
from mdata.core.errors import UsageError
from mdata.core.folding import Folding
from mdata.project.base import ProjectBase, totals
from mdata.runs import list_runs
from mdata.workflow import classes as class_changes
from mdata.workflow import results
from mdata.workflow.project_file import ProjectFile
from mdata.workflow.settling import remake_missing_copies
from mdata.workflow.statistics import count, describe_folds, statistics

if TYPE_CHECKING:
    from mdata.augment.recipe import Severity
    from mdata.curate.finding import Finding

    Effects = Iterable[str] | Mapping[str, Severity | None]


class Data(ProjectBase):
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
        return results.Imported(**totals(change.dataset), **outcomes, problems=merger.problems, notes=merger.notes)

    @collector_paused()
    def export(
        self, format: str, out: str | Path, *, fold: int | None = None, link: bool = False, boxes: bool = False
    ) -> results.Exported:
        """Write the project, or one fold's train and val sets. `link` links the images; `boxes` drops outlines."""
        from mdata.workflow.exporting import export

        if fold is None:
            dataset, split = self.dataset(), None
        else:
            from mdata.curate.splits import fold_splits

            dataset, _ = self._with_families(folds=True)
            (split,) = fold_splits(dataset, fold)
        remake_missing_copies(dataset, self.reporter)
        return export(
            dataset, format, Path(out).expanduser().resolve(), split, link=link, boxes=boxes, reporter=self.reporter
        )

    @collector_paused()
    def stats(self) -> results.Stats:
        """Images, objects and sizes for each class, split and fold."""
        dataset = self.dataset()
        runs = {run.name: run.state(self.root, dataset) for run in list_runs(self.root)}
        return statistics(dataset, ProjectFile.read(self.root).dataset, runs)

    def rename_class(self, old: str, new: str) -> results.Counts:
        """Like merging and dropping, this is remembered and applied to later imports."""
        changes = class_changes.merging([old], new)
        return self._change_classes(f"classes rename {old} {new}", changes, must_be_new=new)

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
        return results.Augmented(**totals(change.dataset), added=len(made), hidden=newly_hidden(made, dataset))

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
        return results.Augmented(**totals(change.dataset), removed=len(before) - len(change.dataset.samples))

    @collector_paused()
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

    @collector_paused()
    def audit(self) -> list["Finding"]:
        """Look for what would spoil a score, and save each finding as a view in the App."""
        from mdata.curate.audit import audit
        from mdata.curate.likeness import open_likeness
        from mdata.models.sizing import input_side_px
        from mdata.store.views import View, replace_views

        dataset = self.dataset()
        originals = [sample for sample in dataset.samples if sample.is_original]
        with open_likeness(originals, self._work / "cache", self.reporter) as likeness:
            findings = audit(dataset, likeness, input_side_px(originals))
        with self._repository.store() as stored:
            replace_views(stored, "audit", [View(f.kind, f"{f.message} {f.cure}", f.sample_ids) for f in findings])
        return findings

    @collector_paused()
    def _change_classes(self, event: str, changes: class_changes.ClassChanges, must_be_new: str = "") -> results.Counts:
        with self._repository.change(event) as change:
            class_changes.refuse_taken(change.dataset, must_be_new)
            change.dataset = class_changes.change_classes(change.dataset, changes)
        return count(change.dataset.samples, change.dataset.classes)
