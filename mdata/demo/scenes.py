"""Synthetic scenes for the four jobs that are labelled with boxes."""

import numpy as np

from mdata.core.images import Pixels
from mdata.core.objects import Floats, Objects
from mdata.demo.canvas import HEIGHT, WIDTH, Canvas

MM_PER_PIXEL = 10  # of the backfill scenes

_STEEL, _RUST, _COAL, _GANGUE = (0.62, 0.64, 0.68), (0.6, 0.38, 0.24), (0.13, 0.13, 0.14), (0.42, 0.39, 0.35)


def foreign_objects(rng: np.random.Generator) -> tuple[Pixels, Objects]:
    """Coal on a belt, with anchor rods, angle irons and nuts in it."""
    canvas = Canvas(rng, (0.24, 0.24, 0.25), 0.15)
    _scatter(canvas, 45, _COAL, (0, HEIGHT))
    for place in _places(rng, int(rng.integers(1, 4))):
        kind, along = rng.choice(["anchor rod", "angle iron", "nut"]), _heading(rng)
        if kind == "nut":
            canvas.label("nut", canvas.round(place, radius := rng.uniform(7, 10), _STEEL, sides=6))
            canvas.round(place, 0.45 * radius, _COAL)
        elif kind == "anchor rod":
            reach = rng.uniform(30, 45) * along
            canvas.label("anchor rod", canvas.bar(place - reach, place + reach, 4.5, _STEEL, 2))
        else:
            reach = rng.uniform(18, 28) * along
            canvas.label("angle iron", canvas.bar(place - reach, place + reach, 15, _RUST, 2))
            aside = 3 * along[::-1] * (1, -1)
            canvas.bar(place - reach + aside, place + reach + aside, 6, (0.4, 0.25, 0.16))  # the upright leg
    return canvas.photograph()


def belt_defects(rng: np.random.Generator) -> tuple[Pixels, Objects]:
    """A worn belt. Half the pictures are sound; in the others, yellow aramid shows through small holes."""
    canvas = Canvas(rng, (0.3, 0.3, 0.31), 0.16)
    for x, y, length, shade in rng.uniform((0, 0, 30, 0.2), (WIDTH, HEIGHT, 160, 0.42), (14, 4)):
        canvas.bar((x, y), (x + rng.normal(0, 3), y + length), 1.5, (shade,) * 3)
    for place in _places(rng, int(rng.choice([0, 0, 0, 1, 2, 3]))):
        canvas.label("defect", canvas.round(place, radius := rng.uniform(6, 11), _COAL, sides=9, ragged=0.35))
        for _ in range(3):
            fibre = 0.6 * radius * _heading(rng)
            canvas.bar(place - fibre, place + fibre, 1.3, (0.72, 0.63, 0.3))
    return canvas.photograph()


def backfill(rng: np.random.Generator) -> tuple[Pixels, Objects]:
    """Behind a support: the scraper conveyor hangs from the roof, and the tamper works below it."""
    canvas = Canvas(rng, (0.25, 0.24, 0.23), 0.3)
    _scatter(canvas, 35, _GANGUE, (0.7 * HEIGHT, HEIGHT))
    left, right, row = rng.uniform((20, 210, 35), (90, 300, 70))
    conveyor = canvas.bar((left, row), (right, row), 30, _STEEL, 3)
    for x in np.arange(left + 12, right - 6, rng.uniform(16, 26)):
        canvas.bar((x, row - 11), (x, row + 11), 4, (0.3, 0.31, 0.33))
    x, top = rng.uniform(left + 50, right - 20), row + 15 + rng.uniform(-4, 70)
    arm = canvas.bar((x - 65, top + 45), (x, top + 24), 14, (0.75, 0.55, 0.15), 3)
    canvas.label("conveyor", conveyor)
    canvas.label("tamper", arm, canvas.bar((x, top), (x, top + 50), 16, (0.8, 0.35, 0.12), 3))
    return canvas.photograph()


def people(rng: np.random.Generator) -> tuple[Pixels, Objects]:
    """Miners in a dim roadway, with helmets, lamps and reflective bands."""
    canvas = Canvas(rng, (0.22, 0.21, 0.2), 0.3)
    for x in rng.uniform(0, WIDTH, 4):
        canvas.bar((x, 0), (x + rng.normal(0, 8), rng.uniform(0.6, 0.8) * HEIGHT), 9, (0.34, 0.3, 0.26), 2)
    _scatter(canvas, 15, _GANGUE, (0.8 * HEIGHT, HEIGHT))
    for x, _ in _places(rng, int(rng.choice([0, 1, 1, 2, 2, 3]))):
        unit, cloth = rng.uniform(6, 13), [(0.75, 0.36, 0.1), (0.16, 0.25, 0.5)][rng.integers(2)]
        head = np.array([x, rng.uniform(0.72, 0.92) * HEIGHT - 9 * unit])
        limbs = [((0.0, 1.0), (0.0, 5.0), 2.3)]  # from, to and width, in units from the head
        for side in (-1, 1):
            limbs += [((0.6 * side, 5), (side * rng.uniform(0.5, 1.6), 9), 1)]
            limbs += [((1.2 * side, 1.3), (side * rng.uniform(1.4, 2.4), 4.6), 0.7)]
        parts = [
            canvas.bar(head + np.multiply(start, unit), head + np.multiply(end, unit), width * unit, cloth)
            for start, end, width in limbs
        ]
        canvas.bar(head + np.multiply((-1.1, 3), unit), head + np.multiply((1.1, 3), unit), 0.4 * unit, (0.85,) * 3)
        canvas.round(head + np.multiply((0, 0.3), unit), 0.7 * unit, (0.55, 0.42, 0.34))
        canvas.label("person", *parts, canvas.round(head - (0, 0.3 * unit), 0.75 * unit, (0.85, 0.72, 0.15)))
        canvas.round(head - (0, 0.3 * unit), 0.25 * unit, (1.2, 1.2, 1.1))
    return canvas.photograph()


def _scatter(canvas: Canvas, count: int, colour: tuple[float, ...], rows: tuple[float, float]) -> None:
    for x, y, radius, shade in canvas.rng.uniform((0, rows[0], 5, 0.7), (WIDTH, rows[1], 17, 1.6), (count, 4)):
        canvas.round((x, y), radius, np.multiply(colour, shade), sides=7, ragged=0.3)


def _places(rng: np.random.Generator, count: int) -> list[Floats]:
    """At most three, each in a different third of the picture."""
    thirds = rng.permutation(3)[:count]
    return [
        np.array([(third + rng.uniform(0.25, 0.75)) * WIDTH / 3, rng.uniform(0.2, 0.8) * HEIGHT]) for third in thirds
    ]


def _heading(rng: np.random.Generator) -> Floats:
    bearing = rng.uniform(0, np.pi)
    return np.array([np.cos(bearing), np.sin(bearing)])
