"""Units: the sets of images that go to a fold or a split as one. Each is a family, joined with its group."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from mdata.core.dataset import Dataset
from mdata.core.objects import Floats, Indices
from mdata.core.sample import Sample
from mdata.curate.disjoint_sets import DisjointSets
from mdata.curate.keys import read_keys


class Units:
    def __init__(
        self, dataset: Dataset, samples: Sequence[Sample], group_by: str | None = None, *, by_family: bool = True
    ) -> None:
        self.samples, self._classes = samples, list(dataset.classes)
        self.kind = "groups" if group_by else "families" if by_family else "images"
        self._group_by = group_by
        sets = DisjointSets(len(samples))
        if by_family:
            sets.merge_equal(sample.family for sample in samples)
        if group_by:
            sets.merge_equal(map(str, read_keys(dataset, samples, group_by)))
        numbers: dict[int, int] = {}
        self.of_sample: Indices = np.array(
            [numbers.setdefault(sets[row], len(numbers)) for row in range(len(samples))], int
        )
        self._count = len(numbers)

    def __len__(self) -> int:
        return self._count

    @cached_property
    def counts(self) -> Floats:
        """What is shared out, as (units, 2 + classes): the images, the empty ones, then the objects of each class."""
        objects = class_counts(self.samples, self._classes)
        per_sample = np.column_stack([np.ones(len(objects)), ~objects.any(axis=1), objects])
        counts = np.zeros((len(self), per_sample.shape[1]))
        np.add.at(counts, self.of_sample, per_sample)
        return counts

    @property
    def objects(self) -> Floats:
        """(units, classes)"""
        return self.counts[:, 2:]

    def describe(self) -> str:
        """For the message that there are too few."""
        kind = f"groups (by {self._group_by}, joined where they share a family)" if self._group_by else self.kind
        largest = self.counts[:, 0].max(initial=0)
        originals = f"the {len(self.samples)} labelled originals"
        return f"{originals} form only {len(self)} {kind}, the largest of {largest:.0f} images"

    def describe_class(self, name: str) -> str:
        """For the message that a class cannot be shared out."""
        objects = self.objects[:, self._classes.index(name)]
        if objects.sum() == 1:
            return "it has only one object"
        if np.count_nonzero(objects) == 1:
            return f"its {objects.sum():.0f} objects all lie in one of the {self.kind}"
        return (
            f"its {objects.sum():.0f} objects lie in {np.count_nonzero(objects)} {self.kind}, "
            f"and one of those holds {objects.max():.0f}"
        )


def class_counts(samples: Sequence[Sample], classes: Sequence[str]) -> Floats:
    """(samples, classes): the objects to be found."""
    columns = {name: column for column, name in enumerate(classes)}
    counts = np.zeros((len(samples), len(columns)))
    for row, sample in enumerate(samples):
        for label in sample.objects.targets.labels if sample.objects else ():
            counts[row, columns[label]] += 1
    return counts
