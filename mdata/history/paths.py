"""Snapshots hold paths from the project's folder, so that a project and its images can move together."""

import os
from functools import cache
from pathlib import Path


class Paths:
    """Between absolute paths and paths from the project's folder. The work is done once for each folder."""

    def __init__(self, root: Path, former_root: Path) -> None:
        self.root, self.former_root = root, former_root
        self._relative_folder = cache(self._relative)
        self._absolute_folder = cache(self._absolute)

    def is_like(self, other: Paths) -> bool:
        return (self.root, self.former_root) == (other.root, other.former_root)

    def relative(self, path: Path | str) -> str:
        folder, _, name = str(path).rpartition(os.sep)
        return f"{self._relative_folder(folder)}/{name}" if path else ""

    def absolute(self, stored: str) -> str:
        folder, _, name = stored.rpartition("/")
        return self._absolute_folder(folder) + name if stored else ""

    def _relative(self, folder: str) -> str:
        try:
            return os.path.relpath(folder + os.sep, self.root).replace(os.sep, "/")
        except ValueError:  # another Windows drive
            return folder.replace(os.sep, "/")

    def _absolute(self, folder: str) -> str:
        folder += "/"  # a bare `E:` is the current folder of that drive, and not its top
        here, before = (os.path.normpath(os.path.join(root, folder)) for root in (self.root, self.former_root))
        stayed_behind = folder.startswith("..") and not os.path.isdir(here) and os.path.isdir(before)
        return os.path.join(before if stayed_behind else here, "")
