"""Score for a given training time, on real data, beside the peers; and each paper's claim against its baseline.

It takes hours, so each result is kept under --data, and running it again adds only what is missing.
"""

import json
import os
import statistics
import subprocess
from pathlib import Path

from harness import command, options

SETS = {"ore": ("labelme", "ore-labelme", 256, "mask"), "belt": ("yolo", "belt-yolo", 320, "box")}
PEER = None
PUBLISHED = ["--holdout", "val", "--allow-leaks"]
RESNET_50 = ["--set", "backbone=resnet50", "--set"]
BOX_MODELS = ["yolov3", "yolov3-focal", "yolov3-dense", "yolov3-pso", "retinanet"]

# name -> the set, and the options of `mdata train`
ROWS = {
    "torchvision": ("ore", PEER),
    "yolo11n-seg": ("ore", PEER),
    "mask-rcnn-300s": ("ore", [*PUBLISHED, "--minutes", 5]),
    "mask-rcnn-60s": ("ore", [*PUBLISHED, "--minutes", 1]),
    "plain-rpn-60s": ("ore", [*PUBLISHED, "--minutes", 1, "--set", "cascade=false"]),
    "slim-resnet": ("ore", [*PUBLISHED, "--steps", 150, *RESNET_50, "depths=[3,4,1,3]"]),
    "resnet-101": ("ore", [*PUBLISHED, "--steps", 150, *RESNET_50, "depths=[3,4,23,3]"]),
    "yolo11n": ("belt", PEER),
    **{
        f"{model}-{s}s": ("belt", [*PUBLISHED, "--model", model, "--minutes", s / 60])
        for s in (90, 300)
        for model in BOX_MODELS
    },
    "leak-free-90s": ("belt", ["--holdout", "val", "--minutes", 1.5]),
}


def project_of(data: Path, samples: Path, name: str) -> Path:
    if not (project := data / name).exists():
        command(project, "import", SETS[name][0], samples / SETS[name][1])
        for format_name in ("coco", "yolo"):
            command(project, "export", format_name, format_name)
    return project


def trained(project: Path, row: str, seed: int, peers: str) -> dict:
    (name, arguments), run = ROWS[row], f"{row}-{seed}"
    if arguments is not PEER:
        result = command(project, "train", *arguments, "--seed", seed, "--name", run).result
        model = json.loads((Path(result["report"]).parent / "holdout/model.json").read_bytes())
        return result | {"images_seen": model["steps"] * model["config"]["batch_size"]}
    if not (project / f"{run}.log").exists():
        script = [
            peers,
            Path(__file__).with_name("peer_detectors.py"),
            row,
            project,
            SETS[name][2],
            300,
            seed,
            project / f"{run}.json",
        ]
        (project / f"{run}.log").write_bytes(subprocess.check_output(list(map(str, script))))
    seen = json.loads((project / f"{run}.log").read_bytes().splitlines()[-1])
    return command(project, "evaluate", "--predictions", f"{run}.json", "--split", "val", "--name", run).result | seen


def searched(project: Path, search: str, seed: int) -> dict:
    return command(project, "tune", search, *PUBLISHED, "--model", "yolov3", "--steps", 30, "--seed", seed).result


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("samples", type=Path, help="the folder that holds ore-labelme and belt-yolo")
    parser.add_argument(
        "--rows", nargs="*", default=[*ROWS, "swarm", "random"], help="those to run; all that are kept are printed"
    )
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    data = arguments.data.resolve()
    (data / "results").mkdir(parents=True, exist_ok=True)
    os.environ.update(FIFTYONE_DATABASE_DIR=str(data / "db"))
    for seed in range(arguments.seeds):
        for row in arguments.rows:
            if not (file := data / "results" / f"{row}.{seed}.json").exists():
                project = project_of(data, arguments.samples.resolve(), ROWS.get(row, ["belt"])[0])
                result = trained(project, row, seed, arguments.peers) if row in ROWS else searched(project, row, seed)
                file.write_text(json.dumps(result), encoding="utf-8")
    for row in [*ROWS, "swarm", "random"]:
        results = [json.loads(file.read_bytes()) for file in sorted((data / "results").glob(f"{row}.*.json"))]
        if results and row in ROWS:
            kind = SETS[ROWS[row][0]][3]
            columns = {key: [result[kind][key] for result in results] for key in ("ap", "ap50")}
            shown = [
                f"{kind} {key} {statistics.median(values):.3f} ({' '.join(f'{value:.3f}' for value in values)})"
                for key, values in columns.items()
            ]
            seen, seconds = (
                statistics.median(result[key] or 0 for result in results)
                for key in ("images_seen", "seconds_per_image")
            )
            print(f"{row:20} {', '.join(shown)}; {seen:.0f} images seen; {1000 * seconds:.0f} ms an image")
        elif results:
            print(
                f"{row:20} best loss, and the usual settings': {[(round(study['best'], 3), round(study['usual'], 3)) for study in results]}"
            )


if __name__ == "__main__":
    main()
