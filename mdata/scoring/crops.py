"""Cut-outs around the worst errors."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from mdata.core.geometry import box_areas, box_ring
from mdata.core.images import ImageError, encode_image, load_image
from mdata.core.objects import NO_OBJECTS, Indices, Objects, Shape
from mdata.core.parallel import map_threads
from mdata.pages.language import tr
from mdata.scoring.outcomes import FALSE_ALARMS, MISSED
from mdata.scoring.overlaps import Column
from mdata.scoring.scores import Scorer

_EACH = 6
_CROP_PX = 240


@dataclass(frozen=True)
class Crop:
    kind: str
    captions: Sequence[str]
    image_name: str
    jpeg_base64: str
    view: tuple[float, ...]  # left, top, width and height, in the image's pixels
    truth: list[str]  # SVG point lists
    predicted: list[str]


def worst_errors(scorer: Scorer) -> list[Crop]:
    """The largest missed objects and the most confident false alarms of each kind, no two from one family."""
    outcomes, overlaps = scorer.outcomes, scorer.main.overlaps
    truth, predicted = overlaps.truth, overlaps.predicted

    def worst(column: Column, rows: Indices, badness: np.ndarray) -> Iterator[int]:
        seen: set[str] = set()
        for row in rows[np.argsort(-badness[rows], kind="stable")].tolist():
            sample = scorer.samples[column.images[row]]
            if (family := sample.family or sample.id) not in seen:
                seen.add(family)
                yield row

    largest = worst(truth, np.flatnonzero(outcomes.missed), box_areas(truth.boxes_xyxy))
    errors = [(MISSED, row, -1) for row in islice(largest, _EACH)]
    for kind in FALSE_ALARMS:
        most_confident = worst(predicted, np.flatnonzero(outcomes.predicted == kind), predicted.scores)
        errors += [(kind, int(outcomes.about[row]), row) for row in islice(most_confident, _EACH)]
    return [crop for crop in map_threads(lambda error: _crop(scorer, *error), errors) if crop]


def _crop(scorer: Scorer, kind: str, object_row: int, prediction_row: int) -> Crop | None:
    truth, predicted = scorer.main.overlaps.truth, scorer.main.overlaps.predicted
    image = truth.images[object_row] if prediction_row < 0 else predicted.images[prediction_row]
    sample = scorer.samples[image]

    def shapes(objects: Objects, column: Column, row: int) -> list[Shape]:
        return list(objects[np.array([row - np.searchsorted(column.images, image)])]) if row >= 0 else []

    true_shapes = shapes(sample.objects or NO_OBJECTS, truth, object_row)
    predicted_shapes = shapes(scorer.predictions[image], predicted, prediction_row)
    corners = np.reshape([shape.box_xyxy for shape in true_shapes + predicted_shapes], (-1, 2))
    frame = np.array([sample.width, sample.height])
    size = np.minimum(max(1.7 * np.ptp(corners, axis=0).max(), 64), frame)
    origin = ((corners.min(axis=0) + corners.max(axis=0) - size) / 2).clip(0, frame - size)
    try:
        pixels = load_image(sample.path, round(frame.max() * _CROP_PX / size.max()))
    except ImageError:  # the figures stand without their picture
        return None
    scale = np.array(pixels.shape[1::-1]) / frame
    (left, top), (right, bottom) = np.floor(origin * scale).astype(int), np.ceil((origin + size) * scale).astype(int)
    cut = np.ascontiguousarray(pixels[top:bottom, left:right])
    view = np.array([left, top, cut.shape[1], cut.shape[0]]) / np.tile(scale, 2)
    captions = [tr("labelled {name}", name=shape.label) for shape in true_shapes]
    captions += [tr("predicted {name} {score:.2f}", name=shape.label, score=shape.score) for shape in predicted_shapes]
    return Crop(
        kind,
        captions,
        sample.name,
        base64.b64encode(encode_image(cut, ".jpg")).decode(),
        tuple(view.round(2).tolist()),
        _points(true_shapes),
        _points(predicted_shapes),
    )


def _points(shapes: list[Shape]) -> list[str]:
    rings = (ring for shape in shapes for ring in shape.outline or (box_ring(shape.box_xyxy),))
    return [" ".join(map(str, ring.round(1).ravel().tolist())) for ring in rings]
