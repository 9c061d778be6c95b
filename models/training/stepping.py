"""The two halves of a training step: the gradients of a batch, and the update of the weights."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from mdata.models.device import best_device
from mdata.models.networks.detector import NO_CLASS, Detector, Target
from mdata.models.training.replay import Replayed

_SGD_MAX_NORM = 35.0  # of the gradient
_LEAST_ROWS = 16  # that targets are padded to


class Stepper:
    def __init__(self, model: Detector, optimizers: list[Optimizer]) -> None:
        self._model, self._optimizers = model, optimizers

    def add_gradients(self, pixels: Tensor, targets: list[Target]) -> dict[str, Tensor]:
        """Returns this part's share of the batch's losses."""
        return _backward(self._model, pixels, targets)

    def update(self, rate: float) -> None:
        _update(self._model, self._optimizers, rate)


class GpuStepper(Stepper):
    def __init__(self, model: Detector, optimizers: list[Optimizer]) -> None:
        super().__init__(model, optimizers)
        for parameter in model.parameters():
            parameter.grad = torch.zeros_like(parameter) if parameter.requires_grad else None
        self._backward = Replayed(partial(_backward_padded, model))
        self._update = Replayed(partial(_update, model, optimizers))

    def add_gradients(self, pixels: Tensor, targets: list[Target]) -> dict[str, Tensor]:
        if not self._model.has_fixed_shapes:
            return super().add_gradients(pixels, targets)
        return self._backward(pixels, *padded(targets))

    def update(self, rate: float) -> None:
        self._update(torch.tensor(rate))


def batch_losses(model: Detector, pixels: Tensor, targets: list[Target]) -> dict[str, Tensor]:
    device = best_device()
    with device.autocast():
        return model.losses(pixels.to(device.device), [target.to(device.device) for target in targets])


def padded(targets: list[Target]) -> tuple[Tensor, Tensor, Tensor]:
    """The boxes, classes and ignore regions of a batch, in a power of two of rows for each image."""
    most = max(_LEAST_ROWS, *(len(column) for target in targets for column in (target.boxes, target.ignore_boxes)))
    rows = 1 << (most - 1).bit_length()
    boxes, regions = torch.zeros(2, len(targets), rows, 4)
    classes = torch.full((len(targets), rows), NO_CLASS)
    for image, target in enumerate(targets):
        boxes[image, : len(target.boxes)] = target.boxes
        classes[image, : len(target.boxes)] = target.classes
        regions[image, : len(target.ignore_boxes)] = target.ignore_boxes
    return boxes, classes, regions


def _backward_padded(model: Detector, pixels: Tensor, *columns: Tensor) -> dict[str, Tensor]:
    no_masks = pixels.new_empty(0), pixels.new_empty(0)
    targets = [Target._make((*of_image, *no_masks)) for of_image in zip(*columns, strict=True)]
    return _backward(model, pixels, targets)


def _backward(model: Detector, pixels: Tensor, targets: list[Target]) -> dict[str, Tensor]:
    named = batch_losses(model, pixels, targets)
    losses = torch.stack(list(named.values())) / model.config.batch_parts
    losses.sum().backward()
    return dict(zip(named, losses.detach(), strict=True))


def _update(model: Detector, optimizers: list[Optimizer], rate: Any) -> dict[str, Tensor]:
    """`rate` is a tensor where the update is replayed."""
    if model.config.optimizer == "sgd":
        torch.nn.utils.clip_grad_norm_(model.parameters(), _SGD_MAX_NORM)
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"] = group["share"] * rate
        optimizer.step()
        optimizer.zero_grad(set_to_none=not torch.is_tensor(rate))
    return {}
