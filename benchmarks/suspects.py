"""Spoils 5% of a real set's labels, trains on it, and counts them among mdata's and cleanlab's top suspects."""

import json
import os
from collections import Counter
from pathlib import Path

import numpy as np

from detectors import SETS, project_of
from harness import command, job, options
from mdata.core.geometry import box_ious
from mdata.history.snapshot import Snapshot
from mdata.runs import scored_run

STEPS = {"ore": 300, "belt": 600}  # for each of three folds


def spoiled(coco: dict, seed: int) -> list[tuple[str, str, list]]:
    """Changes `coco`. Returns each spoilt object's image, what was done, and its box before and after."""
    rng, names, labels = (
        np.random.default_rng(seed),
        {image["id"]: image["file_name"] for image in coco["images"]},
        coco["annotations"],
    )
    done = []
    for turn, row in enumerate(rng.choice(len(labels), len(labels) // 20, replace=False)):
        label, kind = labels[row], ("dropped", "swapped", "shifted")[turn % 3]
        corner, size = np.reshape(label["bbox"], (2, 2))
        bearing = rng.uniform(0, 2 * np.pi)
        shift = size * rng.uniform(0.25, 0.5) * (np.cos(bearing), np.sin(bearing)) * (kind == "shifted")
        if kind == "swapped":
            label["category_id"] = int(
                rng.choice([own["id"] for own in coco["categories"] if own["id"] != label["category_id"]])
            )
        label["bbox"], label["dropped"] = [*(corner + shift), *size], kind == "dropped"
        label["segmentation"] = [
            (np.reshape(ring, (-1, 2)) + shift).ravel().tolist() for ring in label.get("segmentation", [])
        ]
        done.append((names[label["image_id"]], kind, [[*start, *(start + size)] for start in (corner, corner + shift)]))
    coco["annotations"] = [label for label in labels if not label.pop("dropped", False)]
    return done


def held(done: list, ranked: list[tuple[str, list]]) -> Counter:
    """How many of the spoilt objects the top N hold, by kind."""
    top = ranked[: len(done)]
    boxes = {name: np.reshape([box for own, box in top if own == name], (-1, 4)) for name, _, _ in done}
    return Counter(kind for name, kind, places in done if (box_ious(np.array(places), boxes[name]) >= 0.5).any())


def cleanlab_rankings(project: Path, peers: str) -> dict[str, list]:
    run = scored_run(project, None)
    dataset, found = Snapshot(project, run.snapshot).load(), run.predictions(project)
    classes = list(dataset.classes)
    images = [
        {
            "name": sample.file_name,
            "labels": [[*shape.box_xyxy, classes.index(shape.label)] for shape in sample.objects],
            "predictions": [[[*s.box_xyxy, s.score] for s in found[sample.id] if s.label == name] for name in classes],
        }
        for sample in dataset.labelled_originals
    ]
    (file := project / "for-cleanlab.json").write_text(json.dumps(images), encoding="utf-8")
    return job("cleanlab_rankings", file, python=peers).result


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("samples", type=Path, help="the folder that holds ore-labelme and belt-yolo")
    parser.add_argument("--sets", nargs="*", default=list(SETS))
    arguments = parser.parse_args()
    data = arguments.data.resolve()
    os.environ.update(FIFTYONE_DATABASE_DIR=str(data / "db"))
    for name in arguments.sets:
        export, folder = project_of(data, arguments.samples.resolve(), name) / "coco", data / f"{name}-spoilt"
        done = spoiled(coco := json.loads((export / "annotations.json").read_bytes()), seed=0)
        if not folder.exists():
            (export / "spoilt.json").write_text(json.dumps(coco), encoding="utf-8")
            command(folder, "import", "coco", export / "spoilt.json")
            command(folder, "kfold", "--k", 3)
            command(folder, "train", "--steps", STEPS[name])
        ours = [(Path(own["image"]).name, own["box_xyxy"]) for own in command(folder, "review").result["suspects"]]
        rankings = {"mdata": ours}
        for method, ranked in (rankings | cleanlab_rankings(folder, arguments.peers)).items():
            counts = held(done, ranked)
            print(f"{name}, {method}: {counts.total()} of {len(done)} {dict(counts)}", flush=True)


if __name__ == "__main__":
    main()
