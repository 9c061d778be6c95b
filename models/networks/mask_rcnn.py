"""Mask R-CNN: proposals, then a class, a better box and a mask for each."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_iou, generalized_box_iou_loss

from mdata.models.config import ModelConfig
from mdata.models.networks.backbone import Backbone
from mdata.models.networks.boxes import centres_and_sizes, inside_regions, shifted
from mdata.models.networks.detector import Detections, Detector, Target, batched_nms
from mdata.models.networks.necks import FeaturePyramid, NarrowPyramid
from mdata.models.networks.proposals import ProposalNetwork
from mdata.models.networks.regions import mask_targets, roi_align

_FINEST_STRIDE = 4


class _Sizes(NamedTuple):
    width: int
    hidden: int
    box_cells: int
    mask_cells: int  # the mask itself has twice as many
    mask_convs: int
    regions: int  # proposals of each training image that the box head learns from
    masks: int  # and the mask head


_SIZES = {"small": _Sizes(64, 256, 6, 12, 3, 96, 16), "paper": _Sizes(256, 1024, 7, 14, 4, 512, 64)}


class MaskRcnn(Detector):
    draws_outlines = True

    def __init__(self, config: ModelConfig, backbone: Backbone) -> None:
        super().__init__(config, backbone)
        self.sizes = _SIZES[config.size]
        width, hidden = self.sizes.width, self.sizes.hidden
        self.neck = (FeaturePyramid if config.size == "paper" else NarrowPyramid)(backbone.channels[-4:], width)
        self.proposals = ProposalNetwork(config, width)
        self.box_head = nn.Sequential(
            nn.Flatten(),
            nn.Linear(width * self.sizes.box_cells**2, hidden),
            nn.LayerNorm(hidden),
            nn.ReLU(),
            nn.Linear(hidden, hidden),
            nn.ReLU(),
            nn.Linear(hidden, 4 + len(config.classes) + 1),  # the last class is the background
        )
        convs = [nn.Conv2d(width, width, 3, padding=1) for _ in range(self.sizes.mask_convs)]
        self.mask_head = nn.Sequential(
            *(layer for conv in convs for layer in (conv, nn.ReLU(inplace=True))),
            nn.Conv2d(width, 4, 1),
            nn.PixelShuffle(2),
        )

    def losses(self, pixels: Tensor, targets: list[Target]) -> dict[str, Tensor]:
        maps = self.neck(self.backbone.levels(pixels, 4))
        proposals, losses = self.proposals(maps[1:], self.sizes.regions, targets)
        regions, objects, classes = zip(
            *(self._matched(boxes, target) for (boxes, _), target in zip(proposals, targets, strict=True)), strict=True
        )
        boxes, logits = self._classify(maps, *_joined(regions))
        true_boxes = torch.cat([target.boxes[rows[rows >= 0]] for target, rows in zip(targets, objects, strict=True)])
        box = generalized_box_iou_loss(boxes[torch.cat(objects) >= 0], true_boxes, reduction="sum")
        return losses | {
            "class": functional.cross_entropy(logits, torch.cat(classes), reduction="sum") / max(len(logits), 1),
            "box": 2 * box / max(len(true_boxes), 1),
            "mask": 2 * self._mask_loss(maps, regions, objects, targets),
        }

    def detect(self, pixels: Tensor, threshold: Tensor) -> Detections:
        maps = self.neck(self.backbone.levels(pixels, 4))
        ((regions, objectness),), _ = self.proposals(maps[1:], 3 * self.config.max_objects)
        candidates = (objectness >= threshold**2) | (objectness == objectness[0])  # no other can reach the threshold
        regions, objectness = regions[candidates], objectness[candidates]
        boxes, logits = self._classify(maps, *_joined((regions,)))
        best = batched_nms(
            boxes, logits.softmax(dim=1)[:, :-1] * objectness[:, None].sqrt(), threshold, self.config.max_objects
        )
        # One box more than was found, as some runtimes cannot run a convolution on none.
        return best._replace(mask_logits=self._masks(maps, *_joined((torch.cat([regions[:1], best.boxes]),)))[1:])

    def _matched(self, proposals: Tensor, target: Target) -> tuple[Tensor, Tensor, Tensor]:
        """The regions to learn from, with each one's object (-1 for none) and class."""
        regions = torch.cat([proposals, target.boxes])
        floor = regions.new_full((len(regions), 1), 0.5)  # a region needs more IoU than this to be an object
        objects = torch.cat([floor, box_iou(regions, target.boxes)], dim=1).argmax(dim=1) - 1
        kept = (objects >= 0) | ~inside_regions(regions, target.ignore_boxes)
        classes = torch.cat([target.classes, target.classes.new_tensor([len(self.config.classes)])])
        return regions[kept], objects[kept], classes[objects[kept]]

    def _classify(self, maps: list[Tensor], regions: Tensor, images: Tensor) -> tuple[Tensor, Tensor]:
        centres, sizes = centres_and_sizes(regions)
        # The head sees a margin around each region, so that it can move an edge outwards.
        wider = torch.cat([centres - 0.625 * sizes, centres + 0.625 * sizes], dim=1)
        raw = self.box_head(roi_align(maps, _FINEST_STRIDE, wider, images, self.sizes.box_cells)).float()
        return shifted(centres, sizes, 0.1 * raw[:, :4]), raw[:, 4:]

    def _masks(self, maps: list[Tensor], regions: Tensor, images: Tensor) -> Tensor:
        features = roi_align(maps, _FINEST_STRIDE, regions, images, self.sizes.mask_cells)
        return self.mask_head(features.permute(0, 3, 1, 2))[:, 0].float()

    def _mask_loss(
        self, maps: list[Tensor], regions: tuple[Tensor, ...], objects: tuple[Tensor, ...], targets: list[Target]
    ) -> Tensor:
        chosen, wanted, count = [], [], self.sizes.masks
        for boxes, matched, target in zip(regions, objects, targets, strict=True):
            rows = (matched >= 0).nonzero()[:, 0]
            rows = rows[target.masks.flatten(1).any(dim=1)[matched[rows]]]
            # Always the same number, repeats and all: each new shape makes the CPU library build its kernels again.
            shuffled = boxes[rows].sum(dim=1).frac().argsort()  # needs no generator, which threads would share
            rows = rows[shuffled.repeat(count)[:count]]
            chosen.append(boxes[rows])
            frames = target.mask_frames[matched[rows]]
            wanted.append(mask_targets(target.masks[matched[rows]], frames, boxes[rows], 2 * self.sizes.mask_cells))
        if not any(map(len, chosen)):
            return maps[0].new_zeros((), dtype=torch.float32)
        logits = self._masks(maps, *_joined(tuple(chosen)))
        return functional.binary_cross_entropy_with_logits(logits, torch.cat(wanted))


def _joined(per_image: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
    """Each image's boxes end to end, and the image of each."""
    images = [torch.full_like(boxes[:, 0], image, dtype=torch.long) for image, boxes in enumerate(per_image)]
    return torch.cat(per_image), torch.cat(images)
