"""Blurs every tenth image of real datasets, and counts what the audit's blur check finds and wrongly names."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from mdata.converters.formats import read
from mdata.converters.reading import ReadOptions
from mdata.core.images import Pixels, load_image, save_image
from mdata.core.progress import SILENT
from mdata.curate.likeness import open_likeness
from mdata.curate.picture_checks import check_pictures

BLURS = ("defocus 0.5%", "defocus 1%", "motion 4%")  # a Gaussian's sigma or a streak's length, of the longer side


def blurred(pixels: Pixels, blur: str, rng: np.random.Generator) -> Pixels:
    kind, share = blur.split()
    size_px = float(share.rstrip("%")) / 100 * max(pixels.shape)
    if kind == "defocus":
        return cv2.GaussianBlur(pixels, (0, 0), size_px)
    side = int(size_px) | 1
    streak = np.zeros((side, side), np.float32)
    streak[side // 2] = 1
    streak = cv2.warpAffine(streak, cv2.getRotationMatrix2D((side // 2,) * 2, rng.uniform(0, 180), 1), (side, side))
    return cv2.filter2D(pixels, -1, streak / streak.sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", metavar="FORMAT:FOLDER")
    parser.add_argument("--images", type=int, default=200, help="at most, from each")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for dataset in arguments.datasets:
        format_name, _, source = dataset.partition(":")
        rng = np.random.default_rng(arguments.seed)
        with tempfile.TemporaryDirectory() as folder:
            entries = read(format_name, Path(source), ReadOptions(Path(folder))).entries
            rows = rng.permutation(len(entries))[: arguments.images]
            originals = [replace(entries[row].sample, id=str(row)) for row in rows]
            for blur in BLURS:
                changed = []
                for sample in originals[::10]:
                    path = Path(folder, f"{blur} {sample.id}.jpg")
                    save_image(path, blurred(load_image(sample.path), blur, rng))
                    changed.append(replace(sample, path=path, content=""))
                others = [sample for row, sample in enumerate(originals) if row % 10]
                with open_likeness([*changed, *others], Path(folder), SILENT) as likeness:
                    (named,) = (set(f.sample_ids) for f in check_pictures(likeness) if f.kind == "blurred images")
                found = sum(sample.id in named for sample in changed)
                print(
                    f"{Path(source).name:12} {blur:13} found {found} of {len(changed)}; "
                    f"also named {len(named) - found} of the {len(others)} others",
                    flush=True,
                )


if __name__ == "__main__":
    main()
