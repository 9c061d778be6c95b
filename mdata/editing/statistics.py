"""Counts and sizes of what a project holds."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from mdata.core.counts import Part, describe, describe_folds
from mdata.core.sample import SPLITS
from mdata.history.project_file import ProjectFile
from mdata.history.repository import Repository
from mdata.runs import list_runs


@dataclass(frozen=True)
class Stats(Part):
    dataset: str  # its name in FiftyOne
    image_sizes: dict[str, int]
    splits: dict[str, Part]
    folds: list[Part]
    allow_leaks: bool  # the folds ignore families
    runs: dict[str, str]  # name -> "finished", "unfinished", or "stale: " and why


def statistics(repository: Repository) -> Stats:
    dataset, name = repository.read(), ProjectFile.read(repository.root).dataset
    runs = {run.name: run.state(repository.root, dataset) for run in list_runs(repository.root)}
    by_split = defaultdict(list)
    for sample in dataset.samples:
        if split := dataset.source_of(sample).split:
            by_split[split].append(sample)
    return Stats(
        **vars(describe(dataset.samples, dataset.classes)),
        dataset=name,
        image_sizes=dict(Counter(f"{sample.width}x{sample.height}" for sample in dataset.samples).most_common()),
        splits={split: describe(by_split[split], dataset.classes) for split in SPLITS if split in by_split},
        folds=describe_folds(dataset),
        allow_leaks=dataset.folding is not None and dataset.folding.allow_leaks,
        runs=runs,
    )
