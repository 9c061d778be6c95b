"""Line charts, as coordinates for the report's SVG. The browser sets the text, so any script shows."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mdata.pages.language import tr

WIDTH, HEIGHT = 400, 220  # of the plotting area
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#999933", "#882255", "#555555")

Points = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Line:
    name: str
    colour: str
    dashed: bool
    points: list[tuple[float, float]]


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: list[Line]
    joined: bool
    dots: bool
    note: str
    width: int = WIDTH
    height: int = HEIGHT


def chart(
    title: str,
    x_label: str,
    series: Mapping[str, Points],
    *,
    joined: bool = True,
    dots: bool = False,
    x_names: Sequence[str] = (),
    dashed: Collection[str] = (),
) -> Chart:
    """Both axes start at 0 and reach at least 1. With `x_names`, x is their position.

    There are as many lines as colours at most, so give the `series` that matter most first.
    """
    too_many = len(series) > len(COLOURS)
    note = tr("The chart shows {shown} of {count:,}.", shown=len(COLOURS), count=len(series)) if too_many else ""
    series = dict(list(series.items())[: len(COLOURS)])
    highest = np.max([(1, 1), *(point for points in series.values() for point in points)], axis=0)
    x_ticks, y_ticks = _ticks(highest[0]), _ticks(highest[1])
    left, right = (-0.5, len(x_names) - 0.5) if x_names else (0, x_ticks[-1])

    def across(x: float) -> float:
        return round((x - left) / (right - left) * WIDTH, 1)

    def down(y: float) -> float:
        return round((1 - y / y_ticks[-1]) * HEIGHT, 1)

    named = [(float(x), name) for x, name in enumerate(x_names)][:: len(x_names) // 20 + 1]
    lines = [
        Line(name, colour, name in dashed, [(across(x), down(y)) for x, y in points])
        for colour, (name, points) in zip(COLOURS, series.items(), strict=False)
    ]
    return Chart(
        title=title,
        x_label=x_label,
        x_ticks=[(across(x), text) for x, text in named or [(x, f"{x:g}") for x in x_ticks]],
        y_ticks=[(down(y), f"{y:g}") for y in y_ticks],
        lines=lines,
        joined=joined,
        dots=dots,
        note=note,
    )


def _ticks(highest: float) -> list[float]:
    power = 10 ** math.floor(math.log10(highest / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 5 >= highest * 0.999)
    return [round(step * n, 6) for n in range(math.ceil(highest / step - 1e-9) + 1)]
