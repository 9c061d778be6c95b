"""A score, object by object, in the terms of FiftyOne's evaluations."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mdata.core.objects import NO_OBJECTS, Floats, Objects
from mdata.scoring.outcomes import HIT, IGNORED, UNSURE
from mdata.scoring.precision import precision_curves
from mdata.scoring.scores import Scorer

Match = tuple[str | None, str | None, float | None, float | None, str | None, str | None]


@dataclass(frozen=True)
class ObjectResults:
    scorer: Scorer
    key: str  # the attributes' name, or the start of it
    field: str  # of the predictions

    @cached_property
    def _truth(self) -> Objects:
        return Objects.joined([sample.objects or NO_OBJECTS for sample in self.scorer.samples])

    @cached_property
    def _predictions(self) -> list[Objects]:
        pairs = zip(self.scorer.samples, self.scorer.predictions, strict=True)
        return [predicted.with_ids(self.field + sample.id) for sample, predicted in pairs]

    @cached_property
    def _pairs(self) -> dict[int, tuple[int, float]]:
        """For each prediction that the confusion matrix pairs with an object: that object, and their IoU."""
        overlaps, outcomes = self.scorer.main.overlaps, self.scorer.outcomes
        is_paired = np.isin(overlaps.predictions, outcomes.paired())
        is_paired &= outcomes.about[overlaps.predictions] == overlaps.objects
        columns = (column[is_paired].tolist() for column in (overlaps.predictions, overlaps.objects, overlaps.amounts))
        return {prediction: (row, iou) for prediction, row, iou in zip(*columns, strict=True)}

    def predictions(self) -> dict[str, Objects]:
        """By sample id, each with its `outcome`."""
        attributes_of = []
        for prediction, outcome in enumerate(self.scorer.outcomes.predicted.tolist()):
            status = "tp" if outcome == HIT else "" if outcome in (IGNORED, UNSURE) else "fp"
            row, iou = self._pairs.get(prediction, (None, 0.0))
            attributes_of.append(
                {"outcome": outcome, **self._attributes(status, "" if row is None else self._truth.ids[row], iou)}
            )
        rest = iter(attributes_of)
        return {
            sample.id: replace(predicted, attributes=tuple(next(rest) for _ in predicted.labels))
            for sample, predicted in zip(self.scorer.samples, self._predictions, strict=True)
        }

    def truth(self) -> dict[str, dict[str, dict[str, Any]]]:
        """By sample id and object id, the attributes of each object that was to be found."""
        outcomes, ids = self.scorer.outcomes, Objects.joined(self._predictions).ids
        partners = {row: (ids[prediction], iou) for prediction, (row, iou) in self._pairs.items()}
        attributes_of: dict[str, dict[str, dict[str, Any]]] = {}
        for row in np.flatnonzero(self.scorer.main.counted).tolist():
            attributes = self._attributes("fn" if outcomes.unfound[row] else "tp", *partners.get(row, ("", 0.0)))
            sample = self.scorer.samples[self.scorer.main.overlaps.truth.images[row]]
            attributes |= {f"{self.key}_missed": bool(outcomes.missed[row])}
            attributes_of.setdefault(sample.id, {})[self._truth.ids[row]] = attributes
        return attributes_of

    def counts(self) -> dict[str, dict[str, int]]:
        """By field and sample id."""
        overlaps, outcomes = self.scorer.main.overlaps, self.scorer.outcomes
        images = {
            "tp": overlaps.predicted.images[outcomes.predicted == HIT],
            "fp": overlaps.predicted.images[~np.isin(outcomes.predicted, (HIT, IGNORED, UNSURE))],
            "fn": overlaps.truth.images[outcomes.unfound],
        }
        ids = [sample.id for sample in self.scorer.samples]
        return {
            f"{self.key}_{name}": dict(zip(ids, np.bincount(numbers, minlength=len(ids)).tolist(), strict=True))
            for name, numbers in images.items()
        }

    def matches(self) -> list[Match]:
        """The entries of the confusion matrix: true and predicted class, IoU, confidence, and the two ids."""
        predicted, truth, outcomes = Objects.joined(self._predictions), self._truth, self.scorer.outcomes
        matches: list[Match] = []
        for prediction in np.flatnonzero(~np.isin(outcomes.predicted, (IGNORED, UNSURE))).tolist():
            row, iou = self._pairs.get(prediction, (None, None))
            label, id_ = (None, None) if row is None else (truth.labels[row], truth.ids[row])
            confidence = float(predicted.scores[prediction])
            matches.append((label, predicted.labels[prediction], iou, confidence, id_, predicted.ids[prediction]))
        alone = set(np.flatnonzero(outcomes.unfound).tolist()) - {row for row, _ in self._pairs.values()}
        return matches + [(truth.labels[row], None, None, None, truth.ids[row], None) for row in sorted(alone)]

    def precision(self) -> Floats:
        """(IoU thresholds, classes, recalls); -1 for a class with nothing to find."""
        main, classes = self.scorer.main, range(len(self.scorer.classes))
        curves = np.stack([precision_curves(main, number) for number in classes], axis=1)
        return np.where(np.isin(classes, main.overlaps.truth.classes[main.counted])[:, None], curves, -1)

    def _attributes(self, status: str, partner_id: str, iou: float) -> dict[str, Any]:
        return {self.key: status, f"{self.key}_id": partner_id, f"{self.key}_iou": iou}
