"""The contract between the training loop and a detector. Boxes are x0, y0, x1, y1 in input pixels."""

from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torchvision.ops import nms

from mdata.models.config import ModelConfig
from mdata.models.networks.backbone import Backbone

_CLASS_SPACING_PX = 16384.0  # boxes of different classes are moved this far apart, so that they never overlap


class Target(NamedTuple):
    """What one training image holds."""

    boxes: Tensor  # (objects, 4)
    classes: Tensor  # (objects,)
    ignore_boxes: Tensor  # (regions, 4): neither objects nor background
    masks: Tensor  # (objects, cells, cells), 0 to 1; all 0 for an object that has only a box
    mask_frames: Tensor  # (objects, 4): what each mask spans; a mirrored frame runs from right to left

    def to(self, device: torch.device) -> Target:
        return Target(*(column.to(device) for column in self))


class Detections(NamedTuple):
    """What a detector sees in one image, best first."""

    boxes: Tensor
    classes: Tensor
    scores: Tensor
    mask_logits: Tensor | None = None  # (objects, cells, cells), each over its box


class Detector(nn.Module):
    """Both methods take (batch, 3, height, width) pixels of 0 to 255, the sides being multiples of 32."""

    draws_outlines: ClassVar[bool] = False

    def __init__(self, config: ModelConfig, backbone: Backbone) -> None:
        super().__init__()
        self.config, self.backbone = config, backbone

    def losses(self, pixels: Tensor, targets: list[Target]) -> dict[str, Tensor]:
        raise NotImplementedError

    def detect(self, pixels: Tensor, threshold: Tensor) -> Detections:
        """For a batch of one. It is traced for ONNX, so no size may pass through a Python number."""
        raise NotImplementedError


def batched_nms(boxes: Tensor, class_scores: Tensor, threshold: Tensor, limit: int) -> Detections:
    """Non-maximum suppression within each class, of (n, 4) boxes with (n, classes) scores."""
    rows, classes = (class_scores >= threshold).nonzero().unbind(1)
    scores = class_scores[rows, classes]
    best = scores.argsort(descending=True)[: 10 * limit]
    kept = best[nms((boxes[rows] + _CLASS_SPACING_PX * classes[:, None])[best], scores[best], 0.5)[:limit]]
    return Detections(boxes[rows[kept]], classes[kept], scores[kept])
