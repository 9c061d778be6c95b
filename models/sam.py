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

NAME = "sam2.1"
SIDE_PX = 1024  # it stretches every picture to a square of this side

_REPOSITORY = "facebook/sam2.1-hiera-tiny"
_TOKENS = 64  # a side of its embedding
_CELLS = 256  # a side of its masks
# Points across the picture, and the side in tokens of the window that is decoded around each. A prompt costs what
# its window holds, and each grid asks only where the coarser ones left no rock, so what is left is small.
_GRIDS = ((6, 64), (10, 44), (16, 28), (28, 16), (48, 10))
_TOKENS_AT_ONCE = 8192
_LEAST_QUALITY = 0.6  # SAM's estimate of a mask's IoU, times how little the mask moves with its threshold
_AREA_SHARES = (0.0002, 0.3)  # of the picture
_LEAST_SOLIDITY = 0.85  # broken rock is nearly convex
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
    mask: Logits  # a crop around it
    left: int  # of the crop, in cells
    top: int


class Sam:
    def __init__(self, reporter: Reporter) -> None:
        self._model = load_from_hub(_REPOSITORY, "Sam2Model", reporter)
        self._dtype = torch.bfloat16 if best_device().bfloat16 else torch.float32
        self._model.mask_decoder.to(self._dtype)

    def outlines_in(self, pixels: Pixels, boxes_xyxy: Floats, width: int, height: int) -> list[tuple[Outline, float]]:
        """For each box of the `width` x `height` photo, an outline within it (it may be empty) and its quality."""
        shares, outlines = boxes_xyxy / ([width, height] * 2), []
        prompts = self._prompts(input_boxes=torch.tensor(shares[None] * SIDE_PX).float())
        answers = self._decode(self._embed(pixels), prompts, np.zeros((len(shares), 2), np.intp), _TOKENS)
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
        embeddings = self._embed(pixels)
        taken = np.zeros((_CELLS, _CELLS), dtype=bool)
        for count, window in _GRIDS:
            for rock in self._candidates(embeddings, _free_points(taken, count), window):
                rows, columns = rock.mask.shape
                place = taken[rock.top : rock.top + rows, rock.left : rock.left + columns]
                if place[rock.mask > 0].mean() >= _MOST_SHARED:
                    continue
                place |= rock.mask > 0
                frame = np.array([rock.left, rock.top, rock.left + columns, rock.top + rows]) / _CELLS
                square = np.asarray(cv2.resize(rock.mask, (24, 24)), np.float32)
                outline = outline_of_field(square, (frame * ([width, height] * 2)).tolist())
                if outline := clip_outline(outline, width, height):
                    yield outline, rock.quality

    def _candidates(self, embeddings: list[Tensor], points: Indices, window: int) -> list[_Rock]:
        """For points in cells; the best first."""
        if not len(points):
            return []
        corners = (points * _TOKENS // _CELLS - window // 2).clip(0, _TOKENS - window)
        pixels = torch.tensor((points[None, :, None] + 0.5) * SIDE_PX / _CELLS).float()
        prompts = self._prompts(input_points=pixels, input_labels=torch.ones(pixels.shape[:3], dtype=torch.int))
        rocks = filter(None, map(_likeliest_rock, self._decode(embeddings, prompts, corners, window)))
        return sorted(rocks, key=lambda rock: -rock.quality)

    @torch.no_grad()
    def _embed(self, pixels: Pixels) -> list[Tensor]:
        """Three maps, from fine to coarse."""
        device, square = best_device(), cv2.resize(pixels, (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_CUBIC)
        with device.autocast(), enough_memory():
            return self._model.get_image_embeddings(
                normalised(torch.tensor(square[None]).to(device.device).permute(0, 3, 1, 2))
            )

    def _prompts(self, **inputs: Tensor) -> Tensor:
        """(prompts, 1, tokens, channels)"""
        on_device = {name: tensor.to(best_device().device) for name, tensor in inputs.items()}
        return self._model.get_prompt_embeddings(**on_device)[0].transpose(0, 1).to(self._dtype)

    @torch.no_grad()
    def _decode(self, embeddings: list[Tensor], prompts: Tensor, corners: Indices, window: int) -> Iterator[_Answer]:
        """Each prompt within the square of `window` tokens whose corner is its x and y in `corners`."""
        positions = self._model.get_image_wide_positional_embeddings()
        maps = [level[0].permute(1, 2, 0).to(self._dtype).contiguous() for level in (*embeddings, positions)]
        no_mask = self._model.prompt_encoder.no_mask_embed.weight.view(1, -1, 1, 1).to(self._dtype)
        step = _TOKENS_AT_ONCE // window**2
        for start in range(0, len(prompts), step):
            part = corners[start : start + step].tolist()
            *fine, coarse, places = (_windows(level, part, window) for level in maps)
            with enough_memory():
                masks, ious, *_ = self._model.mask_decoder(
                    image_embeddings=coarse,
                    image_positional_embeddings=places,
                    sparse_prompt_embeddings=prompts[start : start + step],
                    dense_prompt_embeddings=no_mask,
                    multimask_output=True,
                    high_resolution_features=fine,
                )
            masks, ious = (output[:, 0].float().cpu().numpy() for output in (masks, ious))
            for row, (x, y) in enumerate(part):
                yield _Answer(masks[row], ious[row], x * _CELLS // _TOKENS, y * _CELLS // _TOKENS)


def _windows(level: Tensor, corners: list[list[int]], window: int) -> Tensor:
    """(rows, columns, channels) -> (corners, channels, rows, columns)"""
    zoom = len(level) // _TOKENS
    crops = [level[zoom * y : zoom * (y + window), zoom * x : zoom * (x + window)] for x, y in corners]
    return torch.stack(crops).permute(0, 3, 1, 2)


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


def _likeliest_rock(answer: _Answer) -> _Rock | None:
    rocks = []
    for mask, expected_iou in zip(answer.masks, answer.expected_ious.tolist(), strict=True):
        inside = mask > 0
        quality = expected_iou * np.count_nonzero(mask > 1) / max(np.count_nonzero(mask > -1), 1)
        if quality < _LEAST_QUALITY or not _AREA_SHARES[0] < np.count_nonzero(inside) / _CELLS**2 < _AREA_SHARES[1]:
            continue
        contours, _ = cv2.findContours(inside.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        contour = max(contours, key=cv2.contourArea)
        x, y, width, height = cv2.boundingRect(contour)
        is_compact = cv2.contourArea(contour) > _LEAST_SOLIDITY * cv2.contourArea(cv2.convexHull(contour))
        if (
            is_compact
            and not _leaves(answer.left, x, width, len(mask))
            and not _leaves(answer.top, y, height, len(mask))
        ):
            left, top = max(x - 1, 0), max(y - 1, 0)
            crop = mask[top : y + height + 1, left : x + width + 1].copy()
            rocks.append(_Rock(float(quality), crop, answer.left + left, answer.top + top))
    return max(rocks, key=lambda rock: rock.quality, default=None)


def _leaves(window_start: int, start: int, length: int, window: int) -> bool:
    """Whether a mask reaches an edge of its window that is not the picture's."""
    return (start == 0 and window_start > 0) or (start + length == window and window_start + window < _CELLS)
