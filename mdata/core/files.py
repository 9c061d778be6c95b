"""Names that mark a project on disk, and writes that a kill cannot leave half done."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec
from filelock import FileLock, Timeout

from mdata.core.errors import MdataError
from mdata.core.ids import stable_id

T = TypeVar("T")

PROJECT_FILE = "mdata.toml"
WORK_FOLDER = "mdata-work"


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
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def held_alone(folder: Path, what: str) -> Iterator[None]:
    """Keeps a second command out of a folder that one is filling. A kill frees it."""
    try:
        held = FileLock(folder.with_name(f".{folder.name}.lock")).acquire(blocking=False)
    except Timeout:
        raise MdataError(f"{what} is in the hands of another mdata command. Wait for that to end.") from None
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


def read_record(file: Path, kind: type[T], cure: str = "Put it back from a backup, or delete its folder.") -> T:
    """`kind` is a dataclass whose field `format` has today's version as its default."""
    try:
        record = msgspec.json.decode(file.read_bytes(), type=dict)
        check_format(record.get("format"), vars(kind)["format"], file)
        return msgspec.convert(record, kind)
    except msgspec.DecodeError as error:
        raise MdataError(f"{file} is damaged ({error}). {cure}") from error
