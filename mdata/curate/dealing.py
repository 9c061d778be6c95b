"""Folds of whole families, for scikit-learn."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mdata.core.objects import Indices
from mdata.curate.balancing import assign


class FamilyKFold:
    """A scikit-learn `cv`. `groups` are the families; `y` is a class for each row, or its counts of each class."""

    def __init__(self, n_splits: int = 10, seed: int = 0) -> None:
        self.n_splits, self.seed = n_splits, seed

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Sequence[Any] | None = None) -> Iterator[tuple[Indices, Indices]]:
        if groups is None:
            raise ValueError("FamilyKFold needs `groups`: the family of each row")
        names, rows = np.unique(np.asarray(groups), return_inverse=True)
        if not 2 <= self.n_splits <= len(names):
            raise ValueError(f"{len(names)} families cannot fill {self.n_splits} folds")
        columns = np.zeros((len(rows), 0)) if y is None else np.asarray(y)
        if columns.ndim == 1:  # a quantity, unlike a class, has nothing to share out
            is_class = columns.dtype.kind != "f" or (columns % 1 == 0).all()
            columns = columns[:, None] == (np.unique(columns) if is_class else np.empty(0))
        counts = np.zeros((len(names), 1 + columns.shape[1]))
        np.add.at(counts, rows, np.column_stack([np.ones(len(rows)), columns]))
        folds = assign(counts, self.n_splits, self.seed)[rows]
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
