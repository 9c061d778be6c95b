"""Several small models at once in this process, each on its own cores.

A step of a small model is many short operations, between which further threads mostly wait. On two cores, two models
side by side take about half as many steps again as one after the other.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import replace
from queue import Empty, SimpleQueue
from typing import Any

import psutil
import torch

from mdata.core.progress import Reporter
from mdata.models.training.jobs import Job
from mdata.models.training.workers import Workers

_MOST = 5  # more would wait for the interpreter
_THREAD_GAIN = 0.45  # a model's pace grows as this power of its threads
_MODEL_BYTES = 1 << 30
_END = object()


class SideBySide(Workers):
    def __init__(self, reporter: Reporter) -> None:
        super().__init__(reporter)
        self._cores = torch.get_num_threads()
        self._most = min(_MOST, max(1, psutil.virtual_memory().total // 2 // _MODEL_BYTES))

    def at_once(self, jobs: int) -> int:
        """The number that gives the most steps a second. It may be one more than there are cores."""

        def mean_pace(count: int) -> float:
            full_turns, rest = divmod(jobs, count)
            busy_cores = (full_turns * min(count, self._cores) + rest) / (full_turns + bool(rest))
            return float(busy_cores * self._threads_each(count) ** _THREAD_GAIN)

        counts = range(1, min(jobs, self._most, self._cores + 1) + 1)
        return max(counts, key=mean_pace) if self._cores > 1 else 1

    def slowdown(self, jobs: int) -> float:
        count = self.at_once(jobs)
        return float((self._cores / self._threads_each(count)) ** _THREAD_GAIN * max(1, count / self._cores))

    def run[T](self, work: Callable[[Job, Reporter], T], jobs: Sequence[Job]) -> Iterator[tuple[int, T]]:
        """The jobs' messages and progress are shown one job after another."""
        if (count := self.at_once(len(jobs))) == 1:
            yield from super().run(work, jobs)
            return
        stopped, pool = threading.Event(), ThreadPoolExecutor(count, "fold")
        relays = [_Relay(stopped) for _ in jobs]
        torch.set_num_threads(self._threads_each(count))  # which a new thread takes over
        try:
            futures = [
                pool.submit(relay.during, work, replace(job, check=relay.check))
                for job, relay in zip(jobs, relays, strict=True)
            ]
            for position, (relay, future) in enumerate(zip(relays, futures, strict=True)):
                relay.pass_on(self.reporter)
                yield position, future.result()
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(self._cores)

    def _threads_each(self, count: int) -> int:
        return max(1, self._cores // count)


class _Relay(Reporter):
    """Keeps what a job reports, until the main thread passes it on."""

    def __init__(self, stopped: threading.Event) -> None:
        self._stopped = stopped
        self._events: SimpleQueue[Any] = SimpleQueue()

    def during[T](self, work: Callable[[Job, Reporter], T], job: Job) -> T:
        try:
            return work(job, self)
        finally:
            self._events.put(_END)

    def check(self) -> None:
        if self._stopped.is_set():
            raise CancelledError

    def say(self, message: str) -> None:
        self._events.put(message)

    def track[T](self, items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
        ticks: SimpleQueue[Any] = SimpleQueue()
        self._events.put((ticks, description, total))
        try:
            for number, item in enumerate(items):
                self.check()
                ticks.put(number)
                yield item
        finally:
            ticks.put(_END)

    def pass_on(self, reporter: Reporter) -> None:
        """Until the job ends."""
        for event in _until_end(self._events):
            if isinstance(event, str):
                reporter.say(event)
                continue
            ticks, description, total = event
            for _ in reporter.track(_until_end(ticks), description, total):
                pass


def _until_end(queue: SimpleQueue[Any]) -> Iterator[Any]:
    while True:
        try:
            item = queue.get(timeout=0.2)  # on Windows, Ctrl-C does not end a wait that has no limit
        except Empty:
            continue
        if item is _END:
            return
        yield item
