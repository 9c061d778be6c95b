"""How well a run's outlines give the sizes that the labels give."""

from collections import Counter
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


def size_errors(samples: Sequence[Sample], confident: Sequence[Objects], classes: Sequence[str]) -> list[SizeError]:
    """For each class with enough whole outlines, and predictions of it."""
    frames = np.reshape([(sample.width, sample.height) for sample in samples], (-1, 2))
    labelled = _WholeOutlines([(sample.objects or NO_OBJECTS).targets for sample in samples], frames)
    predicted = _WholeOutlines(confident, frames)
    errors = []
    for name in classes:
        if labelled.counts[name] >= _MIN_OBJECTS and predicted.counts[name]:
            errors.append(_size_error(name, labelled.by_image(name), predicted.by_image(name)))
    return errors


def _size_error(name: str, labelled: list[Floats], predicted: list[Floats]) -> SizeError:
    true_px, predicted_px = _passed(np.concatenate(labelled)), _passed(np.concatenate(predicted))
    each_image = [
        abs(_passed(predictions) / _passed(labels) - 1) if len(predictions) else np.ones(2)
        for labels, predictions in zip(labelled, predicted, strict=True)
        if len(labels) >= _MIN_IN_AN_IMAGE
    ]
    median = _pair(np.median(each_image, axis=0)) if each_image else None
    return SizeError(name, _pair(true_px), _pair(predicted_px / true_px - 1), median)


class _WholeOutlines:
    def __init__(self, per_image: Sequence[Objects], frames: Floats) -> None:
        objects, self.count = Objects.joined(per_image), len(per_image)
        images = owners_of(per_image)
        shapes = Shapes.of(objects, frames[images])
        whole = ~shapes.is_cut & np.array(list(map(bool, objects.outlines)), dtype=bool) & (shapes.widths_px > 0)
        self.labels, self.images = np.array(objects.labels, dtype=str)[whole], images[whole]
        self.counts = Counter(self.labels.tolist())
        self.rows = np.column_stack([shapes.widths_px, shapes.weights * shapes.areas_px2])[whole]

    def by_image(self, label: str) -> list[Floats]:
        """(objects, 2): size and weight."""
        chosen = self.labels == label
        return np.split(self.rows[chosen], np.searchsorted(self.images[chosen], np.arange(1, self.count)))


def _passed(rows: Floats) -> Floats:
    return sizes_passed(rows[:, 0], rows[:, 1], _SHARES)


def _pair(values: Floats) -> tuple[float, float]:
    return float(values[0]), float(values[1])
