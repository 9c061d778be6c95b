"""What the benchmarks share: their options, and timing a job in a process of its own."""

import argparse
import json
import math
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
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
_scratch_databases: set[str] = set()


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
        _scratch_databases.add(f"{folder}/database")
        job("mdata_start", folder)
        yield Path(folder)
        _wait_for_mongod()


def command(folder: Path, *arguments: object) -> Timing:
    """An mdata command, as typed."""
    folder.mkdir(exist_ok=True)
    return _timed([sys.executable, "-m", "mdata", *map(str, arguments), "--json"], folder)


def job(name: str, *arguments: object, python: str = sys.executable, limit_s: float = math.inf) -> Timing:
    """A function of jobs.py or peer_jobs.py. One that is stopped at its limit has no `work_s`."""
    line = [python, str(Path(__file__).with_name("jobs.py")), name, *map(str, arguments)]
    timing = _timed(line, Path.cwd(), limit_s)
    return timing._replace(**timing.result) if timing.result else timing


def best_of(repeats: int, measure: Callable[[int], Timing]) -> Timing:
    timings = [measure(repeat) for repeat in range(repeats)]
    return Timing(
        min(t.whole_s for t in timings),
        min(t.work_s for t in timings),
        max(t.peak_mb for t in timings),
        timings[0].result,
    )


def _timed(arguments: list[str], folder: Path, limit_s: float = math.inf) -> Timing:
    """An App is timed until it gives its address, and then stopped."""
    _wait_for_mongod()
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        line, started = [sys.executable, "-S", "-c", _LAUNCHER, *arguments], time.perf_counter()
        launcher, stopped_s = psutil.Popen(line, cwd=folder, stdout=output, stderr=errors), None
        while launcher.poll() is None:
            time.sleep(0.05)
            spent_s = time.perf_counter() - started
            if not stopped_s and (spent_s > limit_s or b'{"url"' in os.pread(output.fileno(), 1 << 14, 0)):
                stopped_s = spent_s
                for process in launcher.children(recursive=spent_s > limit_s):
                    with suppress(psutil.NoSuchProcess):
                        process.terminate()
        output.seek(0), errors.seek(0)
        *lines, last = output.read().splitlines()
        status, seconds, peak_kb = map(float, last.split())
        if stopped_s:
            return Timing(stopped_s, math.nan if stopped_s > limit_s else stopped_s, peak_kb / 1024)
        if status:
            sys.exit(f"{arguments} failed:\n{errors.read().decode()[-3000:]}")
    result = next(json.loads(line) for line in reversed(lines) if line.startswith(b"{"))
    return Timing(seconds, seconds, peak_kb / 1024, result)


def _wait_for_mongod() -> None:
    """So that every timed process starts from cold. Any other database may be held open by this process."""
    while any(_scratch_databases.intersection(p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"])):
        time.sleep(0.05)
