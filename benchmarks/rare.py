"""A rare object: about 10 holes among 1,000 empty frames, cut from belt-yolo. AP50 with and without `--paste`.

Each seed gives the families of belt-yolo to training or to scoring anew, so no scene is on both sides. All frames are
square crops at one size, so that an empty frame cannot be told from the others by its sharpness. Both models train for the
same time; the time of pasting is given apart. The interval is `mdata compare`'s, over the families of the scored crops.

Each result is kept under --data, and running it again adds only what is missing.
"""

import json
import os
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from harness import command, options
from mdata.core.dataset import Dataset
from mdata.core.geometry import shared_areas
from mdata.core.images import load_image, save_image, scaled
from mdata.core.sample import Sample
from mdata.curate.closeness import near_duplicates
from mdata.history.log import History
from mdata.history.snapshot import Snapshot

CLASS = "Hole"
FRAME_PX, CROP_PX = 320, (200, 420)
TRAINING_HOLES, EMPTY_FRAMES = 10, {"train": 1000, "val": 300}
SCORED_PER_FAMILY = 8  # frames with holes, so that no long video makes the score


def holes(sample: Sample) -> np.ndarray:
    return sample.objects.boxes_xyxy[np.array([label == CLASS for label in sample.objects.labels], bool)]


def sides(dataset: Dataset, rng: np.random.Generator) -> dict[str, list[Sample]]:
    """Of the families with holes 40% train, and of the others 70%."""
    families = defaultdict(list)
    for sample in dataset.labelled_originals:
        families[sample.family].append(sample)
    scored = []
    for has_holes, share in ((True, 0.6), (False, 0.3)):
        alike = [members for members in families.values() if any(len(holes(s)) for s in members) == has_holes]
        scored += [sample for row in rng.permutation(len(alike))[: round(share * len(alike))] for sample in alike[row]]
    barred = near_duplicates(dataset, [sample.id for sample in scored])
    return {"train": [sample for sample in dataset.labelled_originals if sample.id not in barred], "val": scored}


def crop_of(sample: Sample, rng: np.random.Generator, *, is_empty: bool) -> np.ndarray | None:
    """A square with no damage of any class, or one that holds whole holes and cuts none."""
    boxes = sample.objects.boxes_xyxy if is_empty else holes(sample)
    longest = min(sample.width, sample.height)
    least = 0 if is_empty else 1.5 * (boxes[:, 2:] - boxes[:, :2]).max()
    side = rng.integers(*CROP_PX, 200).clip(least).clip(max=longest).astype(int)[:, None]
    corners = rng.integers(0, (sample.width, sample.height) - side + 1)
    crops = np.hstack([corners, corners + side])
    shown = shared_areas(crops[:, None], boxes[None]) / (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    is_good = ~shown.any(axis=1) if is_empty else shown.any(axis=1) & ((shown == 0) | (shown > 0.99)).all(axis=1)
    return crops[is_good][0] if is_good.any() else None


def frames(photos: list[Sample], rng: np.random.Generator, *, is_empty: bool) -> Iterator[tuple[Sample, np.ndarray]]:
    """The families take turns, until each has given `SCORED_PER_FAMILY` with holes or for ever with none."""
    families = defaultdict(list)
    for row in rng.permutation(len(photos)):
        if is_empty or len(holes(photos[row])):
            families[photos[row].family].append(photos[row])
    turns = zip(*map(cycle, families.values()), strict=True)
    for turn in turns if is_empty else islice(turns, SCORED_PER_FAMILY):
        for sample in turn:
            if (crop := crop_of(sample, rng, is_empty=is_empty)) is not None:
                yield sample, crop


def write_frame(folder: Path, number: int, sample: Sample, crop: np.ndarray) -> int:
    """Returns how many holes it shows."""
    x0, y0, x1, y1 = crop.tolist()
    name = f"{sample.path.stem}-{number}"
    save_image(folder / "images" / f"{name}.jpg", scaled(load_image(sample.path)[y0:y1, x0:x1], FRAME_PX))
    boxes = ((holes(sample)[shared_areas(holes(sample), crop) > 0] - (x0, y0, x0, y0)) / (x1 - x0)).clip(0, 1)
    lines = [f"0 {(a + c) / 2} {(b + d) / 2} {c - a} {d - b}\n" for a, b, c, d in boxes.tolist()]
    (folder / "labels").mkdir(exist_ok=True)
    (folder / "labels" / f"{name}.txt").write_text("".join(lines), encoding="utf-8")
    return len(lines)


def write_case(belt: Dataset, folder: Path, seed: int) -> dict:
    rng, counts = np.random.default_rng(seed), {}
    for side, photos in sides(belt, rng).items():
        written, families = 0, set()
        for number, (sample, crop) in enumerate(frames(photos, rng, is_empty=False), EMPTY_FRAMES[side]):
            if side == "val" or written < TRAINING_HOLES:
                written += write_frame(folder / side, number, sample, crop)
                families.add(sample.family)
        for number, frame in enumerate(islice(frames(photos, rng, is_empty=True), EMPTY_FRAMES[side])):
            write_frame(folder / side, number, *frame)
        counts[side] = f"{written} holes of {len(families)} families"
    (folder / "data.yaml").write_text(f"train: train/images\nval: val/images\nnames: [{CLASS}]\n", encoding="utf-8")
    return counts


def belt_with_families(data: Path, samples: Path) -> Dataset:
    kept(data, "belt", lambda: command(data / "belt", "import", "yolo", samples / "belt-yolo").result)
    kept(data, "belt-families", lambda: command(data / "belt", "kfold", "--k", 3).result)
    return Snapshot(data / "belt", History(data / "belt").latest).load()


def kept(data: Path, name: str, measure: Callable[[], dict]) -> dict:
    if not (file := data / "results" / f"{name}.json").exists():
        file.write_text(json.dumps(measure()), encoding="utf-8")
    return json.loads(file.read_bytes())


@contextmanager
def mdata_of(checkout: Path) -> Iterator[None]:
    """The commands that start meanwhile run that folder's mdata."""
    present = os.environ.get("PYTHONPATH", "")
    os.environ["PYTHONPATH"] = str(checkout)
    try:
        yield
    finally:
        os.environ["PYTHONPATH"] = present


def measured(data: Path, belt: Dataset, seed: int, training: list, before: Path | None) -> dict[str, float]:
    """Prints a line, and returns the figures by name."""
    case, project = data / f"case-{seed}", data / f"project-{seed}"
    budget = "".join(map(str, training)).lstrip("-").replace(".", "_")  # as part of a run's name

    def step(name: str, folder: Path, *arguments: object) -> dict:
        def measure() -> dict:
            timing = command(folder, *arguments)
            return timing.result | {"whole_s": timing.whole_s}

        return kept(data, f"{name}.{seed}", measure)

    def ap50(row: str, folder: Path, *flags: str) -> float:
        name = f"{row}-{budget}"
        result = step(name, folder, "train", "--holdout", "val", *training, *flags, "--seed", seed, "--name", name)
        return result["box"]["ap50"]

    counts, figures = kept(data, f"case.{seed}", lambda: write_case(belt, case, seed)), {}
    if before:
        with mdata_of(before):
            step("import-before", data / f"before-{seed}", "import", "yolo", case)
            figures["before"] = ap50("before", data / f"before-{seed}")
    step("import", project, "import", "yolo", case)
    figures["plain"] = ap50("plain", project, "--no-copies")
    pasting = step("paste", project, "augment", "--paste", CLASS, "--seed", seed)
    figures["pasted"] = ap50("pasted", project)
    (gain,) = step(f"gain-{budget}", project, "compare", f"plain-{budget}", f"pasted-{budget}")["differences"]
    figures["gain"] = gain["ap50"]
    low, high = gain["ap50_interval"]
    print(
        f"seed {seed}: AP50 {shown(figures)} (95%: {low:+.3f} to {high:+.3f}). Trained on {counts['train']}, "
        f"scored on {counts['val']}; {pasting['added']} copies in {pasting['whole_s']:.0f} s",
        flush=True,
    )
    return figures


def shown(figures: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.3f}" for name, value in figures.items())


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("samples", type=Path, help="the folder that holds belt-yolo")
    parser.add_argument("--seeds", type=int, default=3)
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--minutes", type=float, default=5, help="of each training")
    budget.add_argument("--steps", type=int)
    parser.add_argument("--before", type=Path, help="another checkout of mdata, whose plain training is run too")
    arguments = parser.parse_args()
    before = arguments.before and arguments.before.resolve()
    if before and not (before / "mdata").is_dir():
        parser.error(f"{before} holds no folder mdata")
    data = arguments.data.resolve() / "rare"
    (data / "results").mkdir(parents=True, exist_ok=True)
    os.environ.update(FIFTYONE_DATABASE_DIR=str(data / "db"))
    belt = belt_with_families(data, arguments.samples.resolve())
    training = ["--steps", arguments.steps] if arguments.steps else ["--minutes", f"{arguments.minutes:g}"]
    seeds = [measured(data, belt, seed, training, before) for seed in range(arguments.seeds)]
    print("median: AP50", shown({name: statistics.median(figures[name] for figures in seeds) for name in seeds[0]}))


if __name__ == "__main__":
    main()
