"""What the methods of `Project` return. With `--json` the command line prints these as they are."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mdata.converters.reading import Problem

if TYPE_CHECKING:
    from mdata.scoring.comparison import Difference


@dataclass(frozen=True)
class Counts:
    images: int  # copies included
    originals: int
    unlabelled: int
    empty: int
    objects: int  # an object in several parts is one; ignore regions count
    ignored: int
    classes: dict[str, int]  # objects of each


@dataclass(frozen=True)
class ClassStats:
    images: int
    objects: int
    size_px: tuple[float, float, float] | None  # smallest, median, largest; the square root of a box's area


@dataclass(frozen=True)
class Part(Counts):
    """A split, a fold or the whole project."""

    median_size_px: float | None
    per_class: dict[str, ClassStats]


@dataclass(frozen=True)
class Stats(Part):
    dataset: str  # its name in FiftyOne
    image_sizes: dict[str, int]
    splits: dict[str, Part]
    folds: list[Part]
    allow_leaks: bool  # the folds ignore families
    runs: dict[str, str]  # name -> "finished", "unfinished", or "stale: " and why


@dataclass(frozen=True)
class Imported(Counts):
    """The counts are the project's totals afterwards."""

    added: int
    updated: int
    unchanged: int
    problems: list[Problem]
    notes: list[str]

    @property
    def is_complete(self) -> bool:
        return not any(problem.rejected for problem in self.problems)


@dataclass(frozen=True)
class Exported:
    folder: Path
    images: int
    objects: int
    unlabelled_left_out: int
    notes: list[str]


@dataclass(frozen=True)
class Augmented(Counts):
    added: int = 0
    removed: int = 0
    hidden: int = 0  # objects of the new copies that became ignore regions


@dataclass(frozen=True)
class Folded:
    k: int
    families: int
    largest_family: int
    folds: list[Part]
    worst_share_error: float  # of any class in any fold, in fair shares
    allow_leaks: bool
    notes: list[str]


@dataclass(frozen=True)
class FinalRun:
    """A model of all the images, which leaves none to score it on."""

    run: str
    model: str
    folder: Path
    box: None = None
    mask: None = None


@dataclass(frozen=True)
class Compared:
    images: int
    differences: list["Difference"]
    notes: list[str]


@dataclass(frozen=True)
class Restored(Counts):
    state: int
    undone: list[str]  # the events since that state
    previous_state: int


@dataclass(frozen=True)
class Relinked:
    relinked: int
    missing: int  # images that are still not where the project expects them
