"""What one model is trained with, and how that is chosen from the training images."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdata.core.objects import NO_OBJECTS, Floats
from mdata.core.sample import Sample

STRIDES = (8, 16, 32)
ANCHORS_PER_LEVEL = 3

_BASE_SIDE_PX = 320  # what two cores train quickly
_MAX_SIDE_PX = 1920
_SMALL_OBJECT_PX = 11  # a quarter of the objects may be smaller than this on the network's input


@dataclass(frozen=True)
class Budget:
    """How long one model trains. Exactly one of the two is set."""

    steps: int | None = None
    seconds: float | None = None


@dataclass(frozen=True)
class ModelConfig:
    """All that is needed to build a model again and to feed it. Saved beside its weights."""

    model: str
    classes: tuple[str, ...]
    longest_side_px: int  # images are shrunk to this, never enlarged
    tile_px: tuple[int, int]  # width, height; training sees pieces of this size, prediction whole images
    anchors_wh: tuple[tuple[float, float], ...]  # small to large, in input pixels
    max_objects: int  # per image; follows the most crowded training image
    seed: int = 0
    effects: tuple[str, ...] = ()  # of mdata.augment, applied on the fly
    batch_size: int = 4
    learning_rate: float = 1.2e-3
    weight_decay: float = 0.05
    focal_alpha: float = 0.75
    focal_gamma: float = 2.0


def fit_config(model: str, classes: Sequence[str], training: Sequence[Sample], seed: int) -> ModelConfig:
    """Choose the input size, the tiles and the anchors from the sizes of the objects to train on."""
    frames, sizes, longest = _object_sizes(training)
    side = input_side_px(training)
    sizes *= np.minimum(side / longest, 1)[:, None]
    frames *= np.minimum(side / frames.max(axis=1), 1)[:, None]
    tile = np.minimum(np.quantile(frames, 0.9, axis=0), max(_BASE_SIDE_PX, 1.2 * np.quantile(sizes.max(axis=1), 0.95)))
    return ModelConfig(
        model,
        tuple(classes),
        side,
        (max(64, _whole_cells(tile[0])), max(64, _whole_cells(tile[1]))),
        _fit_anchors(sizes),
        max(100, 2 * max(len(sample.objects or ()) for sample in training)),
        seed,
    )


def input_side_px(samples: Sequence[Sample]) -> int:
    """The longest side that images are shrunk to: as small as leaves most objects large enough to find."""
    _, sizes, longest = _object_sizes(samples)
    small_share = np.quantile(np.sqrt(sizes.prod(axis=1)) / longest, 0.25) if len(sizes) else 1
    return _whole_cells(min(max(_SMALL_OBJECT_PX / max(small_share, 1e-6), _BASE_SIDE_PX), _MAX_SIDE_PX))


def _object_sizes(samples: Sequence[Sample]) -> tuple[Floats, Floats, Floats]:
    """Each image's width and height; each object's; and the longest side of each object's image."""
    targets = [(sample.objects or NO_OBJECTS).targets.boxes_xyxy for sample in samples]
    frames = np.reshape([(sample.width, sample.height) for sample in samples], (-1, 2)).astype(float)
    boxes = np.concatenate([NO_OBJECTS.boxes_xyxy, *targets])
    return frames, boxes[:, 2:] - boxes[:, :2], np.repeat(frames.max(axis=1), [len(own) for own in targets])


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
