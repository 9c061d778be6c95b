"""Deals groups to folds so that every column of counts is shared out evenly. It touches no data."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mdata.core.objects import Flags, Floats, Indices

UNDEALT = -1

_TRIALS = 1500  # pairs of folds that try a swap
_TRIAL_VALUES = 60_000  # the size of one trial's table of swaps


def deal(counts: Floats, k: int, seed: int, dealt: Indices | None = None) -> Indices:
    """A fold for each row of `counts`, which is (groups, columns) with the images in column 0.

    Groups that have a fold in `dealt` keep it. The rest go, hardest first, where they do the most good; then pairs
    of folds swap groups for as long as that helps.
    """
    rng = np.random.default_rng(seed)
    shares = counts * k / np.maximum(counts.sum(axis=0), 1e-9)  # 1 is a fold's fair share
    folds = np.full(len(counts), UNDEALT) if dealt is None else dealt.copy()
    free = folds == UNDEALT
    loads = np.zeros((k, counts.shape[1]))
    np.add.at(loads, folds[~free], shares[~free])
    shuffled = rng.permutation(np.flatnonzero(free))
    for group in shuffled[np.argsort(-shares[shuffled].max(axis=1), kind="stable")].tolist():
        added = (loads * shares[group]).sum(axis=1)  # the growth of the sum of squares, less a constant
        folds[group] = np.where(loads[:, 0] == 0, -1, added).argmin()
        loads[folds[group]] += shares[group]
    idle = 0
    for _ in range(_TRIALS if k > 1 else 0):
        first, second = rng.choice(k, 2, replace=False).tolist()
        idle = 0 if _swap(first, second, folds, free, shares, loads, rng) else idle + 1
        if idle > 2 * k * k:
            break
    return folds


def _cost(loads: Floats) -> Floats:
    """Fourth powers go after the worst share, and the images weigh most, as every fold needs its own."""
    squares = np.square(loads - 1)
    return (squares * (squares + 0.01)).sum(axis=-1) + 2 * squares[..., 0]


def _swap(
    first: int,
    second: int,
    folds: Indices,
    free: Flags,
    shares: Floats,
    loads: Floats,
    rng: np.random.Generator,
) -> bool:
    """Make the best move or exchange of a group between two folds, if there is one that helps."""
    most = max(4, int(np.sqrt(_TRIAL_VALUES / shares.shape[1])))
    own, other = (rng.permutation(np.flatnonzero(free & (folds == fold)))[:most] for fold in (first, second))
    nothing = np.zeros((1, shares.shape[1]))
    gains = np.concatenate([nothing, shares[other]])[None] - np.concatenate([nothing, shares[own]])[:, None]
    costs = _cost(loads[first] + gains) + _cost(loads[second] - gains)
    costs[np.minimum(loads[first, 0] + gains[..., 0], loads[second, 0] - gains[..., 0]) < 1e-9] = np.inf
    given, taken = np.unravel_index(costs.argmin(), costs.shape)
    if not costs[given, taken] < costs[0, 0] - 1e-12:
        return False
    folds[own[given - 1 : given] if given else []] = second
    folds[other[taken - 1 : taken] if taken else []] = first
    loads[first] += gains[given, taken]
    loads[second] -= gains[given, taken]
    return True


def worst_share_error(counts_per_fold: Floats) -> float:
    """How far the worst column in the worst fold is from a fair share, in fair shares."""
    present = counts_per_fold[:, counts_per_fold.sum(axis=0) > 0]
    return float(np.abs(present * len(present) / present.sum(axis=0) - 1).max(initial=0))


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
        folds = deal(counts, self.n_splits, self.seed)[rows]
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
