"""What became of each prediction and each object at the operating point."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mdata.core.objects import Flags, Floats, Indices
from mdata.scoring.confusion import Confusion, share
from mdata.scoring.matching import IOU_THRESHOLDS, Matches

HIT, WRONG_CLASS, DUPLICATE, LOOSE, BACKGROUND, IGNORED, UNSURE = OUTCOMES = (
    "hit",
    "wrong class",
    "duplicate",
    "loose",
    "background",
    "ignored",
    "below threshold",
)
FALSE_ALARMS = (BACKGROUND, WRONG_CLASS, LOOSE, DUPLICATE)
MISSED = "missed"


@dataclass(frozen=True)
class ImageRates:
    """Whole images as sound or faulty, whatever the class and place of what was detected."""

    accuracy: float | None
    miss_rate: float | None  # of images with objects: nothing was detected
    false_detection_rate: float | None  # of empty images: something was
    false_alarms_per_image: float | None


@dataclass(frozen=True)
class Outcomes:
    matches: Matches
    predicted: NDArray[np.str_]  # one of OUTCOMES for each prediction
    about: Indices  # for each prediction, the object that its outcome concerns, or -1
    unfound: Flags  # for each object: a target that no prediction hit
    missed: Flags  # and that no loose or wrong-class prediction accounts for

    @classmethod
    def of(cls, matches: Matches, thresholds: Floats) -> Outcomes:
        """`thresholds` has one for each image."""
        overlaps = matches.overlaps
        kinds = np.full(len(overlaps.predicted.scores), OUTCOMES.index(BACKGROUND))
        about = matches.hit[0].copy()
        confident = overlaps.predicted.scores >= thresholds[overlaps.predicted.images]
        wrong = (confident & (about < 0) & ~matches.excused[0])[overlaps.predictions] & overlaps.is_target[
            overlaps.objects
        ]
        close, same = overlaps.amounts >= IOU_THRESHOLDS[0], overlaps.same_class
        for kind, applies in ((LOOSE, same & ~close), (WRONG_CLASS, ~same & close), (DUPLICATE, same & close)):
            pairs = np.flatnonzero(wrong & applies)
            pairs = pairs[np.argsort(overlaps.amounts[pairs])]  # the closest is written last, as is the later kind
            kinds[overlaps.predictions[pairs]] = OUTCOMES.index(kind)
            about[overlaps.predictions[pairs]] = overlaps.objects[pairs]
        for kind, applies in ((HIT, matches.hit[0] >= 0), (IGNORED, matches.excused[0]), (UNSURE, ~confident)):
            kinds[applies] = OUTCOMES.index(kind)
        unfound = matches.counted.copy()
        unfound[about[kinds == OUTCOMES.index(HIT)]] = False
        missed = unfound.copy()
        missed[about[np.isin(kinds, [OUTCOMES.index(LOOSE), OUTCOMES.index(WRONG_CLASS)])]] = False
        return cls(matches, np.array(OUTCOMES)[kinds], about, unfound, missed)

    def errors(self) -> dict[str, int]:
        return {MISSED: int(self.missed.sum())} | {kind: int((self.predicted == kind).sum()) for kind in FALSE_ALARMS}

    def paired(self) -> Indices:
        """The hits, and for each object that was not hit the most confident prediction of another class on it."""
        confusing = np.flatnonzero((self.predicted == WRONG_CLASS) & np.append(self.unfound, False)[self.about])
        confusing = confusing[np.argsort(-self.matches.overlaps.predicted.scores[confusing])]
        confusing = confusing[np.unique(self.about[confusing], return_index=True)[1]]
        return np.concatenate([np.flatnonzero(self.predicted == HIT), confusing])

    def confusion(self, images: Flags | None = None) -> Confusion:
        """Of the chosen images, or of all."""
        overlaps = self.matches.overlaps
        truth, predicted, background = overlaps.truth, overlaps.predicted, overlaps.class_count
        images = np.ones(overlaps.image_count, dtype=bool) if images is None else images
        paired = self.paired()
        true_classes = np.full(len(self.about), background)
        true_classes[paired] = truth.classes[self.about[paired]]
        alone = self.unfound & images[truth.images]
        alone[self.about[paired]] = False
        counted = ~np.isin(self.predicted, (IGNORED, UNSURE)) & images[predicted.images]
        return Confusion(
            truth=np.concatenate([true_classes[counted], truth.classes[alone]]),
            predicted=np.concatenate([predicted.classes[counted], np.full(alone.sum(), background)]),
            class_count=overlaps.class_count,
        )

    def image_rates(self) -> ImageRates:
        overlaps = self.matches.overlaps
        everyone = np.arange(overlaps.image_count)
        faulty = np.isin(everyone, overlaps.truth.images[self.matches.counted])
        flagged = np.isin(everyone, overlaps.predicted.images[~np.isin(self.predicted, (IGNORED, UNSURE))])
        return ImageRates(
            share((faulty == flagged).sum(), len(everyone)),
            share((faulty & ~flagged).sum(), faulty.sum()),
            share((flagged & ~faulty).sum(), (~faulty).sum()),
            share(np.isin(self.predicted, FALSE_ALARMS).sum(), len(everyone)),
        )
