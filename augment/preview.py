"""A contact sheet: effects down, severities across, labels drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mdata.augment.catalog import EFFECTS, GEOMETRY
from mdata.augment.copies import Planner, plan_copy, render, render_from
from mdata.augment.pasting import Cutout
from mdata.augment.recipe import Recipe
from mdata.core.dataset import Dataset
from mdata.core.drawing import GREY, class_colour, drawn
from mdata.core.geometry import moved
from mdata.core.images import Pixels, load_image, scaled
from mdata.core.objects import NO_OBJECTS, Floats
from mdata.core.parallel import map_threads
from mdata.core.sample import Sample, checked_pixels

SEVERITIES = (0.0, 0.25, 0.5, 0.75, 1.0)
PASTES_SHOWN = (3, len(SEVERITIES) - 1)  # objects, and copies of each

_CELL_PX = 360
_WORKED_PX = 4 * _CELL_PX  # effects scale with the picture, so a cell would show no more of a larger one
_CAPTION_PX = 22
_CLOSE_UP_PX = 90  # the least that a close-up shows
_ROWS = 4


def contact_sheet(samples: Sequence[Sample], classes: Sequence[str], recipe: Recipe, seed: int) -> Pixels:
    """A row for each effect of the recipe (or for all, if it is empty), and one of copies as the recipe makes them."""
    names = list(recipe) or [name for name in (*EFFECTS, *GEOMETRY) if name not in ("dust", "flip")]
    shown = [samples[row * len(samples) // (len(names) + 1)] for row in range(len(names) + 1)]
    plans = [(sample, _by_severity(sample, name, seed)) for name, sample in zip(names, shown, strict=False)]
    if recipe:
        copies = {f"copy {n + 1}": plan_copy(shown[-1], recipe, seed, n, Path()) for n in range(len(SEVERITIES))}
        plans.append((shown[-1], copies))
    return _sheet(list(map_threads(lambda source_and_copies: _row(*source_and_copies, classes), plans)))


def sheet_of_copies(samples: Sequence[Sample], classes: Sequence[str], plan: Planner) -> Pixels:
    """A row of copies for each of a few images, made at full size, as a pipeline may count in pixels."""

    def row(source: Sample) -> list[Image.Image]:
        pixels = checked_pixels(source)
        copies = (plan(source, index) for index in range(len(SEVERITIES)))
        return [_cell(*render(copy, source, pixels), classes, f"copy {n}") for n, copy in enumerate(copies, 1)]

    return _sheet(list(map_threads(row, samples[:: max(1, len(samples) // _ROWS)][:_ROWS])))


def sheet_of_pastes(examples: Sequence[tuple[Cutout, Sequence[Sample]]], dataset: Dataset) -> Pixels:
    """For each object, a row of its own photo and its copies. Below that, the same from close by with no labels."""

    def rows(cutout: Cutout, copies: Sequence[Sample]) -> list[list[Image.Image]]:
        classes, donor = list(dataset.classes), cutout.donor
        pixels = checked_pixels(donor)
        whole, close = [_cell(donor, pixels, classes, "original")], [_close_up(pixels, cutout.shape.box_xyxy)]
        for number, copy in enumerate(copies, 1):
            made, pixels = render_from(copy, *dataset.sources_of(copy))
            whole.append(_cell(made, pixels, classes, f"copy {number}"))
            close.append(
                _close_up(pixels, made.objects.boxes_xyxy[-1] if made.objects else (0, 0, made.width, made.height))
            )
        return [whole, close]

    return _sheet([row for pair in map_threads(lambda example: rows(*example), examples) for row in pair])


def _close_up(pixels: Pixels, box_xyxy: Sequence[float] | Floats) -> Image.Image:
    x0, y0, x1, y1 = box_xyxy
    reach = max(x1 - x0, y1 - y0, _CLOSE_UP_PX / 2)
    left, top = max(0, int((x0 + x1) / 2 - reach)), max(0, int((y0 + y1) / 2 - reach))
    return Image.fromarray(scaled(pixels[top : top + int(2 * reach), left : left + int(2 * reach)], _CELL_PX))


def _sheet(rows: Sequence[Sequence[Image.Image]]) -> Pixels:
    heights = [max(cell.height for cell in row) for row in rows]
    sheet = Image.new("RGB", (len(SEVERITIES) * (_CELL_PX + 4), sum(heights)), "white")
    for top, row in zip(np.cumsum([0, *heights]).tolist(), rows, strict=False):
        for column, cell in enumerate(row):
            sheet.paste(cell, (column * (_CELL_PX + 4) + 2, top))
    return np.array(sheet)


def _by_severity(sample: Sample, name: str, seed: int) -> dict[str, Sample]:
    """By caption. One seed for them all, so that only the severity changes."""
    copies = {}
    for severity in SEVERITIES:
        copy = plan_copy(sample, {name: (severity, severity)}, seed, 0, Path())
        assert copy.lineage is not None
        lineage = replace(copy.lineage, parameters={**copy.lineage.parameters, "seed": abs(seed)})
        copies[f"{name} {severity:g}"] = replace(copy, lineage=lineage)
    return copies


def _row(source: Sample, copies: Mapping[str, Sample], classes: Sequence[str]) -> list[Image.Image]:
    pixels = load_image(source.path, _WORKED_PX)
    height, width, _ = pixels.shape
    objects = source.objects and moved(source.objects, (width / source.width, height / source.height), (0, 0))
    source = replace(source, width=width, height=height, objects=objects)
    return [_cell(*render(copy, source, pixels), classes, caption) for caption, copy in copies.items()]


def _cell(labelled: Sample, degraded: Pixels, classes: Sequence[str], caption: str) -> Image.Image:
    scale = _CELL_PX / max(degraded.shape[:2])
    size = max(1, round(degraded.shape[1] * scale)), max(1, round(len(degraded) * scale))
    cell = Image.new("RGB", (_CELL_PX, size[1] + _CAPTION_PX), "white")
    objects = labelled.objects or NO_OBJECTS
    colours = [GREY if shape.ignore else class_colour(classes, shape.label) for shape in objects]
    small = np.asarray(Image.fromarray(degraded).resize(size, Image.Resampling.HAMMING))
    cell.paste(Image.fromarray(drawn(small, objects, scale, colours, [""] * len(objects))), (0, _CAPTION_PX))
    ImageDraw.Draw(cell).text((2, 3), caption, fill="black", font=ImageFont.load_default(15))
    return cell
