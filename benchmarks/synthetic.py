"""Synthetic inputs of real size. Each is generated once and kept."""

import base64
import itertools
import json
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from mdata.augment.fields import clouds
from mdata.core.images import encode_image
from mdata.core.parallel import map_threads
from mdata.inference.recording import recording

LARGE = (2592, 1944)
COPY_EVERY = 10


def kept(folder: Path, write: Callable[[Path], None]) -> Path:
    if not (folder / ".complete").exists():
        folder.mkdir(parents=True, exist_ok=True)
        write(folder)
        (folder / ".complete").touch()
    return folder


@cache
def _rig(width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """The frame around the belt, which never changes, and a long belt with its load."""
    rng = np.random.default_rng(0)

    def surface(rows: int, level: int, cells: int) -> np.ndarray:
        grey = (
            level
            + 22 * clouds((rows, width), rng, cells, 5).clip(-1.5, 1.5)
            + rng.standard_normal((rows, width), np.float32) * 2.5
        )
        return cv2.merge([cv2.convertScaleAbs(grey, alpha=share) for share in (1, 0.96, 0.9)])

    return surface(height, 120, 12), surface(40 * height, 70, 40 * 12 * height // width)


def belt_photo(number: int, size: tuple[int, int]) -> tuple[np.ndarray, list[str]]:
    """A fixed camera over a moving belt with a few small objects; and their YOLO rows."""
    (width, height), rng = size, np.random.default_rng(number)
    frame, belt = _rig(*size)
    pixels, rows = frame.copy(), []
    edges = np.linspace(width // 5, width - width // 5, 7).astype(int)
    for left, right in itertools.pairwise(edges):  # each lane from its own stretch: no two loads are alike
        top = rng.integers(len(belt) - height)
        pixels[:, left:right] = belt[top : top + height, left:right]
    for _ in range(rng.integers(1, 4)):
        (x, y), (w, h) = rng.uniform((0.25, 0.1), (0.75, 0.9)), rng.uniform(0.02, 0.08, 2)
        cv2.ellipse(
            pixels, ((x * width, y * height), (w * width, h * height), 0), [int(rng.integers(130, 230))] * 3, -1
        )
        rows.append(f"{rng.integers(3)} {x:.6f} {y:.6f} {w:.6f} {h:.6f}\n")
    return pixels, rows


def yolo_set(data: Path, count: int, size: tuple[int, int], *, distinct: bool) -> Path:
    """With `distinct`, each image is its own, and every tenth is a darker mirror of the one before.

    Without, the labels differ but the images are links to twenty, which is all the same to an importer.
    """

    def write_one(folder: Path, number: int) -> None:
        image = folder / f"images/train/{number:06d}.jpg"
        is_copy = distinct and number % COPY_EVERY == 1
        if distinct or number < 20:
            pixels, rows = belt_photo(number - is_copy, size)
            if is_copy:
                pixels = cv2.convertScaleAbs(cv2.flip(pixels, 1), alpha=0.8)
                rows = [f"{c} {1 - float(x):.6f} {y} {w} {h}\n" for c, x, y, w, h in map(str.split, rows)]
            image.write_bytes(encode_image(pixels, ".jpg"))
        else:
            rows = belt_photo(number, (64, 48))[1]
            os.link(folder / f"images/train/{number % 20:06d}.jpg", image)
        (folder / f"labels/train/{number:06d}.txt").write_text("".join(rows), encoding="utf-8")

    def write(folder: Path) -> None:
        for kind in ("images", "labels"):
            (folder / kind / "train").mkdir(parents=True, exist_ok=True)
        (folder / "dataset.yaml").write_text(
            "train: images/train\nnames: {0: rod, 1: angle, 2: nut}\n", encoding="utf-8"
        )
        _rig(*size)
        list(map_threads(lambda number: write_one(folder, number), range(count), None if distinct else 1))

    return kept(data / f"yolo-{count}-{size[0]}-{'distinct' if distinct else 'linked'}", write)


def labelme_set(data: Path, count: int) -> Path:
    """100 polygons of 24 points on each image, which is embedded as labelme does it: encoded anew at quality 75."""

    def write(folder: Path) -> None:
        pixels = belt_photo(0, LARGE)[0]
        (folder / "000000.jpg").write_bytes(encode_image(pixels, ".jpg"))
        embedded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 75])[1].tobytes()
        bearings = np.linspace(0, 2 * np.pi, 24, endpoint=False)
        for number in range(count):
            rng = np.random.default_rng(number)
            rings = rng.uniform(100, 1800, (100, 1, 2)) + rng.uniform(40, 90, (100, 24, 1)) * np.column_stack(
                [np.cos(bearings), np.sin(bearings)]
            )
            distinct = embedded[:2] + b"\xff\xfe\x00\x08%06d" % number + embedded[2:]  # a comment makes each one differ
            content = {
                "version": "5.4.1",
                "flags": {},
                "shapes": [
                    {"label": "rock", "points": ring, "group_id": None, "shape_type": "polygon", "flags": {}}
                    for ring in rings.tolist()
                ],
                "imagePath": f"{number:06d}.jpg",
                "imageData": base64.b64encode(distinct).decode(),
                "imageHeight": LARGE[1],
                "imageWidth": LARGE[0],
            }
            (folder / f"{number:06d}.json").write_text(json.dumps(content, indent=2), encoding="utf-8")
            if number:
                os.link(folder / "000000.jpg", folder / f"{number:06d}.jpg")

    return kept(data / f"labelme-{count}", write)


def belt_video(data: Path, frames: int) -> Path:
    """A folder with one clip of 1280x720 at 25 frames a second."""

    def write(folder: Path) -> None:
        with recording(folder / "belt.mp4") as add:
            belt = np.vstack([belt_photo(number, (1280, 720))[0] for number in range(8)])
            for number in range(frames):
                add(number / 25, belt[9 * number : 9 * number + 720])

    return kept(data / f"video-{frames}", write)


def heaps(folder: Path, count: int, size: tuple[int, int], outlines: int, first: int, labelled: bool) -> Path:
    """A labelme folder of pale stones on a grid; the first of each image is a marker."""

    def write_one(number: int) -> None:
        rng, across = np.random.default_rng(number), int(np.ceil(np.sqrt(outlines)))
        grey = cv2.resize(rng.integers(40, 140, (size[1] // 8, size[0] // 8), np.uint8), size)
        cell, bearings = np.array(size) / across, np.linspace(0, 2 * np.pi, 20, endpoint=False)
        centres = (
            np.column_stack(np.divmod(rng.permutation(across**2)[:outlines], across))
            + rng.uniform(0.4, 0.6, (outlines, 2))
        ) * cell
        radii = cell.min() * rng.uniform(0.15, 0.35, (outlines, 1, 1)) * rng.uniform(0.85, 1.1, (outlines, 20, 1))
        rings = (centres[:, None] + radii * np.column_stack([np.cos(bearings), np.sin(bearings)])).round(1)
        cv2.fillPoly(grey, list(rings.astype(np.int32)), 210)
        (folder / f"{number}.jpg").write_bytes(encode_image(cv2.merge([grey] * 3), ".jpg"))
        if labelled:
            shapes = [{"label": "rock" if row else "marker", "points": ring} for row, ring in enumerate(rings.tolist())]
            (folder / f"{number}.json").write_text(
                json.dumps(
                    {"shapes": shapes, "imagePath": f"{number}.jpg", "imageWidth": size[0], "imageHeight": size[1]}
                ),
                encoding="utf-8",
            )

    return kept(folder, lambda _: list(map_threads(write_one, range(first, first + count))))


def pipeline_file(data: Path) -> Path:
    """A saved albumentations pipeline, such as users bring."""

    def write(folder: Path) -> None:
        from mdata.augment.transforms import albumentations

        steps = [albumentations.Affine(rotate=(-10, 10), p=1), albumentations.RandomBrightnessContrast(p=1)]
        albumentations.save(albumentations.Compose(steps), str(folder / "pipeline.json"))

    return kept(data / "pipeline", write) / "pipeline.json"
