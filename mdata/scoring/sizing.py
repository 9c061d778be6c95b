"""How well a run's outlines give the sizes that the labels give."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdata.core.objects import NO_OBJECTS, Floats, Objects, owners_of
from mdata.core.sample import Sample
from mdata.measure.curves import sizes_passed
from mdata.measure.shapes import Shapes

_MIN_OBJECTS, _MIN_IN_AN_IMAGE = 20, 5
_SHARES = (0.5, 0.8)


@dataclass(frozen=True)
class SizeError:
    """D50 and D80 of one class by least width, weighted by area. Errors are shares of the labels' figure."""

    name: str
    labelled_px: tuple[float, float]
    error: tuple[float, float]  # of all images pooled
    image_error: tuple[float, float] | None  # the median over single images, without its sign


def size_errors(samples: Sequence[Sample], sure: Sequence[Objects], classes: Sequence[str]) -> list[SizeError]:
    """For each class with enough whole outlines, and predictions of it."""
    frames = np.reshape([(sample.width, sample.height) for sample in samples], (-1, 2))
    sides = [_Side([(sample.objects or NO_OBJECTS).targets for sample in samples], frames), _Side(sure, frames)]
    errors = []
    for name in classes:
        truth, found = (side.by_image(name) for side in sides)
        if sum(map(len, truth)) >= _MIN_OBJECTS and any(map(len, found)):
            labelled, predicted = _passed(np.concatenate(truth)), _passed(np.concatenate(found))
            pairs = [(own, other) for own, other in zip(truth, found, strict=True) if len(own) >= _MIN_IN_AN_IMAGE]
            each = [abs(_passed(other) / _passed(own) - 1) if len(other) else np.ones(2) for own, other in pairs]
            typical = _pair(np.median(each, axis=0)) if each else None
            errors.append(SizeError(name, _pair(labelled), _pair(predicted / labelled - 1), typical))
    return errors


class _Side:
    def __init__(self, per_image: Sequence[Objects], frames: Floats) -> None:
        objects, self.count = Objects.joined(per_image), len(per_image)
        images = owners_of(per_image)
        shapes = Shapes.of(objects, frames[images])
        whole = ~shapes.is_cut & np.array(list(map(bool, objects.outlines)), dtype=bool) & (shapes.widths_px > 0)
        self.labels, self.images = np.array(objects.labels, dtype=str)[whole], images[whole]
        self.rows = np.column_stack([shapes.widths_px, shapes.weights * shapes.areas_px2])[whole]

    def by_image(self, label: str) -> list[Floats]:
        """(objects, 2): size and weight."""
        own = self.labels == label
        return np.split(self.rows[own], np.searchsorted(self.images[own], np.arange(1, self.count)))


def _passed(rows: Floats) -> Floats:
    return sizes_passed(rows[:, 0], rows[:, 1], _SHARES)


def _pair(values: Floats) -> tuple[float, float]:
    return float(values[0]), float(values[1])
