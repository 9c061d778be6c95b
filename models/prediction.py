"""A trained detector's objects in an image."""

import numpy as np
import torch

from mdata.core.geometry import clip_outline
from mdata.core.images import Pixels
from mdata.core.masks import outline_of_field
from mdata.core.objects import Objects, Shape
from mdata.models.batches import PADDING
from mdata.models.config import STRIDES, ModelConfig
from mdata.models.detector import Detector
from mdata.models.device import best_device


@torch.no_grad()
def predict(model: Detector, config: ModelConfig, pixels: Pixels, width: int, height: int) -> Objects:
    """What `model` finds in `pixels`, which show a `width` x `height` image at the model's input size."""
    device = best_device()
    rows, columns, _ = pixels.shape
    padded = np.pad(pixels, ((0, -rows % STRIDES[-1]), (0, -columns % STRIDES[-1]), (0, 0)), constant_values=PADDING)
    with device.autocast():
        (found,) = model.eval().detect(torch.from_numpy(padded[None]).permute(0, 3, 1, 2).to(device.device))
    frames = found.boxes.double().cpu().numpy() * np.tile([width / columns, height / rows], 2)
    boxes = frames.clip(0, [width, height] * 2)
    fields = None if found.mask_logits is None else found.mask_logits.cpu().numpy()
    shapes = []
    for row, (number, score) in enumerate(zip(found.classes.tolist(), found.scores.tolist(), strict=True)):
        outline = () if fields is None else clip_outline(outline_of_field(fields[row], frames[row]), width, height)
        if (boxes[row, 2:] > boxes[row, :2]).all() and (fields is None or outline):
            shapes.append(Shape(config.classes[number], boxes[row], outline, score=score))
    return Objects.of(shapes)
