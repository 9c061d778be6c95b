"""What the imports have found, so that the next one can tell what has changed in the files."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import compress
from typing import Literal, NamedTuple

from mdata.core.overlay import Overlay

Column = Literal["sample_id", "encoding", "content"]


class LedgerLine(NamedTuple):
    """What an import last found at one path."""

    sample_id: str
    label_file: str  # "" if there was none
    encoding: str
    file_digest: str  # of the labels as the file had them
    stored_digest: str  # of the labels as they were stored, by class ids
    content: str  # of the image
    splits: tuple[str, ...]  # that the files put it in
    earlier_contents: tuple[str, ...] = ()  # the same scene, as before it was saved again or retouched


class StoredLines(Mapping[str, LedgerLine]):
    """None, unless a subclass loads some."""

    def column(self, name: Column) -> list[str]:
        """In the order of the keys, and without making the lines."""
        return []

    def __getitem__(self, key: str) -> LedgerLine:
        raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        return iter(())

    def __len__(self) -> int:
        return 0


@dataclass(frozen=True, eq=False)
class Ledger(Overlay[LedgerLine]):
    """By the path where the image was found."""

    base: StoredLines = field(default_factory=StoredLines)

    def where(self, column: Column, test: Callable[[str], bool]) -> dict[str, LedgerLine]:
        """The lines whose value in the column passes the test. No others are loaded."""
        keys = [*compress(self.base, map(test, self.base.column(column))), *self.changes]
        return {key: line for key in keys if (line := self.get(key)) and test(getattr(line, column))}

    def sample_ids(self) -> set[str]:
        """Every id that a line has or had."""
        return {*self.base.column("sample_id"), *(line.sample_id for line in self.changes.values() if line)}
