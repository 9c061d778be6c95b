"""Each effect and the whole chain, beside the JPEG codec and albumentations."""

import os
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from harness import command, options, scratch
from mdata.augment.copies import plan_copy, render
from mdata.augment.effects import EFFECTS, apply_effects
from mdata.augment.geometry import Placement
from mdata.augment.recipe import make_recipe
from mdata.augment.transforms import albumentations
from mdata.core.images import load_image, save_image
from mdata.core.sample import Sample
from mdata.demo.muck_pile import draw_pile
from synthetic import LARGE, belt_photo, yolo_set

CHAIN = ["dust", "low-light", "rotate", "mirror"]


def milliseconds(work: Callable[[int], object], repeats: int) -> float:
    """The mean over that many seeds."""
    work(0)
    return 1000 * float(np.mean([timeit.timeit(partial(work, seed), number=1) for seed in range(repeats)]))


def on_one_core(size: tuple[int, int], folder: Path) -> None:
    source, out, repeats = folder / "in.jpg", folder / "out.jpg", 10 if size == LARGE else 50
    save_image(source, belt_photo(0, size)[0])
    pixels = load_image(source)
    sample = Sample(source, "in.jpg", *size, draw_pile(np.random.default_rng(0), *size)[1])
    codec = milliseconds(lambda _: save_image(out, load_image(source)), repeats)
    print(f"{size[0]}x{size[1]}, one core. Decoding and encoding: {codec:.1f} ms")
    effects = {name: partial(apply_effects, pixels, {name: 0.5}) for name in EFFECTS}
    effects["rotate"] = lambda _: Placement(*size, 33).pixels(pixels)
    effects["mirror"] = lambda _: Placement(*size, mirror=True).pixels(pixels)
    for name, effect in effects.items():
        cost = milliseconds(effect, repeats)
        print(f"  {name:12} {cost:6.1f} ms, {cost / codec:.2f}x the codec")

    def ours(seed: int) -> None:
        save_image(out, render(plan_copy(sample, make_recipe(CHAIN), seed, 0, folder), sample, load_image(source))[1])

    peer = albumentations.Compose(
        [getattr(albumentations, name)(p=1) for name in ("RandomFog", "RandomGamma", "ShotNoise", "Rotate")], seed=0
    )
    chain = milliseconds(ours, 2 * repeats)
    theirs = milliseconds(lambda _: save_image(out, peer(image=load_image(source))["image"]), repeats)
    print(
        f"  {' + '.join(CHAIN)}, file to file, with {len(sample.objects or ())} outlines: {chain:.1f} ms, {chain / codec:.2f}x the codec"
    )
    print(f"  albumentations' chain, without labels: {theirs:.0f} ms ({theirs / chain:.1f}x)", flush=True)


def main() -> None:
    arguments = options(__doc__).parse_args()
    cv2.setNumThreads(1)
    for size in ((640, 480), LARGE):
        with tempfile.TemporaryDirectory() as folder:
            on_one_core(size, Path(folder))
    with scratch() as folder:
        command(folder / "project", "import", "yolo", yolo_set(arguments.data, 60, LARGE, distinct=False))
        cores = os.sched_getaffinity(0)
        for seed, (allowed, copies) in enumerate([({min(cores)}, 2), (cores, 2), (cores, 10)]):
            os.sched_setaffinity(0, allowed)
            timing = command(
                folder / "project", "augment", *(f"--{name}" for name in CHAIN), "--copies", copies, "--seed", seed
            )
            print(
                f"`mdata augment`, {60 * copies} copies on {len(allowed)} cores: {timing.whole_s:.1f} s, peak {timing.peak_mb:.0f} MB"
            )


if __name__ == "__main__":
    main()
