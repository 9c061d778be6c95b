"""Chooses the originals that `augment` copies, and adds the copies that are not there yet."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mdata.augment.copies import Planner, check_disk, is_untouched, make_copies, plan_copy, plan_pipeline_copy
from mdata.augment.recipe import Recipe
from mdata.core.counts import Counts, totals
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError, UsageError
from mdata.core.images import save_image
from mdata.core.progress import Reporter
from mdata.core.sample import Sample
from mdata.curate.sides import has_held_out
from mdata.editing.choosing import Choice, without_missing
from mdata.editing.classes import require_classes
from mdata.editing.pasting import Pairing
from mdata.history.repository import Repository

MAX_COPIES = 1_000_000  # in one command, which holds them all in memory
_MANY_COPIES = 2_000  # planning these takes seconds, with a pipeline


@dataclass(frozen=True)
class Augmented(Counts):
    added: int = 0
    removed: int = 0
    hidden: int = 0  # objects of the new copies that became ignore regions
    notes: list[str] = field(default_factory=list)


def augment(
    repository: Repository,
    recipe: Recipe,
    *,
    copies: int | None,
    seed: int,
    choice: Choice,
    workers: int | None,
    pipeline: str | Path | None = None,
    paste: Sequence[str] = (),
) -> Augmented:
    if not recipe and not pipeline and not paste:
        raise UsageError("Name an effect, such as --dust, a --preset, a --pipeline or a class to --paste.")
    folder, reporter = repository.work / "copies", repository.reporter
    plan, treatment = _planner(recipe, pipeline, seed, folder)
    flags = [f"--pipeline {pipeline}"] if pipeline else [f"--{name}" for name in recipe]
    flags += [f"--paste {label}" for label in paste]
    flags += [f"--copies {copies or 1}"] if copies or not paste else []
    if paste:
        _join_families(repository, paste)
    with repository.change(f"augment {' '.join(flags)}") as change:
        dataset = change.dataset
        if paste:
            pairing = _pairing(dataset, choice, plan, treatment, seed, reporter)
            orders = [order for label in dict.fromkeys(paste) for order in pairing.orders(label, copies)]
            _check_count(len(orders), reporter)
            planned, outdated, notes = pairing.plan(orders, workers)
        else:
            sources = _sources(without_missing(dataset, reporter), choice)
            _check_count(len(sources) * (copies or 1), reporter)
            planned, outdated, notes = [plan(source, n) for source in sources for n in range(copies or 1)], [], []
        made = _new_copies(dataset, planned, folder, reporter, workers)
        change.dataset = dataset.without(outdated).updated(made)
    if pipeline and not paste and (unchanged := sum(map(is_untouched, made))):
        notes.append(
            f"{unchanged:,} of the new copies only repeat their originals, as the pipeline chose no transform. "
            "Raise its `p` values, or use `OneOf` with `p=1`."
        )
    hidden = newly_hidden(made, dataset)
    return Augmented(**totals(change.dataset), added=len(made), removed=len(outdated), hidden=hidden, notes=notes)


def _join_families(repository: Repository, paste: Sequence[str]) -> None:
    """New images must have their folds and sides before they can be paired."""
    dataset = repository.read()
    require_classes(paste, dataset.classes)
    if dataset.folding or has_held_out(dataset):
        from mdata.curate.joining import with_families  # slow to import

        with_families(repository)


def _pairing(dataset: Dataset, choice: Choice, plan: Planner, treatment: str, seed: int, reporter: Reporter) -> Pairing:
    present = without_missing(dataset, reporter)
    return Pairing(present, _sources(present, choice), plan, seed, f"{treatment} {choice}", reporter)


def _planner(recipe: Recipe, pipeline: str | Path | None, seed: int, folder: Path) -> tuple[Planner, str]:
    """With a text that tells its effects from any others."""
    if not pipeline:
        return lambda source, index: plan_copy(source, recipe, seed, index, folder), repr(sorted(recipe.items()))
    if recipe:
        raise UsageError("--pipeline takes no effects or --preset. Put them in it, from mdata.augment.transforms.")
    from mdata.augment.pipeline import check_boxes
    from mdata.augment.pipeline_file import read_pipeline

    text = read_pipeline(Path(pipeline).expanduser())

    def plan(source: Sample, index: int) -> Sample:
        copy = plan_pipeline_copy(source, text, seed, index, folder)
        assert copy.lineage is not None
        check_boxes(copy.lineage.parameters["pipeline"], source)
        return copy

    return plan, text


def preview(
    repository: Repository,
    recipe: Recipe,
    *,
    seed: int,
    choice: Choice,
    pipeline: str | Path | None = None,
    paste: Sequence[str] = (),
) -> Path:
    from mdata.augment.preview import PASTES_SHOWN, contact_sheet, sheet_of_copies, sheet_of_pastes

    dataset, reporter = repository.read(), repository.reporter
    plan, treatment = _planner(recipe, pipeline, seed, Path())
    if paste:
        pairing = _pairing(dataset, choice, plan, treatment, seed, reporter)
        sheet = sheet_of_pastes(pairing.examples(paste, *PASTES_SHOWN), dataset)
    else:
        chosen, classes = _sources(without_missing(dataset, reporter), choice, or_unlabelled=True), [*dataset.classes]
        sheet = sheet_of_copies(chosen, classes, plan) if pipeline else contact_sheet(chosen, classes, recipe, seed)
    file = repository.work / "preview.jpg"
    save_image(file, sheet)
    return file


def clear_copies(repository: Repository) -> Augmented:
    with repository.change("augment --clear") as change:
        table = change.dataset.table
        copies = table.ids(~table.is_original)
        change.dataset = change.dataset.without(copies)
    shutil.rmtree(repository.work / "copies", ignore_errors=True)
    return Augmented(**totals(change.dataset), removed=len(copies))


def _sources(dataset: Dataset, choice: Choice, *, or_unlabelled: bool = False) -> list[Sample]:
    included = [sample for sample in choice.originals(dataset) if not sample.is_excluded]
    sources = [sample for sample in included if sample.is_labelled] or (included if or_unlabelled else [])
    if not sources:
        why = f"fits {choice}" if choice else "is there to copy. Run `mdata import` on labelled images"
        raise MdataError(f"No labelled original {why}.")
    return sources


def _check_count(total: int, reporter: Reporter) -> None:
    if total > MAX_COPIES:
        raise MdataError(f"That is {total:,} copies, and one command makes {MAX_COPIES:,}. Ask for fewer --copies.")
    if total > _MANY_COPIES:
        reporter.say(f"Planning {total:,} copies.")


def _new_copies(
    dataset: Dataset, planned: Sequence[Sample], folder: Path, reporter: Reporter, workers: int | None
) -> list[Sample]:
    # A stored copy whose image was deleted is made again as it was planned then.
    todo = [
        dataset.by_id.get(copy.id, copy)
        for copy in planned
        if copy.id not in dataset.by_id or not dataset.by_id[copy.id].path.exists()
    ]
    folder.mkdir(parents=True, exist_ok=True)
    check_disk(todo, dataset, folder, reporter)
    return [copy for copy in make_copies(todo, dataset, reporter, workers) if copy.id not in dataset.by_id]


def newly_hidden(copies: Sequence[Sample], dataset: Dataset) -> int:
    def ignored(sample: Sample) -> int:
        return int(sample.objects.ignore.sum()) if sample.objects else 0

    return sum(max(0, ignored(copy) - ignored(dataset.source_of(copy))) for copy in copies)
