"""Times every command on synthetic projects of four shapes: as typed, through the API, and beside its peer."""

import json
import math
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import synthetic
from harness import command, job, options, scratch

# name -> images, their size, outlines on each
SHAPES = {
    "small": (40, (800, 600), 12),
    "large": (18, (6000, 4000), 30),
    "crowded": (30, (3000, 2000), 1000),
    "many": (60_000, (128, 96), 2),
}
PATIENCE = 2.2  # a peer is stopped once it has taken this many times as long as the command, but has at least 8 s


class Step(NamedTuple):
    typed: str
    method: str = ""  # the same as a method of Project, with its positional arguments
    keywords: dict[str, Any] | None = None
    peer: str = ""  # a function of peer_jobs.py, with its arguments. FiftyOne reads the dataset that was typed
    project: str = ""  # another than the main one


def there_and_back(kind: str, peers: str = "write import") -> list[Step]:
    """`peers` is what FiftyOne can do of the two."""
    there, back = f"export {kind} {kind}", f"{kind} {{main}}/{kind}"
    writer = f"fiftyone_write typed {kind} {{scratch}}/{kind}" * ("write" in peers)
    reader = f"fiftyone_import {back}" * ("import" in peers)
    return [
        Step(there, there, peer=writer),
        Step(f"import {back}", f"import_ {back}", peer=reader, project=kind),
    ]


STEPS = [
    Step("import labelme {photos}", "import_ labelme {photos}", peer="fiftyone_labelme {photos}"),
    Step("stats", "stats", peer="fiftyone_counts typed"),
    *there_and_back("yolo"),
    *there_and_back("coco"),
    *there_and_back("voc", "import"),  # its VOC takes no outlines
    *there_and_back("cvat"),
    *there_and_back("masks", "import"),
    *there_and_back("label-studio", ""),
    Step("measure rocks --mm-per-pixel 2", "measure_rocks", {"mm_per_pixel": 2}),
    Step("measure clearance marker rock", "measure_clearance marker rock"),
    Step("kfold --k {k}", "kfold {k}", peer="cleanvision_duplicates {photos}"),
    Step("audit", "audit", peer="cleanvision_audit {photos}"),
    Step("train --fold 0 --steps 20 --name a", "train", {"fold": 0, "steps": 20, "name": "a"}),
    Step("evaluate", "evaluate", peer="fiftyone_score typed predictions_a"),
    Step("compare a a", "compare a a"),
    Step("review", "suspects"),
    Step("app --no-browser", "app", peer="fiftyone_app typed"),
    Step("train --curve --fold 0 --steps 2", "train", {"curve": True, "fold": 0, "steps": 2}),
    Step("tune --steps 2 --trials 1", "tune", {"steps": 2, "trials": 1}),
    Step("export onnx a.onnx --run a", "export_onnx a.onnx", {"run": "a"}),
    Step("predict {new} --run a.onnx", "predict {new}", {"run": "a.onnx"}),
    Step("import images {new}", "import_ images {new}", peer="fiftyone_import images {new}"),
    Step("select 2", "select 2", peer="fiftyone_unique {new}"),
    Step("select 1 --like marker", "select 1", {"like": "marker"}),
    Step("prelabel --run a.onnx", "prelabel", {"run": "a.onnx"}),
    Step("annotate --out lent", "annotate", {"out": "lent"}),
    Step("annotate --merge lent", "merge_annotations lent"),
    Step("classes rename marker ball", "rename_class marker ball", peer="fiftyone_rename typed rock"),
    Step("restore", "restore"),
    Step("classes reorder rock marker", "reorder_classes", {"names": ["rock", "marker"]}),
    Step("history", "history"),
    Step("relink {photos} {moved}", "relink {photos} {moved}"),
    Step("exclude 0.jpg", "exclude 0.jpg", peer="fiftyone_tag typed /0.jpg"),
    Step("include 0.jpg", "include 0.jpg", peer="fiftyone_tag typed /0.jpg"),
    Step("tag checked --class rock", "tag checked", {"classes": "rock"}, "fiftyone_tag typed .jpg"),
    Step("import labelme {fresh}", "import_ labelme {fresh}"),
    Step("evaluate a --on {fresh}", "evaluate a", {"on": "{fresh}"}),
    Step("import images {empty} --empty", "import_ images {empty}", {"empty": True}, "fiftyone_import images {empty}"),
    Step("audit --fix duplicates", "audit duplicates", peer="cleanvision_audit {photos}"),
    Step("split", "split", peer="cleanvision_duplicates {photos}"),
    Step("release v1", "release v1"),
    Step("export yolo v1 --release v1", "export yolo v1", {"release": "v1"}, "fiftyone_write typed yolo {scratch}/v1"),
    Step("diff 1 v1", "diff 1 v1"),
    Step("augment --preview", "preview"),
    Step(
        "augment --dust --mirror",
        "augment",
        {"effects": ["dust", "mirror"]},
        "albumentations_copies {photos} {scratch}/fog",
    ),
    Step(
        "augment --pipeline {pipeline}",
        "augment",
        {"pipeline": "{pipeline}"},
        "albumentations_copies {photos} {scratch}/piped {pipeline}",
    ),
    Step("augment --paste marker", "augment", {"paste": "marker"}),
]
WITH_ANY_SHAPE = [
    Step("import video {video}", "import_ video {video}", project="video"),
    Step("doctor"),
    Step("demo --minutes 0.1", project="demo"),
]


def inputs(data: Path, shape: str) -> dict[str, Any]:
    count, *rest = SHAPES[shape]
    photos = synthetic.heaps(data / f"wide-{shape}", count, *rest, 0, True)
    few = min(count // 4, 200)

    def link(folder: Path) -> None:
        shutil.copytree(photos, folder, copy_function=os.link, dirs_exist_ok=True)

    return {
        "photos": photos,
        "moved": synthetic.kept(data / f"wide-{shape}-moved", link),
        "new": synthetic.heaps(data / f"wide-{shape}-new", few, *rest, count, False),
        "fresh": synthetic.heaps(data / f"wide-{shape}-fresh", few, *rest, 2 * count, True),
        "empty": synthetic.heaps(data / f"wide-{shape}-empty", few, rest[0], 1, 3 * count, False),
        "pipeline": synthetic.pipeline_file(data),
        "k": 10 if count > 100 else 3,  # `compare` needs five families in a fold
        "video": synthetic.belt_video(data, 500),
    }


def timings(step: Step, places: dict[str, Any], ways: list[str], peers: str) -> Iterator[str]:
    def words(line: str, way: str) -> list[str]:
        return [word.format(**places, main=places["scratch"] / way) for word in line.split()]

    typed = command(places["scratch"] / f"typed{step.project}", *words(step.typed, "typed"))
    yield f"typed {typed.whole_s:5.1f} s {typed.peak_mb:4.0f} MB"
    if step.method and "api" in ways:
        method, *positional = words(step.method, "api")
        given = (step.keywords or {}).items()
        keywords = {name: value.format(**places) if isinstance(value, str) else value for name, value in given}
        call = json.dumps([method, [int(word) if word.isdigit() else word for word in positional], keywords])
        api = job("mdata_method", places["scratch"] / f"api{step.project}", call)
        yield f"API {api.result or api.work_s:5.1f} s {api.peak_mb:4.0f} MB"
    if step.peer and "peer" in ways:
        peer = job(*words(step.peer, "typed"), python=peers, limit_s=max(8, PATIENCE * typed.whole_s))
        over = "over " if math.isnan(peer.work_s) else ""
        figures = f"{over}{peer.whole_s:.1f} s {peer.peak_mb:.0f} MB ({over}{peer.whole_s / typed.whole_s:.1f}x)"
        yield f"{step.peer.partition('_')[0]} {figures}"


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--shapes", nargs="*", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--also", nargs="*", choices=["api", "peer"], default=["peer"], help="beside `typed`")
    parser.add_argument("--skip", nargs="*", default=[], help="steps, by their first words")
    parser.add_argument("--only", nargs="*", default=[""], help="likewise; a step needs those that it builds on")
    arguments = parser.parse_args()
    for shape in arguments.shapes:
        with scratch() as folder:
            os.environ["FIFTYONE_PLUGINS_DIR"] = str(folder / "plugins")
            places = inputs(arguments.data, shape) | {"scratch": folder}
            for step in STEPS + WITH_ANY_SHAPE * (shape == "small"):
                if step.typed.startswith(tuple(arguments.skip)) or not step.typed.startswith(tuple(arguments.only)):
                    continue
                cells = timings(step, places, arguments.also, arguments.peers)
                print(f"{shape:8} {step.typed:36} {' | '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
