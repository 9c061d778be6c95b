"""The papers' SGD, AdamW, and Muon, which learns several times as much from each minute."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor
from torch.optim import SGD, AdamW, Optimizer

from mdata.models.device import best_device
from mdata.models.networks.detector import Detector

# Muon takes the matrices with such a shorter side. Smaller ones are outputs of the network, and larger ones would cost
# more than a step's passes.
_MUON_SIDES = range(32, 257)
_MUON_RATE = 0.8  # the size of an update's elements, as a share of the learning rate
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ITERATIONS = 5


class Muon(Optimizer):
    """Momentum, with each layer's update made orthogonal (Jordan et al., 2024).

    torch's own takes no convolutions, and computes in bfloat16 even where that is emulated.
    """

    def __init__(self, groups: list[dict[str, Any]], momentum: float) -> None:
        """The parameters of a group have one shape, and are worked on as one batch of matrices."""
        super().__init__(groups, {"lr": 0.0, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        dtype = torch.bfloat16 if best_device().bfloat16 else torch.float32
        for group in self.param_groups:
            if parameters := [parameter for parameter in group["params"] if parameter.grad is not None]:
                directions = [self._direction(parameter, group["momentum"]).to(dtype) for parameter in parameters]
                for parameter, update in zip(parameters, _orthogonal(torch.stack(directions)), strict=True):
                    weights, rate = parameter.movedim(1, -1), group["lr"] * _MUON_RATE * max(update.shape) ** 0.5
                    weights.mul_(1 - group["lr"] * group["weight_decay"]).sub_(
                        update.reshape(weights.shape), alpha=rate
                    )

    def _direction(self, parameter: Any, momentum: float) -> Tensor:
        """Nesterov's, as (outputs, inputs). Channels go last, which is how they lie in memory."""
        state = self.state[parameter]
        if not state:
            state["average"] = torch.zeros_like(parameter)
        average = state["average"].lerp_(parameter.grad, 1 - momentum)
        return parameter.grad.lerp(average, momentum).movedim(1, -1).flatten(1)


def _orthogonal(matrices: Tensor) -> Tensor:
    """A batch of them, each with its singular values brought near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonal(matrices.mT).mT
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    # Iterations taken together are quicker on a wide matrix, but magnify rounding errors beyond what bfloat16 bears.
    is_wide = matrices.shape[2] >= 2 * matrices.shape[1]
    together = _ITERATIONS if is_wide and matrices.dtype == torch.float32 else 1
    for _ in range(_ITERATIONS // together):
        matrices = _newton_schulz(matrices @ matrices.mT, together) @ matrices
    return matrices


def _newton_schulz(gram: Tensor, iterations: int) -> Tensor:
    """What so many iterations multiply a matrix by, from its Gram matrix alone."""
    first, second, third = _NEWTON_SCHULZ
    factor = torch.baddbmm(gram, gram, gram, beta=second, alpha=third)
    factor.diagonal(dim1=1, dim2=2).add_(first)
    return factor if iterations == 1 else _newton_schulz(factor @ gram @ factor, iterations - 1) @ factor


def _shorter_side(parameter: Tensor) -> int:
    """Of the matrix (outputs, inputs)."""
    return min(len(parameter), parameter.numel() // len(parameter))


def make_optimizers(model: Detector) -> list[Optimizer]:
    """Each group's rate is set at every step, to its `share` of the schedule's."""
    config, by_kind = model.config, defaultdict(list)
    for name, parameter in (pair for pair in model.named_parameters() if pair[1].requires_grad):
        gentle = config.optimizer != "sgd" and config.pretrained and name.startswith("backbone.")
        orthogonal = config.optimizer == "muon" and _shorter_side(parameter) in _MUON_SIDES
        decay = config.weight_decay * (parameter.ndim > 1)
        share = config.backbone_rate if gentle else 1
        by_kind[parameter.shape if orthogonal else None, share, decay].append(parameter)
    plain: list[dict[str, Any]] = []
    matrices: list[dict[str, Any]] = []
    for (shape, share, decay), parameters in by_kind.items():
        (matrices if shape else plain).append({"params": parameters, "share": share, "weight_decay": decay})
    if config.optimizer == "sgd":
        return [SGD(plain, momentum=config.momentum)]
    adamw = AdamW(plain, betas=(config.momentum, 0.99), fused=True)
    return [adamw, Muon(matrices, config.momentum)] if matrices else [adamw]
