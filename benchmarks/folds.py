"""On a real YOLO set: how even the folds are, how much they leak, and by how much leaks inflate the score."""

from pathlib import Path

import numpy as np
from sklearn.model_selection import KFold

from harness import command, job, options, scratch
from mdata.curate.balancing import worst_share_error
from mdata.curate.dealing import FamilyKFold
from mdata.curate.units import class_counts
from mdata.history.snapshot import Snapshot

K = 10


def balance(project: Path, folder: Path, peers: str) -> None:
    command(project, "kfold", "--k", K)
    dataset = Snapshot(project, command(project, "history").result["states"][-1]["snapshot"]).load()
    samples = dataset.labelled_originals
    counts, families = class_counts(samples, list(dataset.classes)), np.array([sample.family for sample in samples])
    np.save(folder / "counts.npy", counts)
    tests = {
        "scikit-learn KFold": [test for _, test in KFold(K, shuffle=True, random_state=0).split(counts)],
        "iterative-stratification": job("stratified_folds", folder / "counts.npy", python=peers).result,
        "mdata, single images": [test for _, test in FamilyKFold(K).split(counts, counts, range(len(counts)))],
        "mdata, families": [np.flatnonzero([sample.fold == fold for sample in samples]) for fold in range(K)],
    }
    for name, rows in tests.items():
        error = worst_share_error(np.array([counts[test].sum(axis=0) for test in rows]))
        leaked = sum(np.isin(families[test], np.delete(families, test)).sum() for test in rows) / len(samples)
        print(f"{name}: worst share off by {error:.2f}; {leaked:.0%} of test images have family in training")
    largest = np.max([counts[families == family].sum(axis=0) for family in set(families)], axis=0)
    print(
        f"No folds that keep these families whole can be off by less than {max(0, (largest * K / counts.sum(axis=0)).max() - 1):.2f}",
        flush=True,
    )


def inflation(project: Path, k: int, steps: int) -> None:
    for name, allow_leaks in (("random folds", True), ("mdata's folds", False)):
        command(project, "kfold", "--k", k, *["--allow-leaks"] * allow_leaks)
        result = command(project, "train", "--steps", steps).result
        box, per_fold = result["box"], ", ".join(f"{split['box']['ap50']:.3f}" for split in result["folds"])
        print(
            f"{name}, k = {k}, {steps} steps each: box AP50 {box['ap50']:.3f}, AP {box['ap']:.3f} (folds: {per_fold}); 95% interval of AP50: {box['ap50_interval']}"
        )


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("yolo_set", type=Path)
    parser.add_argument("--k", type=int, default=3, help="folds for the inflation")
    parser.add_argument("--steps", type=int, default=1000, help="for each model; 0 skips the training")
    arguments = parser.parse_args()
    with scratch() as folder:
        project = folder / "project"
        command(project, "import", "yolo", arguments.yolo_set.resolve())
        balance(project, folder, arguments.peers)
        if arguments.steps:
            inflation(project, arguments.k, arguments.steps)


if __name__ == "__main__":
    main()
