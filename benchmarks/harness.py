"""What the benchmarks share: their options, and timing a job in a process of its own."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psutil

# A child starts with its parent's peak memory on record, so each is started from this small one. Linux only.
_LAUNCHER = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print("\\n", status, time.perf_counter() - started, usage.ru_maxrss)
"""


class Timing(NamedTuple):
    whole_s: float  # the process, from cold
    work_s: float  # what the job itself reports, without imports and the database's start
    peak_mb: float
    result: Any = None


def options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--peers", default=sys.executable, help="a Python that has the peers installed")
    parser.add_argument(
        "--data",
        type=Path,
        default=Path(tempfile.gettempdir(), "mdata-benchmarks"),
        help="where generated inputs are kept",
    )
    return parser


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder for one measurement, with an empty FiftyOne database that has been started before."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("FIFTYONE_DATABASE_URI", None)
        os.environ.update(FIFTYONE_DATABASE_DIR=f"{folder}/database", FIFTYONE_DO_NOT_TRACK="true")
        job("mdata_start", folder)
        yield Path(folder)
        _wait_for_mongod()


def command(folder: Path, *arguments: object) -> Timing:
    """An mdata command, as typed."""
    folder.mkdir(exist_ok=True)
    return _timed([sys.executable, "-m", "mdata", *map(str, arguments), "--json"], folder)


def job(name: str, *arguments: object, python: str = sys.executable) -> Timing:
    """A function of jobs.py."""
    timing = _timed([python, str(Path(__file__).with_name("jobs.py")), name, *map(str, arguments)], Path.cwd())
    return timing._replace(work_s=timing.result["work_s"], result=timing.result["result"])


def best_of(repeats: int, measure: Callable[[int], Timing]) -> Timing:
    timings = [measure(repeat) for repeat in range(repeats)]
    return Timing(
        min(t.whole_s for t in timings),
        min(t.work_s for t in timings),
        max(t.peak_mb for t in timings),
        timings[0].result,
    )


def _timed(arguments: list[str], folder: Path) -> Timing:
    _wait_for_mongod()
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        subprocess.run([sys.executable, "-S", "-c", _LAUNCHER, *arguments], cwd=folder, stdout=output, stderr=errors)
        output.seek(0), errors.seek(0)
        *lines, last = output.read().splitlines()
        status, seconds, peak_kb = map(float, last.split())
        if status:
            sys.exit(f"{arguments} failed:\n{errors.read().decode()[-3000:]}")
    return Timing(
        seconds, seconds, peak_kb / 1024, next(json.loads(line) for line in reversed(lines) if line.startswith(b"{"))
    )


def _wait_for_mongod() -> None:
    """So that every process starts from cold."""
    folder = os.environ.get("FIFTYONE_DATABASE_DIR")
    while any(folder in (process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"])):
        time.sleep(0.05)
