"""Cuts real photos into tiles, crops and mosaics, and counts the pairs that mdata would keep on one side of a split."""

import argparse
import tempfile
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from mdata.core.images import Pixels, load_image, save_image
from mdata.core.progress import SILENT
from mdata.core.sample import Sample
from mdata.curate.families import Families, find_families
from mdata.curate.likeness import open_likeness

Case = tuple[list[Pixels], list[tuple[int, int]]]  # pictures, and the rows of those that share pixels
MOSAIC_PX = 640


def tiles(photos: Sequence[Pixels], rng: np.random.Generator) -> Case:
    """Grids of 2x2 to 4x4 with 20% overlap, without their photos. Tiles that lie side by side are pairs."""
    pictures, pairs = [], []
    for photo in photos:
        count = int(rng.integers(2, 3 + min(2, min(photo.shape[:2]) // 480)))
        height, width = (int(side / (0.8 * count + 0.2)) for side in photo.shape[:2])
        for row, column in product(range(count), repeat=2):
            top, left = int(0.8 * height * row), int(0.8 * width * column)
            pairs += [(len(pictures) - 1, len(pictures))] if column else []
            pairs += [(len(pictures) - count, len(pictures))] if row else []
            pictures.append(photo[top : top + height, left : left + width])
    return pictures, pairs


def crops(photos: Sequence[Pixels], rng: np.random.Generator, shares: tuple[float, float] = (0.35, 0.35)) -> Case:
    """A crop of each photo, from anywhere. Every second one is enlarged to its photo's size."""
    pictures = list(photos)
    for number, photo in enumerate(photos):
        crop = _crop(photo, rng, *[rng.uniform(*shares)] * 2)
        pictures.append(cv2.resize(crop, photo.shape[1::-1]) if number % 2 else crop)
    return pictures, [(row, len(photos) + row) for row in range(len(photos))]


def mosaics(photos: Sequence[Pixels], rng: np.random.Generator) -> Case:
    """Of four photos each. In turn: squeezed into equal quarters, and cropped to fill quarters of unequal size."""
    pictures, pairs = list(photos), []
    for number in range(len(photos) // 2):
        mosaic = np.empty((MOSAIC_PX, MOSAIC_PX, 3), np.uint8)
        x, y = (MOSAIC_PX * (rng.uniform(0.35, 0.65, 2) if number % 2 else np.full(2, 0.5))).astype(int)
        panels = mosaic[:y, :x], mosaic[:y, x:], mosaic[y:, :x], mosaic[y:, x:]
        for panel, row in zip(panels, rng.permutation(len(photos)).tolist(), strict=False):
            photo = photos[row]
            if number % 2:
                shares = np.divide(panel.shape[:2], photo.shape[:2])
                photo = _crop(photo, rng, *(shares / shares.max()))
            panel[:] = cv2.resize(photo, panel.shape[1::-1], interpolation=cv2.INTER_AREA)
            pairs.append((row, len(pictures)))
        pictures.append(mosaic)
    return pictures, pairs


def _crop(photo: Pixels, rng: np.random.Generator, height_share: float, width_share: float) -> Pixels:
    height, width = int(height_share * photo.shape[0]), int(width_share * photo.shape[1])
    top, left = rng.integers(photo.shape[0] - height + 1), rng.integers(photo.shape[1] - width + 1)
    return photo[top : top + height, left : left + width]


CASES: dict[str, Callable[[Sequence[Pixels], np.random.Generator], Case]] = {
    "tiles": tiles,
    "crops to 35%": crops,
    "crops to 35-80%": lambda photos, rng: crops(photos, rng, (0.35, 0.8)),
    "mosaics": mosaics,
}


def families_of(pictures: Sequence[Pixels]) -> Families:
    """From the pixels alone, saved as JPEGs. A picture's id is its row."""
    with tempfile.TemporaryDirectory() as folder:
        samples = []
        for row, pixels in enumerate(pictures):
            path = Path(folder, f"{row}.jpg")
            save_image(path, np.ascontiguousarray(pixels))
            samples.append(Sample(path, path.name, pixels.shape[1], pixels.shape[0], id=str(row), number=row))
        with open_likeness(samples, Path(folder), SILENT) as likeness:
            return find_families(likeness)


def linked(families: Families, pairs: Sequence[tuple[int, int]]) -> int:
    neighbours = {frozenset(map(int, pair)) for pair in families.neighbours}
    return sum(
        families.names[first] == families.names[second] or {first, second} in neighbours for first, second in pairs
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="each is a dataset of JPEGs, or else of PNGs")
    parser.add_argument("--photos", type=int, default=40, help="from each folder, no two of one family")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for folder in arguments.folders:
        rng = np.random.default_rng(arguments.seed)
        files = sorted(folder.rglob("*.[jJ][pP][gG]")) or sorted(folder.rglob("*.png"))
        photos = [load_image(files[row], 2048) for row in rng.permutation(len(files))[: 2 * arguments.photos]]
        photos = list(dict(zip(families_of(photos).names, photos, strict=True)).values())[: arguments.photos]
        for name in arguments.cases:
            pictures, pairs = CASES[name](photos, rng)
            families = families_of(pictures)
            count = linked(families, pairs)
            print(
                f"{folder.name:14} {len(photos):3} photos  {name:16} {count:4} of {len(pairs):4} pairs linked "
                f"({count / len(pairs):.0%}), {len(set(families.names))} families",
                flush=True,
            )


if __name__ == "__main__":
    main()
