"""What every reader is given and what it gives back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from mdata.core.sample import Sample

DEFAULT_ENCODING = "utf-8-sig"


@dataclass(frozen=True)
class ReadOptions:
    work_folder: Path  # the project's mdata-work, for images that exist only inside a label file or a video
    encoding: str = DEFAULT_ENCODING
    strip_numbers: bool = False  # labelme: read `rock_2` and `rock-3` as `rock`
    missing_labels: Literal["empty", "unlabelled"] | None = None  # YOLO: None follows the layout's convention
    frames_per_second: float = 1.0  # video
    keep_still_frames: bool = False  # video


@dataclass(frozen=True)
class Problem:
    """A repair that was made, or the reason why a file was left out."""

    file: Path
    line: int | None
    message: str
    rejected: bool = False


class Entry(NamedTuple):
    """One image that was read."""

    # What identifies the image from one import to the next, always at or below the user's own path: the image
    # file, or a name derived from the label file or video that holds it.
    key: Path
    label_file: Path | None
    sample: Sample  # with no id, number or object ids yet


@dataclass(frozen=True)
class Reading:
    entries: list[Entry]
    classes: list[str] = field(default_factory=list)  # those that a class file declares, in its order
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # remarks for the summary, such as an option worth knowing
