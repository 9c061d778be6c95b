"""Painting for the synthetic scenes that are labelled with boxes."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mdata.augment.fields import clouds, squared_distances
from mdata.core.images import Pixels
from mdata.core.objects import Floats, Objects, Shape

WIDTH, HEIGHT = 320, 240


class Canvas:
    def __init__(self, rng: np.random.Generator, colour: ArrayLike, roughness: float) -> None:
        self.rng, self.shapes = rng, list[Shape]()
        self.colours = np.asarray(colour, np.float32) * np.exp(roughness * self.texture(9))[..., None]

    def texture(self, cells: int) -> np.ndarray:
        return clouds((HEIGHT, WIDTH), self.rng, cells, 5) + 0.5 * clouds((HEIGHT, WIDTH), self.rng, 70, 2)

    def fill(self, points: ArrayLike, colour: ArrayLike, shadow_px: float = 0) -> None:
        """A polygon, lit a little from the top left."""
        corners = np.asarray(points, dtype=float)
        if shadow_px:
            self.colours *= 1 - 0.6 * cv2.GaussianBlur(self._cover(corners + shadow_px), (0, 0), shadow_px)[..., None]
        cover = self._cover(corners)
        light = 1 + 0.8 * np.add(*np.gradient(cv2.GaussianBlur(cover, (0, 0), 1.2)))
        self.colours += cover[..., None] * (np.asarray(colour, np.float32) * light[..., None] - self.colours)

    def bar(self, start: ArrayLike, end: ArrayLike, width: float, colour: ArrayLike, shadow_px: float = 0) -> Floats:
        """Returns its corners."""
        ends = np.array([start, end], dtype=float)
        across = (ends[1] - ends[0])[::-1] * (1, -1) * width / 2 / np.hypot(*(ends[1] - ends[0]))
        self.fill(corners := np.concatenate([ends + across, ends[::-1] - across]), colour, shadow_px)
        return corners

    def round(self, centre: ArrayLike, radius: float, colour: ArrayLike, sides: int = 16, ragged: float = 0) -> Floats:
        """Returns its corners."""
        bearings = np.linspace(0, 2 * np.pi, sides, endpoint=False) + self.rng.random()
        reach = radius * (1 + self.rng.uniform(-ragged, ragged, (sides, 1)))
        self.fill(corners := np.asarray(centre) + reach * np.column_stack([np.cos(bearings), np.sin(bearings)]), colour)
        return corners

    def label(self, name: str, *parts: Floats) -> None:
        points = np.concatenate(parts).clip(0, (WIDTH, HEIGHT))
        self.shapes.append(Shape(name, (*points.min(axis=0), *points.max(axis=0))))

    def photograph(self) -> tuple[Pixels, Objects]:
        lamp = 1.25 / (1 + 2 * squared_distances((HEIGHT, WIDTH), tuple(self.rng.uniform(0.2, 0.8, 2))))
        light = lamp * np.exp(0.07 * self.texture(20))
        pixels = 255 * self.colours * light[..., None] + self.rng.normal(0, 2.5, (HEIGHT, WIDTH, 1))
        return np.asarray(pixels.clip(0, 255), dtype=np.uint8), Objects.of(self.shapes)

    def _cover(self, corners: Floats) -> np.ndarray:
        cover = np.zeros((HEIGHT, WIDTH), np.uint8)
        cv2.fillPoly(cover, [np.rint((corners - 0.5) * 16).astype(np.int32)], 255, cv2.LINE_AA, shift=4)
        return cover.astype(np.float32) / 255
