"""What `evaluate` gives back, saves and reports."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev

from mdata.core.folding import LEAKS_STAMP
from mdata.scoring.scores import AveragePrecision, OperatingPoint, Row
from mdata.scoring.sizing import SizeError

_STALE = "STALE: this run trained on images that are now known to be family of those it is scored on. Train again."


def warnings(allow_leaks: bool, stale: bool) -> list[str]:
    return [LEAKS_STAMP] * allow_leaks + [_STALE] * stale


@dataclass(frozen=True)
class Spread:
    """Of the folds' own scores: mean and standard deviation."""

    ap: tuple[float, float]
    ap50: tuple[float, float]

    @classmethod
    def of(cls, scores: list[AveragePrecision | None]) -> "Spread | None":
        present = [(score.ap, score.ap50) for score in scores if score]
        return cls(*((fmean(own), stdev(own)) for own in zip(*present, strict=True))) if len(present) > 1 else None


@dataclass(frozen=True)
class Evaluation:
    """`box` and `mask` are over all held-out predictions together."""

    run: str
    model: str
    images: int
    covered: int  # of them, those that the predictions speak of
    box: AveragePrecision | None
    mask: AveragePrecision | None
    operating_point: OperatingPoint
    classes: list[Row]
    folds: list[Row]
    over_folds: Spread | None  # by masks where there are any
    sizes: list[Row]
    size_errors: list[SizeError]  # for a run that draws outlines
    groups: list[Row]  # by tag, and by the fields that were asked for
    simulated: dict[str, dict[float, Row]]  # effect -> severity -> its figures
    seconds_per_image: float | None
    left_out: int  # originals that were kept from training as family or neighbours of scored ones
    allow_leaks: bool
    stale: bool  # it trained on images that have since turned out to be family of those it is scored on
    notes: list[str]
    report: Path

    def warnings(self) -> list[str]:
        return warnings(self.allow_leaks, self.stale)

    def verdict(self) -> list[str]:
        """The result in a few plain sentences."""
        point, score = self.operating_point, self.mask or self.box
        if score is None:
            return [f"The {self.images:,} scored images hold no object, so there is no AP."]
        lines = [
            f"{'Mask' if self.mask else 'Box'} AP50 is {_with_interval(score.ap50, score.ap50_interval)} and "
            f"AP {_with_interval(score.ap, score.ap_interval)}, on {self.images:,} held-out originals."
        ]
        right = (
            f", and {point.measures.precision:.0%} of its detections are right"
            if point.measures.precision is not None
            else ""
        )
        finds = f"it finds {point.measures.recall or 0:.0%} of the objects"
        lines.append(f"At a confidence of {point.threshold:.2f} ({point.rule}) {finds}{right}.")
        if errors := sorted(((count, kind) for kind, count in point.errors.items() if count), reverse=True):
            lines.append(f"Errors: {', '.join(f'{count:,} {kind}' for count, kind in errors)}.")
        return lines


def _with_interval(value: float, interval: tuple[float, float] | None) -> str:
    return f"{value:.3f}" + (f" (95% interval {interval[0]:.3f} to {interval[1]:.3f})" if interval else "")
