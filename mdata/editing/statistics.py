"""Counts and sizes of what a project holds."""

from dataclasses import dataclass

import numpy as np

from mdata.core.counts import Part, describe, describe_folds
from mdata.core.sample import SPLITS
from mdata.core.table import NONE, Table
from mdata.editing.batches import Batch, list_batches
from mdata.history.project_file import ProjectFile
from mdata.history.releases import list_releases
from mdata.history.repository import Repository
from mdata.runs import list_runs


@dataclass(frozen=True)
class Stats(Part):
    dataset: str  # its name in FiftyOne
    image_sizes: dict[str, int]
    splits: dict[str, Part]
    is_split_locked: bool
    folds: list[Part]
    allow_leaks: bool  # the folds ignore families
    runs: dict[str, str]  # name -> "finished", "unfinished", or "stale: " and why
    releases: list[str]
    run_releases: dict[str, str]  # run -> the release that it trained on, if any
    batches: list[Batch]  # of `mdata select`
    unreadable: list[str]  # the samples in FiftyOne that are left out of all this, each with the cause


def statistics(repository: Repository) -> Stats:
    dataset = repository.read()
    table, runs = dataset.table, list_runs(repository.root)
    splits = table["split"][table.source_rows()]
    is_held_out_copy = table.copies_of(table.ids(table["split"] > SPLITS.index("train")))
    splits[is_held_out_copy | table.is_excluded] = NONE
    return Stats(
        **vars(describe(dataset, np.ones(len(table), bool))),
        dataset=ProjectFile.read(repository.root).dataset,
        image_sizes=_image_sizes(table),
        splits={name: describe(dataset, splits == row) for row, name in enumerate(SPLITS) if (splits == row).any()},
        is_split_locked=dataset.splitting is not None,
        folds=describe_folds(dataset),
        allow_leaks=dataset.folding is not None and dataset.folding.allow_leaks,
        runs={run.name: run.state(repository.root, dataset) for run in runs},
        releases=[release.name for release in list_releases(repository.root)],
        run_releases={run.name: run.release for run in runs if run.release},
        batches=list_batches(repository, dataset),
        unreadable=repository.unreadable,
    )


def _image_sizes(table: Table) -> dict[str, int]:
    """The commonest first."""
    sizes, counts = np.unique(table["width"].astype(np.int64) << 32 | table["height"], return_counts=True)
    return {
        f"{sizes[row] >> 32}x{sizes[row] & 0xFFFFFFFF}": int(counts[row]) for row in np.argsort(-counts, kind="stable")
    }
