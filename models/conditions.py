"""A trained model's predictions on its held-out images under a simulated condition."""

from collections.abc import Sequence
from pathlib import Path

from mdata.augment.effects import spoil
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
    """Each image is spoilt at its full size, and in the same way for every run, so that runs can be compared."""
    model = load_model(folder / WEIGHTS)

    def spoilt(sample: Sample) -> Pixels:
        return shrunk(
            spoil(load_image(sample.path), {effect: severity}, int(sample.id[:13], 16)), model.config.longest_side_px
        )

    found = predictions(network_for(model, len(samples)), samples, spoilt)
    tracked = reporter.track(found, f"{folder.name} under {effect} {severity:g}", len(samples))
    return {sample.id: objects for sample, objects in zip(samples, tracked, strict=True)}
