"""A random view of a training image: scaled, mirrored, perhaps turned, and in another light."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from mdata.augment.effects import apply_effects
from mdata.augment.recipe import USUAL
from mdata.augment.visibility import hidden
from mdata.core.geometry import box_areas, with_origin_at
from mdata.core.images import Pixels
from mdata.core.objects import Floats
from mdata.inference.network import PADDING
from mdata.models.config import ModelConfig
from mdata.models.networks.detector import Target

Window = tuple[int, int, int, int]  # x0, y0, x1, y1 in a tile

_STRETCH_SHARE = 0.5  # of the scale's jitter, for each axis in opposite ways
_LEAST_LOG_GAIN = 0.15
_LOG_GAIN, _LOG_GAMMA, _LOG_SATURATION, _LOG_TINT = 0.25, 0.4, 0.8, 0.15  # each way, at a colour jitter of 1
_AROUND_OBJECT_SHARE = 0.7
_DEGRADED_SHARE = 0.5
_MIN_VISIBLE = 0.3  # an object that a view shows less of is an ignore region


class TrainingImage(NamedTuple):
    pixels: Pixels
    boxes_xyxy: Floats  # in those pixels
    classes: NDArray[np.int64]  # -1 for an ignore region
    masks: NDArray[np.uint8]

    def transposed(self) -> TrainingImage:
        pixels = np.asarray(cv2.transpose(self.pixels), dtype=np.uint8)
        return TrainingImage(pixels, self.boxes_xyxy[:, [1, 0, 3, 2]], self.classes, self.masks.swapaxes(1, 2))


def random_view(
    image: TrainingImage, window: Window, config: ModelConfig, rng: np.random.Generator
) -> tuple[Pixels, Target]:
    """The pixels fill `window`, and the labels are in the pixels of the whole tile."""
    corner, size = np.array(window[:2]), np.subtract(window[2:], window[:2])
    fills_turned = min(image.pixels.shape[:2]) > 0.9 * max(size)
    if config.upside_down and fills_turned and rng.random() < 0.5:  # with the mirrors: all four right angles
        image = image.transposed()
    scale, shift = _placement(image, size, config, rng)
    matrix = with_origin_at(np.column_stack([np.diag(scale), shift]), 0.5)
    placed = cv2.warpAffine(image.pixels, matrix, size.tolist(), borderValue=(PADDING,) * 3)
    pixels = _recoloured(np.asarray(placed, dtype=np.uint8), config.colour_jitter, rng)
    frames = image.boxes_xyxy * np.tile(scale, 2) + np.tile(shift, 2)
    whole = np.sort(frames.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    boxes = whole.clip(0, np.tile(size, 2))
    visible = box_areas(boxes) / np.maximum(box_areas(whole), 1e-6)
    shown = (image.classes >= 0) & (visible >= _MIN_VISIBLE)
    if config.effects and rng.random() < _DEGRADED_SHARE:
        severities = {name: rng.uniform(*USUAL) for name in config.effects}
        clean, pixels = pixels, apply_effects(pixels, severities, int(rng.integers(2**62)))
        shown[shown] = ~hidden(clean, pixels, boxes[shown])
    boxes, frames = boxes + np.tile(corner, 2), frames + np.tile(corner, 2)
    floats = (boxes[shown], boxes[~shown & (visible > 0)], image.masks[shown] / np.float32(255), frames[shown])
    targets, regions, masks, mask_frames = (torch.from_numpy(column).float() for column in floats)
    return pixels, Target(targets, torch.from_numpy(image.classes[shown]), regions, masks, mask_frames)


def _placement(
    image: TrainingImage, size: NDArray[np.int64], config: ModelConfig, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """view = image * scale + shift, for x and y. A negative scale mirrors."""
    log_scale, log_stretch = rng.uniform(-1, 1, 2) * config.scale_jitter * np.array([1, _STRETCH_SHARE])
    scale = np.exp([log_scale + log_stretch, log_scale - log_stretch])
    spare = size - np.array(image.pixels.shape[1::-1]) * scale
    shift = spare * rng.random(2)
    if len(image.boxes_xyxy) and (spare < -size / 2).any() and rng.random() < _AROUND_OBJECT_SHARE:
        # Most views of a large photo would show bare belt, so most are put around an object.
        class_sizes = np.bincount(image.classes + 1)[image.classes + 1]
        weights = 1 / class_sizes if config.balance else np.ones(len(class_sizes))
        centre = rng.choice(image.boxes_xyxy, p=weights / weights.sum()).reshape(2, 2).mean(axis=0) * scale
        shift = (size * rng.uniform(0.2, 0.8, 2) - centre).clip(np.minimum(spare, 0), np.maximum(spare, 0))
    mirror = rng.random(2) < (0.5, 0.5 if config.upside_down else 0)
    return np.where(mirror, -scale, scale), np.where(mirror, size - shift, shift)


def _recoloured(pixels: Pixels, jitter: float, rng: np.random.Generator) -> Pixels:
    limits = (_LEAST_LOG_GAIN + jitter * _LOG_GAIN, jitter * _LOG_GAMMA, jitter * _LOG_SATURATION)
    gain, gamma, saturation = np.exp(rng.uniform(-1, 1, 3) * limits)
    tint = np.exp(rng.uniform(-1, 1, (3, 1)) * jitter * _LOG_TINT)
    curve = (255 * np.linspace(0, 1, 256) ** gamma).round().astype(np.uint8)
    mixing = gain * tint * (saturation * np.eye(3) + (1 - saturation) / 3)  # (new channel, old channel)
    return np.asarray(cv2.transform(cv2.LUT(pixels, curve), mixing), dtype=np.uint8)
