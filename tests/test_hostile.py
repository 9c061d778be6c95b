"""Input past the limits, text that looks like code, and a site with no network."""

import csv
import json
import os
import shutil
import struct
import sys
import time
import zlib

import numpy as np
import pytest

from making import edit_json, on_folder, run_mdata, shape, texture, write_image, write_labelme, write_scenes, write_text
from mdata.core.progress import SILENT
from mdata.models.weights import Pretrained
from mdata.store.mongod import provide_mongod

NAMES = ["<script>alert(1)</script>", "=1+1", "$ne", "a.b", "../x"]


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits")
def test_input_past_each_limit_is_refused_quickly_within_a_memory_cap(project, tmp_path):
    import resource

    folder = write_scenes(tmp_path / "set", 1)
    write_labelme(folder / "points.json", [shape(points=[(n % 90, n % 70) for n in range(150_001)])])
    write_labelme(folder / "objects.json", [shape()] * 20_001)
    write_text(folder / "nested.json", "[" * 100_000)
    os.truncate(write_text(folder / "bytes.json", ""), 2 << 30)
    write_labelme(folder / "pixels.json", [shape()], image=False, imagePath="pixels.png")
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", 20_000, 20_000, 8, 2, 0, 0, 0), b"IDAT" + zlib.compress(b"\0"), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    (folder / "pixels.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    started = time.monotonic()
    ended = run_mdata(
        *(project.root, "import", "labelme", folder, "--json"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (800 << 20,) * 2),
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )
    assert ended.returncode == 1 and time.monotonic() - started < 60, ended.stderr
    refusals = {
        os.path.basename(problem["file"]).split(".")[0]: problem["message"]
        for problem in json.loads(ended.stdout)["problems"]
    }
    words = {
        "points": "150,000",
        "objects": "20,000",
        "nested": "nested",
        "bytes": "1024 MB",
        "pixels": "170 megapixels",
    }
    assert {name: words[name] in refusals[name] for name in words} == dict.fromkeys(words, True)


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits")
def test_images_just_within_the_limits_are_audited_and_scored_within_a_memory_cap(project, tmp_path):
    import resource

    bearings = np.linspace(0, 2 * np.pi, 7, endpoint=False)
    ring = 4 * np.column_stack([np.cos(bearings), np.sin(bearings)]).round(2)
    rings = [ring + 5 + 10 * np.array([n % 200, n // 200]) for n in range(20_000)]
    for name, gain in (("original", 1), ("darker", 0.7)):
        write_image(tmp_path / f"set/{name}.jpg", (gain * texture(0, 2000, 1000)).astype(np.uint8))
        write_labelme(tmp_path / f"set/{name}.json", [shape(points=ring) for ring in rings], image=False)
    results = [
        {"image_id": 1, "category_id": 1, "score": 0.9, "segmentation": [ring.ravel().tolist()]} for ring in rings
    ]
    write_text(tmp_path / "results.json", json.dumps(results))
    assert project.import_("labelme", tmp_path / "set").objects == 40_000
    audited, scored = (
        run_mdata(
            *(project.root, *arguments, "--json"),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (1200 << 20,) * 2),
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"},
        )
        for arguments in (["audit"], ["evaluate", "--predictions", tmp_path / "results.json"])
    )
    assert audited.returncode == scored.returncode == 0, audited.stderr + scored.stderr
    assert {finding["kind"] for finding in json.loads(audited.stdout)["findings"]} == {
        "re-encoded copies",
        "rare classes",
    }
    assert json.loads(scored.stdout)["mask"]["ap"] == pytest.approx(51 / 101)


def test_names_stay_text_in_pages_tables_queries_and_paths(project, tmp_path, fo):
    folder = write_scenes(tmp_path / "set", 5)
    for number, name in enumerate(NAMES):
        edit_json(
            folder / f"{number}.json",
            lambda content, name=name: [drawn.update(label=name, **{name: 1}) for drawn in content["shapes"]],
        )
        for suffix in (".json", ".jpg"):
            (folder / f"{number}{suffix}").rename(folder / (name.replace("/", "").lstrip(".") + suffix))
    project.import_("labelme", folder), project.kfold(2)
    assert sorted(project.stats().classes) == sorted(NAMES)
    assert fo.load_dataset(project.dataset_name, reload=True).count_values(
        "ground_truth.polylines.label"
    ) == dict.fromkeys(NAMES, 3)
    project.train(model="yolov3", steps=1, fold=0), project.suspects(), project.audit()
    project.measure_rocks(rocks=NAMES, mm_per_pixel=1, by="name"), project.measure_clearance(*NAMES[1:3])
    outside = set(tmp_path.rglob("*")) - set(project.root.rglob("*"))
    project.predict(folder, threshold=1e-4, format="yolo"), project.annotate(out=project.root / "lent")
    for name in ("labelme", "yolo", "coco", "voc"):
        project.export(name, project.root / "exports" / name)
    assert set(tmp_path.rglob("*")) - set(project.root.rglob("*")) == outside
    pages, tables = list(project.root.rglob("*.html")), list(project.root.rglob("*.csv"))
    assert len(pages) == 3 and all(
        "<script" not in (text := page.read_text(encoding="utf-8")) and "&lt;script" in text for page in pages
    )
    cells = {
        cell
        for table in tables
        for row in csv.reader(table.read_text(encoding="utf-8-sig").splitlines())
        for cell in row
    }
    assert "'=1+1" in cells and not any(cell.startswith("=") for cell in cells)


WATCH = """
import os, sys

def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        place = arguments[0] if "get" in event else arguments[1]
        with open(os.environ["PLACES"], "a") as places:
            print(place[0] if isinstance(place, tuple) else place, file=places)

sys.addaudithook(watch)
"""


@pytest.mark.slow
def test_with_mongod_and_weights_in_place_a_job_stays_on_loopback(tmp_path, photos):
    """By the documented route: MDATA_MONGOD and MDATA_WEIGHTS, and no cache."""
    weights, (project, home) = Pretrained.backbone("resnet18"), (tmp_path / "project", tmp_path / "home")
    project.mkdir(), home.mkdir()
    shutil.copy(weights.provide(SILENT), home / weights.file_name)
    write_text(home / "sitecustomize.py", WATCH)
    environment = on_folder(tmp_path / "database") | {
        "MDATA_MONGOD": str(provide_mongod(tmp_path / "database", SILENT)),
        "PLACES": str(tmp_path / "places"),
        **dict.fromkeys(["MDATA_WEIGHTS", "HOME", "HF_HOME", "XDG_CACHE_HOME", "PYTHONPATH"], str(home)),
    }
    del environment["FIFTYONE_DO_NOT_TRACK"]
    job = f"import labelme {photos}; augment --dust; kfold --k 2; train --steps 1 --fold 0; predict {photos}; "
    for command in (job + "measure rocks --mm-per-pixel 1; annotate unknown-view").split("; "):
        ended = run_mdata(project, *command.split(), env=environment)
        assert ended.returncode == 0 or "no saved view" in ended.stderr, ended.stderr
    assert set((tmp_path / "places").read_text(encoding="utf-8").split()) <= {"127.0.0.1", "localhost", "::1"}
