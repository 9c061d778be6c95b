"""Every effect as an albumentations transform, for users' `A.Compose`. Images are 8-bit RGB.

Each takes `severity`, a number or a range from 0 to 1, and `p`.
"""

import os
import zlib
from typing import TYPE_CHECKING, Any, ClassVar

import cv2
import numpy as np
from numpy.typing import NDArray

from mdata.augment.catalog import EFFECTS, GEOMETRY
from mdata.augment.effects import apply_effects, random_stream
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
        return {"seed": seed, "strength": random_stream(seed, "severity").uniform(*self.severity)}


class _PixelTransform(_Seeded, albumentations.ImageOnlyTransform):
    def apply(self, img: NDArray, seed: int, strength: float, **params: Any) -> NDArray:
        if img.dtype != np.uint8 or img.shape[2:] != (3,):
            raise ValueError(f"{type(self).__name__} takes 8-bit RGB, not {img.dtype} of shape {img.shape}")
        return apply_effects(img, {self.effect: strength}, seed)


class GeometricTransform(_Seeded, albumentations.DualTransform):
    """Keypoints are continuous coordinates, as boxes are. With boxes, only turns that keep them tight are made."""

    def get_params_dependent_on_data(self, params: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
        drawn = super().get_params_dependent_on_data(params, data)
        height, width = params["shape"][:2]
        boxes = np.reshape([box[:4] for box in data.get("bboxes", ())], (-1, 4)) * ((width, height) * 2)
        rng = random_stream(drawn["seed"], "geometry")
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


def _define_transforms() -> None:
    """`low-light` becomes the class `LowLight` of this module, where pickle and `A.from_dict` look for it."""
    summaries = {name: listing.help for name, listing in EFFECTS.items()} | GEOMETRY
    for effect, summary in summaries.items():
        name = effect.title().replace("-", "")
        base = GeometricTransform if effect in GEOMETRY else _PixelTransform
        globals()[name] = type(name, (base,), {"effect": effect, "__doc__": summary, "__module__": __name__})


_define_transforms()

if TYPE_CHECKING:

    def __getattr__(name: str) -> type[_Seeded]: ...
