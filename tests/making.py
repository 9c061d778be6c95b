"""Small images and label files for tests."""

import json
import os
import socket
import subprocess
import sys
import time
import zlib
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import psutil
import pymongo
from PIL import Image

from mdata.converters import formats
from mdata.converters.reading import ReadOptions
from mdata.core.ids import stable_id
from mdata.core.objects import Objects
from mdata.core.progress import SILENT, Reporter
from mdata.core.sample import Sample
from mdata.inference.recording import recording
from mdata.scoring.scores import Scorer
from mdata.store.mongod import provide_mongod


class Listener(Reporter):
    def __init__(self):
        self.heard = []

    def say(self, message):
        self.heard.append(message)


def texture(seed, width=160, height=120):
    """Blotches at several scales, unlike those of any other seed."""
    rng = np.random.default_rng(seed)
    layers = [
        cv2.resize(
            rng.normal(0, 20, (height // cell + 2, width // cell + 2, 1)),
            (width, height),
            interpolation=cv2.INTER_CUBIC,
        )
        for cell in (4, 9, 25)
    ]
    return (120 + sum(layers)[..., None] * (1, 0.9, 0.8)).clip(0, 255).astype(np.uint8)


def write_image(path, pixels=None, size=(100, 80), **options):
    """By default a picture that no file of another name or folder has."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(texture(zlib.crc32("/".join(path.parts[-2:]).encode()), *size) if pixels is None else pixels).save(
        path, **options
    )
    return path


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


def write_text(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def shape(label="rock", points=((10, 10), (40, 12), (30, 40)), kind="polygon", **keys):
    return {"label": label, "points": np.asarray(points).tolist(), "shape_type": kind, **keys}


def write_labelme(path, shapes, image=True, encoding="utf-8", **keys):
    if image:
        write_image(path.with_suffix(".jpg"))
    content = {"shapes": shapes, "imagePath": path.with_suffix(".jpg").name, "imageData": None, **keys}
    return write_text(path, json.dumps(content, ensure_ascii=False, indent=1), encoding)


def edit_json(path, change):
    content = json.loads(path.read_bytes())
    change(content)
    path.write_text(json.dumps(content), encoding="utf-8")


def scene(seed, width=160, height=120):
    """A picture with two pale rocks and a red marker, and their labelme shapes."""
    rng, pixels, shapes = np.random.default_rng(seed), texture(seed, width, height), []
    for column, label in enumerate(rng.permutation(["rock", "rock", "marker"]).tolist()):
        centre = ((column + rng.uniform(0.4, 0.6)) * width / 3, rng.uniform(0.25, 0.75) * height)
        bearings = np.linspace(0, 2 * np.pi, 7, endpoint=False) + rng.random()
        points = (centre + rng.uniform(12, 19, (7, 1)) * np.column_stack([np.cos(bearings), np.sin(bearings)])).round()
        cv2.fillPoly(pixels, [points.astype(np.int32)], (225, 220, 200) if label == "rock" else (220, 30, 30))
        shapes.append(shape(label, points + 0.5))
    return pixels, shapes


def write_scenes(folder, count, first=0):
    for seed in range(first, first + count):
        pixels, shapes = scene(seed)
        write_image(folder / f"{seed}.jpg", pixels, quality=92)
        write_labelme(folder / f"{seed}.json", shapes, image=False)
    return folder


def write_mirrored(folder, seeds):
    for seed in seeds:
        pixels, shapes = scene(seed)
        write_image(folder / f"{seed}-again.jpg", pixels[:, ::-1].copy())
        mirrored = [shape(s["label"], np.abs(np.subtract((160, 0), s["points"]))) for s in shapes]
        write_labelme(folder / f"{seed}-again.json", mirrored, image=False)
    return folder


def write_video(path, frames, per_second=10):
    with recording(path) as add:
        for number, pixels in enumerate(frames):
            add(number / per_second, pixels)
    return path


def sample(name, shapes=(), size=(100, 80), path=None, **fields):
    objects = None if shapes is None else Objects.of(shapes)
    return Sample(path or Path(name), name, *size, objects, **{"id": stable_id(name), **fields})


def scorer(samples, predictions, classes, folds=None, **options):
    return Scorer(samples, predictions, classes, np.array(folds or [0] * len(samples)), **options)


def read(format_name, path, **options):
    return formats.read(format_name, path, ReadOptions(path.parent / "mdata-work", **options))


def by_name(reading):
    return {entry.sample.name: entry.sample for entry in reading.entries}


def numbered(reading):
    """The samples of a reading, as a project would hold them."""
    return [replace(e.sample, id=stable_id(n), number=n) for n, e in enumerate(reading.entries, 1)]


def only(reading):
    assert rejections(reading) == []
    (entry,) = reading.entries
    return entry.sample


def rejections(reading):
    return [(problem.file.name, problem.line, problem.message) for problem in reading.problems if problem.rejected]


def labels_of(project):
    return {s.name: s.objects and s.objects.labels for s in project.dataset().samples}


def run_mdata(folder, *arguments, **options):
    command = [sys.executable, "-m", "mdata", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, encoding="utf-8", **options)


def on_folder(folder):
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("FIFTYONE_")}
    return inherited | {"FIFTYONE_DATABASE_DIR": str(folder), "FIFTYONE_DO_NOT_TRACK": "true"}


@contextmanager
def own_mongod(folder, *flags):
    """Yields the process and its address."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [provide_mongod(folder, SILENT), "--dbpath", folder, "--port", str(port), "--logpath", folder / "log"]
    with subprocess.Popen([*command, *flags]) as mongod:
        try:
            with pymongo.MongoClient("127.0.0.1", port) as client:
                client.server_info()
            yield mongod, f"127.0.0.1:{port}"
        finally:
            mongod.terminate()


def servers(folder):
    """The mongod on the folder and its wrapper."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            found += [process] * ({"--dbpath", str(folder)} <= set(process.cmdline()))
    return found


def all_gone(folder):
    deadline = time.monotonic() + 30
    while servers(folder) and time.monotonic() < deadline:
        time.sleep(0.1)
    return not servers(folder)
