"""A mapping with changes laid over it, so that a change costs what it touches."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self


@dataclass(frozen=True, eq=False)
class Overlay[V](Mapping[str, V]):
    base: Mapping[str, V] = field(default_factory=dict)  # may load its values only when they are asked for
    changes: Mapping[str, V | None] = field(default_factory=dict)  # None removes the key

    def changed(self, changes: Mapping[str, V | None]) -> Self:
        return type(self)(self.base, {**self.changes, **changes})

    def __getitem__(self, key: str) -> V:
        if key not in self.changes:
            return self.base[key]
        if (value := self.changes[key]) is None:
            raise KeyError(key)
        return value

    def __contains__(self, key: object) -> bool:
        if isinstance(key, str) and key in self.changes:
            return self.changes[key] is not None
        return key in self.base

    def __iter__(self) -> Iterator[str]:
        if not self.changes:
            return iter(self.base)
        keys = dict.fromkeys([*self.base, *self.changes])
        return (key for key in keys if self.changes.get(key, key) is not None)

    def __len__(self) -> int:
        return sum(1 for _ in self) if self.changes else len(self.base)
