"""The speed and the AP of `mdata predict`'s runtime beside eager float32 PyTorch, for the runs of detectors.py."""

import itertools
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import synthetic
from harness import command, options, scratch
from mdata.core.images import load_image
from mdata.history.snapshot import Snapshot
from mdata.inference.network import MIN_SCORE, Detections, detect_objects, padded
from mdata.inference.runtime import OnnxNetwork
from mdata.models.building import load_model
from mdata.models.portable import encode_onnx
from mdata.models.prediction import card_of
from mdata.runs import WEIGHTS, scored_run
from mdata.scoring.scores import Scorer


class Eager:
    def __init__(self, model, threshold):
        self.model, self.card = model, replace(card_of(model.config), threshold=threshold)

    @torch.no_grad()
    def detect(self, pixels):
        found = self.model.detect(
            torch.from_numpy(padded(pixels)[None]).permute(0, 3, 1, 2), torch.tensor(self.card.threshold)
        )
        return Detections(*(column.numpy() for column in found if column is not None))


def beside_eager(project: Path, name: str, folder: Path) -> None:
    run = scored_run(project, name)
    dataset, model = Snapshot(project, run.snapshot).load(), load_model(run.folder(project) / "holdout" / WEIGHTS)
    samples = [dataset.by_id[id_] for id_ in run.splits[0].test_ids]
    images, threshold = (
        [load_image(sample.path, model.config.longest_side_px) for sample in samples],
        run.saved_score(project).threshold,
    )
    (file := folder / "model.onnx").write_bytes(encode_onnx(model, card_of(model.config)))
    milliseconds, aps = [], []
    for make in (lambda limit: Eager(model, limit), lambda limit: OnnxNetwork(file, threshold=limit)):
        network = make(MIN_SCORE)
        found = [
            detect_objects(network, pixels, sample.width, sample.height)
            for pixels, sample in zip(images, samples, strict=True)
        ]
        scorer = Scorer(samples, found, list(dataset.classes), np.zeros(len(samples), int))
        aps.append(scorer.overall(scorer.main_kind).ap)
        network, times = make(threshold), []
        for pixels in itertools.islice(itertools.cycle(images), 60):
            started = time.perf_counter()
            network.detect(pixels)
            times.append(time.perf_counter() - started)
        milliseconds.append(1000 * np.median(times))
    print(
        f"{name}: eager {milliseconds[0]:.1f} ms, AP {aps[0]:.4f}; mdata {milliseconds[1]:.1f} ms, AP {aps[1]:.4f}; {milliseconds[0] / milliseconds[1]:.2f}x"
    )


def video(project: Path, name: str, data: Path, folder: Path) -> None:
    """At the model's own input size."""
    model = load_model(scored_run(project, name).folder(project) / "holdout" / WEIGHTS)
    card = replace(card_of(model.config), threshold=0.3, photo_side_px=1280)
    (folder / "video.onnx").write_bytes(encode_onnx(model, card))
    for frames in (100, 500):
        source = synthetic.belt_video(data, frames)
        for flags in ([], ["--no-draw"])[: 1 + (frames > 100)]:
            timing = command(folder, "predict", source, "--run", "video.onnx", *flags)
            print(
                f"{frames} frames of 1280x720 {flags}: {frames / timing.whole_s:.0f} a second for the whole command, {timing.peak_mb:.0f} MB"
            )


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("runs", nargs="+", help="such as night/night-0; the first is also run on video")
    arguments = parser.parse_args()
    runs = [(arguments.data / Path(run).parent, Path(run).name) for run in arguments.runs]
    with scratch() as folder:
        for project, name in runs:
            beside_eager(project, name, folder)
        video(*runs[0], arguments.data, folder)


if __name__ == "__main__":
    main()
