"""Outlines with no training, from SAM 2.1: within given boxes, or of all the rocks in a pile."""

from collections.abc import Iterator

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mdata.core.geometry import clip_outline
from mdata.core.images import Pixels
from mdata.core.masks import outline_of_field
from mdata.core.objects import Floats, Outline
from mdata.core.progress import Reporter
from mdata.models.device import best_device, enough_memory
from mdata.models.hub import load_from_hub
from mdata.models.networks.backbone import normalised

NAME = "sam2.1"
SIDE_PX = 1024  # it stretches every picture to a square of this side

_REPOSITORY = "facebook/sam2.1-hiera-tiny"
_CELLS = 256  # a side of its masks
_GRIDS = (8, 16, 32)  # points across; each grid asks only where the coarser ones left no rock
_PROMPTS_AT_ONCE = 4
_LEAST_QUALITY = 0.6  # SAM's own estimate of a mask's IoU, times how little the mask moves with its threshold
_AREA_SHARES = (0.0003, 0.15)  # of the picture
_LEAST_SOLIDITY = 0.85  # broken rock is nearly convex
_MOST_SHARED = 0.2

Field = NDArray[np.float32]


class Sam:
    def __init__(self, reporter: Reporter) -> None:
        self._model = load_from_hub(_REPOSITORY, "Sam2Model", reporter)

    def outlines_in(self, pixels: Pixels, boxes_xyxy: Floats, width: int, height: int) -> list[tuple[Outline, float]]:
        """For each box of the `width` x `height` photo, an outline within it (it may be empty) and its quality."""
        shares, found = boxes_xyxy / ([width, height] * 2), []
        answers = self._ask(self._embed(pixels), "input_boxes", torch.tensor(shares * SIDE_PX).float())
        for (x0, y0, x1, y1), box, (fields, qualities) in zip(shares * _CELLS, boxes_xyxy, answers, strict=True):
            cells = 32
            across, down = (x1 - x0) / cells, (y1 - y0) / cells
            matrix = np.array([[across, 0, x0 + across / 2 - 0.5], [0, down, y0 + down / 2 - 0.5]])
            flags, best = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, qualities.argmax()
            field = cv2.warpAffine(fields[best], matrix, (cells, cells), flags=flags, borderMode=cv2.BORDER_REPLICATE)
            found.append((outline_of_field(np.asarray(field, np.float32), box.tolist()), float(qualities[best])))
        return found

    def rocks(self, pixels: Pixels, width: int, height: int) -> Iterator[tuple[Outline, float]]:
        embeddings, taken = self._embed(pixels), np.zeros((_CELLS, _CELLS), dtype=bool)
        for count in _GRIDS:
            steps = ((np.arange(count) + 0.5) * _CELLS / count).astype(int)
            points = np.array([(x, y) for y in steps for x in steps if not taken[y, x]]).reshape(-1, 1, 2)
            answers = self._ask(embeddings, "input_points", torch.tensor((points + 0.5) * SIDE_PX / _CELLS).float())
            candidates = filter(None, (_likeliest_rock(*answer) for answer in answers))
            for quality, (x, y), field in sorted(candidates, key=lambda candidate: -candidate[0]):
                place, inside = taken[y : y + len(field), x : x + field.shape[1]], field > 0
                if place[inside].mean() < _MOST_SHARED:
                    place |= inside
                    frame = np.array([x, y, x + field.shape[1], y + len(field)]) * ([width, height] * 2) / _CELLS
                    square = np.asarray(cv2.resize(field, (24, 24)), np.float32)
                    if outline := clip_outline(outline_of_field(square, frame.tolist()), width, height):
                        yield outline, quality

    @torch.no_grad()
    def _embed(self, pixels: Pixels) -> list[Tensor]:
        device, square = best_device(), cv2.resize(pixels, (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_CUBIC)
        with device.autocast(), enough_memory():
            return self._model.get_image_embeddings(
                normalised(torch.tensor(square[None]).to(device.device).permute(0, 3, 1, 2))
            )

    @torch.no_grad()
    def _ask(self, embeddings: list[Tensor], kind: str, prompts: Tensor) -> Iterator[tuple[Field, Field]]:
        """For each prompt, three masks as logits, and the IoU that SAM expects of each."""
        device = best_device()
        for start in range(0, len(prompts), _PROMPTS_AT_ONCE):
            with device.autocast(), enough_memory():
                batch = prompts[None, start : start + _PROMPTS_AT_ONCE].to(device.device)
                answer = self._model(image_embeddings=embeddings, **{kind: batch})
            yield from zip(
                answer.pred_masks[0].float().cpu().numpy(), answer.iou_scores[0].float().cpu().numpy(), strict=True
            )


def _likeliest_rock(fields: Field, qualities: Field) -> tuple[float, tuple[int, int], Field] | None:
    """Its quality, the corner of its crop, and the crop."""
    rocks = []
    for field, expected in zip(fields, qualities.tolist(), strict=True):
        inside = field > 0
        quality = expected * np.count_nonzero(field > 1) / max(np.count_nonzero(field > -1), 1)
        if quality >= _LEAST_QUALITY and _AREA_SHARES[0] < inside.mean() < _AREA_SHARES[1]:
            contours, _ = cv2.findContours(inside.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
            contour = max(contours, key=cv2.contourArea)
            if cv2.contourArea(contour) > _LEAST_SOLIDITY * cv2.contourArea(cv2.convexHull(contour)):
                x, y, width, height = cv2.boundingRect(contour)
                left, top = max(x - 1, 0), max(y - 1, 0)
                rocks.append((float(quality), (left, top), field[top : y + height + 1, left : x + width + 1].copy()))
    return max(rocks, key=lambda rock: rock[0], default=None)
