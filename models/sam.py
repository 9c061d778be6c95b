"""Outlines with no training, from SAM 2.1: within given boxes, or of all the rocks in a pile."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mdata.core.geometry import clip_outline
from mdata.core.images import Pixels
from mdata.core.masks import outline_of_field
from mdata.core.objects import Flags, Floats, Indices, Outline
from mdata.core.progress import Reporter
from mdata.models.device import best_device, enough_memory
from mdata.models.hub import load_from_hub
from mdata.models.networks.backbone import normalised
from mdata.models.sam_decoder import CELLS_PER_TOKEN, TOKENS, WindowDecoder

NAME = "sam2.1"
SIDE_PX = 1024  # it stretches every picture to a square of this side

_REPOSITORY = "facebook/sam2.1-hiera-tiny"
_CELLS = TOKENS * CELLS_PER_TOKEN  # a side of its masks
# Points across the picture, and the side in tokens of the window that is decoded around each. A prompt costs what
# its window holds, and each grid asks only where the coarser ones left no rock, so what is left is small.
_GRIDS = ((6, 64), (10, 44), (16, 28), (28, 16), (48, 10))
_TOKENS_AT_ONCE = 8192
_LEAST_QUALITY = 0.6  # SAM's estimate of a mask's IoU, times how little the mask moves with its threshold
_AREA_SHARES = (0.0002, 0.3)  # of the picture
_CONVEX, _PARTLY_HIDDEN = 0.85, 0.7  # the least area over that of the convex hull; broken rock is nearly convex
_CRACK_SHARE = 0.001  # of the picture: a smaller concave mask is more often a crack than a rock
_OUTLINE_CELLS = (24, 64)  # the least and the most to a side, which sets how many corners an outline has
_MOST_SHARED = 0.2

Logits = NDArray[np.float32]


class _Answer(NamedTuple):
    """What SAM makes of one prompt."""

    masks: Logits  # (3, cells, cells), of a window
    expected_ious: Logits
    left: int  # of the window, in cells
    top: int


class _Rock(NamedTuple):
    quality: float
    is_convex: bool
    mask: Logits  # a crop around it
    left: int  # of the crop, in cells
    top: int


class Sam:
    def __init__(self, reporter: Reporter) -> None:
        self._model = load_from_hub(_REPOSITORY, "Sam2Model", reporter)
        self._model.mask_decoder.to(torch.bfloat16 if best_device().bfloat16 else torch.float32)

    def outlines_in(self, pixels: Pixels, boxes_xyxy: Floats, width: int, height: int) -> list[tuple[Outline, float]]:
        """For each box of the `width` x `height` photo, an outline within it (it may be empty) and its quality."""
        shares, outlines = boxes_xyxy / ([width, height] * 2), []
        prompts = self._prompts(input_boxes=torch.tensor(shares[None] * SIDE_PX).float())
        answers = _decode(self._embed(pixels), prompts, np.zeros((len(shares), 2), np.intp), TOKENS)
        for (x0, y0, x1, y1), box, answer in zip(shares * _CELLS, boxes_xyxy, answers, strict=True):
            cells = 32
            across, down = (x1 - x0) / cells, (y1 - y0) / cells
            matrix = np.array([[across, 0, x0 + across / 2 - 0.5], [0, down, y0 + down / 2 - 0.5]])
            best = answer.expected_ious.argmax()
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            mask = cv2.warpAffine(
                answer.masks[best], matrix, (cells, cells), flags=flags, borderMode=cv2.BORDER_REPLICATE
            )
            outline = outline_of_field(np.asarray(mask, np.float32), box.tolist())
            outlines.append((outline, float(answer.expected_ious[best])))
        return outlines

    def rocks(self, pixels: Pixels, width: int, height: int) -> Iterator[tuple[Outline, float]]:
        """Everything compact in the `width` x `height` photo, each with its quality."""
        decoder = self._embed(pixels)
        taken = np.zeros((_CELLS, _CELLS), dtype=bool)
        rocks: list[_Rock] = []
        concave = []
        for count, window in _GRIDS:
            candidates = self._candidates(decoder, _free_points(taken, count), window)
            rocks += _claim(taken, [rock for rock in candidates if rock.is_convex])
            concave += [rock for rock in candidates if not rock.is_convex]
        # A concave mask is a group of rocks, whose members are found by now, or a rock that others partly hide.
        rocks += _claim(taken, concave)
        for rock in rocks:
            rows, columns = rock.mask.shape
            frame = np.array([rock.left, rock.top, rock.left + columns, rock.top + rows]) / _CELLS
            side = int(np.clip(max(rows, columns), *_OUTLINE_CELLS))
            square = np.asarray(cv2.resize(rock.mask, (side, side)), np.float32)
            outline = outline_of_field(square, (frame * ([width, height] * 2)).tolist())
            if outline := clip_outline(outline, width, height):
                yield outline, rock.quality

    def _candidates(self, decoder: WindowDecoder, points: Indices, window: int) -> list[_Rock]:
        """For points in cells."""
        if not len(points):
            return []
        corners = (points // CELLS_PER_TOKEN - window // 2).clip(0, TOKENS - window)
        pixels = torch.tensor((points[None, :, None] + 0.5) * SIDE_PX / _CELLS).float()
        prompts = self._prompts(input_points=pixels, input_labels=torch.ones(pixels.shape[:3], dtype=torch.int))
        return [rock for answer in _decode(decoder, prompts, corners, window) for rock in _possible_rocks(answer)]

    @torch.no_grad()
    def _embed(self, pixels: Pixels) -> WindowDecoder:
        device, square = best_device(), cv2.resize(pixels, (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_CUBIC)
        with enough_memory():
            with device.autocast():
                batch = normalised(torch.tensor(square[None]).to(device.device).permute(0, 3, 1, 2))
                embeddings = self._model.get_image_embeddings(batch)
            return WindowDecoder(self._model, embeddings)

    def _prompts(self, **inputs: Tensor) -> Tensor:
        """(prompts, tokens, channels)"""
        on_device = {name: tensor.to(best_device().device) for name, tensor in inputs.items()}
        return self._model.get_prompt_embeddings(**on_device)[0][0]


@torch.no_grad()
def _decode(decoder: WindowDecoder, prompts: Tensor, corners: Indices, window: int) -> Iterator[_Answer]:
    """Each prompt within the square of `window` tokens whose corner is its x and y in `corners`."""
    step = _TOKENS_AT_ONCE // window**2
    for start in range(0, len(prompts), step):
        part = corners[start : start + step].tolist()
        with enough_memory():
            outputs = decoder(prompts[start : start + step], part, window)
        masks, ious = (output.float().cpu().numpy() for output in outputs)
        for row, (x, y) in enumerate(part):
            yield _Answer(masks[row], ious[row], x * CELLS_PER_TOKEN, y * CELLS_PER_TOKEN)


def _free_points(taken: Flags, count: int) -> Indices:
    """(points, 2) as x, y: in each square of a grid, the cell farthest from every rock, unless that is in a crack."""
    room = cv2.distanceTransform(np.pad(~taken, 1).astype(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    edges = np.linspace(0, _CELLS, count + 1).astype(int).tolist()
    points = []
    for top, bottom in pairwise(edges):
        for left, right in pairwise(edges):
            rows, columns = np.ogrid[top:bottom, left:right]
            off_centre = np.hypot(rows - (top + bottom) / 2, columns - (left + right) / 2)
            merit = np.minimum(room[top:bottom, left:right], (right - left) / 2) - 0.3 * off_centre
            y, x = np.unravel_index(merit.argmax(), merit.shape)
            if room[top + y, left + x] >= max(2, (right - left) / 4):
                points.append((left + x, top + y))
    return np.array(points, dtype=np.intp).reshape(-1, 2)


def _claim(taken: Flags, candidates: list[_Rock]) -> list[_Rock]:
    """From the best down, those that lie on free cells, which become `taken`."""
    rocks = []
    for rock in sorted(candidates, key=lambda rock: -rock.quality):
        rows, columns = rock.mask.shape
        place = taken[rock.top : rock.top + rows, rock.left : rock.left + columns]
        if place[rock.mask > 0].mean() < _MOST_SHARED:
            place |= rock.mask > 0
            rocks.append(rock)
    return rocks


def _possible_rocks(answer: _Answer) -> Iterator[_Rock]:
    for mask, expected_iou in zip(answer.masks, answer.expected_ious.tolist(), strict=True):
        inside = mask > 0
        quality = expected_iou * np.count_nonzero(mask > 1) / max(np.count_nonzero(mask > -1), 1)
        area_share = np.count_nonzero(inside) / _CELLS**2
        if quality < _LEAST_QUALITY or not _AREA_SHARES[0] < area_share < _AREA_SHARES[1]:
            continue
        contours, _ = cv2.findContours(inside.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        contour = max(contours, key=cv2.contourArea)
        x, y, width, height = cv2.boundingRect(contour)
        if _leaves(answer.left, x, width, len(mask)) or _leaves(answer.top, y, height, len(mask)):
            continue
        solidity = cv2.contourArea(contour) / max(cv2.contourArea(cv2.convexHull(contour)), 1)
        if solidity > (_PARTLY_HIDDEN if area_share > _CRACK_SHARE else _CONVEX):
            left, top = max(x - 1, 0), max(y - 1, 0)
            crop = mask[top : y + height + 1, left : x + width + 1].copy()
            yield _Rock(float(quality), solidity > _CONVEX, crop, answer.left + left, answer.top + top)


def _leaves(window_start: int, start: int, length: int, window: int) -> bool:
    """Whether a mask reaches an edge of its window that is not the picture's."""
    return (start == 0 and window_start > 0) or (start + length == window and window_start + window < _CELLS)
