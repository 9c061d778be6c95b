"""Work spread over the cores. Threads mostly suffice: codecs, OpenCV and file reads release the interpreter."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

_MAX_PROCESSES = 8  # each takes about 70 MB


def core_count() -> int:
    """The cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def map_threads[T, R](work: Callable[[T], R], items: Iterable[T], workers: int | None = None) -> Iterator[R]:
    """`map`, in order, with only a few items in flight: memory stays flat and Ctrl-C is quick."""
    workers = workers or core_count()
    in_flight: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for item in items:
            in_flight.append(pool.submit(work, item))
            if len(in_flight) > 2 * workers:
                yield in_flight.popleft().result()
        while in_flight:
            yield in_flight.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def map_processes[T, R](work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map`, in order, for much work that is made of short calls, between which threads wait for the interpreter.

    Starting takes about a second. Unlike `multiprocessing`, joblib does not run the user's script again in each worker.
    """
    from joblib import Parallel, delayed

    parallel = Parallel(min(core_count(), _MAX_PROCESSES), return_as="generator", max_nbytes=None)
    yield from parallel(map(delayed(work), items))
