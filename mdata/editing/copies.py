"""Chooses the originals that `augment` copies, and adds the copies that are not there yet."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mdata.augment.copies import Planner, check_disk, make_copies, plan_copy, plan_pipeline_copy
from mdata.augment.recipe import Recipe
from mdata.core.counts import Counts, totals
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError, UsageError
from mdata.core.images import save_image
from mdata.core.progress import Reporter
from mdata.core.sample import Sample
from mdata.editing.choosing import Choice, without_missing
from mdata.history.repository import Repository

MAX_COPIES = 1_000_000  # in one command, which holds them all in memory
_MANY_COPIES = 2_000  # planning these takes seconds, with a pipeline


@dataclass(frozen=True)
class Augmented(Counts):
    added: int = 0
    removed: int = 0
    hidden: int = 0  # objects of the new copies that became ignore regions


def augment(
    repository: Repository,
    recipe: Recipe,
    *,
    copies: int,
    seed: int,
    choice: Choice,
    workers: int | None,
    pipeline: str | Path | None = None,
) -> Augmented:
    if not recipe and not pipeline:
        raise UsageError("Name an effect, such as --dust, a --preset or a --pipeline.")
    plan = _planner(recipe, pipeline, seed, repository.work / "copies")
    flags = f"--pipeline {pipeline}" if pipeline else " ".join(f"--{name}" for name in recipe)
    with repository.change(f"augment {flags} --copies {copies}") as change:
        dataset = change.dataset
        sources = _sources(dataset, choice, repository.reporter)
        made = new_copies(dataset, sources, plan, copies, repository.work / "copies", repository.reporter, workers)
        change.dataset = dataset.updated(made)
    return Augmented(**totals(change.dataset), added=len(made), hidden=newly_hidden(made, dataset))


def _planner(recipe: Recipe, pipeline: str | Path | None, seed: int, folder: Path) -> Planner:
    if not pipeline:
        return lambda source, index: plan_copy(source, recipe, seed, index, folder)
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

    return plan


def preview(
    repository: Repository, recipe: Recipe, *, seed: int, choice: Choice, pipeline: str | Path | None = None
) -> Path:
    from mdata.augment.preview import contact_sheet, sheet_of_copies

    dataset = repository.read()
    chosen = _sources(dataset, choice, repository.reporter, or_unlabelled=True)
    file = repository.work / "preview.jpg"
    if pipeline:
        save_image(file, sheet_of_copies(chosen, list(dataset.classes), _planner(recipe, pipeline, seed, Path())))
    else:
        save_image(file, contact_sheet(chosen, list(dataset.classes), recipe, seed))
    return file


def clear_copies(repository: Repository) -> Augmented:
    with repository.change("augment --clear") as change:
        table = change.dataset.table
        copies = table.ids(~table.is_original)
        change.dataset = change.dataset.without(copies)
    shutil.rmtree(repository.work / "copies", ignore_errors=True)
    return Augmented(**totals(change.dataset), removed=len(copies))


def _sources(dataset: Dataset, choice: Choice, reporter: Reporter, *, or_unlabelled: bool = False) -> list[Sample]:
    included = [sample for sample in choice.originals(without_missing(dataset, reporter)) if not sample.is_excluded]
    sources = [sample for sample in included if sample.is_labelled] or (included if or_unlabelled else [])
    if not sources:
        why = f"fits {choice}" if choice else "is there to copy. Run `mdata import` on labelled images"
        raise MdataError(f"No labelled original {why}.")
    return sources


def new_copies(
    dataset: Dataset,
    sources: Sequence[Sample],
    plan: Planner,
    count: int,
    folder: Path,
    reporter: Reporter,
    workers: int | None,
) -> list[Sample]:
    if (total := len(sources) * count) > MAX_COPIES:
        raise MdataError(f"That is {total:,} copies, and one command makes {MAX_COPIES:,}. Ask for fewer --copies.")
    if total > _MANY_COPIES:
        reporter.say(f"Planning {total:,} copies.")
    planned = [plan(source, index) for source in sources for index in range(count)]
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
