"""The loss of a head that gives a box and scores at every anchor: YOLO's, RetinaNet's, the proposal network's."""

from typing import NamedTuple

import torch
from torch import Tensor

from mdata.models.networks.boxes import Anchors, assign, giou_loss, inside_regions, paired_iou, quality_focal_loss
from mdata.models.networks.detector import Target

OBJECTNESS_BIAS = -4.0  # nearly every anchor is background, and starting there keeps the first steps calm


class DenseLoss(NamedTuple):
    score: Tensor
    box: Tensor
    positives: Tensor  # the candidates to learn an object, among the anchors of all images
    classes: Tensor  # of their objects
    weights: Tensor  # as in an `Assignment`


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
        rows, objects, weights = assign(anchors, target, boxes[image], logits[image].detach().T[columns])
        picks.append((image * boxes.shape[1] + rows, target.boxes[objects], target.classes[objects], weights))
        if len(target.ignore_boxes):
            alphas[image].masked_fill_(inside_regions(boxes[image].detach(), target.ignore_boxes)[:, None], 0)
    rows, true_boxes, classes, weights = map(torch.cat, zip(*picks, strict=True))
    positive_boxes, classes = boxes.flatten(0, 1).index_select(0, rows), classes.clamp(min=0)
    qualities = (0.25 + 0.75 * paired_iou(positive_boxes.detach(), true_boxes)) * (weights > 0)
    places = rows * logits.shape[2] + classes.clamp(max=logits.shape[2] - 1)
    wanted = logits.new_zeros(logits.numel()).scatter_reduce_(0, places, qualities, "amax").view_as(logits)
    score = quality_focal_loss(logits, wanted, alphas.masked_fill_(wanted > 0, alpha), gamma).sum()
    box = (giou_loss(positive_boxes, true_boxes) * weights).sum()
    share = weights.sum().clamp(min=4 * len(targets))
    return DenseLoss(score / share, box / share, rows, classes, weights)
