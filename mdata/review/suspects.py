"""Labels that held-out predictions disagree with, ranked by how seldom the model is wrong in that way."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np

from mdata.core.geometry import areas_px2, box_ious
from mdata.core.ids import stable_id
from mdata.core.objects import NO_OBJECTS, Floats, Objects
from mdata.scoring.scores import Scorer

MISSING, WRONG_CLASS, LOOSE, SPURIOUS, MERGED, SPLIT = KINDS = (
    "missing",
    "wrong class",
    "loose",
    "spurious",
    "two as one",
    "one as two",
)

_LEAST_SUSPICION = 0.1
_SAME = 0.5  # IoU from which two shapes are one object
_SNUG = 0.7  # and from which an outline is not worth redrawing
_BESIDE = 0.2  # and below which a like shape may as well be a neighbour
_SAME_SIDES = 0.6  # the sum of the logs of the ratios of two boxes' widths and heights, at which they are hardly alike
_MOVED_TRUST_POWER = 0.25
_INSIDE, _FILLED = 0.75, 0.6  # each part lies this much within the whole, and together they fill this much of it


@dataclass(frozen=True)
class Suspect:
    """Accepting it takes `removed` from the image's labels and adds `added`."""

    sample_id: str
    kind: str
    suspicion: float  # 0 to 1; a rank, and no probability
    removed: Objects
    added: Objects

    @property
    def box_xyxy(self) -> Floats:
        boxes = np.concatenate([self.removed.boxes_xyxy, self.added.boxes_xyxy])
        return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])

    @property
    def id(self) -> str:
        return stable_id(self.sample_id, self.kind, self.removed.ids, self.added.digest())

    @property
    def caption(self) -> str:
        if self.kind == WRONG_CLASS:
            return f"{self.removed.labels[0]} should be {self.added.labels[0]}"
        return f"{(self.removed or self.added).labels[0]}: {self.kind}"


def find_suspects(scorer: Scorer) -> list[Suspect]:
    """The most suspect first. No label or prediction is part of two."""
    evidence, suspects = _Evidence(scorer), []
    used_labels, used_predictions = set[int](), set[int]()
    for suspicion, kind, labels, predictions in sorted(evidence.candidates(), key=itemgetter(0), reverse=True):
        if (
            suspicion >= _LEAST_SUSPICION
            and used_labels.isdisjoint(labels)
            and used_predictions.isdisjoint(predictions)
        ):
            used_labels.update(labels)
            used_predictions.update(predictions, *map(evidence.twins, predictions))
            suspects.append(evidence.suspect(kind, suspicion, labels, predictions))
    return suspects


_Candidate = tuple[float, str, Sequence[int], Sequence[int]]  # suspicion, kind, rows of labels, rows of predictions


class _Evidence:
    def __init__(self, scorer: Scorer) -> None:
        self.scorer, self.pairs = scorer, scorer.main.overlaps
        pairs, self.truth = self.pairs, [sample.objects or NO_OBJECTS for sample in scorer.samples]
        self.label_starts, self.prediction_starts = (
            np.cumsum([0, *map(len, side)]) for side in (self.truth, scorer.predictions)
        )
        self.trust = _trust(scorer)
        self.areas = [areas_px2(Objects.joined(side)) for side in (self.truth, scorer.predictions)]
        boxes = pairs.truth.boxes_xyxy, pairs.predicted.boxes_xyxy
        self.log_sides = [np.log((corners[:, 2:] - corners[:, :2]).clip(min=1)) for corners in boxes]
        self.about_label, self.about_prediction = defaultdict(list), defaultdict(list)
        for prediction, label, iou in zip(
            pairs.predictions.tolist(), pairs.objects.tolist(), pairs.amounts.tolist(), strict=True
        ):
            self.about_label[label].append((prediction, iou))
            self.about_prediction[prediction].append((label, iou))
        self.best_iou = np.zeros(len(self.trust))  # of each prediction, with any label or ignore region
        np.maximum.at(self.best_iou, pairs.predictions, pairs.amounts)
        # How much the model agrees with each label, just as it is drawn.
        self.support, fit = np.zeros(len(pairs.is_target)), np.clip((pairs.amounts - 0.4) / (_SNUG - 0.4), 0, 1)
        np.maximum.at(self.support, pairs.objects, self.trust[pairs.predictions] * fit * pairs.same_class)

    def candidates(self) -> Iterator[_Candidate]:
        pairs = self.pairs
        seen = np.zeros(len(self.support))
        np.maximum.at(seen, pairs.objects, pairs.predicted.scores[pairs.predictions])
        unseen = pairs.is_target & (seen == 0)
        for label in np.flatnonzero(pairs.is_target).tolist():
            yield from self._about(label)
        for number in np.unique(pairs.truth.classes[unseen]).tolist():
            of_class = pairs.is_target & (pairs.truth.classes == number)
            rarity = 1 - (unseen[of_class].sum() + 1) / (of_class.sum() + 2)
            yield from (
                (0.5 * rarity**10, SPURIOUS, [label], []) for label in np.flatnonzero(unseen & of_class).tolist()
            )
        for prediction in np.flatnonzero((self.best_iou < _SNUG) & (self.trust > _LEAST_SUSPICION)).tolist():
            touched = self.about_prediction[prediction]
            if self.best_iou[prediction] < 0.3:
                yield self.trust[prediction] * (1 - 2 * self.best_iou[prediction]), MISSING, [], [prediction]
            alike = [
                (label, iou) for label, iou in touched if self._same_class(label, prediction) and pairs.is_target[label]
            ]
            if parts := _parts(self.areas[1][prediction], alike, self.areas[0]):
                yield self.trust[prediction] * (1 - self.support[parts].max()) ** 2, SPLIT, parts, [prediction]

    def _about(self, label: int) -> Iterator[_Candidate]:
        doubt, alike = 1 - self.support[label], []
        for prediction, iou in self.about_label[label]:
            if iou < self.best_iou[prediction]:  # it is about another label
                continue
            if not self._same_class(label, prediction):
                if iou >= _SAME:
                    yield self.trust[prediction] * doubt**2, WRONG_CLASS, [label], [prediction]
            elif iou < _SNUG:
                alike.append((prediction, iou))
                yield self._looseness(label, prediction, iou) * doubt, LOOSE, [label], [prediction]
        sure = sorted((pair for pair in alike if self.trust[pair[0]] > 0.3), key=lambda pair: -self.trust[pair[0]])
        if parts := _parts(self.areas[0][label], sure, self.areas[1]):
            yield self.trust[parts].mean() * doubt**2, MERGED, [label], parts

    def _looseness(self, label: int, prediction: int, iou: float) -> float:
        """Even a weak prediction seldom has a label's very width and height by chance, and yet lies beside it."""
        ratio = self.areas[0][label] / max(self.areas[1][prediction], 1e-9)
        redrawn = self.trust[prediction] * min(ratio, 1 / max(ratio, 1e-9)) ** 0.5
        if self.trust[prediction] < _LEAST_SUSPICION:
            return float(redrawn)
        stretch = abs(self.log_sides[0][label] - self.log_sides[1][prediction]).sum()
        moved = self.trust[prediction] ** _MOVED_TRUST_POWER * math.exp(-((stretch / _SAME_SIDES) ** 2))
        return float(max(redrawn, moved * min(1, iou / _BESIDE)))

    def _same_class(self, label: int, prediction: int) -> bool:
        return bool(self.pairs.truth.classes[label] == self.pairs.predicted.classes[prediction])

    def twins(self, prediction: int) -> list[int]:
        """The predictions of the same object under other classes."""
        image, boxes = self.pairs.predicted.images[prediction], self.pairs.predicted.boxes_xyxy
        start, end = self.prediction_starts[image : image + 2]
        return (start + np.flatnonzero(box_ious(boxes[prediction, None], boxes[start:end])[0] > _SAME)).tolist()

    def suspect(self, kind: str, suspicion: float, labels: Sequence[int], predictions: Sequence[int]) -> Suspect:
        image = self.pairs.truth.images[labels[0]] if labels else self.pairs.predicted.images[predictions[0]]
        removed = self.truth[image][np.array(labels, dtype=int) - self.label_starts[image]]
        added = self.scorer.predictions[image][np.array(predictions, dtype=int) - self.prediction_starts[image]]
        if kind == WRONG_CLASS:
            added = replace(removed, labels=added.labels)
        elif kind == LOOSE and removed.outlines[0] and not added.outlines[0]:  # a box must not replace an outline
            old, new = (objects.boxes_xyxy.reshape(2, 2) for objects in (removed, added))
            stretch = (new[1] - new[0]) / (old[1] - old[0])
            added = replace(
                added, outlines=(tuple((ring - old[0]) * stretch + new[0] for ring in removed.outlines[0]),)
            )
        return Suspect(self.scorer.samples[image].id, kind, float(suspicion), removed, added)


def _trust(scorer: Scorer) -> Floats:
    """For each prediction: how often those of its class that are about as sure hit a label."""
    from scipy.optimize import isotonic_regression  # slow to import, and deciding on suspects needs none of it

    predicted, hit = scorer.main.overlaps.predicted, scorer.main.hit[0] >= 0
    trust = np.zeros(len(hit))
    for number in np.unique(predicted.classes).tolist():
        rows = np.flatnonzero(predicted.classes == number)
        rows = rows[np.argsort(-predicted.scores[rows])]
        surer = (hit[rows].cumsum() + 1) / (np.arange(len(rows)) + 3)  # which keeps a few lucky ones from reaching 1
        alike = isotonic_regression(hit[rows].astype(float), increasing=False).x
        trust[rows] = np.minimum(alike, np.maximum.accumulate(surer[::-1])[::-1]) * predicted.scores[rows] ** 0.25
    return trust


def _parts(whole_area: float, touching: Sequence[tuple[int, float]], areas: Floats) -> list[int]:
    """Those of `touching` (row, IoU) that lie within the whole, if there are several and they fill it."""
    parts, filled = [], 0.0
    for row, iou in touching:
        shared = iou * (whole_area + areas[row]) / (1 + iou)
        if shared > _INSIDE * areas[row] and filled + shared < 1.1 * whole_area:
            parts.append(row)
            filled += shared
    return parts if len(parts) > 1 and filled > _FILLED * whole_area else []
