"""Synthetic muck piles: lit, textured rocks of known size, with a scale ball near and far."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mdata.augment.fields import clouds, squared_distances
from mdata.converters.source_keys import keep
from mdata.core.images import Pixels
from mdata.core.masks import outline_of_field
from mdata.core.objects import Objects, Shape

MARKER_DIAMETER_MM = 200
_VIEW_MM = 2400  # across the picture's width, halfway up
_PERSPECTIVE = 0.35  # how much more pixels per mm the bottom row has than the top, as a share of the middle's
_MEDIAN_MM, _UNIFORMITY = 215, 2.2  # Rosin-Rammler, by count
_SMALLEST_LABELLED_MM = 110
_STONES = ((0.62, 0.56, 0.48), (0.55, 0.54, 0.56), (0.63, 0.49, 0.38), (0.6, 0.58, 0.45))


class _Body(NamedTuple):
    label: str
    x: float
    y: float
    diameter_mm: float


@dataclass
class _Ground:
    """The scene from above, in pixels."""

    heights: NDArray[np.float32]
    colours: NDArray[np.float32]
    instances: NDArray[np.int32]  # which labelled body shows at each pixel; 0 for fines

    def put(self, x: float, y: float, relief: NDArray[np.float32], base: float, colour: NDArray, instance: int) -> None:
        """Sink a body into the ground. `relief` is square, and below zero outside the body."""
        left, top = round(x) - len(relief) // 2, round(y) - len(relief) // 2
        window = np.s_[max(top, 0) : top + len(relief), max(left, 0) : left + len(relief)]
        rows, columns = self.heights[window].shape
        relief = relief[max(-top, 0) :, max(-left, 0) :][:rows, :columns]
        shows = (relief > 0) & (base + relief > self.heights[window])
        self.heights[window][shows] = base + relief[shows]
        self.colours[window][shows] = colour
        self.instances[window][shows] = instance


def draw_pile(rng: np.random.Generator, width: int = 320, height: int = 240) -> tuple[Pixels, Objects]:
    """A picture, and the visible outline of each rock and marker with its true `diameter_mm`."""
    shape = (height, width)
    stone = np.array(_STONES[rng.integers(len(_STONES))])
    ground = _Ground(
        0.002 * width * clouds(shape, rng, 20, 4),
        np.full((*shape, 3), 0.8 * stone, np.float32),
        np.zeros(shape, np.int32),
    )

    def radius_px(diameter_mm: float, y: float) -> float:
        return diameter_mm / 2 * width / _VIEW_MM * (1 + _PERSPECTIVE * (y / height - 0.5))

    for x, y, diameter_mm in rng.uniform((0, 0, 20), (width, height, 60), (500, 3)).tolist():
        ground.put(x, y, _rock(radius_px(diameter_mm, y), rng), 0, stone * rng.uniform(0.7, 1.1), 0)

    def has_room(rock: _Body, other: _Body) -> bool:
        reach_px = radius_px(rock.diameter_mm, rock.y) + radius_px(other.diameter_mm, other.y)
        return math.dist((rock.x, rock.y), (other.x, other.y)) > 0.85 * reach_px

    marker_rows = (0.13 * height, 0.85 * height)
    bodies = [_Body("marker", rng.uniform(0.2, 0.8) * width, y, MARKER_DIAMETER_MM) for y in marker_rows]
    sizes = _MEDIAN_MM * (rng.exponential(size=70) / math.log(2)) ** (1 / _UNIFORMITY)
    for diameter_mm in sorted(sizes[sizes > _SMALLEST_LABELLED_MM].tolist(), reverse=True):
        for x, y in rng.uniform(0, (width, height), (25, 2)).tolist():
            rock = _Body("rock", x, y, diameter_mm)
            if all(has_room(rock, other) for other in bodies):
                bodies.append(rock)
                break
    for instance, (label, x, y, diameter_mm) in enumerate(bodies, 1):
        radius = radius_px(diameter_mm, y)
        if label == "marker":
            ground.put(x, y, _ball(radius), 0.06 * width, np.array([0.85, 0.1, 0.08]), instance)
        else:
            relief = _rock(radius, rng)
            colour = stone * rng.uniform(0.85, 1.25) * rng.uniform(0.97, 1.03, 3)
            ground.put(x, y, relief, 0.012 * width, colour, instance)
    return _photograph(ground, rng), _labels(ground, bodies)


def _offsets(radius: float) -> tuple[NDArray, NDArray]:
    steps = np.arange(-math.ceil(1.7 * radius), math.ceil(1.7 * radius) + 1, dtype=np.float32)
    return steps[None, :], steps[:, None]


def _ball(radius: float) -> NDArray[np.float32]:
    x, y = _offsets(radius)
    left = radius**2 - x**2 - y**2
    return np.asarray(np.sign(left) * np.sqrt(np.abs(left)), dtype=np.float32)


def _rock(radius: float, rng: np.random.Generator) -> NDArray[np.float32]:
    """Broken rock is what lies below a handful of planes: steep ones around it, shallow ones on top."""
    x, y = _offsets(radius)
    sides, stretch, along = int(rng.integers(5, 9)), rng.uniform(0, 0.25), rng.uniform(0, math.pi)
    planes = []
    for bearing in (np.arange(sides) + rng.uniform(-0.3, 0.3, sides)) * 2 * math.pi / sides + along:
        reach = radius * rng.uniform(0.85, 1.05) * (1 + stretch * math.cos(2 * (bearing - along)))
        planes.append(rng.uniform(1, 2.6) * (reach - x * math.cos(bearing) - y * math.sin(bearing)))
    planes += [radius * rng.uniform(0.55, 0.8) + a * x + b * y for a, b in rng.normal(0, 0.3, (4, 2))]
    return np.asarray(np.min(planes, axis=0), dtype=np.float32)


def _photograph(ground: _Ground, rng: np.random.Generator) -> Pixels:
    rows, columns = shape = ground.heights.shape[0], ground.heights.shape[1]
    rough = ~np.isin(ground.instances, (1, 2))
    surface = cv2.GaussianBlur(ground.heights, (0, 0), 0.6) + rough * 0.0011 * columns * clouds(shape, rng, 30, 4)
    down, across = np.gradient(surface)
    bearing = rng.uniform(0, 2 * math.pi)
    sun_x, sun_y = 0.7 * math.cos(bearing), 0.7 * math.sin(bearing)
    direct = ((1 - across * sun_x - down * sun_y) / np.sqrt(1.49 * (1 + across**2 + down**2))).clip(0)
    for step in np.linspace(0.004, 0.04, 6) * columns:  # whatever stands higher towards the sun casts a shadow
        shift = np.array([[1, 0, -sun_x * step], [0, 1, -sun_y * step]])
        ahead = cv2.warpAffine(surface, shift, (columns, rows), borderMode=cv2.BORDER_REPLICATE)
        direct *= 1 - 0.5 * ((ahead - surface - step) / (0.005 * columns)).clip(0, 1)
    open_sky = np.exp((surface - cv2.GaussianBlur(surface, (0, 0), 0.02 * columns)).clip(max=0) / (0.02 * columns))
    lamp = 1 / (1 + 1.2 * squared_distances(shape, tuple(rng.uniform(0.2, 0.8, 2))))
    light = (0.3 * open_sky + 1.1 * direct) * lamp * np.exp(0.14 * rough * clouds(shape, rng, 14, 5))
    pixels = 255 * ground.colours * np.sqrt(light)[..., None] + rng.normal(0, 2, (*shape, 1))
    return np.asarray(pixels.clip(0, 255), dtype=np.uint8)


def _labels(ground: _Ground, bodies: list[_Body]) -> Objects:
    shapes = []
    for instance, (label, _, _, diameter_mm) in enumerate(bodies, 1):
        visible = (ground.instances == instance).astype(np.uint8)
        x, y, width, height = cv2.boundingRect(visible)
        if min(width, height) >= 4:
            field = cv2.resize(
                visible[y : y + height, x : x + width].astype(np.float32), (20, 20), interpolation=cv2.INTER_AREA
            )
            if outline := outline_of_field(np.asarray(field - 0.5, dtype=np.float32), (x, y, x + width, y + height)):
                attributes = keep("labelme", [{"diameter_mm": round(diameter_mm, 1)}])
                shapes.append(Shape(label, outline=outline, attributes=attributes))
    return Objects.of(shapes)
