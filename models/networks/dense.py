"""The loss of a head that gives a box and scores at every anchor: YOLO's, RetinaNet's, the proposal network's."""

from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.ops import generalized_box_iou_loss

from mdata.models.networks.boxes import Anchors, assign, inside_regions, paired_iou, quality_focal_loss
from mdata.models.networks.detector import Target

OBJECTNESS_BIAS = -4.0  # nearly every anchor is background, and starting there keeps the first steps calm


class DenseLoss(NamedTuple):
    score: Tensor
    box: Tensor
    positives: tuple[Tensor, Tensor]  # image and anchor of each anchor that learns an object
    classes: Tensor  # and that object's class


def dense_loss(
    anchors: Anchors,
    boxes: Tensor,
    logits: Tensor,
    targets: list[Target],
    alpha: float,
    gamma: float,
    background_alpha: float | None = None,  # by default alpha is on every term, as in the first paper
) -> DenseLoss:
    """`boxes` is (batch, anchors, 4), and `logits` (batch, anchors, classes) or an objectness (batch, anchors, 1).

    A score learns how well its box fits.
    """
    alphas = torch.full_like(logits, alpha if background_alpha is None else background_alpha)
    picks = []
    for image, target in enumerate(targets):
        columns = target.classes.clamp(max=logits.shape[2] - 1)
        rows, objects = assign(anchors, target.boxes, boxes[image], logits[image].detach().T[columns])
        picks.append((torch.full_like(rows, image), rows, target.boxes[objects], target.classes[objects]))
        if len(target.ignore_boxes):
            alphas[image, inside_regions(boxes[image].detach(), target.ignore_boxes)] = 0
    images, rows, true_boxes, classes = map(torch.cat, zip(*picks, strict=True))
    wanted = torch.zeros_like(logits)
    scored = images, rows, classes.clamp(max=logits.shape[2] - 1)
    wanted[scored] = 0.25 + 0.75 * paired_iou(boxes[images, rows].detach(), true_boxes)
    alphas[scored] = alpha
    share = max(len(rows), 4 * len(targets))
    box = generalized_box_iou_loss(boxes[images, rows], true_boxes, reduction="sum") / share
    return DenseLoss(quality_focal_loss(logits, wanted, alphas, gamma).sum() / share, box, (images, rows), classes)
