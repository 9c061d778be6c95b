"""What every way of running a detector has in common."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from mdata.core.geometry import clip_outline
from mdata.core.images import Pixels
from mdata.core.masks import outline_of_field
from mdata.core.objects import Objects, Shape

MIN_SCORE = 0.02  # predictions are kept down to this, for AP
PADDING = 114  # mid grey, which a backbone's normalisation brings near zero
ANY_SIDE_PX = 0  # the `photo_side_px` of a network that knows its objects at any size
CELL_PX = 32  # a network's input is whole cells of this size


@dataclass(frozen=True)
class Card:
    """What a user of a network must know."""

    model: str
    classes: tuple[str, ...]
    threshold: float
    longest_side_px: int  # of the network's input
    photo_side_px: int  # the usual longest side of the photos that it learned from
    format: int = 1


class Detections(NamedTuple):
    """Best first, in the pixels that the network was given."""

    boxes_xyxy: NDArray[np.float32]
    classes: NDArray[np.int64]
    scores: NDArray[np.float32]
    mask_logits: NDArray[np.float32] | None = None  # (objects, cells, cells), each over its box


class Network(Protocol):
    card: Card

    def detect(self, pixels: Pixels) -> Detections:
        """Those from the card's threshold up. `pixels` are no longer than its longest side."""


def padded(pixels: Pixels) -> Pixels:
    rows, columns, _ = pixels.shape
    return np.pad(pixels, ((0, -rows % CELL_PX), (0, -columns % CELL_PX), (0, 0)), constant_values=PADDING)


def detect_objects(network: Network, pixels: Pixels, width: float, height: float) -> Objects:
    """The objects in `pixels`, which show a `width` x `height` image."""
    detections = network.detect(pixels)
    rows, columns, _ = pixels.shape
    frames = detections.boxes_xyxy * np.tile([width / columns, height / rows], 2)
    boxes = frames.clip(0, [width, height] * 2)
    masks, shapes = detections.mask_logits, []
    for row, (number, score) in enumerate(zip(detections.classes.tolist(), detections.scores.tolist(), strict=True)):
        outline = () if masks is None else clip_outline(outline_of_field(masks[row], frames[row]), width, height)
        if (boxes[row, 2:] > boxes[row, :2]).all() and (masks is None or outline):
            shapes.append(Shape(network.card.classes[number], boxes[row], outline, score=score))
    return Objects.of(shapes)
