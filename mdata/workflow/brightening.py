"""Brightened pictures of dark originals, for the App. Nothing trains on them."""

from pathlib import Path

import cv2
import numpy as np

from mdata.core.dataset import Dataset
from mdata.core.files import file_key, write_atomically
from mdata.core.images import ImageError, Pixels, load_image, save_image
from mdata.core.parallel import map_threads
from mdata.core.progress import Reporter
from mdata.core.sample import Sample

_DARK_LEVEL, _WANTED_LEVEL = 50, 105  # of the median pixel
_SIDE_PX = 2560


def brightened_files(dataset: Dataset, folder: Path, reporter: Reporter) -> dict[str, str]:
    """By sample id. Each image is looked at once, until its file changes."""
    listing = folder / "not-dark.txt"
    not_dark = set(listing.read_text(encoding="utf-8").split()) if listing.exists() else set()

    def look(sample: Sample) -> str | None:
        key = file_key(sample.path)
        try:
            if key not in not_dark and not (folder / f"{key}.jpg").exists():
                if 2 * np.count_nonzero((small := load_image(sample.path, 128)) < _DARK_LEVEL) > small.size:
                    save_image(folder / f"{key}.jpg", brightened(load_image(sample.path, _SIDE_PX)))
                else:
                    not_dark.add(key)
        except ImageError:  # `audit` reports those
            return None
        return None if key in not_dark else str(folder / f"{key}.jpg")

    originals = [sample for sample in dataset.samples if sample.is_original]
    files = list(reporter.track(map_threads(look, originals), "Looking for dark images", len(originals)))
    write_atomically(listing, "\n".join(not_dark).encode())
    return {sample.id: file for sample, file in zip(originals, files, strict=True) if file}


def brightened(pixels: Pixels) -> Pixels:
    """A curve that lifts the shadows and keeps the lamps, then more contrast in each part of the picture."""
    median = np.clip(np.median(pixels[::8, ::8]), 2, _DARK_LEVEL) / 255
    lift = (_WANTED_LEVEL / 255) * (1 - median) / (median * (1 - _WANTED_LEVEL / 255))
    levels = np.arange(256) / 255
    lifted = cv2.LUT(pixels, (255 * lift * levels / (1 + (lift - 1) * levels)).astype(np.uint8))
    colours = cv2.cvtColor(lifted, cv2.COLOR_RGB2YCrCb)
    colours[..., 0] = cv2.createCLAHE(1.5, (4, 4)).apply(np.ascontiguousarray(colours[..., 0]))
    return np.asarray(cv2.cvtColor(colours, cv2.COLOR_YCrCb2RGB), dtype=np.uint8)
