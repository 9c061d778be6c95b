"""RetinaNet: a feature pyramid, and one pair of towers that scores each class and fits a box at every anchor."""

import math

from torch import Tensor, nn

from mdata.models.config import ModelConfig
from mdata.models.networks.backbone import Backbone
from mdata.models.networks.boxes import Anchors, anchor_grid, flatten_levels, sizes_by_level
from mdata.models.networks.dense import OBJECTNESS_BIAS, dense_loss
from mdata.models.networks.detector import Detections, Detector, Target, batched_nms
from mdata.models.networks.necks import FeaturePyramid, NarrowPyramid

# Those that COCO weights were trained with: for each of five levels, three shapes in three sizes, in even pixels.
_COCO_ANCHORS = tuple(
    tuple(
        (2.0 * round(side / math.sqrt(ratio) / 2), 2.0 * round(side * math.sqrt(ratio) / 2))
        for ratio in (0.5, 1, 2)
        for side in (int(base * 2 ** (third / 3)) for third in range(3))
    )
    for base in (32, 64, 128, 256, 512)
)


class RetinaNet(Detector):
    def __init__(self, config: ModelConfig, backbone: Backbone) -> None:
        super().__init__(config, backbone)
        self.is_paper = config.size == "paper"
        channels, width = backbone.channels[-len(config.strides) :], 256 if self.is_paper else 64
        self.neck = FeaturePyramid(channels, width, coarser=True) if self.is_paper else NarrowPyramid(channels, width)
        self.sizes = _COCO_ANCHORS if self.is_paper else sizes_by_level(config.anchors_wh)
        depth, anchors = 4 if self.is_paper else 1, len(self.sizes[0])
        self.class_tower = _tower(width, depth, anchors * len(config.classes), OBJECTNESS_BIAS)
        self.box_tower = _tower(width, depth, anchors * 4, 0)

    def forward(self, pixels: Tensor) -> tuple[Anchors, Tensor, Tensor]:
        """The anchors, and for each image and anchor its box and class logits."""
        maps = self.neck(self.backbone.levels(pixels, len(self.config.strides)))
        anchors = anchor_grid(maps, self.sizes, centred=not self.is_paper, finest=self.config.strides[0])
        offsets = flatten_levels([self.box_tower(level) for level in maps], 4)
        logits = flatten_levels([self.class_tower(level) for level in maps], len(self.config.classes))
        return anchors, anchors.boxes(offsets if self.is_paper else 0.25 * offsets), logits

    def losses(self, pixels: Tensor, targets: list[Target]) -> dict[str, Tensor]:
        alpha = self.config.focal_alpha
        anchors, boxes, logits = self(pixels)
        dense = dense_loss(anchors, boxes, logits, targets, alpha, self.config.focal_gamma, 1 - alpha)
        return {"class": 4 * dense.score, "box": 2 * dense.box}

    def detect(self, pixels: Tensor, threshold: Tensor) -> Detections:
        _, boxes, logits = self(pixels)
        return batched_nms(boxes[0], logits[0].sigmoid(), threshold, self.config.max_objects)


def _tower(width: int, depth: int, outputs: int, bias: float) -> nn.Sequential:
    convs = [nn.Conv2d(width, channels, 3, padding=1) for channels in [width] * depth + [outputs]]
    for conv in convs:
        nn.init.kaiming_normal_(conv.weight)
    nn.init.normal_(convs[-1].weight, std=0.002)
    convs[-1].bias = nn.Parameter(convs[-1].weight.new_full((outputs,), bias))
    return nn.Sequential(*(layer for conv in convs[:-1] for layer in (conv, nn.ReLU(inplace=True))), convs[-1])
