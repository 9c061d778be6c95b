"""Counts and sizes of what a project holds."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from mdata.core.dataset import Dataset
from mdata.core.geometry import box_areas
from mdata.core.objects import Floats, Objects
from mdata.core.sample import SPLITS, Sample
from mdata.workflow.results import ClassStats, Counts, Part, Stats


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
    return [_describe(by_fold[fold], dataset.classes) for fold in range(dataset.folding.k if dataset.folding else 0)]


def statistics(dataset: Dataset, name: str, runs: dict[str, str]) -> Stats:
    by_split = defaultdict(list)
    for sample in dataset.samples:
        if split := dataset.source_of(sample).split:
            by_split[split].append(sample)
    return Stats(
        **vars(_describe(dataset.samples, dataset.classes)),
        dataset=name,
        image_sizes=dict(Counter(f"{sample.width}x{sample.height}" for sample in dataset.samples).most_common()),
        splits={split: _describe(by_split[split], dataset.classes) for split in SPLITS if split in by_split},
        folds=describe_folds(dataset),
        allow_leaks=dataset.folding is not None and dataset.folding.allow_leaks,
        runs=runs,
    )


def _describe(samples: Sequence[Sample], classes: Mapping[str, int]) -> Part:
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
