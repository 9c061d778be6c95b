"""How each geometric transform of albumentations moves pixels, as (3, 3) matrices on continuous coordinates.

Its own `apply_to_keypoints` counts from pixels' centres in some transforms and from their corners in others.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from mdata.augment.transforms import GeometricTransform
from mdata.augment.warp import Size
from mdata.core.objects import Floats

# isort: split
import albumentations as A
from albumentations.augmentations.crops.transforms import BaseCrop

Params = Mapping[str, Any]  # what the transform drew; "shape" is that of its input
Moves = list[tuple[Floats, Size]]  # each with the frame that it moves into


def find_mover(transform_class: type) -> Callable[[Any, Params, Size], Moves] | None:
    """The function from a transform, its params and the size of its output to its moves."""
    return next((mover for kinds, mover in _MOVERS if issubclass(transform_class, kinds)), None)


def _window(box_xyxy: Sequence[float], size: Size) -> tuple[Floats, Size]:
    """That box of the input fills the output."""
    x0, y0, x1, y1 = box_xyxy
    across, down = size[0] / (x1 - x0), size[1] / (y1 - y0)
    return np.array([[across, 0, -x0 * across], [0, down, -y0 * down], [0, 0, 1]]), size


def _shift(right: float, down: float) -> Floats:
    return np.array([[1, 0, right], [0, 1, down], [0, 0, 1]], dtype=float)


def _from_opencv(matrix: Floats) -> Floats:
    return _shift(0.5, 0.5) @ matrix @ _shift(-0.5, -0.5)


def _resize(_: Any, params: Params, size: Size) -> Moves:
    return [_window((0, 0, *params["shape"][1::-1]), size)]


def _pad(_: Any, params: Params, size: Size) -> Moves:
    return [(_shift(params["pad_left"], params["pad_top"]), size)]


def _crop(_: Any, params: Params, size: Size) -> Moves:
    padding = params.get("pad_params") or {"pad_left": 0, "pad_top": 0}
    return [_window(np.subtract(params["crop_coords"], (padding["pad_left"], padding["pad_top"]) * 2).tolist(), size)]


def _crop_and_pad(_: Any, params: Params, size: Size) -> Moves:
    x0, y0, x1, y1 = crop = params["crop_params"] or (0, 0, *params["shape"][1::-1])
    top, bottom, left, right = params["pad_params"] or (0, 0, 0, 0)
    return [_window(crop, (x1 - x0, y1 - y0)), _window((-left, -top, x1 - x0 + right, y1 - y0 + bottom), size)]


def _symmetry(transform: Any, params: Params, size: Size) -> Moves:
    """A flip or a quarter turn, read from what it does to a picture of its own four corners."""
    height, width = params["shape"][:2]
    corners = np.array([[(0, 0, 0), (width, 0, 0)], [(0, height, 0), (width, height, 0)]], np.float32)
    before = transform.apply(corners, **params)[..., :2].reshape(4, 2)[:3]
    after = np.array([(0, 0), (size[0], 0), (0, size[1])], np.float32)
    return [(np.vstack([cv2.getAffineTransform(before.copy(), after).round(9), (0, 0, 1)]), size)]


def _affine(transform: Any, params: Params, size: Size) -> Moves:
    is_cropped = getattr(transform, "crop_border", False) and "x_min" in params
    crop = _shift(-params["x_min"], -params["y_min"]) if is_cropped else np.eye(3)
    return [(crop @ _from_opencv(params["matrix"]), size)]


def _perspective(_: Any, params: Params, size: Size) -> Moves:
    resize = np.diag([size[0] / params["max_width"], size[1] / params["max_height"], 1])
    return [(_from_opencv(resize @ params["matrix"]), size)]


def _placement(_: Any, params: Params, size: Size) -> Moves:
    return [(np.vstack([params["placement"].matrix, (0, 0, 1)]), size)]


_MOVERS: list[tuple[Any, Callable[[Any, Params, Size], Moves]]] = [
    ((A.HorizontalFlip, A.VerticalFlip, A.Transpose, A.D4, A.RandomRotate90), _symmetry),
    ((A.Resize, A.RandomScale, A.LongestMaxSize, A.SmallestMaxSize), _resize),
    ((BaseCrop, A.RandomSizedCrop, A.RandomResizedCrop), _crop),
    (A.CropAndPad, _crop_and_pad),
    (A.Pad, _pad),
    ((A.Affine, A.Rotate), _affine),
    (A.Perspective, _perspective),
    (GeometricTransform, _placement),
]
