"""Every effect as an albumentations transform, for users' own `A.Compose`. Images are 8-bit RGB.

Each takes `severity`, a number or a range from 0 to 1, and `p`.
"""

import os
import zlib
from typing import Any, ClassVar

import cv2
import numpy as np
from numpy.typing import NDArray

from mdata.augment.effects import spoil, stream
from mdata.augment.geometry import Placement
from mdata.augment.recipe import Severity, make_recipe

os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")  # else importing it asks the network for news

import albumentations


class _Seeded(albumentations.BasicTransform):
    effect: ClassVar[str]

    def __init__(self, severity: Severity | None = None, p: float = 0.5) -> None:
        super().__init__(p=p)
        self.severity = make_recipe({self.effect: severity})[self.effect]

    def get_params_dependent_on_data(self, params: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
        # Data loaders' workers start from equal random states; the pixels set their images apart.
        image = data["image"] if "image" in data else data["images"][0]
        seed = int(self.random_generator.integers(2**62)) ^ zlib.crc32(image[::16, ::16].tobytes())
        return {"seed": seed, "strength": stream(seed, "severity").uniform(*self.severity)}


class _Spoiling(_Seeded, albumentations.ImageOnlyTransform):
    def apply(self, img: NDArray, seed: int, strength: float, **params: Any) -> NDArray:
        if img.dtype != np.uint8 or img.shape[2:] != (3,):
            raise ValueError(f"{type(self).__name__} takes 8-bit RGB, not {img.dtype} of shape {img.shape}")
        return spoil(img, {self.effect: strength}, seed)


class _Placing(_Seeded, albumentations.DualTransform):
    """Keypoints are continuous coordinates, as boxes are. With boxes, only turns that keep them tight are made."""

    def get_params_dependent_on_data(self, params: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
        drawn = super().get_params_dependent_on_data(params, data)
        height, width = params["shape"][:2]
        boxes = np.reshape([box[:4] for box in data.get("bboxes", ())], (-1, 4)) * ((width, height) * 2)
        rng = stream(drawn["seed"], "geometry")
        return {"placement": Placement.draw(width, height, {self.effect: drawn["strength"]}, boxes, rng)}

    def apply(self, img: NDArray, placement: Placement, **params: Any) -> NDArray:
        return placement.pixels(img).reshape(*placement.size[::-1], *img.shape[2:])

    def apply_to_mask(self, mask: NDArray, placement: Placement, **params: Any) -> NDArray:
        return placement.pixels(mask, cv2.INTER_NEAREST).reshape(*placement.size[::-1], *mask.shape[2:])

    def apply_to_bboxes(self, bboxes: NDArray, placement: Placement, **params: Any) -> NDArray:
        moved = placement.boxes(bboxes[:, :4] * ((placement.width, placement.height) * 2)) / (placement.size * 2)
        return np.column_stack([moved, bboxes[:, 4:]])

    def apply_to_keypoints(self, keypoints: NDArray, placement: Placement, **params: Any) -> NDArray:
        return np.column_stack([placement.points(keypoints[:, :2]), keypoints[:, 2:]])


class Brightness(_Spoiling):
    effect = "brightness"


class CoalDust(_Spoiling):
    effect = "coal-dust"


class Dust(_Spoiling):
    effect = "dust"


class Glare(_Spoiling):
    effect = "glare"


class LensDirt(_Spoiling):
    effect = "lens-dirt"


class LowLight(_Spoiling):
    effect = "low-light"


class Mist(_Spoiling):
    effect = "mist"


class MotionBlur(_Spoiling):
    effect = "motion-blur"


class Noise(_Spoiling):
    effect = "noise"


class RockDust(_Spoiling):
    effect = "rock-dust"


class Flip(_Placing):
    effect = "flip"


class Mirror(_Placing):
    effect = "mirror"


class Rotate(_Placing):
    effect = "rotate"
