"""Blends a patch of one photo into another: matched in light and grain, and with no edge but the object's own."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mdata.augment.pasting import MIN_MARGIN_PX, Paste, Rectangle, size_px
from mdata.core.images import Pixels, shrunk
from mdata.core.masks import fill_outline
from mdata.core.objects import Shape
from mdata.core.sample import Sample, checked_pixels

Plane = NDArray[np.floating]  # float32 and (rows, columns, 3 or 1); grey levels, or weights from 0 to 1

_CELLS = 48  # along the longer side of a patch: smooth fields are worked out on this grid
_LAYERS_PX = 512  # a larger patch has its layers worked out at this size
_STRIP_PX, _OVERLAP_PX = 128, 6  # rows that are blended at a time, so that a large object needs little memory
_BLACK_LEVEL = 8.0  # added before light is divided by light, so that noise in the dark is not blown up
_GRAIN_PX = 1.2  # detail that is finer than a blur of this sigma is grain
_MAX_GAIN = 1.5  # for an outlined object, which has a colour of its own
_SHADOW_REACH = 0.2  # from an outline, as a share of its size
_DEEPEST_SHADOW = 0.5  # the share of the light that is left


class _Layers(NamedTuple):
    """How each pixel of a patch is blended."""

    surface: Plane  # the light that it had
    new_surface: Plane  # and that it gets
    opacity: Plane
    shade: Plane  # the share of its light that the ground keeps
    around: Plane  # 1 outside the object

    def rows(self, rows: slice, width: int, height: int) -> _Layers:
        """Those rows, as if the layers were enlarged to that size."""
        across, down = self.opacity.shape[1] / width, len(self.opacity) / height
        matrix = np.array([[across, 0, across / 2 - 0.5], [0, down, down * (rows.start + 0.5) - 0.5]])
        size, flags = (width, rows.stop - rows.start), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        enlarged = (cv2.warpAffine(layer, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE) for layer in self)
        return _Layers(*(np.atleast_3d(layer).astype(np.float32, copy=False) for layer in enlarged))


def pasted(pixels: Pixels, paste: Paste, donor: Sample) -> Pixels:
    """Changes `pixels`, and only within the paste's place."""
    x0, y0, x1, y1 = paste.place
    width, height = x1 - x0, y1 - y0
    shape = paste.shape_in(donor)
    assert shape is not None
    cut = _patch(donor, paste.region)
    is_shrunk = width < 0.7 * cut.shape[1]  # above that, averaging would blur more than it must
    resized = cv2.resize(cut, (width, height), interpolation=cv2.INTER_AREA if is_shrunk else cv2.INTER_CUBIC)
    patch = np.asarray(cv2.flip(resized, 1) if paste.mirror else resized, np.uint8)
    ground = pixels[y0:y1, x0:x1].copy()
    small_patch, small_ground = (shrunk(image, _LAYERS_PX).astype(np.float32) for image in (patch, ground))
    within = replace(paste, place=(0, 0, small_patch.shape[1], len(small_patch))).moved(shape)
    layers = (_outline_layers if shape.outline else _box_layers)(small_patch, small_ground, within)

    def strip(top: int, bottom: int) -> tuple[Plane, Plane, _Layers]:
        rows = slice(max(0, top), min(height, bottom))
        part = layers.rows(rows, width, height)
        return _relit(patch[rows].astype(np.float32), part.surface, part.new_surface), ground[rows] * part.shade, part

    relit, shaded, part = strip((height - _STRIP_PX) // 2, (height + _STRIP_PX) // 2)
    grain, ground_grain = _grain_level(relit, part.around), _grain_level(shaded, part.around)
    for top in range(0, height, _STRIP_PX):
        bottom = min(height, top + _STRIP_PX)
        relit, shaded, part = strip(top - _OVERLAP_PX, bottom + _OVERLAP_PX)
        mixed = _mixed(relit, shaded, part.opacity, grain, ground_grain)[min(top, _OVERLAP_PX) :][: bottom - top]
        pixels[y0 + top : y0 + bottom, x0:x1] = mixed.round().clip(0, 255)
    return pixels


@lru_cache(maxsize=4)
def _patch(donor: Sample, region: Rectangle) -> Pixels:
    """An object's copies are made one after another, so its photo is decoded once for them all."""
    x0, y0, x1, y1 = region
    return checked_pixels(donor)[y0:y1, x0:x1].copy()


def _box_layers(patch: Plane, ground: Plane, shape: Shape) -> _Layers:
    """A box holds some of the surface around its object too. That takes the new surface's light, and fades into it."""
    fade, oval = _box_weights(shape, patch.shape[:2])
    around = (fade < 1).astype(np.float32)
    surface, new_surface = _filled(patch, around), _filled(ground, around)
    relit = _relit(patch, surface, new_surface)
    departure = _smooth(_grey(np.abs(relit - new_surface)), 0.02)
    usual = float(np.median(departure[around > 0])) + 1 if around.any() else 1.0
    stands_out = _smooth((departure / usual - 1).clip(0, 1), 0.03)
    opacity = fade * np.maximum(oval, (1.5 * stands_out).clip(0, 1))
    return _Layers(surface, new_surface, opacity, np.ones_like(opacity), around)


def _outline_layers(patch: Plane, ground: Plane, shape: Shape) -> _Layers:
    """Only the object is taken, and of what lay around it only the shadow."""
    mask = np.zeros(patch.shape[:2], np.uint8)
    fill_outline(mask, shape.outline, 1)
    around = (1 - mask[..., None]).astype(np.float32)
    level, new_level = (_mean(image, around) + _BLACK_LEVEL for image in (patch, ground))
    tint = new_level / level
    gain = np.clip(tint.mean(), 1 / _MAX_GAIN, _MAX_GAIN) * np.sqrt(tint / tint.mean())
    distance_px = cv2.distanceTransform(1 - mask, cv2.DIST_L2, 3)[..., None]
    nearness = _eased(1 - distance_px / max(MIN_MARGIN_PX, _SHADOW_REACH * size_px(shape)))
    nearness *= _box_weights(shape, mask.shape)[0]
    shade = (_smooth(_grey(patch), 0.015) + _BLACK_LEVEL) / level.mean()
    shade = 1 - nearness * (1 - shade.clip(_DEEPEST_SHADOW, 1))
    opacity = _blurred(1 - around, max(0.8, 0.006 * size_px(shape)))
    return _Layers(np.full_like(patch, level), np.full_like(patch, level * gain), opacity, shade, around)


def _box_weights(shape: Shape, size: tuple[int, ...]) -> tuple[Plane, Plane]:
    """The first is 1 in the box and 0 at the patch's edge. The second is 1 in the oval that the box holds."""
    fades, radii = [], []
    for length, start, end in zip(size, shape.box_xyxy[1::-1], shape.box_xyxy[:1:-1], strict=True):
        centres = np.arange(length, dtype=np.float32) + 0.5
        # A side with no margin lies on the frame of both photos, and has no seam to hide.
        before = (start - centres) / (start - 0.5) if start >= 1 else 0 * centres
        after = (centres - end) / (length - end - 0.5) if length - end >= 1 else 0 * centres
        fades.append(np.maximum(before, after).clip(0))
        radii.append((2 * centres - start - end) / (end - start))
    fade = _eased(1 - np.hypot(fades[0][:, None], fades[1]))
    oval = _eased((1.4 - np.hypot(radii[0][:, None], radii[1])) / 0.5)
    return fade[..., None], oval[..., None]


def _relit(patch: Plane, surface: Plane, new_surface: Plane) -> Plane:
    """Times the ratio of the two lights, except that what is brighter than the surface never passes white."""
    scaled = (patch + _BLACK_LEVEL) * (new_surface + _BLACK_LEVEL) / (surface + _BLACK_LEVEL) - _BLACK_LEVEL
    towards_white = 256 - (256 - patch) * (256 - new_surface) / np.maximum(256 - surface, 1)
    return np.where(patch > surface, np.minimum(scaled, towards_white), scaled)


def _grain_level(image: Plane, where: Plane) -> float:
    return float(_mean(np.abs(image - _blurred(image, _GRAIN_PX)), where).mean()) + 1e-3


def _mixed(patch: Plane, ground: Plane, opacity: Plane, level: float, ground_level: float) -> Plane:
    """A plain average of two grains is smoother than either, and would ring the object. So their power is kept.

    A patch with less grain than the ground gets the rest from the ground.
    """
    smooth_ground = _blurred(ground, _GRAIN_PX)
    ground_grain = ground - smooth_ground
    ground_share = np.sqrt((1 - np.square(opacity * min(1, level / ground_level))).clip(0))
    limit = 3 * ground_level + 255 * np.square(
        1 - opacity
    )  # the ground's edges are no grain, and must not shine through
    mixed = opacity * patch + (1 - opacity) * smooth_ground + ground_share * ground_grain.clip(-limit, limit)
    return np.asarray(mixed, np.float32)


def _filled(image: Plane, known: Plane) -> Plane:
    """The smooth light of the `known` part, carried across the rest."""
    weighted, weights = _coarse(image * known), _coarse(known)
    total, weight = 1e-6 * _mean(image, known), np.full_like(weights, 1e-6)
    for sigma, share in ((2, 1.0), (5, 0.1), (14, 0.01)):  # in cells; the nearest that is known counts most
        total, weight = total + share * _blurred(weighted, sigma), weight + share * _blurred(weights, sigma)
    return _resized(total / weight, image.shape[1], len(image), cv2.INTER_LINEAR)


def _smooth(image: Plane, sigma_share: float) -> Plane:
    """Blurred by a share of the longer side, at a cost that does not grow with it."""
    coarse = _coarse(image, 2 * _CELLS)
    sigma = max(0.7, sigma_share * max(coarse.shape[:2]))
    return _resized(_blurred(coarse, sigma), image.shape[1], len(image), cv2.INTER_LINEAR)


def _coarse(image: Plane, cells: int = _CELLS) -> Plane:
    shrink = max(1, max(image.shape[:2]) / cells)
    return _resized(image, max(1, round(image.shape[1] / shrink)), max(1, round(len(image) / shrink)), cv2.INTER_AREA)


def _resized(image: Plane, width: int, height: int, interpolation: int) -> Plane:
    return np.atleast_3d(cv2.resize(image, (width, height), interpolation=interpolation)).astype(np.float32, copy=False)


def _blurred(image: Plane, sigma_px: float) -> Plane:
    return np.atleast_3d(cv2.GaussianBlur(image, (0, 0), sigma_px)).astype(np.float32, copy=False)


def _grey(image: Plane) -> Plane:
    return np.atleast_3d(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)).astype(np.float32, copy=False)


def _mean(image: Plane, where: Plane) -> Plane:
    """(3,): the mean colour."""
    return np.array(cv2.mean(image, (where > 0).astype(np.uint8))[:3], np.float32)


def _eased(ramp: NDArray) -> Plane:
    """From 0 to 1, with no kink at either end."""
    ramp = ramp.clip(0, 1)
    return np.asarray(ramp * ramp * (3 - 2 * ramp), np.float32)
