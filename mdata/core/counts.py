"""Counts and sizes of what a dataset holds."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdata.core.dataset import Dataset
from mdata.core.geometry import box_areas
from mdata.core.objects import Floats, Objects
from mdata.core.sample import Sample


@dataclass(frozen=True)
class Counts:
    images: int  # copies included
    originals: int
    unlabelled: int
    empty: int
    objects: int  # an object in several parts is one; ignore regions count
    ignored: int
    classes: dict[str, int]  # objects of each
    drafts: int  # model-labelled objects that wait for review; no part of the other counts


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


def count(samples: Sequence[Sample], classes: Iterable[str]) -> Counts:
    labelled = [sample.objects for sample in samples if sample.objects]
    labels = Counter(label for objects in labelled for label in objects.labels)
    return Counts(
        images=len(samples),
        originals=sum(sample.is_original for sample in samples),
        unlabelled=sum(not sample.is_labelled for sample in samples),
        empty=sum(sample.is_labelled and not sample.objects for sample in samples),
        objects=labels.total(),
        ignored=sum(int(np.count_nonzero(objects.ignore)) for objects in labelled),
        classes={name: labels[name] for name in classes},
        drafts=sum(len(sample.drafts or ()) for sample in samples),
    )


def describe_folds(dataset: Dataset) -> list[Part]:
    by_fold = defaultdict(list)
    for sample in dataset.samples:
        by_fold[sample.fold].append(sample)
    return [describe(by_fold[fold], dataset.classes) for fold in range(dataset.folding.k if dataset.folding else 0)]


def describe(samples: Sequence[Sample], classes: Mapping[str, int]) -> Part:
    labelled = [sample.objects for sample in samples if sample.objects]
    images, joined = Counter(label for objects in labelled for label in set(objects.labels)), Objects.joined(labelled)
    numbers, sizes = np.array([classes.get(label, 0) for label in joined.labels]), np.sqrt(box_areas(joined.boxes_xyxy))
    per_class = {
        name: ClassStats(images[name], *_summary(sizes[numbers == number])) for name, number in classes.items()
    }
    overall = _summary(sizes)[1]
    return Part(**vars(count(samples, classes)), median_size_px=overall and overall[1], per_class=per_class)


def _summary(sizes_px: Floats) -> tuple[int, tuple[float, float, float] | None]:
    own = np.sort(sizes_px).round(1).tolist()
    return len(own), (own[0], own[len(own) // 2], own[-1]) if own else None


def totals(dataset: Dataset) -> dict[str, Any]:
    """The fields of `Counts`, for the results that extend it."""
    return vars(count(dataset.samples, dataset.classes))
