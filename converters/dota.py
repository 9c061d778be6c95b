"""DOTA's txt rows: four corners in pixels, the class name, and 1 for a difficult object. Its sets lie as YOLO's do."""

import re

import numpy as np

from mdata.converters.intake import Labels
from mdata.converters.reading import LabelError, class_name
from mdata.converters.repair import Place
from mdata.core.objects import IGNORE_LABEL, Shape

_HEADER = r"imagesource:|gsd:|acquisition date"
_CORNERS = r"((?:[-+]?[\d.,]+(?:[eE][-+]?\d+)?[ \t]+){8})"
_ROW = re.compile(_CORNERS + r"(.+?)(?:[ \t]+([012]))?")
SIGNATURE = re.compile(rf"\s*(?:{_HEADER}|{_CORNERS}(?!(?i:nan|inf)\b)[^\W\d])")


def read_rows(text: str) -> Labels:
    labels = Labels()
    for line, row in enumerate(map(str.strip, text.splitlines()), 1):
        if not row or re.match(_HEADER, row):
            continue
        try:
            if not (match := _ROW.fullmatch(row)):
                raise ValueError(row)
            corners = np.array(match[1].replace(",", ".").split(), dtype=float).reshape(4, 2)
        except ValueError as error:
            raise LabelError(f"expected `x1 y1 ... x4 y4 class difficult`, found {row[:60]!r}", line) from error
        label = class_name(match[2])
        is_difficult = match[3] in ("1", "2")  # 2 is an object that the edge of a tile has cut
        labels.add(Shape(label, outline=(corners,), ignore=is_difficult or label == IGNORE_LABEL), Place(line))
    return labels
