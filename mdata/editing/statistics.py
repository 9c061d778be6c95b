"""Counts and sizes of what a project holds."""

from dataclasses import dataclass

import numpy as np

from mdata.core.counts import Part, describe, describe_folds
from mdata.core.sample import SPLITS
from mdata.core.table import Table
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
    unreadable: list[str]  # the samples in FiftyOne that are left out of all this, each with the cause


def statistics(repository: Repository) -> Stats:
    dataset = repository.read()
    table = dataset.table
    splits = table["split"][table.source_rows()]
    return Stats(
        **vars(describe(dataset, np.ones(len(table), bool))),
        dataset=ProjectFile.read(repository.root).dataset,
        image_sizes=_image_sizes(table),
        splits={name: describe(dataset, splits == row) for row, name in enumerate(SPLITS) if (splits == row).any()},
        folds=describe_folds(dataset),
        allow_leaks=dataset.folding is not None and dataset.folding.allow_leaks,
        runs={run.name: run.state(repository.root, dataset) for run in list_runs(repository.root)},
        unreadable=repository.unreadable,
    )


def _image_sizes(table: Table) -> dict[str, int]:
    """The commonest first."""
    sizes, counts = np.unique(table["width"].astype(np.int64) << 32 | table["height"], return_counts=True)
    return {
        f"{sizes[row] >> 32}x{sizes[row] & 0xFFFFFFFF}": int(counts[row]) for row in np.argsort(-counts, kind="stable")
    }
