"""Drops, swaps or shifts 5% of a real set's labels, trains on it, and counts them among mdata's and cleanlab's top suspects."""

import json
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np

from harness import command, job, options
from mdata.core.geometry import box_ious
from mdata.history.snapshot import Snapshot
from mdata.runs import list_runs, scored_run
from swaps import SEEDS, SETS, repository_of, share_embeddings


def with_faults(coco: dict, seed: int) -> list[tuple[str, str, list]]:
    """Changes `coco`. Returns each faulty object's image, what was done, and its box before and after."""
    rng, names, labels = (
        np.random.default_rng(seed),
        {image["id"]: image["file_name"] for image in coco["images"]},
        coco["annotations"],
    )
    faults = []
    for turn, row in enumerate(rng.choice(len(labels), len(labels) // 20, replace=False)):
        label, kind = labels[row], ("dropped", "swapped", "shifted")[turn % 3]
        corner, size = np.reshape(label["bbox"], (2, 2))
        bearing = rng.uniform(0, 2 * np.pi)
        shift = size * rng.uniform(0.25, 0.5) * (np.cos(bearing), np.sin(bearing)) * (kind == "shifted")
        if kind == "swapped":
            label["category_id"] = int(
                rng.choice([other["id"] for other in coco["categories"] if other["id"] != label["category_id"]])
            )
        label["bbox"], label["dropped"] = [*(corner + shift), *size], kind == "dropped"
        label["segmentation"] = [
            (np.reshape(ring, (-1, 2)) + shift).ravel().tolist() for ring in label.get("segmentation", [])
        ]
        faults.append(
            (names[label["image_id"]], kind, [[*start, *(start + size)] for start in (corner, corner + shift)])
        )
    coco["annotations"] = [label for label in labels if not label.pop("dropped", False)]
    return faults


def found_on_top(faults: list, ranked: list[tuple[str, list]]) -> Counter:
    """How many of the faulty objects the top N hold, by kind."""
    top = ranked[: len(faults)]
    boxes = {name: np.reshape([box for image, box in top if image == name], (-1, 4)) for name, _, _ in faults}
    return Counter(kind for name, kind, places in faults if (box_ious(np.array(places), boxes[name]) >= 0.5).any())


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
    parser.add_argument("samples", type=Path, help="the folder that holds ore-labelme, belt-yolo and night-yolo")
    parser.add_argument("--sets", nargs="*", default=list(SETS))
    parser.add_argument("--seeds", nargs="*", type=int, default=SEEDS)
    parser.add_argument("--steps", type=int, default=300, help="for each of three folds")
    arguments = parser.parse_args()
    for name, seed in product(arguments.sets, arguments.seeds):
        clean = repository_of(arguments.data.resolve(), arguments.samples.resolve(), name)
        if not (export := clean.root / "coco").exists():
            command(clean.root, "export", "coco", export, "--allow-leaks")
        faults = with_faults(coco := json.loads((export / "annotations.json").read_bytes()), seed)
        steps = arguments.steps
        folder = clean.root.with_name(f"{name}-faulty-{seed}-{steps}")
        if not any(run.finished for run in list_runs(folder)):
            (export / "faulty.json").write_text(json.dumps(coco), encoding="utf-8")
            command(folder, "import", "coco", export / "faulty.json")
            share_embeddings(clean, folder)
            command(folder, "kfold", "--k", 3)
            command(folder, "train", "--steps", steps, "--seed", seed)
        suspects = command(folder, "review", "--embed").result["suspects"]
        rankings = {"mdata": [(Path(suspect["image"]).name, suspect["box_xyxy"]) for suspect in suspects]}
        for method, ranked in (rankings | cleanlab_rankings(folder, arguments.peers)).items():
            counts = found_on_top(faults, ranked)
            print(f"{name}, seed {seed}, {method}: {counts.total()} of {len(faults)} {dict(counts)}", flush=True)


if __name__ == "__main__":
    main()
