"""Mask R-CNN: proposals, then a class, a better box and a mask for each."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_iou, generalized_box_iou_loss

from mdata.models.backbone import Backbone, Pyramid
from mdata.models.boxes import centres_and_sizes, inside_regions, shifted
from mdata.models.config import STRIDES, ModelConfig
from mdata.models.detector import Detector, Found, Target, best_apart
from mdata.models.proposals import ProposalNetwork
from mdata.models.regions import align, mask_targets

_WIDTH = 64
_HIDDEN = 256
_BOX_CELLS = 6
_MASK_CELLS = 12  # the mask itself has twice as many
_REGIONS = 96  # proposals of each training image that the box head learns from
_MASKS = 16  # and the mask head


class MaskRcnn(Detector):
    draws_outlines = True
    trains_upside_down = True  # as in its paper; rock has no top

    def __init__(self, config: ModelConfig, backbone_weights: Path | None) -> None:
        super().__init__()
        self.config = config
        self.backbone = Backbone(backbone_weights)
        self.neck = Pyramid(Backbone.channels, _WIDTH)
        self.proposals = ProposalNetwork(config, _WIDTH)
        self.box_head = nn.Sequential(
            nn.Flatten(),
            nn.Linear(_WIDTH * _BOX_CELLS**2, _HIDDEN),
            nn.LayerNorm(_HIDDEN),
            nn.ReLU(),
            nn.Linear(_HIDDEN, _HIDDEN),
            nn.ReLU(),
            nn.Linear(_HIDDEN, 4 + len(config.classes) + 1),  # the last class is the background
        )
        self.mask_head = nn.Sequential(
            *(layer for _ in range(3) for layer in (nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1), nn.ReLU(inplace=True))),
            nn.Conv2d(_WIDTH, 4, 1),
            nn.PixelShuffle(2),
        )

    def losses(self, pixels: Tensor, targets: list[Target]) -> dict[str, Tensor]:
        maps = self.neck(self.backbone(pixels))
        proposals, losses = self.proposals(maps, pixels.shape[2:], _REGIONS, targets)
        regions, objects, classes = zip(
            *(self._matched(boxes, target) for (boxes, _), target in zip(proposals, targets, strict=True)), strict=True
        )
        boxes, logits = self._classify(maps[0], list(regions))
        true_boxes = torch.cat([target.boxes[own[own >= 0]] for target, own in zip(targets, objects, strict=True)])
        box = generalized_box_iou_loss(boxes[torch.cat(objects) >= 0], true_boxes, reduction="sum")
        return losses | {
            "class": functional.cross_entropy(logits, torch.cat(classes), reduction="sum") / max(len(logits), 1),
            "box": 2 * box / max(len(true_boxes), 1),
            "mask": 2 * self._mask_loss(maps[0], regions, objects, targets),
        }

    def detect(self, pixels: Tensor) -> list[Found]:
        maps = self.neck(self.backbone(pixels))
        proposals, _ = self.proposals(maps, pixels.shape[2:], 3 * self.config.max_objects)
        found = []
        for features, (regions, objectness) in zip(maps[0].split(1), proposals, strict=True):
            boxes, logits = self._classify(features, [regions])
            scores = logits.softmax(dim=1)[:, :-1] * objectness[:, None].sqrt()
            best = best_apart(boxes, scores, self.config.max_objects)
            found.append(best._replace(mask_logits=self._masks(features, [best.boxes])))
        return found

    def _matched(self, proposals: Tensor, target: Target) -> tuple[Tensor, Tensor, Tensor]:
        """The regions to learn from, with each one's object (-1 for none) and class."""
        regions = torch.cat([proposals, target.boxes])
        floor = regions.new_full((len(regions), 1), 0.5)  # a region needs more IoU than this to be an object
        objects = torch.cat([floor, box_iou(regions, target.boxes)], dim=1).argmax(dim=1) - 1
        kept = (objects >= 0) | ~inside_regions(regions, target.ignore_boxes)
        classes = torch.cat([target.classes, target.classes.new_tensor([len(self.config.classes)])])
        return regions[kept], objects[kept], classes[objects[kept]]

    def _classify(self, features: Tensor, regions: list[Tensor]) -> tuple[Tensor, Tensor]:
        centres, sizes = centres_and_sizes(torch.cat(regions))
        # The head sees a margin around each region, so that it can move an edge outwards.
        wider = shifted(centres, 1.25 * sizes, torch.zeros_like(sizes).repeat(1, 2)).split(
            [len(own) for own in regions]
        )
        raw = self.box_head(align(features, STRIDES[0], list(wider), _BOX_CELLS)).float()
        return shifted(centres, sizes, 0.1 * raw[:, :4]), raw[:, 4:]

    def _masks(self, features: Tensor, regions: list[Tensor]) -> Tensor:
        return self.mask_head(align(features, STRIDES[0], regions, _MASK_CELLS).permute(0, 3, 1, 2))[:, 0].float()

    def _mask_loss(
        self, features: Tensor, regions: tuple[Tensor, ...], objects: tuple[Tensor, ...], targets: list[Target]
    ) -> Tensor:
        chosen, wanted = [], []
        for boxes, own, target in zip(regions, objects, targets, strict=True):
            rows = (own >= 0).nonzero()[:, 0]
            rows = rows[target.masks.flatten(1).any(dim=1)[own[rows]]]
            # Always the same number, repeats and all: each new shape makes the CPU library build its kernels again.
            rows = rows[torch.randperm(len(rows)).repeat(_MASKS)[:_MASKS]]
            chosen.append(boxes[rows])
            wanted.append(
                mask_targets(target.masks[own[rows]], target.mask_frames[own[rows]], boxes[rows], 2 * _MASK_CELLS)
            )
        if not any(map(len, chosen)):
            return features.new_zeros((), dtype=torch.float32)
        return functional.binary_cross_entropy_with_logits(self._masks(features, chosen), torch.cat(wanted))
