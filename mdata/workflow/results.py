"""What the methods of `Project` return. With `--json` the command line prints these as they are."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mdata.converters.reading import Problem

if TYPE_CHECKING:
    from mdata.scoring.comparison import Difference
    from mdata.scoring.evaluation import Evaluation
    from mdata.scoring.scores import AveragePrecision


@dataclass(frozen=True)
class Counts:
    images: int  # copies included
    originals: int
    unlabelled: int
    empty: int
    objects: int  # an object in several parts is one; ignore regions count
    ignored: int
    classes: dict[str, int]  # objects of each
    drafts: int  # model-labelled objects that wait for review; no part of the other counts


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
class Onnx:
    file: Path
    run: str
    classes: tuple[str, ...]
    threshold: float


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
class Ranking:
    """Of several models, by box AP. `run`, `box` and `mask` are those of the first."""

    run: str
    box: "AveragePrecision | None"
    mask: "AveragePrecision | None"
    runs: list["Evaluation | FinalRun"]

    @classmethod
    def of(cls, runs: list["Evaluation | FinalRun"]) -> "Ranking":
        ranked = sorted(runs, key=lambda run: -run.box.ap if run.box else 0)
        return cls(ranked[0].run, ranked[0].box, ranked[0].mask, ranked)


@dataclass(frozen=True)
class Tuned:
    study: str
    model: str
    size: str
    split: str  # whose training images were searched on
    trials: int
    steps: int  # of each
    measure: str  # "loss" or "AP50", on a tenth of those images that the trials did not train on
    usual: float | None  # with the model's own settings; None if that trial diverged
    best: float
    settings: dict[str, Any]
    report: Path


@dataclass(frozen=True)
class Compared:
    images: int
    differences: list["Difference"]
    notes: list[str]


@dataclass(frozen=True)
class SuspectLabel:
    id: str  # for `accept` and `dismiss`
    image: str
    kind: str
    what: str
    suspicion: float
    box_xyxy: list[float]


@dataclass(frozen=True)
class Suspects:
    run: str
    suspects: list[SuspectLabel]


@dataclass(frozen=True)
class Decided:
    accepted: bool
    suspects: int
    drafts: int
    outdated: int  # suspects that were passed over, as their labels have been edited since

    def __str__(self) -> str:
        outdated = f" Passed over, as their labels have changed since: {self.outdated}." if self.outdated else ""
        verb = "Accepted" if self.accepted else "Dismissed"
        return f"{verb} suspects: {self.suspects}, drafts: {self.drafts}.{outdated}"


@dataclass(frozen=True)
class Drafted:
    images: int
    objects: int
    passed_over: int  # images that were less informative than the limit allowed


@dataclass(frozen=True)
class Annotated:
    folder: Path
    lent: int  # images in the working copy
    merged: bool
    images: int = 0  # that changed; the rest count objects
    added: int = 0
    removed: int = 0
    redrawn: int = 0
    relabelled: int = 0
    problems: list[Problem] = field(default_factory=list)  # conflicts, and files that cannot be read


@dataclass(frozen=True)
class Restored(Counts):
    state: int
    undone: list[str]  # the events since that state
    previous_state: int


@dataclass(frozen=True)
class Relinked:
    relinked: int
    missing: int  # images that are still not where the project expects them
