"""The loss of a head that gives a box and an objectness at every anchor: YOLO's, and the proposal network's."""

from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.ops import generalized_box_iou_loss

from mdata.models.boxes import Anchors, assign, focal_loss, inside_regions, paired_iou
from mdata.models.detector import Target

OBJECTNESS_BIAS = -4.0  # nearly every anchor is background, and starting there keeps the first steps calm


class DenseLoss(NamedTuple):
    objectness: Tensor
    box: Tensor
    positives: tuple[Tensor, Tensor]  # image and anchor of each anchor that learns an object
    classes: Tensor  # and that object's class


def dense_loss(
    anchors: Anchors, boxes: Tensor, logits: Tensor, targets: list[Target], alpha: float, gamma: float
) -> DenseLoss:
    """`boxes` is (batch, anchors, 4) and `logits` (batch, anchors). Objectness learns how well its box fits."""
    counted = torch.ones_like(logits)
    picks = []
    for image, target in enumerate(targets):
        rows, objects = assign(anchors, target.boxes)
        picks.append((torch.full_like(rows, image), rows, target.boxes[objects], target.classes[objects]))
        if len(target.ignore_boxes):
            counted[image, inside_regions(boxes[image].detach(), target.ignore_boxes)] = 0
    images, rows, true_boxes, classes = map(torch.cat, zip(*picks, strict=True))
    wanted = torch.zeros_like(logits)
    wanted[images, rows] = 0.25 + 0.75 * paired_iou(boxes[images, rows].detach(), true_boxes)
    counted[images, rows] = 1
    share = max(len(rows), 4 * len(targets))
    objectness = (focal_loss(logits, wanted, alpha, gamma) * counted).sum() / share
    box = generalized_box_iou_loss(boxes[images, rows], true_boxes, reduction="sum") / share
    return DenseLoss(objectness, box, (images, rows), classes)
