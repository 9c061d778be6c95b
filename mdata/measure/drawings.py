"""Photos with their markers, and each rock's outline and size."""

import base64
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from mdata.core.drawing import drawn
from mdata.core.files import write_atomically
from mdata.core.images import ImageError, encode_image, load_image
from mdata.core.objects import Objects
from mdata.measure.rocks import Survey
from mdata.measure.shapes import Shapes

_WHOLE, _CUT, _OVERSIZE, _MARKER = "#00e5ff", "#ffffff", "#ff4081", "#ffea00"
_SIDE_PX = 1280
_ROOM_PX = 34  # a rock that is drawn narrower than this has no room for its size


class Caption(NamedTuple):
    text: str
    x_percent: float
    y_percent: float
    room: float  # the width of what it lies on, as a share of the photo's


class Drawing(NamedTuple):
    """For a page, which sets the captions itself so that they stay legible at any width."""

    name: str
    aspect: float  # width over height
    jpeg_base64: str
    captions: list[Caption]


def draw_photo(folder: Path, survey: Survey, number: int) -> Drawing | ImageError:
    """Also writes it to `folder`, with the captions in the picture."""
    photo, rows = survey.photos[number], survey.rows_of[number]
    try:
        pixels = load_image(photo.path, _SIDE_PX)
    except ImageError as error:  # the figures come from the labels, and need no pixels
        return error
    zoom = _SIDE_PX // 2 // max(pixels.shape) + 1
    pixels = np.asarray(cv2.resize(pixels, None, fx=zoom, fy=zoom), dtype=np.uint8)
    scale = pixels.shape[1] / photo.width
    markers = survey.marker_objects[survey.marker_rows_of[number]]
    shown = Objects.joined([survey.rocks[rows], markers])
    colours = np.where(survey.is_oversize[rows], _OVERSIZE, np.where(survey.is_cut[rows], _CUT, _WHOLE)).tolist()
    colours += [_MARKER] * len(markers)
    texts = [
        f"{'>' * is_cut}{size_mm:.{int(size_mm < 10)}f}" if np.isfinite(size_mm) else ""
        for size_mm, is_cut in zip(survey.sizes_mm[rows].tolist(), survey.is_cut[rows].tolist(), strict=True)
    ]
    texts += [f"{side:.0f} px" for side in Shapes.of(markers, (photo.width, photo.height)).lengths_px]
    rooms = np.ptp(shown.boxes_xyxy[:, ::2], axis=1) / photo.width
    rooms[len(rows) :] = 1  # a marker always has its caption
    roomy = [text if room * pixels.shape[1] > _ROOM_PX else "" for text, room in zip(texts, rooms, strict=True)]
    file = folder / f"{number + 1}-{photo.file_name.rpartition('.')[0]}.jpg"
    write_atomically(file, encode_image(drawn(pixels, shown, scale, colours, roomy), ".jpg"))
    centres = (50 * (shown.boxes_xyxy[:, :2] + shown.boxes_xyxy[:, 2:]) / (photo.width, photo.height)).round(1)
    captions = [Caption(text, x, y, room) for text, (x, y), room in zip(texts, centres.tolist(), rooms, strict=True)]
    bare = encode_image(drawn(pixels, shown, scale, colours, [""] * len(shown)), ".jpg")
    return Drawing(photo.name, photo.width / photo.height, base64.b64encode(bare).decode(), captions)
