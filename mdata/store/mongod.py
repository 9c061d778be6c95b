"""Finds a mongod, or fetches one where pip left FiftyOne without (as on any closed network)."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from mdata.core.errors import MdataError
from mdata.core.progress import Reporter
from mdata.store.settings import fiftyone_folder

MONGOD_VARIABLE = "MDATA_MONGOD"
OFFLINE_CURE = (
    f"Without a network, install MongoDB 7.0 and set {MONGOD_VARIABLE} to its mongod, "
    "or set FIFTYONE_DATABASE_URI to a running MongoDB."
)

_DEFAULT_SERIES = "7.0"
_PROGRAM = "mongod.exe" if os.name == "nt" else "mongod"
# WiredTiger's version, which every database folder records, gives away the MongoDB that last wrote there.
_SERIES_BY_ENGINE = {"10.0": "6.0", "11.2": "7.0", "11.3": "8.0"}


def fiftyone_mongod() -> Path:
    """The only place where plain FiftyOne looks."""
    return fiftyone_folder() / "db" / "bin" / _PROGRAM


def find_mongod(database_folder: Path) -> Path | None:
    """The mongod that would be started, if it is on this computer. Never uses the network."""
    bundled, named = fiftyone_mongod(), os.environ.get(MONGOD_VARIABLE)
    if bundled.is_file() and not bundled.is_symlink():
        return bundled
    if named:
        if not (found := shutil.which(named) or shutil.which(_PROGRAM, path=named)):
            raise MdataError(f"{MONGOD_VARIABLE} is {named}, which is not a mongod that can be run.")
        return Path(found).absolute()
    series = _series(database_folder)
    if (_prefix(series) / "installed").exists():
        return _program(_prefix(series))
    return bundled.resolve() if bundled.is_file() and series == _DEFAULT_SERIES else None


def provide_mongod(database_folder: Path, reporter: Reporter) -> Path:
    mongod = find_mongod(database_folder) or _fetch(_series(database_folder), reporter)
    bundled = fiftyone_mongod()
    if not bundled.exists():
        with suppress(OSError):  # a read-only install, or Windows without the right to link: `doctor` explains
            bundled.parent.mkdir(exist_ok=True)
            bundled.unlink(missing_ok=True)
            bundled.symlink_to(mongod)  # a copy would not find its libraries
    return mongod


def _series(database_folder: Path) -> str:
    """The MongoDB series that made the folder. One start under a newer one would put it beyond the older's reach."""
    turtle = database_folder / "WiredTiger.turtle"
    engine = re.search(rb"WiredTiger (\d+\.\d+)", turtle.read_bytes()) if turtle.is_file() else None
    return _SERIES_BY_ENGINE.get(engine[1].decode(), _DEFAULT_SERIES) if engine else _DEFAULT_SERIES


def _prefix(series: str) -> Path:
    return user_cache_path("mdata", appauthor=False) / f"mongodb-{series}"


def _program(prefix: Path) -> Path:
    return prefix / ("Library/bin" if os.name == "nt" else "bin") / _PROGRAM


def _fetch(series: str, reporter: Reporter) -> Path:
    import asyncio

    import rattler

    prefix = _prefix(series)

    async def install() -> None:
        system = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], [f"mongodb {series}.*"], virtual_packages=system)
        await rattler.install(records, prefix, show_progress=False)

    prefix.mkdir(parents=True, exist_ok=True)
    with FileLock(prefix.parent / "fetch.lock"):
        if not (prefix / "installed").exists():
            reporter.say(f"FiftyOne came without its database server. Fetching MongoDB {series} into {prefix} (once).")
            try:
                asyncio.run(install())
            except Exception as error:  # rattler's errors share no base class
                cause = str(error).partition("\n")[0]
                raise MdataError(f"MongoDB could not be fetched from conda-forge: {cause}. {OFFLINE_CURE}") from error
            (prefix / "installed").touch()
    return _program(prefix)
