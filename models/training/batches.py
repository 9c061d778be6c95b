"""Training batches. Images are decoded once at the size needed, and a tile is a random view of one, or of four."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import psutil
import torch
from torch import Tensor

from mdata.core.images import Pixels, load_image
from mdata.core.masks import mask_of_outline
from mdata.core.objects import NO_OBJECTS
from mdata.core.sample import Sample
from mdata.models.config import ModelConfig
from mdata.models.networks.detector import Target
from mdata.models.training.sampling import Sampler
from mdata.models.training.views import TrainingImage, Window, random_view

_CACHE_BYTES = psutil.virtual_memory().total // 8
_MASK_CELLS = 32


class _Cache(dict[Sample, TrainingImage]):
    size_bytes = 0


@lru_cache(maxsize=1)
def decoded_images(longest_side_px: int, mask_cells: int, classes: tuple[str, ...]) -> _Cache:
    """Shared by the folds and trials that a process trains."""
    return _Cache()


class Batches:
    """Numbered batches of (pixels, targets).

    A batch depends on its number and the seed alone, so a run can go on from any step.
    """

    def __init__(self, samples: Sequence[Sample], config: ModelConfig, *, masks: bool) -> None:
        self.samples, self.config = samples, config
        self.mask_cells = _MASK_CELLS if masks else 1
        self._sampler = Sampler(samples, config.seed, balance=config.balance)
        self._cache = decoded_images(config.longest_side_px, self.mask_cells, config.classes)

    def __getitem__(self, number: int) -> tuple[Tensor, list[Target]]:
        size = self.config.batch_size // self.config.batch_parts
        rng = np.random.default_rng([self.config.seed, number, 1])
        places = range(number * size, (number + 1) * size)
        tiles, targets = zip(*(self._tile(place, rng) for place in places), strict=True)
        return torch.from_numpy(np.stack(tiles)).permute(0, 3, 1, 2), list(targets)

    def _tile(self, place: int, rng: np.random.Generator) -> tuple[Pixels, Target]:
        width, height = self.config.tile_px
        windows = _quarters(width, height, rng) if rng.random() < self.config.mosaic else [(0, 0, width, height)]
        rows = [self._sampler.at(place), *self._sampler.at_random(len(windows) - 1, rng)]
        pixels, targets = np.empty((height, width, 3), np.uint8), []
        for row, window in zip(rows, windows, strict=True):
            x0, y0, x1, y1 = window
            pixels[y0:y1, x0:x1], target = random_view(self._image(self.samples[row]), window, self.config, rng)
            targets.append(target)
        return pixels, Target(*(torch.cat(column) for column in zip(*targets, strict=True)))

    def _image(self, sample: Sample) -> TrainingImage:
        if sample in self._cache:
            return self._cache[sample]
        objects, pixels = sample.objects or NO_OBJECTS, load_image(sample.path, self.config.longest_side_px)
        masks = np.zeros((len(objects), self.mask_cells, self.mask_cells), np.uint8)
        for mask, shape in zip(masks, objects, strict=True):
            mask[:] = mask_of_outline(shape.outline, shape.box_xyxy, self.mask_cells)
        classes = np.array([-1 if s.ignore else self.config.classes.index(s.label) for s in objects], dtype=np.int64)
        scale = np.tile([pixels.shape[1] / sample.width, pixels.shape[0] / sample.height], 2)
        image = TrainingImage(pixels, objects.boxes_xyxy * scale, classes, masks)
        if self._cache.size_bytes < _CACHE_BYTES:
            self._cache[sample] = image
            self._cache.size_bytes += pixels.nbytes + masks.nbytes
        return image


def _quarters(width: int, height: int, rng: np.random.Generator) -> list[Window]:
    x, y = (round(side * rng.uniform(0.3, 0.7)) for side in (width, height))
    return [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
