"""The confusion matrix, kept as its entries so that thousands of classes cost no more than their objects."""

from dataclasses import dataclass

import numpy as np

from mdata.core.objects import Indices


@dataclass(frozen=True)
class Measures:
    """None where there is nothing to divide by."""

    precision: float | None
    recall: float | None
    f1: float | None
    accuracy: float | None


@dataclass(frozen=True)
class Confusion:
    """One entry for each counted prediction, and for each object without one. Class `class_count` is background."""

    truth: Indices
    predicted: Indices
    class_count: int

    def matrix(self) -> Indices:
        """Rows are the truth and columns the predictions."""
        side = self.class_count + 1
        return np.bincount(self.truth * side + self.predicted, minlength=side * side).reshape(side, side)

    def mix_ups(self) -> list[list[int]]:
        """True class, predicted class and count, wherever one class was taken for another; the commonest first."""
        pairs = np.column_stack([self.truth, self.predicted])
        wrong = (self.truth != self.predicted) & (pairs < self.class_count).all(axis=1)
        pairs, counts = np.unique(pairs[wrong], axis=0, return_counts=True)
        return np.column_stack([pairs, counts])[np.argsort(-counts, kind="stable")].tolist()

    def measures(self) -> Measures:
        """Of all classes together."""
        right, objects, predictions = self._counts().sum(axis=0).tolist()
        return self._measures(right, objects, predictions, agreed=right)

    def by_class(self) -> list[Measures]:
        """Each class against the rest of the matrix."""
        return [
            self._measures(right, objects, predictions, agreed=len(self.truth) - objects - predictions + 2 * right)
            for right, objects, predictions in self._counts().tolist()
        ]

    def _counts(self) -> Indices:
        """(classes, 3): hits, objects and predictions."""
        columns = self.truth[self.truth == self.predicted], self.truth, self.predicted
        return np.column_stack([np.bincount(column, minlength=self.class_count + 1)[:-1] for column in columns])

    def _measures(self, right: int, objects: int, predictions: int, agreed: int) -> Measures:
        return Measures(
            precision=share(right, predictions),
            recall=share(right, objects),
            f1=share(2 * right, objects + predictions),
            accuracy=share(agreed, len(self.truth)),
        )


def share(part: float | np.integer, whole: float | np.integer) -> float | None:
    return float(part / whole) if whole else None
