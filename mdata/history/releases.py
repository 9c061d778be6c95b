"""Releases: named snapshots, with the split and the checksum of each image.

Each has its own copy of the snapshot's chunks in `mdata-work/releases/NAME`, so it outlasts the history.
"""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError, UsageError
from mdata.core.files import WORK_FOLDER, read_record, rename, write_record
from mdata.history.snapshot import Snapshot

CARD = "card.html"
_FOLDER, _RECORD, _IMAGES = "releases", "release.json", "images.json"
_PARTIAL = ".partial"  # no release's name begins with a dot
_WINDOWS_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


class ReleasedImage(NamedTuple):
    split: str | None
    sha256: str  # of the file


@dataclass(frozen=True)
class _Images:
    by_id: dict[str, ReleasedImage]
    format: int = 1


@dataclass(frozen=True)
class Release:
    name: str
    time: str  # ISO, local
    project_id: str  # which a copy of the project does not keep
    snapshot: str
    data: str  # `data_digest` of the snapshot
    images: int
    objects: int
    has_leaks: bool
    format: int = 1

    def folder(self, root: Path) -> Path:
        return root / WORK_FOLDER / _FOLDER / self.name

    def dataset(self, root: Path) -> Dataset:
        """The whole project of that day, with the images that the release leaves out."""
        return Snapshot(root, self.snapshot, f"{_FOLDER}/{self.name}/snapshot").load()

    def members(self, root: Path) -> dict[str, ReleasedImage]:
        return read_record(self.folder(root) / _IMAGES, _Images).by_id


def list_releases(root: Path) -> list[Release]:
    """Oldest first."""
    files = (root / WORK_FOLDER / _FOLDER).glob(f"[!.]*/{_RECORD}")
    releases = [replace(read_record(file, Release), name=file.parent.name) for file in files]
    return sorted(releases, key=lambda release: datetime.fromisoformat(release.time))


def find_release(root: Path, name: str) -> Release:
    releases = list_releases(root)
    for release in releases:
        if release.name.casefold() == name.casefold():
            return release
    names = ", ".join(release.name for release in releases)
    known = f"The releases are: {names}." if names else "`mdata release NAME` makes one."
    raise MdataError(f"There is no release {name!r}. {known}")


def release_of(root: Path, dataset: Dataset) -> str:
    """The name of the latest release that has the same images, labels, classes and split; or ""."""
    releases = list_releases(root)
    data = data_digest(dataset) if releases else ""
    return next((release.name for release in reversed(releases) if release.data == data), "")


def data_digest(dataset: Dataset) -> str:
    table, digest = dataset.table, sha256(repr(list(dataset.classes.items())).encode())
    for column in ("id", "labels_digest", "split"):
        digest.update(table[column][table.is_usable].tobytes())
    return digest.hexdigest()[:24]


def check_new_name(root: Path, name: str) -> None:
    """A name is a folder's too, and a bare number is a state of the history."""
    is_plain = re.fullmatch(r"[^\W_][\w.-]{0,59}", name) and not name.endswith(".")
    if not is_plain or name.isdecimal() or _WINDOWS_DEVICES.fullmatch(name):
        raise UsageError(
            f"A release's name is up to 60 letters, digits, dots, - and _, such as v1, and not only a number. "
            f"{name!r} cannot be one."
        )
    if name.casefold() in {release.name.casefold() for release in list_releases(root)}:
        raise MdataError(f"There is already a release {name}, and a release never changes. Choose another name.")


@contextmanager
def storing(root: Path, release: Release, members: dict[str, ReleasedImage]) -> Iterator[Path]:
    """Yields the folder to add the card to. A kill leaves the whole release, or none. Hold the project's lock."""
    partial = release.folder(root).with_name(_PARTIAL)
    shutil.rmtree(partial, ignore_errors=True)
    Snapshot(root, release.snapshot).copy_to(partial / "snapshot")
    write_record(partial / _IMAGES, _Images(members))
    write_record(partial / _RECORD, release)
    yield partial
    rename(partial, release.folder(root))
