"""Times every command, as typed and through the API, with its peak memory, on synthetic projects of four shapes.

With --with-peers it goes on to the benchmarks that have a peer.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np

import synthetic
from harness import command, job, options, scratch
from mdata.core.images import encode_image
from mdata.core.parallel import map_threads

# name -> images, their size, outlines on each
SHAPES = {
    "small": (40, (800, 600), 12),
    "many": (60_000, (128, 96), 2),
    "crowded": (30, (3000, 2000), 1000),
    "large": (18, (6000, 4000), 30),
}
SCALE = {"mm_per_pixel": 2}

# As typed, and the same as a method of Project with its arguments. For the App, the time until it is up.
STEPS = [
    ("import labelme {photos}", "import_", ["labelme", "{photos}"], {}),
    ("stats", "stats", [], {}),
    ("measure rocks --mm-per-pixel 2", "measure_rocks", [], SCALE),
    ("measure clearance marker rock", "measure_clearance", ["marker", "rock"], {}),
    ("export coco out", "export", ["coco", "out"], {}),
    ("kfold --k 3", "kfold", [3], {}),
    ("audit", "audit", [], {}),
    ("train --fold 0 --steps 20 --name a", "train", [], {"fold": 0, "steps": 20, "name": "a"}),
    ("evaluate", "evaluate", [], {}),
    ("compare a a", "compare", ["a", "a"], {}),
    ("review", "suspects", [], {}),
    ("tune --steps 2 --trials 1", "tune", [], {"steps": 2, "trials": 1}),
    ("export onnx a.onnx", "export_onnx", ["a.onnx"], {}),
    ("predict {new} --run a.onnx", "predict", ["{new}"], {"run": "a.onnx"}),
    ("import images {new}", "import_", ["images", "{new}"], {}),
    ("prelabel --run a.onnx", "prelabel", [], {"run": "a.onnx"}),
    ("annotate --out lent", "annotate", [], {"out": "lent"}),
    ("annotate --merge lent", "merge_annotations", ["lent"], {}),
    ("classes rename marker ball", "rename_class", ["marker", "ball"], {}),
    ("restore", "restore", [], {}),
    ("history", "history", [], {}),
    ("relink {photos} {photos}", "relink", ["{photos}", "{photos}"], {}),
    ("augment --dust --mirror", "augment", [["dust", "mirror"]], {}),
    (None, "app", [], {}),
]


def scenes(folder: Path, count: int, size: tuple[int, int], outlines: int, first: int, labelled: bool) -> Path:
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
                json.dumps({"shapes": shapes, "imagePath": f"{number}.jpg"}), encoding="utf-8"
            )

    return synthetic.kept(folder, lambda _: list(map_threads(write_one, range(first, first + count))))


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--shapes", nargs="*", default=list(SHAPES))
    parser.add_argument("--ways", nargs="*", default=["typed", "api"])
    parser.add_argument("--with-peers", action="store_true")
    arguments = parser.parse_args()
    for name in arguments.shapes:
        count, *rest = SHAPES[name]
        places = {
            "photos": scenes(arguments.data / f"wide-{name}", count, *rest, 0, True),
            "new": scenes(arguments.data / f"wide-{name}-new", min(count // 4, 200), *rest, count, False),
        }
        with scratch() as folder:
            os.environ["FIFTYONE_PLUGINS_DIR"] = str(folder / "plugins")
            for typed, method, positional, keywords in STEPS:
                cells = []
                if typed and "typed" in arguments.ways:
                    timing = command(folder / "typed", *(word.format(**places) for word in typed.split()))
                    cells.append(f"typed {timing.whole_s:6.1f} s {timing.peak_mb:5.0f} MB")
                if "api" in arguments.ways or not typed:
                    given = [own.format(**places) if isinstance(own, str) else own for own in positional]
                    project = folder / ("api" if "api" in arguments.ways else "typed")
                    timing = job("mdata_method", project, json.dumps([method, given, keywords]))
                    cells.append(f"API {timing.result or timing.work_s:6.1f} s {timing.peak_mb:5.0f} MB")
                print(f"{name:8} {typed or method:36} {'   '.join(cells)}", flush=True)
    for script in ("converting", "augmenting", "families", "scoring") if arguments.with_peers else ():
        subprocess.run(
            [
                sys.executable,
                Path(__file__).with_name(f"{script}.py"),
                "--peers",
                arguments.peers,
                "--data",
                arguments.data,
            ],
            check=True,
        )


if __name__ == "__main__":
    main()
