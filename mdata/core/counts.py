"""Counts and sizes of what a dataset holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdata.core.dataset import Dataset
from mdata.core.objects import Flags
from mdata.core.table import Table


@dataclass(frozen=True)
class Counts:
    images: int  # copies included
    originals: int
    excluded: int  # with their copies; they and their objects are in the other counts too
    unlabelled: int
    empty: int
    objects: int  # an object in several parts is one; ignore regions count
    ignored: int
    classes: dict[str, int]  # objects of each
    drafts: int  # model-labelled objects that wait for review; no part of the other counts
    drafted: int  # images that wait for review, also those in which the model found nothing


@dataclass(frozen=True)
class ClassStats:
    images: int
    objects: int
    size_px: tuple[float, float, float] | None  # smallest, median, largest; the square root of a box's area


@dataclass(frozen=True)
class Part(Counts):
    """A split, a fold or the whole project."""

    median_size_px: float | None
    per_class: dict[str, ClassStats]


def totals(dataset: Dataset) -> dict[str, Any]:
    """The fields of `Counts`, for the results that extend it."""
    return _count(dataset.table, np.ones(len(dataset.table), bool), dataset.classes)


def describe_folds(dataset: Dataset) -> list[Part]:
    folds = range(dataset.folding.k if dataset.folding else 0)
    return [describe(dataset, (dataset.table["fold"] == fold) & ~dataset.table.is_excluded) for fold in folds]


def describe(dataset: Dataset, chosen: Flags) -> Part:
    """The images that `chosen` flags among the rows of the dataset's table."""
    table = dataset.table
    image_rows = table.image_rows("objects")
    of_chosen = chosen[image_rows]
    class_ids, sizes_px = table.objects["class_id"][of_chosen], table.objects["size_px"][of_chosen]
    order = np.argsort(class_ids, kind="stable")  # which keeps each class's objects in the order of their images
    class_ids, sizes_px, image_rows = class_ids[order], sizes_px[order], image_rows[of_chosen][order]
    per_class = {}
    for name, class_id in dataset.classes.items():
        rows = slice(*np.searchsorted(class_ids, np.array([class_id, class_id + 1], class_ids.dtype)))
        images = np.count_nonzero(np.diff(image_rows[rows], prepend=-1))
        per_class[name] = ClassStats(int(images), len(sizes_px[rows]), _size_range(sizes_px[rows]))
    overall = _size_range(sizes_px)
    return Part(**_count(table, chosen, dataset.classes), median_size_px=overall and overall[1], per_class=per_class)


def _count(table: Table, chosen: Flags, classes: Mapping[str, int]) -> dict[str, Any]:
    of_chosen = np.repeat(chosen, table["objects"])
    class_ids, counts = np.unique(table.objects["class_id"][of_chosen], return_counts=True)
    objects_of = dict(zip(class_ids.tolist(), counts.tolist(), strict=True))
    is_labelled = table["is_labelled"][chosen]
    return {
        "images": len(is_labelled),
        "originals": int(table.is_original[chosen].sum()),
        "excluded": int(table.is_excluded[chosen].sum()),
        "unlabelled": int((~is_labelled).sum()),
        "empty": int((is_labelled & (table["objects"][chosen] == 0)).sum()),
        "objects": int(counts.sum()),
        "ignored": int(table.objects["ignore"][of_chosen].sum()),
        "classes": {name: objects_of.get(class_id, 0) for name, class_id in classes.items()},
        "drafts": int(table["drafts"][chosen].sum()),
        "drafted": int(table["is_drafted"][chosen].sum()),
    }


def _size_range(sizes_px: NDArray[np.float32]) -> tuple[float, float, float] | None:
    if not len(sizes_px):
        return None
    smallest, median, largest = np.sort(sizes_px)[[0, len(sizes_px) // 2, -1]].tolist()
    return round(smallest, 1), round(median, 1), round(largest, 1)
