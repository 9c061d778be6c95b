"""The AP50 on held-out families after labelling 30 and 60 images, chosen by mdata, at random and by uniqueness.

Each seed holds out another of three folds. mdata chooses as it does before there is a model. The uniqueness is
FiftyOne Brain's, on the same embeddings. Each result is kept under --data, so running it again adds what is missing.
"""

import json
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

import mdata
from harness import options
from mdata.app.sdk import import_fiftyone
from mdata.core.progress import SILENT
from mdata.curate.embeddings import Vectors, open_embeddings
from mdata.curate.selection import representative
from mdata.experiments.options import TrainOptions
from mdata.experiments.preparing import choose_splits
from mdata.experiments.starting import starting_point
from mdata.history.repository import Repository
from mdata.models.catalog import BOX_MODEL
from mdata.models.config import Budget
from mdata.models.training.jobs import Job, trial_ap50
from swaps import SEEDS, SETS, repository_of

METHODS = ("mdata", "random", "uniqueness")
STEPS = {"ore": 150, "belt": 300, "night": 200}  # for each model, which is scored on at most as many images
SIDES_PX = {"ore": 256, "belt": 256, "night": 512}  # fixed, as they would else follow the choice
TILE_PX = (256, 256)


def by_uniqueness(repository: Repository, ids: list[str], vectors: Vectors) -> np.ndarray:
    fiftyone = import_fiftyone()
    from fiftyone.brain import compute_uniqueness

    copy = fiftyone.Dataset()
    dataset = repository.read()
    copy.add_samples([fiftyone.Sample(filepath=str(dataset.by_id[id_].path)) for id_ in ids], progress=False)
    compute_uniqueness(copy, embeddings=vectors, progress=False)
    return np.argsort(copy.values("uniqueness"))[::-1]


def ap50_after(repository: Repository, method: str, count: int, seed: int, steps: int) -> float:
    sizes = {"longest_side_px": SIDES_PX[repository.root.name], "tile_px": TILE_PX}
    train_options = TrainOptions(BOX_MODEL, fold=seed % 3, seed=seed, settings=sizes)
    dataset, snapshot, (split,) = choose_splits(repository, train_options)
    pool = [dataset.by_id[id_] for id_ in split.train_ids]
    with open_embeddings(repository) as embeddings:
        embeddings.embed(pool)
        vectors = embeddings.images(pool)
    if method == "mdata":
        rows = representative(vectors, np.zeros(len(pool), bool), [sample.family for sample in pool], count)
    elif method == "random":
        rows = np.random.default_rng(seed).permutation(len(pool))
    else:
        rows = by_uniqueness(repository, list(split.train_ids), vectors)
    split = replace(split, train_ids=tuple(pool[row].id for row in rows[:count]))
    config, weights, _ = starting_point(train_options, repository.root, dataset, split, SILENT)
    return trial_ap50(Job(snapshot, split, config, Budget(steps), weights, repository.work), SILENT)


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("samples", type=Path, help="the folder that holds ore-labelme, belt-yolo and night-yolo")
    parser.add_argument("--sets", nargs="*", default=list(SETS))
    parser.add_argument("--seeds", nargs="*", type=int, default=SEEDS)
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=METHODS)
    parser.add_argument("--counts", nargs="*", type=int, default=(30, 60))
    parser.add_argument("--steps", type=int, help=f"for each model; by default {STEPS}")
    arguments = parser.parse_args()
    for name in arguments.sets:
        repository = repository_of(arguments.data.resolve(), arguments.samples.resolve(), name)
        if not repository.read().folding:
            mdata.Project(repository.root).kfold(3)
        steps = arguments.steps or STEPS[name]
        for method, count in product(arguments.methods, arguments.counts):
            scores = []
            for seed in arguments.seeds:
                if not (file := repository.root / f"{method}-{count}-{seed}-{steps}.json").exists():
                    ap50 = ap50_after(repository, method, count, seed, steps)
                    file.write_text(json.dumps(ap50), encoding="utf-8")
                scores.append(json.loads(file.read_bytes()))
            print(f"{name}, {count} by {method}: AP50 {np.mean(scores):.3f} {np.round(scores, 3)}", flush=True)


if __name__ == "__main__":
    main()
