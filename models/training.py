"""The one training loop."""

import math
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from mdata.core.errors import MdataError
from mdata.core.sample import Sample
from mdata.models.batches import Batches
from mdata.models.catalog import MODELS
from mdata.models.config import Budget, ModelConfig
from mdata.models.detector import Detector
from mdata.models.device import best_device

_WARM_UP = 0.05  # of the budget


def build(config: ModelConfig, backbone_weights: Path | None) -> Detector:
    torch.manual_seed(config.seed)
    model = MODELS[config.model](config, backbone_weights)
    return model.to(best_device().device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def train_steps(
    model: Detector, config: ModelConfig, samples: Sequence[Sample], budget: Budget
) -> Iterator[tuple[float, dict[str, float]]]:
    """Train `model`, yielding after each step the share of the budget that is spent, and the losses."""
    device = best_device()
    optimizer = _optimizer(model, config)
    batches = Batches(samples, config, masks=model.draws_outlines, upside_down=model.trains_upside_down)
    model.train()
    started, spent = time.perf_counter(), 0.0
    for step, (pixels, targets) in enumerate(batches, 1):
        for group in optimizer.param_groups:
            group["lr"] = config.learning_rate * min(1, 0.05 + spent / _WARM_UP) * (1 + math.cos(math.pi * spent)) / 2
        with device.autocast():
            losses = model.losses(pixels.to(device.device), [target.to(device.device) for target in targets])
        total = torch.stack(list(losses.values())).sum()
        if not total.isfinite():
            raise MdataError(
                f"Training diverged at step {step}. Check the labels with `mdata audit`, or try another --seed."
            )
        optimizer.zero_grad()
        total.backward()
        optimizer.step()
        spent = step / budget.steps if budget.steps else (time.perf_counter() - started) / (budget.seconds or 1e-9)
        yield min(spent, 1), {name: loss.item() for name, loss in losses.items()}
        if spent >= 1:
            return


def _optimizer(model: Detector, config: ModelConfig) -> torch.optim.Optimizer:
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    groups: list[dict[str, Any]] = [
        {"params": [parameter for parameter in trained if parameter.ndim > 1]},
        {"params": [parameter for parameter in trained if parameter.ndim == 1], "weight_decay": 0},
    ]
    return torch.optim.AdamW(groups, config.learning_rate, (0.9, 0.99), weight_decay=config.weight_decay, fused=True)
