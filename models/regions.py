"""Features and mask targets cut out under boxes."""

import torch
from torch import Tensor
from torch.nn import functional


def _sample_places(boxes: Tensor, cells: int) -> tuple[Tensor, Tensor]:
    """The x and the y of the cell centres of a grid over each box: two of (boxes, cells)."""
    shares = (torch.arange(cells, device=boxes.device) + 0.5) / cells
    x0, y0, x1, y1 = boxes[:, :, None].unbind(1)
    return x0 + shares * (x1 - x0), y0 + shares * (y1 - y0)


def align(features: Tensor, stride: int, boxes: list[Tensor], cells: int) -> Tensor:
    """RoIAlign with one sample a cell: (batch, channels, rows, columns) -> (all boxes, cells, cells, channels).

    Bilinear sampling is a weighted sum of four rows of the channels-last map, which is an embedding bag. On a CPU
    that is several times quicker than torchvision's operator, forward and backward.
    """
    _, channels, rows, columns = features.shape
    images = torch.cat([own.new_full((len(own),), image, dtype=torch.long) for image, own in enumerate(boxes)])
    xs, ys = _sample_places(torch.cat(boxes) / stride - 0.5, cells)
    (x, x_weights), (y, y_weights) = _neighbours(xs, columns), _neighbours(ys, rows)
    first_rows = (images[:, None, None] * rows + y) * columns
    places = (first_rows[:, :, None, :, None] + x[:, None, :, None, :]).view(-1, 4)
    weights = (y_weights[:, :, None, :, None] * x_weights[:, None, :, None, :]).view(-1, 4)
    table = features.permute(0, 2, 3, 1).reshape(-1, channels).float()
    return functional.embedding_bag(places, table, mode="sum", per_sample_weights=weights).view(
        -1, cells, cells, channels
    )


def _neighbours(places: Tensor, length: int) -> tuple[Tensor, Tensor]:
    places = places.clamp(0, length - 1)
    before = places.floor()
    indices = torch.stack([before, (before + 1).clamp(max=length - 1)], dim=-1).long()
    return indices, torch.stack([1 - (places - before), places - before], dim=-1)


def mask_targets(masks: Tensor, frames: Tensor, boxes: Tensor, cells: int) -> Tensor:
    """Each mask, which spans its frame, as it looks within its box: (boxes, cells, cells)."""
    origin, span = frames[:, :2].repeat(1, 2), (frames[:, 2:] - frames[:, :2]).repeat(1, 2)
    xs, ys = _sample_places((boxes - origin) / span * 2 - 1, cells)
    grid = torch.stack(torch.broadcast_tensors(xs[:, None, :], ys[:, :, None]), dim=-1)
    within = (grid.abs() <= 1).all(dim=-1)
    return functional.grid_sample(masks[:, None], grid, padding_mode="border", align_corners=False)[:, 0] * within
