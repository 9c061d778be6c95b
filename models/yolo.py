"""YOLOv3 with focal loss: three scales, three anchors a cell, and an objectness apart from the classes."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from mdata.models.backbone import Backbone, Pyramid, conv_block
from mdata.models.boxes import Anchors, anchor_grid, flatten_levels
from mdata.models.config import ANCHORS_PER_LEVEL, STRIDES, ModelConfig
from mdata.models.dense import OBJECTNESS_BIAS, dense_loss
from mdata.models.detector import Detector, Found, Target, best_apart

_WIDTH = 96


class Yolo(Detector):
    def __init__(self, config: ModelConfig, backbone_weights: Path | None) -> None:
        super().__init__()
        self.config = config
        self.values = 5 + len(config.classes)  # box, objectness, classes
        self.backbone = Backbone(backbone_weights)
        self.neck = Pyramid(Backbone.channels, _WIDTH)
        self.heads = nn.ModuleList(self._head() for _ in STRIDES)

    def _head(self) -> nn.Module:
        output = nn.Conv2d(_WIDTH, ANCHORS_PER_LEVEL * self.values, 1)
        nn.init.normal_(output.weight, std=0.01)
        bias = torch.zeros(ANCHORS_PER_LEVEL, self.values)
        bias[:, 4] = OBJECTNESS_BIAS
        output.bias = nn.Parameter(bias.flatten())
        return nn.Sequential(conv_block(_WIDTH, _WIDTH), output)

    def forward(self, pixels: Tensor) -> tuple[Anchors, Tensor, Tensor, Tensor]:
        """The anchors, and for each image and anchor its box, objectness logit and class logits."""
        maps = self.neck(self.backbone(pixels))
        raw = flatten_levels([head(level) for head, level in zip(self.heads, maps, strict=True)], self.values)
        sizes = self.config.anchors_wh
        by_level = tuple(sizes[start : start + ANCHORS_PER_LEVEL] for start in range(0, len(sizes), ANCHORS_PER_LEVEL))
        anchors = anchor_grid(*pixels.shape[2:], by_level, pixels.device)
        return anchors, anchors.boxes(raw[..., :4]), raw[..., 4], raw[..., 5:]

    def losses(self, pixels: Tensor, targets: list[Target]) -> dict[str, Tensor]:
        anchors, boxes, objectness, class_logits = self(pixels)
        dense = dense_loss(anchors, boxes, objectness, targets, self.config.focal_alpha, self.config.focal_gamma)
        wanted = functional.one_hot(dense.classes, len(self.config.classes)).float()
        classes = functional.binary_cross_entropy_with_logits(class_logits[dense.positives], wanted, reduction="sum")
        return {"objectness": 2 * dense.objectness, "box": 2 * dense.box, "class": 0.5 * classes / max(len(wanted), 1)}

    def detect(self, pixels: Tensor) -> list[Found]:
        _, boxes, objectness, class_logits = self(pixels)
        scores = objectness.sigmoid()[..., None] * class_logits.sigmoid()
        return [best_apart(*image, self.config.max_objects) for image in zip(boxes, scores, strict=True)]
