"""The time of a training step on a GPU for each model and size, replayed as mdata does and in plain torch.

It includes making the batches. The photos are synthetic, and the models start from random weights.
"""

import time
from itertools import islice, product, takewhile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from harness import options
from mdata.core.devices import using_device
from mdata.core.images import save_image
from mdata.core.objects import Objects, Shape
from mdata.core.sample import Sample
from mdata.models.building import build
from mdata.models.catalog import MODELS, fit_config
from mdata.models.config import Budget
from mdata.models.device import best_device
from mdata.models.training import loop
from mdata.models.training.stepping import Stepper

SIDE_PX, OBJECTS, WARM_UP_STEPS = 640, 8, 3


def photos(folder: Path) -> list[Sample]:
    rng, samples = np.random.default_rng(0), []
    for number in range(8):
        save_image(path := folder / f"{number}.jpg", rng.integers(0, 256, (SIDE_PX, SIDE_PX, 3), np.uint8))
        corners, sizes = rng.uniform(0, 500, (OBJECTS, 2)), rng.uniform(30, 140, (OBJECTS, 2))
        shapes = [
            Shape("rock", (x0, y0, x1, y1), (np.array([(x0, y0), (x1, y0), (x0, y1)]),))
            for x0, y0, x1, y1 in np.hstack([corners, corners + sizes])
        ]
        samples.append(
            Sample(id=str(number), name=path.name, path=path, width=SIDE_PX, height=SIDE_PX, objects=Objects.of(shapes))
        )
    return samples


def step_ms(model: str, size: str, samples: list[Sample], seconds: float) -> float:
    config = fit_config(model, size, ["rock"], samples, 0, {"learning_rate": 1e-6})
    training = loop.Training(build(config), samples, Budget(steps=10**6))
    steps = training.steps()
    list(islice(steps, WARM_UP_STEPS))
    started = time.perf_counter()
    count = 1 + sum(1 for _ in takewhile(lambda _: time.perf_counter() < started + seconds, steps))
    return 1000 * (time.perf_counter() - started) / count


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--models", nargs="*", choices=MODELS, default=list(MODELS))
    parser.add_argument("--sizes", nargs="*", default=["small", "paper"])
    parser.add_argument("--seconds", type=float, default=3, help="of each timing")
    arguments = parser.parse_args()
    samples = photos(arguments.data / "noise")
    print(best_device())
    for size, model in product(arguments.sizes, arguments.models):
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        replayed = step_ms(model, size, samples, arguments.seconds)
        gigabytes = torch.cuda.max_memory_reserved() / 1e9
        with patch.object(loop, "GpuStepper", Stepper):
            plain = step_ms(model, size, samples, arguments.seconds)
        print(f"{model} ({size}): {replayed:.1f} ms, {gigabytes:.1f} GB; plain {plain:.1f} ms", flush=True)


if __name__ == "__main__":
    with using_device("cuda"):
        main()
