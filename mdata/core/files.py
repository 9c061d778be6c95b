"""Names that mark a project on disk, and writes that a kill cannot leave half done."""

import os
import uuid
from pathlib import Path

from mdata.core.errors import MdataError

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


def check_format(found: object, supported: int, what: object) -> None:
    """Refuse what a later release stored, rather than misread it."""
    if not isinstance(found, int) or found > supported:
        raise MdataError(f"{what} has format {found}, and this mdata reads up to {supported}. Upgrade mdata.")
