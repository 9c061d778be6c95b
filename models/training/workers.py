"""Where jobs run: in this process, one after another, or on a Ray cluster."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from mdata.core.devices import chosen_device, using_device
from mdata.core.errors import MdataError
from mdata.core.parallel import core_count
from mdata.core.progress import SILENT, Reporter
from mdata.models.device import best_device, unused_card
from mdata.models.training.jobs import Job, free_memory

LOCAL = "local"
_RETRIES = 3  # of a job whose worker died; it goes on from its checkpoint


class Workers:
    def __init__(self, reporter: Reporter) -> None:
        self.reporter = reporter

    def __str__(self) -> str:
        return str(best_device())

    def at_once(self, jobs: int) -> int:
        """How many of so many jobs run side by side."""
        return 1

    def slowdown(self, jobs: int) -> float:
        """How many times as long a step then takes as it does alone."""
        return 1

    def run[T](self, work: Callable[[Job, Reporter], T], jobs: Sequence[Job]) -> Iterator[tuple[int, T]]:
        """Each job's position and result, as it ends."""
        for position, job in enumerate(jobs):
            yield position, work(job, self.reporter)


class _RayWorkers(Workers):
    def __init__(self, ray: Any, reporter: Reporter) -> None:
        super().__init__(reporter)
        self.ray = ray
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        self.gpus = int(sum(node.get("GPU", 0) for node in nodes)) if chosen_device() != "cpu" else 0
        self.cores = [int(node["CPU"]) for node in nodes if node.get("CPU")] or [1]

    def __str__(self) -> str:
        return f"a Ray cluster of {sum(self.cores)} cores" + (f" and {self.gpus} GPUs" if self.gpus else "")

    def at_once(self, jobs: int) -> int:
        return max(1, min(jobs, self.gpus or sum(self.cores)))

    def run[T](self, work: Callable[[Job, Reporter], T], jobs: Sequence[Job]) -> Iterator[tuple[int, T]]:
        threads = max(1, min(*self.cores, sum(self.cores) // max(self.gpus, self.at_once(len(jobs)))))
        options = {"num_cpus": threads, "num_gpus": min(self.gpus, 1), "max_retries": _RETRIES}
        remote = self.ray.remote(**options)(_on_worker)
        device = chosen_device()
        pending = {remote.remote(work, job, threads, device): position for position, job in enumerate(jobs)}
        for _ in self.reporter.track(jobs, "Jobs on the cluster"):
            (ended,), _rest = self.ray.wait(list(pending))
            try:
                result = self.ray.get(ended)
            except self.ray.exceptions.RayError as error:
                if isinstance(cause := getattr(error, "cause", None), MdataError | OSError):
                    raise cause from None
                raise MdataError(f"A job failed on the cluster; run the command again.\n{error}") from error
            yield pending.pop(ended), result


def _on_worker[T](work: Callable[[Job, Reporter], T], job: Job, threads: int, device: str) -> T:
    torch.set_num_threads(threads)
    with using_device(device):
        return work(job, SILENT)


@contextmanager
def open_workers(address: str | None, reporter: Reporter) -> Iterator[Workers]:
    """`address` is that of a Ray cluster, or `LOCAL` for a new one on loopback, or None for no cluster."""
    if address in (None, LOCAL):
        best_device()  # one that was asked for and does not work stops the command before a run is begun
        if why := unused_card():
            reporter.say(why)
    if address is None:
        try:
            yield Workers(reporter)
        finally:
            free_memory()
        return
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address == LOCAL:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # which keeps Ray on loopback, on Linux as well
    try:
        import ray
    except ImportError as error:
        raise MdataError('--ray needs Ray. In the folder of mdata, run: pip install ".[ray]"') from error
    local_options = {"num_cpus": core_count(), "include_dashboard": False} if address == LOCAL else {}
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **local_options)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise MdataError(f"The Ray cluster at {address} cannot be used: {error}") from error
    try:
        yield _RayWorkers(ray, reporter)
    finally:
        ray.shutdown()
        free_memory()
