"""Importing class masks as outlines, beside FiftyOne's segmentation importer and its conversion to polylines."""

from pathlib import Path

import cv2
import numpy as np
from converting import our_import, report
from PIL import Image

from harness import job, options, scratch

WIDTH, HEIGHT, LUMPS = 1280, 720, 12


def mask_set(data: Path, count: int) -> Path:
    """Synthetic photos of lumps, each with a grey mask of two classes."""
    folder = data / f"masks-{count}"
    for number in () if (folder / f"masks/{count - 1}.png").exists() else range(count):
        rng, mask = np.random.default_rng(number), np.zeros((HEIGHT, WIDTH), np.uint8)
        for _ in range(LUMPS):
            bearings = np.linspace(0, 2 * np.pi, 14, endpoint=False)
            offsets = rng.uniform(30, 70, (14, 1)) * np.column_stack([np.cos(bearings), np.sin(bearings)])
            cv2.fillPoly(mask, [(offsets + rng.uniform(0, (WIDTH, HEIGHT))).astype(np.int32)], int(rng.integers(1, 3)))
        grain = cv2.resize(rng.integers(0, 60, (HEIGHT // 8, WIDTH // 8), np.uint8), (WIDTH, HEIGHT))
        for name, pixels in {f"images/{number}.jpg": grain + 70 * mask, f"masks/{number}.png": mask}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / name)
    return folder


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--count", type=int, default=200, help=f"masks of {WIDTH}x{HEIGHT}, each with {LUMPS} lumps")
    parser.add_argument("--repeats", type=int, default=2, help="of mdata's; FiftyOne runs once")
    arguments = parser.parse_args()
    source = mask_set(arguments.data, arguments.count)
    with scratch() as folder:
        theirs = job("fiftyone_masks", source)
        ours = our_import(folder, "masks", source, arguments.repeats)
    report(f"Import {arguments.count} masks as outlines", ours, {"FiftyOne": theirs})
    print(f"  outlines: mdata {ours.result['objects']:,}, FiftyOne {theirs.result:,}")


if __name__ == "__main__":
    main()
