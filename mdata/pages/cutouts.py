"""Small pictures for a page, with shapes to draw over them."""

import base64
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mdata.core.geometry import box_ring
from mdata.core.images import ImageError, encode_image, load_image
from mdata.core.objects import Shape
from mdata.core.sample import Sample

_SIDE_PX = 240


class Cutout(NamedTuple):
    jpeg_base64: str
    view: tuple[float, ...]  # left, top, width and height, in the image's pixels


def cut_out(sample: Sample, around: Iterable[Shape] = ()) -> Cutout | None:
    """The surroundings of the shapes, or the whole image. None if it cannot be read: a page stands without it."""
    frame = np.array([sample.width, sample.height])
    corners = np.reshape([shape.box_xyxy for shape in around] or [(0, 0, *frame)], (-1, 2))
    size = np.minimum(max(1.7 * np.ptp(corners, axis=0).max(), 64), frame)
    origin = ((corners.min(axis=0) + corners.max(axis=0) - size) / 2).clip(0, frame - size)
    try:
        pixels = load_image(sample.path, round(frame.max() * _SIDE_PX / size.max()))
    except ImageError:
        return None
    scale = np.array(pixels.shape[1::-1]) / frame
    (left, top), (right, bottom) = np.floor(origin * scale).astype(int), np.ceil((origin + size) * scale).astype(int)
    cut = np.ascontiguousarray(pixels[top:bottom, left:right])
    view = np.array([left, top, cut.shape[1], cut.shape[0]]) / np.tile(scale, 2)
    return Cutout(base64.b64encode(encode_image(cut, ".jpg")).decode(), tuple(view.round(2).tolist()))


def svg_points(shapes: Iterable[Shape]) -> list[str]:
    """A point list for each ring."""
    rings = (ring for shape in shapes for ring in shape.outline or (box_ring(shape.box_xyxy),))
    return [" ".join(map(str, ring.round(1).ravel().tolist())) for ring in rings]
