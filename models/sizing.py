"""The input size, the tiles, the anchors and the turns, chosen from the objects to train on."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mdata.core.objects import NO_OBJECTS, Floats, Objects, owners_of
from mdata.core.sample import Sample
from mdata.models.config import ANCHORS_PER_LEVEL, FINE_STRIDES, STRIDES

SMALL_SIDE_PX = 320  # what two cores train quickly

_MAX_SIDE_PX = 1920
_SMALL_OBJECT_PX = 11  # a quarter of the objects may be smaller than this on the network's input
_USUAL_OBJECT_PX = 28  # and half of them smaller than this, which is worth an input of up to:
_QUICK_SIDE_PX = 640  # more would make training and predicting on two cores too slow
_FINE_SHARE = 0.7  # of that input is enough for a model with a level of stride 4
_LEAST_SPREAD_RATIO = 0.6  # of the objects' places, down and across
_ROUND_LOG_ASPECT = 0.15


def fitted_sizes(
    training: Sequence[Sample], usual_side_px: int, side_px: int | None = None, *, fine_level: bool = False
) -> dict[str, Any]:
    """Fields of a `ModelConfig`. `usual_side_px` is what the model takes where objects are large enough."""
    frames, sizes, longest = _object_sizes(training)
    side = side_px or input_side_px(training, usual_side_px, fine_level=fine_level)
    sizes *= np.minimum(side / longest, 1)[:, None]
    frames *= np.minimum(side / frames.max(axis=1), 1)[:, None]
    tile = np.minimum(np.quantile(frames, 0.9, axis=0), max(usual_side_px, 1.2 * np.quantile(sizes.max(axis=1), 0.95)))
    return {
        "longest_side_px": side,
        "photo_side_px": int(np.median([max(sample.width, sample.height) for sample in training])),
        "tile_px": (max(64, _whole_cells(tile[0])), max(64, _whole_cells(tile[1]))),
        "anchors_wh": _fit_anchors(sizes, len(FINE_STRIDES if fine_level else STRIDES)),
        "fine_level": fine_level,
        "max_objects": max(100, 2 * max(len(sample.objects or ()) for sample in training)),
    }


def has_small_objects(samples: Sequence[Sample]) -> bool:
    """Whether they need so large an input that a level of stride 4 serves them better."""
    return _FINE_SHARE * input_side_px(samples) >= SMALL_SIDE_PX


def input_side_px(samples: Sequence[Sample], usual_side_px: int = SMALL_SIDE_PX, *, fine_level: bool = False) -> int:
    """The longest side that images are shrunk to: as small as leaves most objects large enough to find."""
    _, sizes, longest = _object_sizes(samples)
    shares = np.sqrt(sizes.prod(axis=1)) / longest if len(sizes) else np.ones(1)
    small_share, usual_share = np.quantile(shares, (0.25, 0.5)).clip(min=1e-6)
    for_small = min(_SMALL_OBJECT_PX / small_share, _MAX_SIDE_PX)
    for_usual = min(_USUAL_OBJECT_PX / usual_share, _QUICK_SIDE_PX) * (_FINE_SHARE if fine_level else 1)
    return _whole_cells(max(for_small, for_usual, usual_side_px))


def has_no_direction(samples: Sequence[Sample]) -> bool:
    """Whether turned images would look like real ones: no class is mostly tall or wide, and no band holds the objects.

    Belt damage and rocks from above have no direction. People have, and so has traffic on a horizon.
    """
    targets = [(sample.objects or NO_OBJECTS).targets for sample in samples]
    objects = Objects.joined(targets)
    frames = np.array([(sample.width, sample.height) for sample in samples])[owners_of(targets)]
    corners = objects.boxes_xyxy.reshape(-1, 2, 2)
    spread = (corners.mean(axis=1) / frames).std(axis=0)
    widths, heights = (corners[:, 1] - corners[:, 0]).clip(min=1).T
    log_aspects, labels = np.log(widths / heights), np.array(objects.labels)
    by_class = (log_aspects[labels == name] for name in set(objects.labels))
    has_shape = any(abs(logs.mean()) > max(logs.std(), _ROUND_LOG_ASPECT) for logs in by_class)
    return bool(spread.min() > _LEAST_SPREAD_RATIO * spread.max()) and not has_shape


def _object_sizes(samples: Sequence[Sample]) -> tuple[Floats, Floats, Floats]:
    """Each image's width and height; each object's; and the longest side of each object's image."""
    targets = [(sample.objects or NO_OBJECTS).targets.boxes_xyxy for sample in samples]
    frames = np.reshape([(sample.width, sample.height) for sample in samples], (-1, 2)).astype(float)
    boxes = np.concatenate([NO_OBJECTS.boxes_xyxy, *targets])
    return frames, boxes[:, 2:] - boxes[:, :2], np.repeat(frames.max(axis=1), list(map(len, targets)))


def _whole_cells(pixels: float) -> int:
    return math.ceil(round(pixels) / STRIDES[-1]) * STRIDES[-1]


def _fit_anchors(sizes_wh: Floats, levels: int) -> tuple[tuple[float, float], ...]:
    """An equal share of the objects by area for each level, and within it a tall, a middling and a wide third."""
    logs = np.log(np.tile(sizes_wh, (levels * ANCHORS_PER_LEVEL, 1)).clip(min=2))  # tiled: no third is empty
    anchors = []
    for level in np.array_split(logs[np.argsort(logs.sum(axis=1))], levels):
        for group in np.array_split(level[np.argsort(level[:, 0] - level[:, 1])], ANCHORS_PER_LEVEL):
            width, height = np.exp(group.mean(axis=0)).round(1).tolist()
            anchors.append((width, height))
    return tuple(anchors)
