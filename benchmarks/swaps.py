"""Swaps the class of 2% of a real set's labels, and counts them among as many top suspects, with no training.

cleanlab ranks the same objects from the same embeddings, by cross-validated logistic regression.
"""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from harness import command, job, options
from mdata.core.objects import Objects
from mdata.core.progress import SILENT
from mdata.core.sample import Sample
from mdata.curate.embeddings import cache_file, open_embeddings
from mdata.history.repository import Repository
from mdata.review.ranking import Looks, rank_suspects

SETS = {"ore": ("labelme", "ore-labelme"), "belt": ("yolo", "belt-yolo"), "night": ("yolo", "night-yolo")}
SEEDS = range(3)


def repository_of(data: Path, samples: Path, name: str) -> Repository:
    if "FIFTYONE_DATABASE_URI" not in os.environ:
        os.environ["FIFTYONE_DATABASE_DIR"] = str(data / "db")
    if not (data / name).exists():
        data.mkdir(parents=True, exist_ok=True)
        command(data / name, "import", SETS[name][0], samples / SETS[name][1])
    return Repository(data / name, SILENT)


def share_embeddings(source: Repository, folder: Path) -> None:
    """With another project of the same pictures."""
    with open_embeddings(source) as embeddings:
        embeddings.embed(source.read().samples)
    (target := cache_file(Repository(folder, SILENT))).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(cache_file(source), target)


def with_swaps(samples: list[Sample], seed: int) -> tuple[list[Sample], set[str]]:
    """With the ids of the swapped objects."""
    rng, objects = np.random.default_rng(seed), Objects.joined([sample.objects for sample in samples])
    names = sorted(set(objects.labels))
    swaps = {
        objects.ids[row]: str(rng.choice([name for name in names if name != objects.labels[row]]))
        for row in rng.choice(len(objects), len(objects) // 50, replace=False)
    }

    def swapped(objects: Objects) -> Objects:
        return replace(objects, labels=tuple(map(swaps.get, objects.ids, objects.labels, strict=True)))

    return [replace(sample, objects=swapped(sample.objects)) for sample in samples], set(swaps)


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("samples", type=Path, help="the folder that holds ore-labelme, belt-yolo and night-yolo")
    parser.add_argument("--sets", nargs="*", default=list(SETS))
    arguments = parser.parse_args()
    for name in arguments.sets:
        repository = repository_of(arguments.data.resolve(), arguments.samples.resolve(), name)
        originals = list(repository.read().labelled_originals)
        trials = [with_swaps(originals, seed) for seed in SEEDS]
        with open_embeddings(repository) as embeddings:
            embeddings.embed(originals)
            vectors = embeddings.objects(originals)
            ranked = [rank_suspects([], Looks(embeddings, samples)) for samples, _ in trials]
        rankings = {"mdata": [[suspect.removed.ids[0] for suspect in suspects] for suspects in ranked]}

        targets = [Objects.joined([sample.objects.targets for sample in samples]) for samples, _ in trials]
        file = repository.work / "for-cleanlab.npz"
        np.savez(file, vectors=vectors, labels=[objects.labels for objects in targets], ids=targets[0].ids)
        rankings |= job("cleanlab_classes", file, python=arguments.peers).result
        for method, by_seed in rankings.items():
            found = [len(swaps & set(ids[: len(swaps)])) for (_, swaps), ids in zip(trials, by_seed, strict=True)]
            count = len(trials[0][1])
            print(f"{name}, {method}: {found} of {count}, {np.mean(found) / count:.1%}", flush=True)


if __name__ == "__main__":
    main()
