"""Counts and sizes of what a project holds."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from mdata.core.dataset import Dataset
from mdata.core.geometry import box_areas
from mdata.core.sample import Sample
from mdata.workflow.results import ClassStats, Counts, Stats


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
    )


def count_folds(dataset: Dataset) -> list[Counts]:
    folds = range(dataset.folding.k if dataset.folding else 0)
    by_fold = defaultdict(list)
    for sample in dataset.samples:
        by_fold[sample.fold].append(sample)
    return [count(by_fold[fold], dataset.classes) for fold in folds]


def statistics(dataset: Dataset, name: str, runs: dict[str, str]) -> Stats:
    by_split = defaultdict(list)
    for sample in dataset.samples:
        if split := dataset.source_of(sample).split:
            by_split[split].append(sample)
    return Stats(
        **vars(count(dataset.samples, dataset.classes)),
        dataset=name,
        per_class=_per_class(dataset),
        image_sizes=dict(Counter(f"{sample.width}x{sample.height}" for sample in dataset.samples).most_common()),
        splits={split: count(samples, dataset.classes) for split, samples in by_split.items()},
        folds=count_folds(dataset),
        runs=runs,
    )


def _per_class(dataset: Dataset) -> dict[str, ClassStats]:
    labelled = [sample.objects for sample in dataset.samples if sample.objects]
    images = Counter(label for objects in labelled for label in set(objects.labels))
    numbers = np.array([dataset.classes.get(label, 0) for objects in labelled for label in objects.labels])
    sizes = np.sqrt(box_areas(np.concatenate([np.empty((0, 4)), *(objects.boxes_xyxy for objects in labelled)])))
    stats = {}
    for name, number in dataset.classes.items():
        own = np.sort(sizes[numbers == number]).round(1).tolist()
        stats[name] = ClassStats(images[name], len(own), (own[0], own[len(own) // 2], own[-1]) if own else None)
    return stats
