"""The input size, the tiles and the anchors, chosen from the sizes of the objects to train on."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mdata.core.objects import NO_OBJECTS, Floats
from mdata.core.sample import Sample
from mdata.models.config import ANCHORS_PER_LEVEL, STRIDES

SMALL_SIDE_PX = 320  # what two cores train quickly

_MAX_SIDE_PX = 1920
_SMALL_OBJECT_PX = 11  # a quarter of the objects may be smaller than this on the network's input


def fitted_sizes(training: Sequence[Sample], usual_side_px: int, side_px: int | None = None) -> dict[str, Any]:
    """Fields of a `ModelConfig`. `usual_side_px` is what the model takes where objects are large enough."""
    frames, sizes, longest = _object_sizes(training)
    side = side_px or input_side_px(training, usual_side_px)
    sizes *= np.minimum(side / longest, 1)[:, None]
    frames *= np.minimum(side / frames.max(axis=1), 1)[:, None]
    tile = np.minimum(np.quantile(frames, 0.9, axis=0), max(usual_side_px, 1.2 * np.quantile(sizes.max(axis=1), 0.95)))
    return {
        "longest_side_px": side,
        "photo_side_px": int(np.median([max(sample.width, sample.height) for sample in training])),
        "tile_px": (max(64, _whole_cells(tile[0])), max(64, _whole_cells(tile[1]))),
        "anchors_wh": _fit_anchors(sizes),
        "max_objects": max(100, 2 * max(len(sample.objects or ()) for sample in training)),
    }


def input_side_px(samples: Sequence[Sample], usual_side_px: int = SMALL_SIDE_PX) -> int:
    """The longest side that images are shrunk to: as small as leaves most objects large enough to find."""
    _, sizes, longest = _object_sizes(samples)
    small_share = np.quantile(np.sqrt(sizes.prod(axis=1)) / longest, 0.25) if len(sizes) else 1
    return _whole_cells(min(max(_SMALL_OBJECT_PX / max(small_share, 1e-6), usual_side_px), _MAX_SIDE_PX))


def _object_sizes(samples: Sequence[Sample]) -> tuple[Floats, Floats, Floats]:
    """Each image's width and height; each object's; and the longest side of each object's image."""
    targets = [(sample.objects or NO_OBJECTS).targets.boxes_xyxy for sample in samples]
    frames = np.reshape([(sample.width, sample.height) for sample in samples], (-1, 2)).astype(float)
    boxes = np.concatenate([NO_OBJECTS.boxes_xyxy, *targets])
    return frames, boxes[:, 2:] - boxes[:, :2], np.repeat(frames.max(axis=1), list(map(len, targets)))


def _whole_cells(pixels: float) -> int:
    return math.ceil(round(pixels) / STRIDES[-1]) * STRIDES[-1]


def _fit_anchors(sizes_wh: Floats) -> tuple[tuple[float, float], ...]:
    """A third of the objects by area for each level, and within it a tall, a middling and a wide third."""
    logs = np.log(np.tile(sizes_wh, (len(STRIDES) * ANCHORS_PER_LEVEL, 1)).clip(min=2))  # tiled: no third is empty
    anchors = []
    for level in np.array_split(logs[np.argsort(logs.sum(axis=1))], len(STRIDES)):
        for group in np.array_split(level[np.argsort(level[:, 0] - level[:, 1])], ANCHORS_PER_LEVEL):
            width, height = np.exp(group.mean(axis=0)).round(1).tolist()
            anchors.append((width, height))
    return tuple(anchors)
