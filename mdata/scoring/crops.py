"""Cut-outs around the worst errors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from mdata.core.geometry import box_areas
from mdata.core.objects import NO_OBJECTS, Indices, Objects, Shape
from mdata.core.parallel import map_threads
from mdata.pages.cutouts import cut_out, svg_points
from mdata.pages.language import tr
from mdata.scoring.outcomes import FALSE_ALARMS, MISSED
from mdata.scoring.overlaps import Column
from mdata.scoring.scores import Scorer

_EACH = 6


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
    cutout = cut_out(sample, true_shapes + predicted_shapes)
    if cutout is None:
        return None
    captions = [tr("labelled {name}", name=shape.label) for shape in true_shapes]
    captions += [tr("predicted {name} {score:.2f}", name=shape.label, score=shape.score) for shape in predicted_shapes]
    return Crop(kind, captions, sample.name, *cutout, svg_points(true_shapes), svg_points(predicted_shapes))
