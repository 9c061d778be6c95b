"""A contact sheet: effects down, severities across, labels drawn."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mdata.augment.copies import plan_copy, render
from mdata.augment.effects import EFFECTS, GEOMETRY
from mdata.augment.recipe import Recipe
from mdata.core.drawing import GREY, class_colour, drawn
from mdata.core.images import Pixels, load_image
from mdata.core.objects import NO_OBJECTS
from mdata.core.sample import Sample

SEVERITIES = (0.0, 0.25, 0.5, 0.75, 1.0)

_CELL_PX = 360
_CAPTION_PX = 22


def contact_sheet(samples: Sequence[Sample], classes: Sequence[str], recipe: Recipe, seed: int) -> Pixels:
    """A row for each effect of the recipe (or for all, if it is empty), and one of copies as the recipe makes them."""
    names = list(recipe) or [name for name in (*EFFECTS, *GEOMETRY) if name not in ("dust", "flip")]
    shown = [samples[row * len(samples) // (len(names) + 1)] for row in range(len(names) + 1)]
    rows = []
    for name, sample in zip(names, shown, strict=False):
        pixels = load_image(sample.path)
        # One seed for the row, so that only the severity changes along it.
        copies = [plan_copy(sample, {name: (severity, severity)}, seed, 0, Path()) for severity in SEVERITIES]
        rows.append(
            [
                _cell(_with_seed(copy, seed), sample, pixels, classes, f"{name} {severity:g}")
                for copy, severity in zip(copies, SEVERITIES, strict=True)
            ]
        )
    if recipe:
        pixels = load_image(shown[-1].path)
        copies = [plan_copy(shown[-1], recipe, seed, index, Path()) for index in range(len(SEVERITIES))]
        rows.append([_cell(copy, shown[-1], pixels, classes, f"copy {n}") for n, copy in enumerate(copies, 1)])
    heights = [max(cell.height for cell in row) for row in rows]
    sheet = Image.new("RGB", (len(SEVERITIES) * (_CELL_PX + 4), sum(heights)), "white")
    for top, row in zip(np.cumsum([0, *heights]).tolist(), rows, strict=False):
        for column, cell in enumerate(row):
            sheet.paste(cell, (column * (_CELL_PX + 4) + 2, top))
    return np.array(sheet)


def _with_seed(copy: Sample, seed: int) -> Sample:
    assert copy.lineage is not None
    return replace(copy, lineage=replace(copy.lineage, parameters={**copy.lineage.parameters, "seed": abs(seed)}))


def _cell(copy: Sample, source: Sample, pixels: Pixels, classes: Sequence[str], caption: str) -> Image.Image:
    labelled, spoiled = render(copy, source, pixels)
    scale = _CELL_PX / max(copy.width, copy.height)
    size = max(1, round(copy.width * scale)), max(1, round(copy.height * scale))
    cell = Image.new("RGB", (_CELL_PX, size[1] + _CAPTION_PX), "white")
    objects = labelled.objects or NO_OBJECTS
    colours = [GREY if shape.ignore else class_colour(classes, shape.label) for shape in objects]
    small = np.asarray(Image.fromarray(spoiled).resize(size, Image.Resampling.HAMMING))
    cell.paste(Image.fromarray(drawn(small, objects, scale, colours, [""] * len(objects))), (0, _CAPTION_PX))
    ImageDraw.Draw(cell).text((2, 3), caption, fill="black", font=ImageFont.load_default(15))
    return cell
