"""All the figures of one set of held-out predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdata.core.geometry import areas_px2
from mdata.core.intervals import Interval
from mdata.core.objects import NO_OBJECTS, Flags, Floats, Indices, Objects
from mdata.core.sample import Sample
from mdata.pages.language import tr
from mdata.scoring.confusion import Measures
from mdata.scoring.matching import Matches, match
from mdata.scoring.operating import Thresholds, choose_thresholds
from mdata.scoring.outcomes import ImageRates, Outcomes
from mdata.scoring.overlaps import Kind, Overlaps
from mdata.scoring.precision import ap_table, means
from mdata.scoring.resampling import ap_interval, family_count, family_numbers, resampled

SIZES_PX2 = {tr("small"): (0, 32**2), tr("medium"): (32**2, 96**2), tr("large"): (96**2, np.inf)}  # COCO's
_PARTS_OF_ONE_SPLIT = 5
_MAX_MATRIX_CLASSES = 500


@dataclass(frozen=True)
class AveragePrecision:
    """Means over the classes that have objects, 0 to 1."""

    ap: float  # over IoU thresholds 0.5 to 0.95
    ap50: float
    ap_interval: Interval | None = None  # 95%, by resampling families
    ap50_interval: Interval | None = None


@dataclass(frozen=True)
class Row:
    """The figures of one class, fold, size or group. The measures are at the operating point."""

    name: str
    images: int
    objects: int
    box: AveragePrecision | None
    mask: AveragePrecision | None
    overall: AveragePrecision | None  # of all its objects, each by the shape that it has
    measures: Measures


@dataclass(frozen=True)
class OperatingPoint:
    rule: str
    false_alarm_budget: float | None  # for each image; None where the rule is the best F1
    threshold: float | None  # chosen on all the scored images, for use on new ones; None where none is of any use
    judged_at: tuple[float, float] | None  # the lowest and the highest threshold that an image was judged by
    self_chosen: int  # images whose threshold could not be chosen without them
    measures: Measures
    errors: dict[str, int]
    confusion: list[list[int]] | None  # rows are the truth, and the last class is background; None past 500 classes
    mix_ups: list[tuple[str, str, int]]  # true class, predicted class and count; the commonest first
    images: ImageRates


class Scorer:
    """Scores `predictions`, one for each of `samples`. `folds` numbers the part that each was held out in."""

    def __init__(
        self,
        samples: Sequence[Sample],
        predictions: Sequence[Objects],
        classes: Sequence[str],
        folds: Indices,
        false_alarms_per_image: float | None = None,
    ) -> None:
        self.samples, self.predictions, self.classes, self.folds = samples, predictions, classes, folds
        self.false_alarms_per_image = false_alarms_per_image
        self.matches: dict[Kind, Matches] = {"box": match(Overlaps.of(samples, predictions, classes, "box"))}
        boxes = self.matches["box"].overlaps
        outlined = boxes.truth.is_outlined[boxes.is_target], boxes.predicted.is_outlined
        self.kinds: tuple[Kind, ...] = ("box",)  # those of COCO's that apply
        self.main_kind: Kind = "box"
        if all(side.any() for side in outlined):
            self.kinds = ("box", "mask")
            self.main_kind = "mask" if all(side.all() for side in outlined) else "mixed"
            for kind in {*self.kinds[1:], self.main_kind}:
                self.matches[kind] = match(Overlaps.of(samples, predictions, classes, kind))

    @property
    def main(self) -> Matches:
        """Of every object, by the shape that it has."""
        return self.matches[self.main_kind]

    @cached_property
    def _thresholds(self) -> Thresholds:
        parts = self.folds if self.folds.any() else family_numbers(self.samples) % _PARTS_OF_ONE_SPLIT
        return choose_thresholds(self.main, parts, self.false_alarms_per_image)

    @property
    def thresholds(self) -> Floats:
        """For each image: chosen on the other folds or, where there is only one, on other families in it."""
        return self._thresholds.each_image

    @property
    def has_threshold(self) -> bool:
        return self._thresholds.for_new_images is not None

    @cached_property
    def outcomes(self) -> Outcomes:
        return Outcomes.of(self.main, self.thresholds)

    @cached_property
    def confident(self) -> list[Objects]:
        """Each image's predictions from its threshold up."""
        pairs = zip(self.predictions, self.thresholds, strict=True)
        return [objects[objects.scores >= threshold] for objects, threshold in pairs]

    def overall(self, kind: Kind) -> AveragePrecision | None:
        point = _average(means(ap_table(self.matches[kind]))[0]) if kind in self.matches else None
        draws = resampled(self.matches[kind], self.samples) if point else None
        if point is None or draws is None:
            return point
        families = family_count(self.samples)
        return AveragePrecision(point.ap, point.ap50, *(ap_interval(column, families) for column in draws.T))

    def operating_point(self) -> OperatingPoint:
        budget = self.false_alarms_per_image
        confusion = self.outcomes.confusion()
        return OperatingPoint(
            rule=tr("best F1") if budget is None else tr("at most {budget:g} false alarms an image", budget=budget),
            false_alarm_budget=budget,
            threshold=self._thresholds.for_new_images,
            judged_at=(float(self.thresholds.min()), float(self.thresholds.max())) if self.has_threshold else None,
            self_chosen=self._thresholds.self_chosen,
            measures=confusion.measures(),
            errors=self.outcomes.errors(),
            confusion=confusion.matrix().tolist() if len(self.classes) <= _MAX_MATRIX_CLASSES else None,
            mix_ups=[(self.classes[true], self.classes[other], count) for true, other, count in confusion.mix_ups()],
            images=self.outcomes.image_rates(),
        )

    def by_class(self) -> list[Row]:
        truth, counted = self.main.overlaps.truth, self.main.counted
        objects = np.bincount(truth.classes[counted], minlength=len(self.classes)).tolist()
        class_and_image = np.unique(np.column_stack([truth.classes, truth.images])[counted], axis=0)
        images = np.bincount(class_and_image[:, 0], minlength=len(self.classes)).tolist()
        # As if each class were one weighting, with only itself in it.
        scores = {kind: means(ap_table(matches).swapaxes(0, 1)) for kind, matches in self.matches.items()}
        measures = self.outcomes.confusion().by_class()
        return [
            self._row(name, images[number], objects[number], _at(scores, number), measures[number])
            for number, name in enumerate(self.classes)
        ]

    def by_images(self, groups: Mapping[str, Flags]) -> list[Row]:
        """A row for each named choice of images."""
        weights = np.reshape(list(groups.values()), (len(groups), len(self.samples))).astype(float)
        scores = {kind: means(ap_table(matches, weights)) for kind, matches in self.matches.items()}
        rows = []
        for number, (name, images) in enumerate(groups.items()):
            objects = self.main.counted & images[self.main.overlaps.truth.images]
            measures = self.outcomes.confusion(images).measures()
            rows.append(self._row(name, int(images.sum()), int(objects.sum()), _at(scores, number), measures))
        return rows

    def by_size(self) -> list[Row]:
        sides = [sample.objects or NO_OBJECTS for sample in self.samples], self.predictions
        truth, predicted = (areas_px2(Objects.joined(side)) for side in sides)
        rows = []
        for name, (low, high) in SIZES_PX2.items():
            only = (truth >= low) & (truth <= high), (predicted >= low) & (predicted <= high)
            objects = only[0] & self.main.counted
            if objects.any():
                within = {kind: match(matches.overlaps, only) for kind, matches in self.matches.items()}
                images = len(np.unique(self.main.overlaps.truth.images[objects]))
                rows.append(self._row_of(name, images, within, self.thresholds))
        return rows

    def as_one_row(self, name: str, thresholds: Floats) -> Row:
        """All the images, judged by thresholds that were chosen elsewhere."""
        return self._row_of(name, len(self.samples), self.matches, thresholds)

    def _row_of(self, name: str, images: int, matches: Mapping[Kind, Matches], thresholds: Floats) -> Row:
        main = matches[self.main_kind]
        scores = {kind: means(ap_table(matches[kind]))[0] for kind in matches}
        measures = Outcomes.of(main, thresholds).confusion().measures()
        return self._row(name, images, int(main.counted.sum()), scores, measures)

    def _row(self, name: str, images: int, objects: int, scores: Mapping[Kind, Floats], measures: Measures) -> Row:
        averages = {kind: _average(pair) for kind, pair in scores.items()}
        return Row(name, images, objects, averages["box"], averages.get("mask"), averages[self.main_kind], measures)


def _at(scores: Mapping[Kind, Floats], row: int) -> dict[Kind, Floats]:
    return {kind: pairs[row] for kind, pairs in scores.items()}


def _average(pair: Floats) -> AveragePrecision | None:
    return None if np.isnan(pair[0]) else AveragePrecision(*pair.tolist())
