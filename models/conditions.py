"""A trained model's predictions on its held-out images under a simulated condition."""

from collections.abc import Sequence
from pathlib import Path

from mdata.augment.effects import apply_effects
from mdata.core.images import Pixels, load_image, shrunk
from mdata.core.objects import Objects
from mdata.core.progress import Reporter
from mdata.core.sample import Sample
from mdata.models.building import load_model
from mdata.models.prediction import network_for, predictions
from mdata.runs import WEIGHTS


def predict_under(
    folder: Path, samples: Sequence[Sample], effect: str, severity: float, reporter: Reporter
) -> dict[str, Objects]:
    """Each image is degraded at its full size, and in the same way for every run, so that runs can be compared."""
    model = load_model(folder / WEIGHTS)

    def degraded(sample: Sample) -> Pixels:
        seed = int(sample.id[:13], 16)
        pixels = apply_effects(load_image(sample.path), {effect: severity}, seed)
        return shrunk(pixels, model.config.longest_side_px)

    predicted = predictions(network_for(model, len(samples)), samples, degraded)
    tracked = reporter.track(predicted, f"{folder.name} under {effect} {severity:g}", len(samples))
    return {sample.id: objects for sample, objects in zip(samples, tracked, strict=True)}
