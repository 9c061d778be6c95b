"""Features and mask targets cut out under boxes."""

import torch
from torch import Tensor
from torch.nn import functional


def _sample_places(boxes: Tensor, cells: int) -> tuple[Tensor, Tensor]:
    """The x and the y of the cell centres of a grid over each box: two of (boxes, cells)."""
    shares = (torch.arange(cells, device=boxes.device) + 0.5) / cells
    x0, y0, x1, y1 = boxes[:, :, None].unbind(1)
    return x0 + shares * (x1 - x0), y0 + shares * (y1 - y0)


def roi_align(maps: list[Tensor], stride: int, boxes: Tensor, images: Tensor, cells: int) -> Tensor:
    """RoIAlign with one sample a cell: (boxes, cells, cells, channels), each from the map that suits its size.

    The maps are (batch, channels, rows, columns), the first of `stride` and each next of twice that. Bilinear
    sampling is a weighted sum of four rows of the channels-last maps, which is an embedding bag. On a CPU that is
    several times quicker than torchvision's operator, forward and backward.
    """
    channels = maps[0].shape[1]
    tables = [level.permute(0, 2, 3, 1).reshape(-1, channels) for level in maps]
    layout, start = [], 0
    for level, table in zip(maps, tables, strict=True):
        layout.append(torch.stack([images.new_zeros(()) + size for size in (start, *level.shape[2:])]))
        start = start + table.shape[0]
    sides = (boxes[:, 2:] - boxes[:, :2]).clamp(min=1)
    spacing = (sides[:, 0] * sides[:, 1]).sqrt() / (cells * stride)  # of the samples, in cells of the first map
    levels = spacing.log2().round().clamp(0, len(maps) - 1)
    starts, rows, columns = torch.stack(layout)[levels.long()][:, :, None].unbind(1)
    xs, ys = _sample_places(boxes / (stride * 2 ** levels[:, None]) - 0.5, cells)
    (x, x_weights), (y, y_weights) = _neighbours(xs, columns), _neighbours(ys, rows)
    first_rows = starts[..., None] + ((images[:, None] * rows)[..., None] + y) * columns[..., None]
    places = (first_rows[:, :, None, :, None] + x[:, None, :, None, :]).view(-1, 4)
    weights = (y_weights[:, :, None, :, None] * x_weights[:, None, :, None, :]).view(-1, 4)
    table = torch.cat(tables).float()
    if torch.jit.is_tracing():  # ONNX has no embedding bag
        first, *others = (table[places[:, corner]] * weights[:, corner, None] for corner in range(4))
        sampled = sum(others, first)
    else:
        sampled = functional.embedding_bag(places, table, mode="sum", per_sample_weights=weights)
    return sampled.view(-1, cells, cells, channels)


def _neighbours(places: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    last = (lengths - 1).float()
    places = torch.minimum(places.clamp(min=0), last)
    before = places.floor()
    indices = torch.stack([before, torch.minimum(before + 1, last)], dim=-1).long()
    return indices, torch.stack([1 - (places - before), places - before], dim=-1)


def mask_targets(masks: Tensor, frames: Tensor, boxes: Tensor, cells: int) -> Tensor:
    """Each mask, which spans its frame, as it looks within its box: (boxes, cells, cells)."""
    origin, span = frames[:, :2].repeat(1, 2), (frames[:, 2:] - frames[:, :2]).repeat(1, 2)
    xs, ys = _sample_places((boxes - origin) / span * 2 - 1, cells)
    grid = torch.stack(torch.broadcast_tensors(xs[:, None, :], ys[:, :, None]), dim=-1)
    within = (grid.abs() <= 1).all(dim=-1)
    return functional.grid_sample(masks[:, None], grid, padding_mode="border", align_corners=False)[:, 0] * within
