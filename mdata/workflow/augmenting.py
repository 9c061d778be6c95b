"""Chooses the originals that `augment` copies, and adds the copies that are not there yet."""

from collections.abc import Sequence
from pathlib import Path

from mdata.augment.copies import check_disk, make_copies, plan_copy
from mdata.augment.recipe import Recipe
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError
from mdata.core.progress import Reporter
from mdata.core.sample import Sample
from mdata.workflow.classes import require_classes


def select(samples: Sequence[Sample], dataset: Dataset, classes: Sequence[str], tags: Sequence[str]) -> list[Sample]:
    """Those that show any of the classes and have any of the tags; either list may be empty for all."""
    require_classes(classes, dataset.classes)
    chosen = [
        sample
        for sample in samples
        if (not classes or (sample.objects and not set(classes).isdisjoint(sample.objects.targets.labels)))
        and (not tags or not set(tags).isdisjoint(sample.tags))
    ]
    if not chosen:
        why = "has that class or tag" if samples else "is there to copy. Run `mdata import` on labelled images"
        raise MdataError(f"No labelled original {why}.")
    return chosen


def new_copies(
    dataset: Dataset,
    sources: Sequence[Sample],
    recipe: Recipe,
    count: int,
    seed: int,
    folder: Path,
    reporter: Reporter,
    workers: int | None,
) -> list[Sample]:
    planned = [plan_copy(source, recipe, seed, index, folder) for source in sources for index in range(count)]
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
