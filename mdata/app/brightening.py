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
from mdata.core.sample import Sample, checked_header

_DARK_LEVEL, _WANTED_LEVEL = 50, 105  # of the median pixel
_SIDE_PX = 2560
FIRST_TURN_S = 1.5  # which the App waits for


class Brightener:
    """Goes through the originals in turns, each twice as long as the last. A picture is looked at only once, ever."""

    def __init__(self, dataset: Dataset, folder: Path, store: Callable[[dict[str, str]], None]) -> None:
        self.dataset, self.folder, self.store = dataset, folder, store
        self._listing = folder / "need-none.txt"
        self._need_none = set(self._listing.read_text(encoding="utf-8").split() if self._listing.exists() else ())
        made = {file.name.removesuffix(PLAIN_ENDING).removesuffix(".jpg"): file for file in folder.glob("*.jpg")}
        table = dataset.table
        contents = zip(table.ids(table.is_original), table.texts("content", table.is_original), strict=True)
        self._keys = {id_: content or file_key(dataset.by_id[id_].path) for id_, content in contents}
        self.files = {id_: str(made[key]) for id_, key in self._keys.items() if key in made}  # by sample id
        self.waiting = [id_ for id_, key in self._keys.items() if key not in made and key not in self._need_none]
        self._turn_s = FIRST_TURN_S

    def take_turn(self, is_stopped: Callable[[], bool] = lambda: False) -> None:
        ends = time.monotonic() + self._turn_s
        in_time = takewhile(lambda _: time.monotonic() < ends and not is_stopped(), self.waiting)
        if pictures := list(map_threads(self._picture, map(self.dataset.by_id.__getitem__, in_time))):
            write_atomically(self._listing, "\n".join(self._need_none).encode())
        self.files |= {id_: str(file) for id_, file in zip(self.waiting, pictures, strict=False) if file}
        self.waiting, self._turn_s = self.waiting[len(pictures) :], 2 * self._turn_s
        self.store(self.files)

    def _picture(self, sample: Sample) -> Path | None:
        """The file that the App shows in the place of the image's own, if it needs one."""
        key = self._keys[sample.id]
        try:
            is_tiff = checked_header(sample).suffix == ".tif"
            if _is_dark(load_image(sample.path, 128)):
                file, pixels = self.folder / f"{key}.jpg", brightened(load_image(sample.path, _SIDE_PX))
            elif is_tiff:
                file, pixels = self.folder / f"{key}{PLAIN_ENDING}", load_image(sample.path, _SIDE_PX)
            else:
                self._need_none.add(key)
                return None
        except ImageError:  # `audit` reports those
            return None
        save_image(file, pixels)
        return file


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
