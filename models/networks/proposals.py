"""The region proposal network of Mask R-CNN, plain or as a cascade."""

import math

import torch
from torch import Tensor, nn
from torchvision.ops import nms

from mdata.models.config import STRIDES, ModelConfig
from mdata.models.networks.boxes import anchor_grid, centres_and_sizes, flatten_levels, shifted, sizes_by_level
from mdata.models.networks.dense import OBJECTNESS_BIAS, dense_loss
from mdata.models.networks.detector import Target
from mdata.models.networks.necks import conv_block
from mdata.models.networks.regions import roi_align

_KERNEL = 3


class ProposalNetwork(nn.Module):
    """One anchor a cell, of the size that is usual for its level.

    In the cascade (Vu et al., 2019) a coarse stage moves each anchor onto an object. The fine stage is a convolution
    whose taps are spread over that moved box, so it scores and corrects the box by what is really in it.
    """

    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        self.config = config
        self.sizes = tuple(((math.sqrt(math.prod(level[1])),) * 2,) for level in sizes_by_level(config.anchors_wh))
        self.heads = nn.ModuleList(conv_block(width, width) for _ in self.sizes)
        self.coarse = nn.Conv2d(width, 5, 1)
        self.taps = nn.Sequential(nn.Flatten(), nn.Linear(width * _KERNEL**2, width)) if config.cascade else None
        self.fine = nn.Linear(width, 5) if config.cascade else None
        outputs: list[nn.Conv2d | nn.Linear] = [self.coarse, self.fine] if self.fine else [self.coarse]
        for output in outputs:
            nn.init.normal_(output.weight, std=0.01)
            output.bias = nn.Parameter(torch.tensor([0, 0, 0, 0, OBJECTNESS_BIAS]))

    def forward(
        self, maps: list[Tensor], count: int, targets: list[Target] | None = None
    ) -> tuple[list[tuple[Tensor, Tensor]], dict[str, Tensor]]:
        """From the maps of strides 8 to 32: each image's best `count` boxes with their objectness, and any losses."""
        hidden = [head(level) for head, level in zip(self.heads, maps, strict=True)]
        anchors, raw = anchor_grid(maps, self.sizes), flatten_levels([self.coarse(level) for level in hidden], 5)
        stages = {"coarse": (anchors.boxes(0.5 * raw[..., :4]), raw[..., 4:])}
        if self.taps and self.fine:
            boxes = self._detached(stages["coarse"][0])
            images = torch.arange(boxes.shape[0], device=boxes.device)[:, None].expand(boxes.shape[:2]).flatten()
            tapped = self.taps(roi_align(hidden[:1], STRIDES[0], boxes.flatten(0, 1), images, _KERNEL))
            at_anchor = flatten_levels(hidden, tapped.shape[1])
            raw = self.fine((tapped.view(at_anchor.shape) + at_anchor).relu()).float()
            stages["fine"] = shifted(*centres_and_sizes(boxes), 0.2 * raw[..., :4]), raw[..., 4:]
        losses = {}
        for name, stage in stages.items() if targets else ():
            dense = dense_loss(anchors, *stage, targets or [], self.config.focal_alpha, self.config.focal_gamma)
            losses[f"{name}_proposals"] = 2 * (dense.score + dense.box) / len(stages)
        boxes, logits = (self._detached(column) for column in [*stages.values()][-1])
        limits = (anchors.centres + anchors.strides / 2).amax(dim=0).repeat(2)
        boxes = torch.minimum(boxes.clamp(min=0), limits)
        return [_best(boxes[image], logits[image, :, 0], count) for image in range(len(targets or [0]))], losses

    def _detached(self, values: Tensor) -> Tensor:
        """A diverging model must get as far as its loss, which reports it."""
        return values.detach().nan_to_num(0, 0, 0) if self.training else values.detach()


def _best(boxes: Tensor, logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
    before_nms = min(5 * count, 2 * count + 1000)  # the time of suppression is the square of this
    rows = logits.argsort(descending=True)[:before_nms]
    rows = rows[nms(boxes[rows], logits[rows].sigmoid(), 0.7)[:count]]
    return boxes[rows], logits[rows].sigmoid()
