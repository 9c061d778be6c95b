"""Rows that are joined into sets. scipy has this too, but takes longer to import than a small project takes to fold."""

from collections.abc import Hashable, Iterable


class DisjointSets:
    def __init__(self, count: int) -> None:
        self._roots = list(range(count))
        self._members: dict[int, list[int]] = {}  # by root, of the sets with more than one

    def __getitem__(self, row: int) -> int:
        """The row that stands for the set."""
        return self._roots[row]

    def connected(self, first: int, second: int) -> bool:
        return self._roots[first] == self._roots[second]

    def members(self, row: int) -> list[int]:
        return self._members.get(self._roots[row]) or [row]

    def groups(self) -> list[list[int]]:
        """All the sets, each sorted, in the order of their first rows."""
        return sorted(sorted(self.members(root)) for root in set(self._roots))

    def merge(self, first: int, second: int) -> None:
        if self.connected(first, second):
            return
        smaller, larger = sorted((self.members(second), self.members(first)), key=len)
        root = self._roots[larger[0]]
        self._members.pop(self._roots[smaller[0]], None)
        for row in smaller:
            self._roots[row] = root
        larger += smaller
        self._members[root] = larger

    def merge_equal(self, keys: Iterable[Hashable | None]) -> None:
        """Merge the rows that have equal keys; None is equal to nothing."""
        first_with: dict[Hashable, int] = {}
        for row, key in enumerate(keys):
            if key is not None:
                self.merge(first_with.setdefault(key, row), row)
