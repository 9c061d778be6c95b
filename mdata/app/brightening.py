"""Pictures for the App: dark originals brightened, and TIFF, which browsers lack, as JPEG. Nothing trains on them."""

import time
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path

import cv2
import numpy as np

from mdata.app.review_views import PLAIN_ENDING
from mdata.core.dataset import Dataset
from mdata.core.files import file_key, write_atomically
from mdata.core.images import ImageError, Pixels, load_image, save_image
from mdata.core.parallel import map_threads
from mdata.core.sample import Sample

_DARK_LEVEL, _WANTED_LEVEL = 50, 105  # of the median pixel
_SIDE_PX = 2560
_TIFF = (".tif", ".tiff")
FIRST_TURN_S = 1.5  # which the App waits for


class Brightener:
    """Goes through the originals in turns, each twice as long as the last. A file is read once, until it changes."""

    def __init__(self, dataset: Dataset, folder: Path, store: Callable[[dict[str, str]], None]) -> None:
        self.folder, self.store = folder, store
        self.files: dict[str, str] = {}  # by sample id
        self.waiting = [sample for sample in dataset.samples if sample.is_original]
        self._listing = folder / "not-dark.txt"
        self._not_dark = set(self._listing.read_text(encoding="utf-8").split()) if self._listing.exists() else set()
        self._turn_s = FIRST_TURN_S

    def take_turn(self, is_stopped: Callable[[], bool] = lambda: False) -> None:
        ends = time.monotonic() + self._turn_s
        in_time = takewhile(lambda _: time.monotonic() < ends and not is_stopped(), self.waiting)
        found = list(map_threads(self._picture, in_time))
        self.files |= {sample.id: file for sample, file in zip(self.waiting, found, strict=False) if file}
        self.waiting, self._turn_s = self.waiting[len(found) :], 2 * self._turn_s
        write_atomically(self._listing, "\n".join(self._not_dark).encode())
        self.store(self.files)

    def _picture(self, sample: Sample) -> str | None:
        """The file that the App shows in the place of the image's own, if it needs one."""
        key = file_key(sample.path)
        bright_file, plain_file = self.folder / f"{key}.jpg", self.folder / f"{key}{PLAIN_ENDING}"
        try:
            if key not in self._not_dark and not bright_file.exists():
                if _is_dark(load_image(sample.path, 128)):
                    save_image(bright_file, brightened(load_image(sample.path, _SIDE_PX)))
                else:
                    self._not_dark.add(key)
            if key not in self._not_dark:
                return str(bright_file)
            if sample.path.suffix.lower() not in _TIFF:
                return None
            if not plain_file.exists():
                save_image(plain_file, load_image(sample.path, _SIDE_PX))
        except ImageError:  # `audit` reports those
            return None
        return str(plain_file)


def _is_dark(pixels: Pixels) -> bool:
    return bool(2 * np.count_nonzero(pixels < _DARK_LEVEL) > pixels.size)


def brightened(pixels: Pixels) -> Pixels:
    """A curve that lifts the shadows and keeps the lamps, then more contrast in each part of the picture."""
    median = np.clip(np.median(pixels[::8, ::8]), 2, _DARK_LEVEL) / 255
    lift = (_WANTED_LEVEL / 255) * (1 - median) / (median * (1 - _WANTED_LEVEL / 255))
    levels = np.arange(256) / 255
    lifted = cv2.LUT(pixels, (255 * lift * levels / (1 + (lift - 1) * levels)).astype(np.uint8))
    colours = cv2.cvtColor(lifted, cv2.COLOR_RGB2YCrCb)
    colours[..., 0] = cv2.createCLAHE(1.5, (4, 4)).apply(np.ascontiguousarray(colours[..., 0]))
    return np.asarray(cv2.cvtColor(colours, cv2.COLOR_YCrCb2RGB), dtype=np.uint8)
