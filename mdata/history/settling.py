"""What holds for every stored dataset, restored after each command and each edit in the App."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache

from mdata.core.dataset import Dataset
from mdata.core.ids import stable_id
from mdata.core.objects import IGNORE_LABEL
from mdata.core.progress import Reporter
from mdata.core.sample import Sample


def settle(dataset: Dataset) -> Dataset:
    """Copies follow their sources; images, objects and classes have ids. Returns `dataset` itself if all is so."""
    samples, numbers, last_number = [], set(), max([dataset.last_image_number, *(s.number for s in dataset.samples)])
    digest_of = cache(Sample.labels_digest)
    for sample in dataset.samples:
        if (followed := _following_source(sample, dataset, digest_of)) is None:
            continue
        if not followed.number or followed.number in numbers:  # FiftyOne copies the number with a sample
            last_number += 1
            followed = replace(followed, number=last_number)
        numbers.add(followed.number)
        samples.append(_with_ids(followed))
    if len(samples) != len(dataset.samples) or any(
        new is not old for new, old in zip(samples, dataset.samples, strict=True)
    ):
        dataset = replace(
            dataset, samples=tuple(sorted(samples, key=lambda s: s.number)), last_image_number=last_number
        )
    return with_classes(dataset, (label for sample in samples if sample.objects for label in sample.objects.labels))


def with_classes(dataset: Dataset, names: Iterable[str]) -> Dataset:
    new = [name for name in dict.fromkeys(names) if name not in dataset.classes and name != IGNORE_LABEL]
    if not new:
        return dataset
    numbers = {name: number for number, name in enumerate(new, dataset.last_class_number + 1)}
    return replace(
        dataset, classes={**dataset.classes, **numbers}, last_class_number=dataset.last_class_number + len(new)
    )


def remake_missing_copies(dataset: Dataset, reporter: Reporter) -> None:
    if missing := [sample for sample in dataset.samples if sample.lineage and not sample.path.exists()]:
        from mdata.augment.copies import remake

        remake(missing, dataset, reporter)


def _following_source(sample: Sample, dataset: Dataset, digest_of: Callable[[Sample], str]) -> Sample | None:
    if sample.lineage is None:
        return sample
    source = dataset.by_id.get(sample.lineage.source_id)
    if source is None or not source.is_labelled:
        return None
    if sample.lineage.source_digest != digest_of(source):
        from mdata.augment.copies import relabel, still_fits  # rarely needed, and slow to import

        if not still_fits(sample, source):
            return None
        sample = relabel(sample, source)
    if (sample.fold, sample.family) != (source.fold, source.family):
        sample = replace(sample, fold=source.fold, family=source.family)
    return sample


def _with_ids(sample: Sample) -> Sample:
    if all(mark.id for mark in sample.marks) and (not sample.objects or all(sample.objects.ids)):
        return sample
    marks = tuple(mark._replace(id=mark.id or stable_id(sample.id, row)) for row, mark in enumerate(sample.marks))
    return replace(sample, objects=sample.objects and sample.objects.with_ids(sample.id), marks=marks)
