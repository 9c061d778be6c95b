"""YOLOv3: three scales, three anchors a cell, and an objectness apart from the classes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mdata.models.config import ANCHORS_PER_LEVEL, ModelConfig
from mdata.models.networks.backbone import Backbone
from mdata.models.networks.boxes import Anchors, anchor_grid, flatten_levels, sizes_by_level
from mdata.models.networks.dense import OBJECTNESS_BIAS, dense_loss
from mdata.models.networks.detector import Detections, Detector, Target, batched_nms
from mdata.models.networks.necks import DarknetNeck, DenseLinks, NarrowPyramid, conv_block

_SMALL_WIDTH = 96
_GROWTH = 32  # channels that each dense link adds


class Yolo(Detector):
    def __init__(self, config: ModelConfig, backbone: Backbone) -> None:
        super().__init__(config, backbone)
        self.values = 5 + len(config.classes)  # box, objectness, classes
        self.links = DenseLinks(backbone, _GROWTH) if config.dense_links else None
        channels = [self.links.channels if self.links else backbone.channels[-3], *backbone.channels[-2:]]
        if config.size == "paper":
            self.neck: nn.Module = DarknetNeck(channels)
            widths = [2 * width for width in DarknetNeck.widths]
            blocks = [conv_block(width, 2 * width, leaky=True) for width in DarknetNeck.widths]
        else:
            self.neck = NarrowPyramid(channels, _SMALL_WIDTH)
            widths = [_SMALL_WIDTH for _ in channels]
            blocks = [conv_block(_SMALL_WIDTH, _SMALL_WIDTH) for _ in channels]
        self.heads = nn.ModuleList(
            nn.Sequential(block, self._output(width)) for block, width in zip(blocks, widths, strict=True)
        )

    def _output(self, width: int) -> nn.Module:
        output = nn.Conv2d(width, ANCHORS_PER_LEVEL * self.values, 1)
        nn.init.normal_(output.weight, std=0.01)
        bias = torch.zeros(ANCHORS_PER_LEVEL, self.values)
        bias[:, 4] = OBJECTNESS_BIAS
        output.bias = nn.Parameter(bias.flatten())
        return output

    def forward(self, pixels: Tensor) -> tuple[Anchors, Tensor, Tensor, Tensor]:
        """The anchors, and for each image and anchor its box, objectness logit and class logits."""
        stages = self.backbone(pixels)
        maps = self.neck([self.links(stages) if self.links else stages[-3][-1], stages[-2][-1], stages[-1][-1]])
        raw = flatten_levels([head(level) for head, level in zip(self.heads, maps, strict=True)], self.values)
        anchors = anchor_grid(maps, sizes_by_level(self.config.anchors_wh))
        return anchors, anchors.boxes(0.5 * raw[..., :4]), raw[..., 4:5], raw[..., 5:]

    def losses(self, pixels: Tensor, targets: list[Target]) -> dict[str, Tensor]:
        anchors, boxes, objectness, class_logits = self(pixels)
        dense = dense_loss(anchors, boxes, objectness, targets, self.config.focal_alpha, self.config.focal_gamma)
        wanted = functional.one_hot(dense.classes, len(self.config.classes)).float()
        classes = functional.binary_cross_entropy_with_logits(class_logits[dense.positives], wanted, reduction="sum")
        # Gamma shrinks the term, so by default the weight grows with it and keeps the balance with the boxes.
        weight = self.config.objectness_weight or min(0.4 * 5 ** (self.config.focal_gamma / 2), 2)
        return {"objectness": weight * dense.score, "box": 2 * dense.box, "class": 0.5 * classes / max(len(wanted), 1)}

    def detect(self, pixels: Tensor, threshold: Tensor) -> Detections:
        _, boxes, objectness, class_logits = self(pixels)
        return batched_nms(
            boxes[0], objectness[0].sigmoid() * class_logits[0].sigmoid(), threshold, self.config.max_objects
        )
