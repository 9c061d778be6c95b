"""The folder for the results of `predict` or `measure`. Nothing is written over, and no part passes for the whole."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from mdata.core.errors import MdataError
from mdata.core.files import UNFINISHED_FILE, WORK_FOLDER, held_alone, remove, rename, write_atomically
from mdata.history.repository import Repository

_LOCK_FILE = f".{UNFINISHED_FILE}.lock"  # as `held_alone` names it
_SET_ASIDE = "unfinished-"
_WARNING = b"These results are not complete: mdata is still writing them, or was stopped.\n"


@contextmanager
def output_folder(
    repository: Repository, out: str | Path | None, kind: str, source: str | Path | None
) -> Iterator[Path]:
    """The user's choice, or the next of its kind. It is marked as unfinished until the work ends well."""
    folder = _unused(repository.root / WORK_FOLDER / kind, "") if out is None else Path(out).expanduser().resolve()
    mark, new = folder / UNFINISHED_FILE, [path for path in (folder, *folder.parents) if not path.exists()]
    is_read = source is not None and Path(source).expanduser().resolve().is_relative_to(folder)
    if not new and (folder.is_file() or _contents(folder)) and (is_read or not mark.exists()):
        raise MdataError(f"{folder} is not an empty folder. Give --out a new one.")
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as tidying, held_alone(mark, str(folder)):
        tidying.callback(_tidy, folder, new)  # once the lock is free, and only if it was ours
        mark.write_bytes(_WARNING)
        if left := [name for name in _contents(folder) if not name.startswith(_SET_ASIDE)]:
            aside = _unused(folder, _SET_ASIDE)
            write_atomically(aside / UNFINISHED_FILE, _WARNING)
            for name in left:
                rename(folder / name, aside / name)
            repository.reporter.say(f"What a stopped command wrote here is now in {aside}. You may delete that.")
        yield folder
        remove(mark)


def _tidy(folder: Path, new_folders: list[Path]) -> None:
    """A command that wrote nothing leaves nothing."""
    remove(folder / _LOCK_FILE)
    if not _contents(folder):
        remove(folder / UNFINISHED_FILE)
        with suppress(OSError):  # another command has begun to fill one
            for path in new_folders:
                path.rmdir()


def _contents(folder: Path) -> list[str]:
    return [name for name in os.listdir(folder) if name not in (UNFINISHED_FILE, _LOCK_FILE)]


def _unused(parent: Path, prefix: str) -> Path:
    return next(folder for number in count(1) if not (folder := parent / f"{prefix}{number}").exists())
