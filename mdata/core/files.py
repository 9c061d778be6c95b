"""Names that mark a project on disk, and writes that a kill cannot leave half done."""

import os
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from mdata.core.errors import MdataError
from mdata.core.ids import stable_id
from mdata.core.progress import Reporter

PROJECT_FILE = "mdata.toml"
WORK_FOLDER = "mdata-work"
UNFINISHED_FILE = "MDATA-UNFINISHED.txt"  # in a folder of results, until they are complete
PATIENCE_S = 5.0  # for another program to close a file


class HeldFileError(MdataError):
    """Another program keeps a file open."""


def write_atomically(path: Path, data: bytes | memoryview, *, durable: bool = False) -> None:
    """Give `path` all of `data` or leave it as it was. `durable` also outlasts a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        rename(partial, path)
    except OSError as error:
        error.filename = str(path)  # the user has never heard of the partial file
        raise
    finally:
        with suppress(OSError):  # a virus scanner may hold it
            partial.unlink(missing_ok=True)


def rename(old: Path, new: Path) -> None:
    """In the place of any file at `new`."""
    _when_free(new, lambda: os.replace(old, new))


def remove(file: Path) -> None:
    """If it is there."""
    with suppress(FileNotFoundError):
        _when_free(file, lambda: os.unlink(file))


def _when_free[T](path: Path, action: Callable[[], T]) -> T:
    """Windows changes no file that another program has open. Virus scanners and sync clients soon let go."""
    deadline = time.monotonic() + PATIENCE_S
    while True:
        try:
            return action()
        except PermissionError as error:
            if time.monotonic() > deadline:
                raise HeldFileError(
                    f"{path} is open in another program, or you have no permission for it. "
                    "Close it, and run the command again."
                ) from error
            time.sleep(0.05)


def replace_tables(folder: Path, tables: Mapping[str, bytes], reporter: Reporter) -> None:
    """Make these the folder's CSV files, by their stems. One that is open, as in Excel, stops nothing."""
    files = {folder / f"{stem}.csv": data for stem, data in tables.items()}
    for file in sorted({*folder.glob("*.csv")} - files.keys()):
        try:
            remove(file)
        except HeldFileError:
            reporter.say(f"{file} is out of date, and could not be removed: it is open in another program.")
    for file, data in files.items():
        try:
            write_atomically(file, data)
        except HeldFileError:
            beside = file.with_stem(f"{file.stem}-{datetime.now():%Y%m%d-%H%M%S}")
            write_atomically(beside, data)
            reporter.say(
                f"{file} is open in another program, and keeps its old figures. The new ones are in {beside.name}."
            )


@contextmanager
def held_alone(folder: Path, what: str) -> Iterator[None]:
    """Keeps a second command out of a folder that one is filling. A kill frees it."""
    try:
        held = FileLock(folder.with_name(f".{folder.name}.lock")).acquire(blocking=False)
    except Timeout:
        raise MdataError(f"{what} is in use by another mdata command. Wait until that command ends.") from None
    with held:
        yield


def file_key(path: Path) -> str:
    """For caches: it changes when the file does. A missing file's is empty, so reading it will name the cause."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return stable_id(str(path), status.st_size, status.st_mtime_ns)


def check_format(found: object, supported: int, what: object) -> None:
    """Refuse what a later release stored, rather than misread it."""
    if not isinstance(found, int) or found > supported:
        raise MdataError(f"{what} has format {found}, and this mdata reads up to {supported}. Upgrade mdata.")


def write_record(file: Path, record: object) -> None:
    write_atomically(file, msgspec.json.format(msgspec.json.encode(record)), durable=True)


def read_record[T](file: Path, kind: type[T], cure: str = "Put it back from a backup, or delete its folder.") -> T:
    """`kind` is a dataclass whose field `format` has today's version as its default."""
    try:
        record = msgspec.json.decode(_when_free(file, file.read_bytes), type=dict)
        check_format(record.get("format"), vars(kind)["format"], file)
        return msgspec.convert(record, kind)
    except msgspec.DecodeError as error:
        raise MdataError(f"{file} is damaged ({error}). {cure}") from error
