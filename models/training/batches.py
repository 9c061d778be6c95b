"""Training batches: decoded once at the size needed, then mirrored, scaled and cut to tiles at random."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
import psutil
import torch
from numpy.typing import NDArray
from torch import Tensor

from mdata.augment.effects import apply_effects
from mdata.augment.recipe import USUAL
from mdata.augment.visibility import hidden
from mdata.core.geometry import box_areas, with_origin_at
from mdata.core.images import Pixels, load_image
from mdata.core.masks import mask_of_outline
from mdata.core.objects import NO_OBJECTS, Floats
from mdata.core.sample import Sample
from mdata.inference.network import PADDING
from mdata.models.config import ModelConfig
from mdata.models.networks.detector import Target

_CACHE_BYTES = psutil.virtual_memory().total // 8
_MASK_CELLS = 32
_LOG_SCALE_JITTER = 0.2
_LOG_GAIN_JITTER = 0.15
_DEGRADED_SHARE = 0.5
_MIN_VISIBLE = 0.3  # an object that a tile shows less of is an ignore region


class _Prepared(NamedTuple):
    pixels: Pixels
    boxes_xyxy: Floats  # in those pixels
    classes: NDArray[np.int64]  # -1 for an ignore region
    masks: NDArray[np.uint8]


class _Cache(dict[Sample, _Prepared]):
    size_bytes = 0


@lru_cache(maxsize=1)
def decoded_images(longest_side_px: int, mask_cells: int, classes: tuple[str, ...]) -> _Cache:
    """Shared by the folds and trials that a process trains."""
    return _Cache()


@lru_cache(maxsize=2)
def _shuffled(count: int, seed: int, epoch: int) -> list[int]:
    return np.random.default_rng([seed, epoch]).permutation(count).tolist()


class Batches:
    """Numbered batches of (pixels, targets), in which every image comes once an epoch.

    A batch depends on its number and the seed alone, so a run can go on from any step.
    """

    def __init__(self, samples: Sequence[Sample], config: ModelConfig, *, masks: bool) -> None:
        self.samples, self.config = samples, config
        self.mask_cells = _MASK_CELLS if masks else 1
        self._cache = decoded_images(config.longest_side_px, self.mask_cells, config.classes)

    def __getitem__(self, number: int) -> tuple[Tensor, list[Target]]:
        size, seed, count = self.config.batch_size // self.config.batch_parts, self.config.seed, len(self.samples)
        places = range(number * size, (number + 1) * size)
        rows = [_shuffled(count, seed, place // count)[place % count] for place in places]
        rng = np.random.default_rng([seed, number, 1])
        tiles, targets = zip(*(self._tile(self._prepared(self.samples[row]), rng) for row in rows), strict=True)
        return torch.from_numpy(np.stack(tiles)).permute(0, 3, 1, 2), list(targets)

    def _prepared(self, sample: Sample) -> _Prepared:
        if sample in self._cache:
            return self._cache[sample]
        objects, pixels = sample.objects or NO_OBJECTS, load_image(sample.path, self.config.longest_side_px)
        masks = np.zeros((len(objects), self.mask_cells, self.mask_cells), np.uint8)
        for mask, shape in zip(masks, objects, strict=True):
            mask[:] = mask_of_outline(shape.outline, shape.box_xyxy, self.mask_cells)
        classes = np.array([-1 if s.ignore else self.config.classes.index(s.label) for s in objects], dtype=np.int64)
        scale = np.tile([pixels.shape[1] / sample.width, pixels.shape[0] / sample.height], 2)
        prepared = _Prepared(pixels, objects.boxes_xyxy * scale, classes, masks)
        if self._cache.size_bytes < _CACHE_BYTES:
            self._cache[sample] = prepared
            self._cache.size_bytes += pixels.nbytes + masks.nbytes
        return prepared

    def _tile(self, image: _Prepared, rng: np.random.Generator) -> tuple[Pixels, Target]:
        fills_turned = min(image.pixels.shape[:2]) > 0.9 * max(self.config.tile_px)
        if self.config.upside_down and fills_turned and rng.random() < 0.5:  # with the mirrors: all four right angles
            turned = np.asarray(cv2.transpose(image.pixels), dtype=np.uint8)
            image = _Prepared(turned, image.boxes_xyxy[:, [1, 0, 3, 2]], image.classes, image.masks.swapaxes(1, 2))
        scale, shift = self._placement(image, rng)
        matrix = with_origin_at(np.column_stack([np.diag(scale), shift]), 0.5)
        placed = cv2.warpAffine(image.pixels, matrix, self.config.tile_px, borderValue=(PADDING,) * 3)
        gain = np.exp(rng.uniform(-_LOG_GAIN_JITTER, _LOG_GAIN_JITTER))
        pixels = np.asarray(cv2.convertScaleAbs(placed, alpha=gain), dtype=np.uint8)
        frames = image.boxes_xyxy * np.tile(scale, 2) + np.tile(shift, 2)
        whole = np.sort(frames.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
        boxes = whole.clip(0, np.tile(self.config.tile_px, 2))
        visible = box_areas(boxes) / np.maximum(box_areas(whole), 1e-6)
        shown = (image.classes >= 0) & (visible >= _MIN_VISIBLE)
        if self.config.effects and rng.random() < _DEGRADED_SHARE:
            severities = {name: rng.uniform(*USUAL) for name in self.config.effects}
            clean, pixels = pixels, apply_effects(pixels, severities, int(rng.integers(2**62)))
            shown[shown] = ~hidden(clean, pixels, boxes[shown])
        floats = (boxes[shown], boxes[~shown & (visible > 0)], image.masks[shown] / np.float32(255), frames[shown])
        targets, regions, masks, mask_frames = (torch.from_numpy(column).float() for column in floats)
        return pixels, Target(targets, torch.from_numpy(image.classes[shown]), regions, masks, mask_frames)

    def _placement(self, image: _Prepared, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """tile = image * scale + shift, for x and y. A negative scale mirrors."""
        tile = np.array(self.config.tile_px)
        scale = np.exp(rng.uniform(-_LOG_SCALE_JITTER, _LOG_SCALE_JITTER)) * np.ones(2)
        spare = tile - np.array(image.pixels.shape[1::-1]) * scale
        shift = spare * rng.random(2)
        if len(image.boxes_xyxy) and (spare < -tile / 2).any() and rng.random() < 0.7:
            # Most tiles of a large photo would show bare belt, so most are put around an object.
            centre = rng.choice(image.boxes_xyxy).reshape(2, 2).mean(axis=0) * scale
            shift = (tile * rng.uniform(0.2, 0.8, 2) - centre).clip(np.minimum(spare, 0), np.maximum(spare, 0))
        mirror = rng.random(2) < (0.5, 0.5 if self.config.upside_down else 0)
        return np.where(mirror, -scale, scale), np.where(mirror, tile - shift, shift)
