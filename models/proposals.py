"""The region proposal network of Mask R-CNN."""

import math

import torch
from torch import Tensor, nn
from torchvision.ops import nms

from mdata.models.backbone import conv_block
from mdata.models.boxes import anchor_grid, flatten_levels
from mdata.models.config import ANCHORS_PER_LEVEL, ModelConfig
from mdata.models.dense import OBJECTNESS_BIAS, dense_loss
from mdata.models.detector import Target


class ProposalNetwork(nn.Module):
    """One anchor a cell, of the size that is usual for its level."""

    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        self.config = config
        middling = config.anchors_wh[ANCHORS_PER_LEVEL // 2 :: ANCHORS_PER_LEVEL]
        self.sizes = tuple(((math.sqrt(width * height),) * 2,) for width, height in middling)
        self.heads = nn.ModuleList(conv_block(width, width) for _ in self.sizes)
        self.output = nn.Conv2d(width, 5, 1)
        nn.init.normal_(self.output.weight, std=0.01)
        self.output.bias = nn.Parameter(torch.tensor([0, 0, 0, 0, OBJECTNESS_BIAS]))

    def forward(
        self, maps: list[Tensor], size: tuple[int, int], count: int, targets: list[Target] | None = None
    ) -> tuple[list[tuple[Tensor, Tensor]], dict[str, Tensor]]:
        """Each image's best `count` boxes with their objectness, and the losses if there are targets."""
        raw = flatten_levels([self.output(head(level)) for head, level in zip(self.heads, maps, strict=True)], 5)
        anchors = anchor_grid(*size, self.sizes, raw.device)
        boxes, logits = anchors.boxes(raw[..., :4]), raw[..., 4]
        limits = boxes.new_tensor(size[::-1]).repeat(2)
        proposals = []
        for image_boxes, image_logits in zip(boxes.detach(), logits.detach(), strict=True):
            best_logits, rows = image_logits.topk(min(5 * count, len(image_logits)))
            best = torch.minimum(image_boxes[rows].clamp(min=0), limits)
            kept = nms(best, best_logits, 0.7)[:count]
            proposals.append((best[kept], best_logits[kept].sigmoid()))
        if targets is None:
            return proposals, {}
        dense = dense_loss(anchors, boxes, logits, targets, self.config.focal_alpha, self.config.focal_gamma)
        return proposals, {"proposal_objectness": 2 * dense.objectness, "proposal_box": 2 * dense.box}
