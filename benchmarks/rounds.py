"""From the bare images of bolts-yolo to a labelled set, by the manual's rounds. Counts the corrections in each.

The published labels stand in for the labeller, who edits the working copy of `mdata annotate --out`.
"""

import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

import mdata
from harness import options
from mdata.converters import formats
from mdata.converters.reading import ReadOptions
from mdata.core.geometry import box_ious
from mdata.core.objects import NO_OBJECTS, Objects


def corrections(drafts: Objects, truth: Objects) -> Counter:
    """A draft needs none if it has the right class and an IoU of 0.5."""
    ious = box_ious(drafts.boxes_xyxy, truth.boxes_xyxy)
    pairs = [pair for pair in zip(*linear_sum_assignment(-ious), strict=True) if ious[pair] >= 0.5]
    relabelled = sum(drafts.labels[draft] != truth.labels[label] for draft, label in pairs)
    return Counter(drawn=len(truth) - len(pairs), deleted=len(drafts) - len(pairs), relabelled=relabelled)


def label(file: Path, truth: Objects) -> None:
    shapes = [
        {"label": shape.label, "shape_type": "rectangle", "points": np.reshape(shape.box_xyxy, (2, 2)).tolist()}
        for shape in truth
    ]
    content = json.loads(file.read_bytes()) | {"shapes": shapes, "flags": {"checked": True}}
    file.write_text(json.dumps(content), encoding="utf-8")


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("samples", type=Path, help="the folder that holds bolts-yolo")
    parser.add_argument("--batches", nargs="*", type=int, default=(15, 25, 50), help="images in each round")
    parser.add_argument("--steps", type=int, default=300)
    arguments = parser.parse_args()
    (root := arguments.data.resolve() / "bolts-rounds").mkdir(parents=True)
    (bare := root / "bare").mkdir()
    published = formats.read("yolo", arguments.samples.resolve() / "bolts-yolo", ReadOptions(root / "read"))
    truth = {entry.sample.path.stem: entry.sample.objects or NO_OBJECTS for entry in published.entries}
    for entry in published.entries:
        shutil.copy(entry.sample.path, bare)
    project = mdata.Project(root)
    project.import_("images", bare)
    for number, count in enumerate(arguments.batches):
        if number:
            project.train(final=True, steps=arguments.steps)
        batch = project.select(count)
        if number:
            project.prelabel(tags=batch.tag)
        samples = [sample for sample in project.dataset().samples if batch.tag in sample.tags]
        folder, counts = project.annotate(batch.tag, out=root / batch.tag).folder, Counter()
        for sample in samples:
            counts.update(corrections(sample.drafts or NO_OBJECTS, truth[sample.path.stem]))
            label(folder / f"{sample.path.stem}.json", truth[sample.path.stem])
        done = project.merge_annotations(folder).batches[-1]
        objects = sum(len(truth[sample.path.stem]) for sample in samples)
        sources = len({sample.name.partition(".rf.")[0] for sample in samples})
        print(
            f"{done}, of {sources} photos: {objects} objects, {counts.total()} corrections {dict(counts)}", flush=True
        )


if __name__ == "__main__":
    main()
