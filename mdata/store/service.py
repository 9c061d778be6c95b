"""Starts or joins FiftyOne's database service, in a way that plain FiftyOne can join too.

A bare mongod would lock plain FiftyOne out of its folder. FiftyOne's own wrapper lets any number of processes share
one mongod and stops it after the last of them.
"""

import itertools
import os
import pickle
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

import psutil
from filelock import FileLock

from mdata.core.errors import MdataError
from mdata.core.files import remove
from mdata.core.progress import SILENT, Reporter
from mdata.store.mongod import find_mongod, provide_mongod
from mdata.store.settings import database_settings, fiftyone_folder
from mdata.store.start_failure import MONGOD_LOG, WRAPPER_LOG, start_failure
from mdata.store.wrapper import shut_down

_SERVICE_ARGUMENTS = ["--51-service", "db", "--multi"]
_PATIENCE_S = 180  # recovery after a power cut can take minutes

_lock = threading.Lock()
_joined: dict[Path, tuple[psutil.Process, int]] = {}  # database folder -> its mongod and port
_started: list[subprocess.Popen[bytes]] = []  # a wrapper takes its closed input as our exit


def start_early() -> None:
    """Let mongod start while the caller imports its libraries. `local_port` reports whatever goes wrong."""

    def start() -> None:
        with suppress(MdataError, OSError):
            settings = database_settings()
            if not settings.uri and find_mongod(settings.folder):
                local_port(settings.folder, SILENT)

    threading.Thread(target=start, daemon=True).start()


def local_port(folder: Path, reporter: Reporter) -> int:
    """The loopback port of a mongod on `folder` that stays up as long as this process does."""
    with _lock:
        if folder not in _joined or not _is_alive(_joined[folder][0]):
            (folder / "log").mkdir(parents=True, exist_ok=True)
            with FileLock(folder / "mdata-start.lock"):  # of two starts at once, one would fail
                _joined[folder] = _join_or_start(folder, reporter)
        return _joined[folder][1]


def _join_or_start(folder: Path, reporter: Reporter) -> tuple[psutil.Process, int]:
    deadline = time.monotonic() + _PATIENCE_S
    while running := _running_mongod(folder):
        with suppress(psutil.Error, OSError, EOFError):  # it is just starting or stopping
            if (port := _listening_port(running)) and _join(running):
                return running, port
        _pause(deadline, folder)
    wrapper = _start(provide_mongod(folder, reporter), folder)
    while wrapper.poll() is None:
        with suppress(psutil.Error, OSError):
            for child in psutil.Process(wrapper.pid).children(recursive=True):
                if _serves(child, folder) and (port := _listening_port(child)):
                    return child, port
        _pause(deadline, folder)
    if _running_mongod(folder):  # plain FiftyOne started one at the same moment
        return _join_or_start(folder, reporter)
    raise MdataError(start_failure(folder))


def start_wrapped(arguments: list[str], folder: Path, output: IO[bytes]) -> subprocess.Popen[bytes]:
    """FiftyOne's wrapper around a command. It ends the command once its own input closes, as when we are killed."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "mdata.store.wrapper", str(fiftyone_folder()), *arguments],
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=output,
        cwd=folder,
        env=os.environ | {"FIFTYONE_DISABLE_SERVICES": "1"},
    )


def _start(mongod: Path, folder: Path) -> subprocess.Popen[bytes]:
    log = folder / MONGOD_LOG
    remove(log)  # mongod would keep a dated copy from every start
    command = [str(mongod), "--dbpath", str(folder), "--logpath", str(log), "--port", "0"]
    command += [] if os.name == "nt" else ["--nounixsocket"]
    with (folder / WRAPPER_LOG).open("wb") as output:
        wrapper = start_wrapped([*_SERVICE_ARGUMENTS, *command], folder, output)
    _started.append(wrapper)
    return wrapper


def _join(mongod: psutil.Process) -> bool:
    """Become a client of the mongod's wrapper. False if the mongod is on its way out."""
    wrapper = mongod.parent()
    if wrapper is None or _SERVICE_ARGUMENTS[0] not in wrapper.cmdline():
        command = mongod.cmdline()
        orphaned = ("--port", "0") in itertools.pairwise(command)  # else the user runs it by hand
        if orphaned and not any(connection.raddr for connection in mongod.net_connections("tcp")):
            shut_down(mongod)  # its wrapper was killed, and nothing else would ever stop it
            return False
        return True
    with socket.create_connection(("127.0.0.1", _listening_port(wrapper) or 0), timeout=5) as connection:
        connection.sendall(pickle.dumps(("register", os.getpid())))
        return pickle.load(connection.makefile("rb")) is True


def _running_mongod(folder: Path) -> psutil.Process | None:
    """FiftyOne joins any service of the user; we take only the one on our folder."""
    return next((process for process in psutil.process_iter() if _serves(process, folder)), None)


def _serves(process: psutil.Process, folder: Path) -> bool:
    try:
        command = process.cmdline()
    except psutil.Error, OSError:  # Windows has many errors for a process that is protected, starting or ending
        return False
    if "--dbpath" not in command[:-1] or not os.path.basename(command[0]).startswith("mongod"):
        return False
    return os.path.realpath(command[command.index("--dbpath") + 1]) == os.path.realpath(folder)


def _listening_port(process: psutil.Process) -> int | None:
    return next((c.laddr.port for c in process.net_connections("tcp4") if c.status == psutil.CONN_LISTEN), None)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _pause(deadline: float, folder: Path) -> None:
    if time.monotonic() > deadline:
        raise MdataError(f"The mongod on {folder} does not answer. Its log is in {folder / 'log'}.")
    time.sleep(0.01)
