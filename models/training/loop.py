"""The one training loop."""

import io
import itertools
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from mdata.core.errors import MdataError
from mdata.core.files import write_atomically
from mdata.core.parallel import map_threads
from mdata.core.sample import Sample
from mdata.models.config import Budget
from mdata.models.device import best_device, enough_memory, keep_freed_memory
from mdata.models.networks.detector import Detector, Target
from mdata.models.training.batches import Batches
from mdata.models.training.optimizers import make_optimizers
from mdata.models.training.schedule import Schedule

_SGD_MAX_NORM = 35.0  # of the gradient


class DivergedError(MdataError):
    pass


class Training:
    """Trains `model` in place."""

    def __init__(self, model: Detector, samples: Sequence[Sample], budget: Budget) -> None:
        self.model, self.config = model, model.config
        self.schedule = Schedule(self.config, budget)
        self.losses: list[dict[str, float]] = []  # of each step so far
        self._batches = Batches(samples, self.config, masks=model.draws_outlines)
        self._optimizers = make_optimizers(model)

    def steps(self) -> Iterator[float]:
        """Yields, after each step, the share of the run that is done."""
        keep_freed_memory()
        numbers = itertools.count(self.schedule.done * self.config.batch_parts)
        # A GPU would wait for its batches. On a CPU, threads that made them would only get in the network's way.
        mapping: Any = map_threads if best_device().device.type == "cuda" else map
        batches = mapping(self._batches.__getitem__, numbers)
        while not self.schedule.is_over:
            started = time.perf_counter()
            with enough_memory():
                self._step(batches)
            self.schedule.advance(time.perf_counter() - started)
            yield self.schedule.progress

    def run(self) -> Detector:
        for _ in self.steps():
            pass
        return self.model

    def save(self, file: Path) -> None:
        """Enough to go on as if there had been no break."""
        schedule, buffer = self.schedule, io.BytesIO()
        place = schedule.done, schedule.total, schedule.spent_s
        optimizers = [optimizer.state_dict() for optimizer in self._optimizers]
        torch.save((self.model.state_dict(), optimizers, self.losses, place), buffer)
        write_atomically(file, buffer.getbuffer(), durable=True)

    def resume(self, file: Path) -> None:
        model, optimizers, self.losses, place = torch.load(file, best_device().device, weights_only=True)
        self.schedule.done, self.schedule.total, self.schedule.spent_s = place
        self.model.load_state_dict(model)
        for optimizer, state in zip(self._optimizers, optimizers, strict=True):
            optimizer.load_state_dict(state)

    def _step(self, batches: Iterator[tuple[torch.Tensor, list[Target]]]) -> None:
        parts, step = self.config.batch_parts, self.schedule.done
        if not self.model.training:
            self.model.train()
        self.model.zero_grad()
        terms = []
        for batch in itertools.islice(batches, parts):
            named = batch_losses(self.model, *batch)
            terms.append(torch.stack(list(named.values())) / parts)
            terms[-1].sum().backward()
        losses = torch.stack(terms).detach().sum(dim=0).cpu()
        if not losses.isfinite().all():
            raise DivergedError(
                f"Training diverged at step {step + 1}. Check the labels with `mdata audit`, "
                f"or try `--set learning_rate={self.config.learning_rate / 3:.1g}`."
            )
        if self.config.optimizer == "sgd":
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), _SGD_MAX_NORM)
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["share"] * self.schedule.rate()
            optimizer.step()
        self.losses.append({name: round(loss, 4) for name, loss in zip(named, losses.tolist(), strict=True)})


def batch_losses(model: Detector, pixels: torch.Tensor, targets: list[Target]) -> dict[str, torch.Tensor]:
    device = best_device()
    with device.autocast():
        return model.losses(pixels.to(device.device), [target.to(device.device) for target in targets])
