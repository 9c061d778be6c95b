"""Brightened pictures of dark originals, for the App. Nothing trains on them."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from threading import Event

import cv2
import numpy as np

from mdata.core.dataset import Dataset
from mdata.core.files import file_key, write_atomically
from mdata.core.images import ImageError, Pixels, load_image, save_image
from mdata.core.parallel import map_threads
from mdata.core.sample import Sample

_DARK_LEVEL, _WANTED_LEVEL = 50, 105  # of the median pixel
_SIDE_PX = 2560
FIRST_TURN_S = 1.5  # which the App waits for


class Brightener:
    """Goes through the originals in turns, each twice as long as the last. A file is read once, until it changes."""

    def __init__(self, dataset: Dataset, folder: Path, store: Callable[[dict[str, str]], None]) -> None:
        self.folder, self.store = folder, store
        self.files: dict[str, str] = {}  # by sample id
        self.waiting = [sample for sample in dataset.samples if sample.is_original]
        self._listing = folder / "not-dark.txt"
        self._not_dark = set(self._listing.read_text(encoding="utf-8").split()) if self._listing.exists() else set()
        self._turn_s, self._stopped = FIRST_TURN_S, Event()

    def take_turn(self) -> None:
        ends = time.monotonic() + self._turn_s
        in_time = takewhile(lambda _: time.monotonic() < ends and not self._stopped.is_set(), self.waiting)
        found = list(map_threads(self._brightened_file, in_time))
        self.files |= {sample.id: file for sample, file in zip(self.waiting, found, strict=False) if file}
        self.waiting, self._turn_s = self.waiting[len(found) :], 2 * self._turn_s
        write_atomically(self._listing, "\n".join(self._not_dark).encode())
        self.store(self.files)

    @contextmanager
    def in_background(self) -> Iterator[None]:
        """Takes the remaining turns, for as long as the block lasts."""

        def go_on() -> None:
            while self.waiting and not self._stopped.is_set():
                self.take_turn()

        with ThreadPoolExecutor(1) as pool:
            going = pool.submit(go_on)
            try:
                yield
            finally:
                self._stopped.set()
        going.result()

    def _brightened_file(self, sample: Sample) -> str | None:
        if (key := file_key(sample.path)) in self._not_dark:
            return None
        try:
            if not (file := self.folder / f"{key}.jpg").exists():
                if 2 * np.count_nonzero((small := load_image(sample.path, 128)) < _DARK_LEVEL) <= small.size:
                    self._not_dark.add(key)
                    return None
                save_image(file, brightened(load_image(sample.path, _SIDE_PX)))
        except ImageError:  # `audit` reports those
            return None
        return str(file)


def brightened(pixels: Pixels) -> Pixels:
    """A curve that lifts the shadows and keeps the lamps, then more contrast in each part of the picture."""
    median = np.clip(np.median(pixels[::8, ::8]), 2, _DARK_LEVEL) / 255
    lift = (_WANTED_LEVEL / 255) * (1 - median) / (median * (1 - _WANTED_LEVEL / 255))
    levels = np.arange(256) / 255
    lifted = cv2.LUT(pixels, (255 * lift * levels / (1 + (lift - 1) * levels)).astype(np.uint8))
    colours = cv2.cvtColor(lifted, cv2.COLOR_RGB2YCrCb)
    colours[..., 0] = cv2.createCLAHE(1.5, (4, 4)).apply(np.ascontiguousarray(colours[..., 0]))
    return np.asarray(cv2.cvtColor(colours, cv2.COLOR_YCrCb2RGB), dtype=np.uint8)
