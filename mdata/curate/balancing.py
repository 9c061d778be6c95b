"""Assigns groups to parts, such as folds, so that each part gets its share of every class. It touches no data."""

from collections.abc import Sequence

import numpy as np

from mdata.core.objects import Flags, Floats, Indices

UNASSIGNED = -1

_TRIALS = 1500  # pairs of parts that try a swap
_TRIAL_VALUES = 60_000  # the size of one trial's table of swaps


def assign(counts: Floats, parts: int | Sequence[float], seed: int, assigned: Indices | None = None) -> Indices:
    """A part for each row of `counts`, which is (groups, columns) with the images in column 0.

    `parts` is the number of equal parts, or their sizes in any unit. Groups that have a part in `assigned` keep it.
    The rest go, hardest first, where they do the most good; then pairs of parts swap groups while that helps.
    """
    sizes = np.ones(parts) if isinstance(parts, int | np.integer) else np.asarray(parts, float)
    assigned = np.full(len(counts), UNASSIGNED) if assigned is None else assigned
    balance = _Balance(counts, sizes, assigned, np.random.default_rng(seed))
    balance.fill()
    balance.improve()
    return balance.parts


def worst_share_error(counts_per_fold: Floats) -> float:
    """How far the worst column in the worst fold is from a fair share, in fair shares."""
    present = counts_per_fold[:, counts_per_fold.sum(axis=0) > 0]
    return float(np.abs(present * len(present) / present.sum(axis=0) - 1).max(initial=0))


class _Balance:
    def __init__(self, counts: Floats, sizes: Floats, assigned: Indices, rng: np.random.Generator) -> None:
        self.parts, self._rng = assigned.copy(), rng
        self._is_free: Flags = assigned == UNASSIGNED
        self._sizes = sizes * len(sizes) / sizes.sum()  # 1 is the mean
        self._shares = counts * len(sizes) / np.maximum(counts.sum(axis=0), 1e-9)  # 1 fills a part of the mean size
        self._loads = np.zeros((len(sizes), counts.shape[1]))  # (parts, columns); 1 is the part's fair share
        np.add.at(self._loads, assigned[~self._is_free], self._shares[~self._is_free])
        self._loads /= self._sizes[:, None]

    def fill(self) -> None:
        shares, loads, sizes = self._shares, self._loads, self._sizes
        shuffled = self._rng.permutation(np.flatnonzero(self._is_free))
        hardest_first = shuffled[np.argsort(-shares[shuffled].max(axis=1), kind="stable")].tolist()
        extra_costs = np.square(shares).sum(axis=1)[:, None] * (1 / sizes - 1) / 2  # (groups, parts)
        for position, group in enumerate(hardest_first):
            # The growth of the sum of squared loads, each weighted by its part's size, less a constant.
            costs = (loads * shares[group]).sum(axis=1) + extra_costs[group]
            groups_left = len(hardest_first) - position
            if groups_left <= len(sizes) and groups_left <= np.count_nonzero(is_empty := loads[:, 0] == 0):
                costs[~is_empty] = np.inf
            part = self.parts[group] = costs.argmin()
            loads[part] += shares[group] / sizes[part]

    def improve(self) -> None:
        count, failures = len(self._sizes), 0
        for _ in range(_TRIALS if count > 1 else 0):
            first, second = self._rng.choice(count, 2, replace=False).tolist()
            failures = 0 if self._swap(first, second) else failures + 1
            if failures > 2 * count * count:
                break

    def _swap(self, first: int, second: int) -> bool:
        """Make the best move or exchange of a group between two parts, if there is one that helps."""
        first_groups, second_groups = self._some_groups(first), self._some_groups(second)
        nothing = np.zeros((1, self._shares.shape[1]))
        given = np.concatenate([nothing, self._shares[first_groups]])
        taken = np.concatenate([nothing, self._shares[second_groups]])
        gains = taken[None] - given[:, None]  # of the first part: (given, taken, columns)
        first_loads = self._loads[first] + gains / self._sizes[first]
        second_loads = self._loads[second] - gains / self._sizes[second]
        costs = _cost(first_loads) + _cost(second_loads)
        costs[np.minimum(first_loads[..., 0], second_loads[..., 0]) < 1e-9] = np.inf
        best = given_row, taken_row = np.unravel_index(costs.argmin(), costs.shape)
        if not costs[best] < costs[0, 0] - 1e-12:
            return False
        if given_row:
            self.parts[first_groups[given_row - 1]] = second
        if taken_row:
            self.parts[second_groups[taken_row - 1]] = first
        self._loads[first], self._loads[second] = first_loads[best], second_loads[best]
        return True

    def _some_groups(self, part: int) -> Indices:
        most = max(4, int(np.sqrt(_TRIAL_VALUES / self._shares.shape[1])))
        return self._rng.permutation(np.flatnonzero(self._is_free & (self.parts == part)))[:most]


def _cost(loads: Floats) -> Floats:
    """Fourth powers go after the worst share, and the images weigh most, as every part needs its own."""
    squares = np.square(loads - 1)
    return (squares * (squares + 0.01)).sum(axis=-1) + 2 * squares[..., 0]
