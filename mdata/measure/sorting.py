"""Sorts the outlines of a model that takes anything compact for a rock into balls, shadows and rocks."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from mdata.core.geometry import clip_outline, to_region
from mdata.core.images import Pixels
from mdata.core.masks import mask_of_outline
from mdata.core.objects import Flags, Floats, Outline, outline_box
from mdata.measure.shapes import roundness

_VIVID = 25  # in CIELAB's a and b, from the pile's colour: no stone differs as much from its neighbours
_PALE_OR_DARK = 25  # in CIELAB's lightness
_PART_OF_A_BALL = 0.6  # roundness
_WHOLE_BALL = 0.9  # of its enclosing circle's area
_LEAST_BALL = 0.012  # of the longer side, across
_SHADOW = 0.25  # of the lightness of the pile's lit parts; a rock in the shade has more
_CELLS = 24
_CIRCLE_RADIANS = np.linspace(0, 2 * np.pi, 48, endpoint=False)

Lab = NDArray[np.float32]  # (rows, columns, 3)


class Sorted(NamedTuple):
    rocks: list[Outline]
    balls: list[Outline]


def sort_outlines(pixels: Pixels, outlines: Sequence[Outline], width: int, height: int) -> Sorted:
    """`pixels` show the `width` x `height` photo that the outlines lie in. Shadows are dropped.

    A ball is round, and unlike the pile in colour. One that is only paler or darker must be a whole circle.
    """
    lab: Lab = np.asarray(cv2.cvtColor(pixels.astype(np.float32) / 255, cv2.COLOR_RGB2Lab), np.float32)
    zoom = np.array([pixels.shape[1] / width, len(pixels) / height])
    some = lab[::8, ::8].reshape(-1, 3)
    pile, lit = np.median(some, axis=0), np.quantile(some[:, 0], 0.75)
    balls = [clip_outline((ring / zoom,), width, height) for ring in _vivid_circles(lab, pile)]
    rocks = []
    for outline in outlines:
        colour = _median_colour(lab, tuple(ring * zoom for ring in outline))
        is_vivid = _is_vivid(colour, pile) and roundness(outline) >= _PART_OF_A_BALL
        is_plain_ball = abs(colour[0] - pile[0]) > _PALE_OR_DARK and _circle_share(outline) > _WHOLE_BALL
        is_large = np.ptp(outline[0], axis=0).max() > _LEAST_BALL * max(width, height)
        if is_large and (is_vivid or is_plain_ball):
            balls += [] if lies_on(outline, balls) else [outline]
        elif colour[0] > _SHADOW * lit:
            rocks.append(outline)
    return Sorted([rock for rock in rocks if not lies_on(rock, balls)], balls)


def _is_vivid(colours: Lab | Floats, pile: Lab) -> Flags:
    """Far from grey too, as a shadow among yellow rocks is not."""
    a, b = colours[..., 1], colours[..., 2]
    return np.asarray(np.minimum(np.hypot(a - pile[1], b - pile[2]), np.hypot(a, b)) > _VIVID)


def _vivid_circles(lab: Lab, pile: Lab) -> Iterator[Floats]:
    """Whole balls by their colour alone, which gives a truer edge than the model's coarse masks."""
    contours, _ = cv2.findContours(_is_vivid(lab, pile).astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    for contour in contours:
        centre, radius = cv2.minEnclosingCircle(contour)
        area = cv2.contourArea(contour)
        if 2 * radius > _LEAST_BALL * max(lab.shape) and area > _WHOLE_BALL * math.pi * radius**2:
            circle = np.column_stack([np.cos(_CIRCLE_RADIANS), np.sin(_CIRCLE_RADIANS)])
            yield np.add(centre, 0.5) + (radius + math.sqrt(area / math.pi)) / 2 * circle


def _median_colour(lab: Lab, outline: Outline) -> Floats:
    x0, y0, x1, y1 = box = outline_box(outline)
    shares = (np.arange(_CELLS) + 0.5) / _CELLS
    rows = (y0 + shares * (y1 - y0)).astype(int).clip(0, len(lab) - 1)
    columns = (x0 + shares * (x1 - x0)).astype(int).clip(0, lab.shape[1] - 1)
    cover = mask_of_outline(outline, box, _CELLS)
    return np.asarray(np.median(lab[np.ix_(rows, columns)][cover == cover.max()], axis=0), dtype=float)


def _circle_share(outline: Outline) -> float:
    _, radius = cv2.minEnclosingCircle(np.concatenate(outline).astype(np.float32))
    return float(to_region(outline).area / (math.pi * radius**2))


def lies_on(outline: Outline, balls: Sequence[Outline]) -> bool:
    """Whether half of either is the other."""
    region = to_region(outline)
    regions = [to_region(ball) for ball in balls]
    return any(shapely.intersection(region, ball).area > 0.5 * min(region.area, ball.area) for ball in regions)
