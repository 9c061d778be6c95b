"""How many of the ore's labelled rocks SAM's drafts find, and in what time."""

import time
from pathlib import Path

import numpy as np

from harness import options
from mdata.converters.formats import read
from mdata.converters.reading import ReadOptions
from mdata.core.geometry import outline_iou
from mdata.core.images import load_image
from mdata.core.progress import SILENT
from mdata.models.sam import Sam
from mdata.review.drafting import spread_over


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("samples", type=Path, help="the folder that holds ore-labelme")
    parser.add_argument("--tiles", type=int, default=4)
    arguments = parser.parse_args()
    entries = read("labelme", arguments.samples.resolve() / "ore-labelme/val", ReadOptions(arguments.data)).entries
    sam, best, boxed, drafts, seconds = Sam(SILENT), [], [], 0, []
    for sample in spread_over(
        [entry.sample for entry in entries if "roca" in entry.sample.objects.labels], arguments.tiles
    ):
        rocks, pixels = sample.objects[np.array(sample.objects.labels) != "banda"], load_image(sample.path)
        started = time.perf_counter()
        drafted = [outline for outline, _ in sam.rocks(pixels, sample.width, sample.height)]
        between = time.perf_counter()
        within = sam.outlines_in(pixels, rocks.boxes_xyxy, sample.width, sample.height)
        seconds.append((between - started, time.perf_counter() - between))
        best += [max(outline_iou(labelled, other) for other in drafted) for labelled in rocks.outlines]
        boxed += [
            outline_iou(labelled, other) if other else 0
            for labelled, (other, _) in zip(rocks.outlines, within, strict=True)
        ]
        drafts += len(drafted)
    print(f"{len(best)} labelled rocks, {drafts} drafts: recall {np.mean(np.array(best) >= 0.5):.2f} at IoU 0.5")
    print(
        f"From their boxes: median IoU {np.median(boxed):.2f}. Seconds a tile, all rocks and boxes: {np.mean(seconds, axis=0).round(1)}"
    )


if __name__ == "__main__":
    main()
