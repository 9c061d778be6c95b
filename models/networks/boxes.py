"""Anchors, and the box arithmetic and losses that the detectors share."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_area, box_iou

from mdata.models.config import ANCHORS_PER_LEVEL, STRIDES

LevelAnchors = tuple[tuple[tuple[float, float], ...], ...]  # per level, the widths and heights in each cell

_POSITIVES = 9  # anchors that learn each object


class Anchors(NamedTuple):
    """One row for each anchor of each cell, in the order of `flatten_levels`."""

    centres: Tensor  # (anchors, 2)
    sizes: Tensor  # (anchors, 2)
    strides: Tensor  # (anchors, 1)

    def boxes(self, offsets: Tensor) -> Tensor:
        """(..., anchors, 4) network outputs as boxes: a shift of the centre and the log of a stretch."""
        return shifted(self.centres, self.sizes, offsets)


def sizes_by_level(sizes_wh: tuple[tuple[float, float], ...]) -> LevelAnchors:
    return tuple(sizes_wh[start : start + ANCHORS_PER_LEVEL] for start in range(0, len(sizes_wh), ANCHORS_PER_LEVEL))


def anchor_grid(maps: list[Tensor], sizes: LevelAnchors, *, centred: bool = True, finest: int = STRIDES[0]) -> Anchors:
    """For maps of stride `finest`, twice that and so on. Anchors lie at the cells' centres, or else their corners."""
    rows, device = [], maps[0].device
    for level, (features, cell_sizes) in enumerate(zip(maps, sizes, strict=True)):
        stride = finest * 2**level
        ys, xs = ((torch.arange(count, device=device) + 0.5 * centred) * stride for count in features.shape[2:])
        widths, heights = torch.tensor(cell_sizes, dtype=torch.float32, device=device).unbind(1)
        zeros = 0 * (ys[:, None, None] + xs[:, None] + widths)  # (rows, columns, anchors)
        columns = (xs[:, None], ys[:, None, None], widths, heights, stride)
        rows.append(torch.stack([zeros + column for column in columns], dim=-1).view(-1, 5))
    return Anchors(*torch.cat(rows).split([2, 2, 1], dim=1))


def flatten_levels(maps: list[Tensor], values: int) -> Tensor:
    """(batch, anchors * values, rows, columns) maps -> (batch, all anchors, values), in float32."""
    return torch.cat([level.permute(0, 2, 3, 1).reshape(level.shape[0], -1, values) for level in maps], dim=1).float()


def centres_and_sizes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]


def shifted(centres: Tensor, sizes: Tensor, offsets: Tensor) -> Tensor:
    middle, half = centres + offsets[..., :2] * sizes, sizes * offsets[..., 2:].clamp(-4, 4).exp() / 2
    return torch.cat([middle - half, middle + half], dim=-1)


def overlap(first: Tensor, second: Tensor) -> Tensor:
    """The area that boxes share; the two broadcast."""
    top_left = torch.maximum(first[..., :2], second[..., :2])
    bottom_right = torch.minimum(first[..., 2:], second[..., 2:])
    sides = (bottom_right - top_left).clamp(min=0)
    return sides[..., 0] * sides[..., 1]


def paired_iou(first: Tensor, second: Tensor) -> Tensor:
    shared = overlap(first, second)
    return shared / (box_area(first) + box_area(second) - shared).clamp(min=1e-6)


def inside_regions(boxes: Tensor, regions: Tensor) -> Tensor:
    """Which boxes lie mostly within one of the regions."""
    return (overlap(boxes[:, None], regions[None]) > 0.5 * box_area(boxes)[:, None]).any(dim=1)


@torch.no_grad()
def assign(anchors: Anchors, boxes: Tensor, predicted: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
    """The anchors that learn an object, and which: those that are near it in place and shape, and predict it best.

    `predicted` is (anchors, 4), and `logits` (objects, anchors) of each object's class. Nearness is relative, so that
    an object smaller than a cell or thinner than any anchor still gets its share.
    """
    centres, sizes = centres_and_sizes(boxes[:, None])
    away = ((anchors.centres - centres) / torch.maximum(sizes, anchors.strides)).square().sum(dim=2)
    misfit = (anchors.sizes.log() - sizes.clamp(min=1).log()).square().sum(dim=2)
    distance = 2 * away + misfit / 2 + 50 * (away > 0.51)  # (objects, anchors); the last term keeps to the object
    cost = distance - 3 * (box_iou(boxes, predicted).nan_to_num() + 0.05).log() - functional.logsigmoid(logits)
    nearest = cost.topk(min(_POSITIVES, cost.shape[1]), dim=1, largest=False)
    rows = nearest.indices[nearest.values < nearest.values[:, :1] + 3].unique()
    return rows, cost[:, rows].argmin(dim=0) if len(boxes) else rows


def quality_focal_loss(logits: Tensor, wanted: Tensor, alpha: float | Tensor, gamma: float) -> Tensor:
    """The focal loss `-alpha (1 - p)^gamma log p` for targets between 0 and 1 (Li et al., 2020).

    Alpha 1 and gamma 0 give cross-entropy.
    """
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    return alpha * (logits.sigmoid() - wanted).abs().clamp(min=1e-8).pow(gamma) * cross_entropy
