"""All the figures of one set of held-out predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdata.core.geometry import areas_px2
from mdata.core.objects import NO_OBJECTS, Flags, Floats, Indices, Objects
from mdata.core.sample import Sample
from mdata.scoring.matching import Matches, match
from mdata.scoring.operating import choose_threshold, thresholds_from_others
from mdata.scoring.outcomes import ImageRates, Measures, Outcomes, measures
from mdata.scoring.overlaps import Kind, Overlaps
from mdata.scoring.precision import ap_table, means
from mdata.scoring.resampling import Interval, family_numbers, interval, resampled

SIZES_PX2 = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}  # COCO's
_PARTS_OF_ONE_SPLIT = 5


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
    measures: Measures


@dataclass(frozen=True)
class OperatingPoint:
    rule: str
    threshold: float  # chosen on all the scored images, for use on new ones
    measures: Measures  # with each image judged by a threshold that was chosen without it
    errors: dict[str, int]
    confusion: list[list[int]]  # rows are the truth; the last row and column are the background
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
        outlined = (
            any(any(own.outlines) for own in side if own) for side in (predictions, [s.objects for s in samples])
        )
        self.kinds: tuple[Kind, ...] = ("box", "mask") if all(outlined) else ("box",)
        self.matches = {kind: match(Overlaps.of(samples, predictions, classes, kind)) for kind in self.kinds}

    @property
    def main(self) -> Matches:
        """By masks where there are outlines on both sides."""
        return self.matches[self.kinds[-1]]

    @cached_property
    def thresholds(self) -> Floats:
        """For each image: chosen on the other folds or, where there is only one, on other families in it."""
        parts = self.folds if self.folds.any() else family_numbers(self.samples) % _PARTS_OF_ONE_SPLIT
        return thresholds_from_others(self.main, parts, self.false_alarms_per_image)

    @cached_property
    def outcomes(self) -> Outcomes:
        return Outcomes.of(self.main, self.thresholds)

    @cached_property
    def sure(self) -> list[Objects]:
        """Each image's predictions from its threshold up."""
        return [own[own.scores >= limit] for own, limit in zip(self.predictions, self.thresholds, strict=True)]

    def overall(self, kind: Kind) -> AveragePrecision | None:
        point = _average(means(ap_table(self.matches[kind]))[0]) if kind in self.matches else None
        if point is None or (draws := resampled(self.matches[kind], self.samples)) is None:
            return point
        return AveragePrecision(point.ap, point.ap50, interval(draws[:, 0]), interval(draws[:, 1]))

    def operating_point(self) -> OperatingPoint:
        budget, confusion = self.false_alarms_per_image, self.outcomes.confusion()
        return OperatingPoint(
            "best F1" if budget is None else f"at most {budget:g} false alarms an image",
            choose_threshold(self.main, np.ones(len(self.samples), dtype=bool), budget),
            measures(confusion),
            self.outcomes.errors(),
            confusion.tolist(),
            self.outcomes.image_rates(),
        )

    def by_class(self) -> list[Row]:
        tables, confusion = {kind: ap_table(own) for kind, own in self.matches.items()}, self.outcomes.confusion()
        return [
            self._row(
                name,
                self.main.overlaps.truth.classes == number,
                {kind: table[:, [number]] for kind, table in tables.items()},
                measures(confusion, number),
            )
            for number, name in enumerate(self.classes)
        ]

    def by_images(self, groups: Mapping[str, Flags]) -> list[Row]:
        """A row for each named choice of images."""
        weights = np.reshape(list(groups.values()), (len(groups), len(self.samples))).astype(float)
        tables = {kind: ap_table(own, weights) for kind, own in self.matches.items()}
        return [
            self._row(
                name,
                images[self.main.overlaps.truth.images],
                {kind: table[[row]] for kind, table in tables.items()},
                measures(self.outcomes.confusion(images)),
                int(images.sum()),
            )
            for row, (name, images) in enumerate(groups.items())
        ]

    def by_size(self) -> list[Row]:
        sides = [sample.objects or NO_OBJECTS for sample in self.samples], self.predictions
        truth, predicted = (areas_px2(Objects.joined(side)) for side in sides)
        rows = []
        for name, (low, high) in SIZES_PX2.items():
            only = (truth >= low) & (truth <= high), (predicted >= low) & (predicted <= high)
            if (only[0] & self.main.counted).any():
                within = {kind: match(own.overlaps, only) for kind, own in self.matches.items()}
                found = measures(Outcomes.of(within[self.kinds[-1]], self.thresholds).confusion())
                rows.append(self._row(name, only[0], {kind: ap_table(own) for kind, own in within.items()}, found))
        return rows

    def as_one_row(self, name: str, thresholds: Floats) -> Row:
        """All the images, judged by thresholds that were chosen elsewhere."""
        found = measures(Outcomes.of(self.main, thresholds).confusion())
        tables = {kind: ap_table(own) for kind, own in self.matches.items()}
        return self._row(name, self.main.counted, tables, found, len(self.samples))

    def _row(
        self, name: str, objects: Flags, tables: Mapping[Kind, Floats], found: Measures, images: int | None = None
    ) -> Row:
        counted = objects & self.main.counted
        images = len(np.unique(self.main.overlaps.truth.images[counted])) if images is None else images
        scores = {kind: _average(means(table)[0]) for kind, table in tables.items()}
        return Row(name, images, int(counted.sum()), scores["box"], scores.get("mask"), found)


def _average(pair: Floats) -> AveragePrecision | None:
    return None if np.isnan(pair[0]) else AveragePrecision(*pair.tolist())
