"""The detectors' scores on real data: the defaults, the peers, each part of the recipe, and each paper's claim.

It takes hours, so each result is kept under --data, and running it again adds only what is missing.
"""

import json
import os
import statistics
import subprocess
from itertools import product
from pathlib import Path
from typing import NamedTuple

from harness import command, options


class Set(NamedTuple):
    format: str
    folder: str
    kind: str  # of the score
    side_px: int  # for the peers
    kfold: tuple = ("--k", 3)


OTHER_FOLDS = ("--k", 4, "--seed", 7)  # on which the recipe was chosen
SETS = {
    "ore": Set("labelme", "ore-labelme", "mask", 256, ("--k", 10)),
    "belt": Set("yolo", "belt-yolo", "box", 320),
    "night": Set("yolo", "night-yolo", "box", 640),
    "belt-other": Set("yolo", "belt-yolo", "box", 320, OTHER_FOLDS),
    "night-other": Set("yolo", "night-yolo", "box", 640, OTHER_FOLDS),
}
PEER = None
PUBLISHED = ["--holdout", "val", "--allow-leaks"]
WITHOUT = {
    "all": [],
    "resnet": ["--set", "depths=[2,2,1,1]"],
    "unbalanced": ["--set", "balance=false"],
    "no-mosaic": ["--set", "mosaic=0"],
    "little-jitter": ["--set", "scale_jitter=0.2", "--set", "colour_jitter=0", "--set", "upside_down=false"],
}
CLAIMS = {
    "yolov3": ["--model", "yolov3"],
    "yolov3-weight-2": ["--model", "yolov3", "--set", "objectness_weight=2"],
    "yolov3-focal": ["--model", "yolov3-focal"],
    "yolov3-focal-weight-0.4": ["--model", "yolov3-focal", "--set", "objectness_weight=0.4"],
    "yolov3-dense": ["--model", "yolov3-dense"],
    "yolov3-pso": ["--model", "yolov3-pso"],
}
NIGHT_FOLD, BELT_FOLD = ["--fold", 0, "--steps", 400], ["--fold", 2, "--steps", 400]

# name -> the set, and the options of `mdata train`
ROWS = {
    "belt": ("belt", []),
    "night": ("night", ["--holdout", "val"]),
    "ore": ("ore", ["--holdout", "val"]),
    "ore-ten-folds": ("ore", []),
    "ore-published": ("ore", PUBLISHED),
    "torchvision": ("ore", PEER),
    "yolo11n-seg": ("ore", PEER),
    "belt-published": ("belt", PUBLISHED),
    "yolo11n": ("belt", PEER),
    **{f"night-{name}": ("night-other", [*NIGHT_FOLD, *flags]) for name, flags in WITHOUT.items()},
    "night-fine-448": ("night-other", NIGHT_FOLD),
    "night-fine-640": ("night-other", [*NIGHT_FOLD, "--set", "longest_side_px=640"]),
    "night-three-levels": ("night-other", [*NIGHT_FOLD, "--set", "fine_level=false"]),
    "night-three-levels-longer": ("night-other", ["--fold", 0, "--steps", 660, "--set", "fine_level=false"]),
    **{f"belt-{name}": ("belt-other", [*BELT_FOLD, *flags]) for name, flags in WITHOUT.items()},
    **{name: ("night-other", [*NIGHT_FOLD, *flags]) for name, flags in CLAIMS.items()},
    "cascade": ("ore", [*PUBLISHED, "--minutes", 1]),
    "plain-proposals": ("ore", [*PUBLISHED, "--minutes", 1, "--set", "cascade=false"]),
}


def project_of(data: Path, samples: Path, name: str) -> Path:
    if not (project := data / name).exists():
        command(project, "import", SETS[name].format, samples / SETS[name].folder)
        command(project, "kfold", *SETS[name].kfold)
    return project


def trained(project: Path, row: str, seed: int, peers: str) -> dict:
    (name, arguments), run = ROWS[row], f"{row}-{seed}"
    if arguments is not PEER:
        timing = command(project, "train", *arguments, "--seed", seed, "--name", run.replace(".", "_"))
        model = json.loads(min(Path(timing.result["report"]).parent.glob("*/model.json")).read_bytes())
        return timing.result | {
            "images_seen": model["steps"] * model["config"]["batch_size"],
            "whole_s": timing.whole_s,
        }
    if not (project / f"{run}.log").exists():
        for format_name in ("coco", "yolo"):
            command(project, "export", format_name, format_name, "--allow-leaks")
        script = [
            peers,
            Path(__file__).with_name("peer_detectors.py"),
            row,
            project,
            SETS[name].side_px,
            300,
            seed,
            project / f"{run}.json",
        ]
        (project / f"{run}.log").write_bytes(subprocess.check_output(list(map(str, script))))
    seen = json.loads((project / f"{run}.log").read_bytes().splitlines()[-1])
    return command(project, "evaluate", "--predictions", f"{run}.json", "--split", "val", "--name", run).result | seen


def summary(row: str, results: list[dict]) -> str:
    kind, cells = SETS[ROWS[row][0]].kind, []
    for key in ("ap", "ap50"):
        values = [result[kind][key] for result in results]
        cells.append(f"{kind} {key} {statistics.median(values):.3f} ({' '.join(f'{value:.3f}' for value in values)})")
    seen, seconds = (statistics.median(result.get(key, 0) for result in results) for key in ("images_seen", "whole_s"))
    return f"{row:24} {', '.join(cells)}; {seen:.0f} images seen by a model; {seconds:.0f} s"


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("samples", type=Path, help="the folder that holds ore-labelme, belt-yolo and night-yolo")
    parser.add_argument(
        "--rows", nargs="*", choices=ROWS, default=list(ROWS), help="to run; all that are kept are printed"
    )
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    data = arguments.data.resolve()
    (data / "results").mkdir(parents=True, exist_ok=True)
    os.environ.update(FIFTYONE_DATABASE_DIR=str(data / "db"))
    for seed, row in product(range(arguments.seeds), arguments.rows):
        if not (file := data / "results" / f"{row}_{seed}.json").exists():
            project = project_of(data, arguments.samples.resolve(), ROWS[row][0])
            file.write_text(json.dumps(trained(project, row, seed, arguments.peers)), encoding="utf-8")
    for row in ROWS:
        if files := sorted((data / "results").glob(f"{row}_*.json")):
            print(summary(row, [json.loads(file.read_bytes()) for file in files]))


if __name__ == "__main__":
    main()
