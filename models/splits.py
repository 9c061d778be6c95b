"""Trains and predicts one split. It needs a snapshot and a folder, and nothing of the store."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from itertools import pairwise
from pathlib import Path

from safetensors.torch import save

from mdata.core.dataset import Dataset, Split
from mdata.core.images import load_image
from mdata.core.objects import Objects
from mdata.core.progress import Reporter
from mdata.core.sample import Sample
from mdata.models.config import Budget, ModelConfig, fit_config
from mdata.models.detector import Detector
from mdata.models.prediction import predict
from mdata.models.training import build, train_steps
from mdata.runs import ModelRecord, save_model, save_predictions

_PROBE_STEPS = 5


def split_config(dataset: Dataset, split: Split, model: str, seed: int, effects: tuple[str, ...]) -> ModelConfig:
    """Fitted to the training images alone."""
    training = [dataset.by_id[id_] for id_ in split.train_ids]
    return replace(fit_config(model, list(dataset.classes), training, seed), effects=effects)


def train_split(
    dataset: Dataset, split: Split, config: ModelConfig, budget: Budget, weights: Path, folder: Path, reporter: Reporter
) -> int:
    """Fill `folder` with the model, its losses and its held-out predictions. Returns the steps that were taken."""
    model = build(config, weights)
    losses: list[dict[str, float]] = []

    def percent_done() -> Iterator[int]:
        shown = 0
        for spent, step_losses in train_steps(model, config, [dataset.by_id[id_] for id_ in split.train_ids], budget):
            losses.append({name: round(loss, 4) for name, loss in step_losses.items()})
            yield from range(shown, shown := int(100 * spent))

    for _ in reporter.track(percent_done(), f"Training {split.name}", 100):
        pass
    started = time.perf_counter()
    test = reporter.track([dataset.by_id[id_] for id_ in split.test_ids], f"Predicting {split.name}")
    predictions = dict(zip(split.test_ids, _predictions(model, config, test), strict=True))
    record = ModelRecord(asdict(config), len(losses), (time.perf_counter() - started) / max(len(predictions), 1))
    save_model(folder, save({name: tensor.contiguous() for name, tensor in model.state_dict().items()}), record, losses)
    save_predictions(folder, predictions)
    return len(losses)


def measure_pace(dataset: Dataset, split: Split, config: ModelConfig, weights: Path) -> tuple[float, float]:
    """Seconds for a training step and for one prediction, from a few of each on a model that is thrown away."""
    model, samples = build(config, weights), [dataset.by_id[id_] for id_ in split.train_ids]
    steps = train_steps(model, config, samples, Budget(steps=_PROBE_STEPS))
    return _quickest(steps), _quickest(_predictions(model, config, samples[:1] * 2))


def _quickest(work: Iterable[object]) -> float:
    times = [time.perf_counter(), *(time.perf_counter() for _ in work)]
    return min(after - before for before, after in pairwise(times))


def _predictions(model: Detector, config: ModelConfig, samples: Iterable[Sample]) -> Iterator[Objects]:
    for sample in samples:
        yield predict(model, config, load_image(sample.path, config.longest_side_px), sample.width, sample.height)
