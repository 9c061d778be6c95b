"""What `evaluate` gives back, saves and reports."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev

from mdata.pages.language import listing, tr
from mdata.scoring.outcomes import BACKGROUND, DUPLICATE, LOOSE, MISSED, WRONG_CLASS
from mdata.scoring.overlaps import Kind
from mdata.scoring.scores import AveragePrecision, OperatingPoint, Row
from mdata.scoring.sizing import SizeError

ERROR_NAMES = {
    MISSED: tr("missed"),
    BACKGROUND: tr("background"),
    WRONG_CLASS: tr("wrong class"),
    LOOSE: tr("loose"),
    DUPLICATE: tr("duplicate"),
}
_LEAKS = tr(
    "LEAKS ALLOWED: near-duplicates are on both sides, so scores are too high. Compare only with published ones."
)
_STALE = tr(
    "STALE: this run trained on images that are now known to be near-duplicates of those it is scored on. Train again."
)


def warnings(allow_leaks: bool, stale: bool) -> list[str]:
    return [text for text, applies in ((_LEAKS, allow_leaks), (_STALE, stale)) if applies]


@dataclass(frozen=True)
class Spread:
    """Of the folds' scores: mean and standard deviation."""

    ap: tuple[float, float]
    ap50: tuple[float, float]

    @classmethod
    def of(cls, scores: list[AveragePrecision | None]) -> Spread | None:
        aps = [score.ap for score in scores if score]
        ap50s = [score.ap50 for score in scores if score]
        return cls((fmean(aps), stdev(aps)), (fmean(ap50s), stdev(ap50s))) if len(aps) > 1 else None


@dataclass(frozen=True)
class Evaluation:
    """`box`, `mask` and `overall` are over all held-out predictions together."""

    run: str
    model: str
    release: str | None  # that it trained on, if the project was as released
    images: int
    covered: int  # of them, those that the predictions speak of
    box: AveragePrecision | None
    mask: AveragePrecision | None  # of the objects that have outlines
    overall: AveragePrecision | None  # of all objects, each by the shape that it has
    judged_by: Kind  # what `overall` and the operating point go by
    operating_point: OperatingPoint
    classes: list[Row]
    folds: list[Row]
    over_folds: Spread | None  # of `overall`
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
        if self.overall is None:
            return [tr("The {images:,} scored images hold no object, so there is no AP.", images=self.images)]
        names = {"box": tr("Box AP50"), "mask": tr("Mask AP50"), "mixed": tr("AP50, by outline or else by box,")}
        headline = tr(
            "{name} is {ap50} and AP {ap}, on {images:,} held-out originals.",
            name=names[self.judged_by],
            ap50=_with_interval(self.overall.ap50, self.overall.ap50_interval),
            ap=_with_interval(self.overall.ap, self.overall.ap_interval),
            images=self.images,
        )
        return [headline, *self._at_operating_point(), *self._errors()]

    def _at_operating_point(self) -> Iterator[str]:
        point = self.operating_point
        if point.threshold is None or point.judged_at is None:
            if point.false_alarm_budget is None:
                yield tr("There is no usable threshold: no detection is right at any confidence, so all are counted.")
            else:
                yield tr("There is no usable threshold: with {rule}, it finds no object.", rule=point.rule)
            return
        low, high, for_new_images = map(confidence_text, (*point.judged_at, point.threshold))
        used = low if low == high else tr("{low} to {high}", low=low, high=high)
        finds = tr(
            "At a confidence of {used} ({rule}) it finds {recall} of the objects",
            used=used,
            rule=point.rule,
            recall=_percent(point.measures.recall or 0),
        )
        if point.measures.precision is None:
            yield tr("{finds}.", finds=finds)
        else:
            right = _percent(point.measures.precision)
            yield tr("{finds}, and {right} of its detections are right.", finds=finds, right=right)
        if used != for_new_images:
            yield tr(
                "Each image is judged by a threshold from other images. For new images it is {threshold}.",
                threshold=for_new_images,
            )
        if point.self_chosen:
            yield tr(
                "For {count:,} of the {images:,} images no other family or fold could set the threshold. "
                "It was chosen with them, so these two figures may be too high.",
                count=point.self_chosen,
                images=self.images,
            )

    def _errors(self) -> Iterator[str]:
        errors = sorted(((count, kind) for kind, count in self.operating_point.errors.items() if count), reverse=True)
        if errors:
            counts = (tr("{count:,} {error}", count=count, error=ERROR_NAMES[kind]) for count, kind in errors)
            yield tr("Errors: {errors}.", errors=listing(counts))


def confidence_text(threshold: float) -> str:
    """With two decimals, unless they would make it 0 or 1."""
    return f"{threshold:.2f}" if 0.005 < threshold < 0.995 else f"{threshold:.5f}"


def _percent(share: float) -> str:
    """Never 0% or 100% by rounding."""
    return f"{share:.0%}" if share in (0, 1) or 0.005 < share < 0.995 else f"{min(max(share, 0.001), 0.999):.1%}"


def _with_interval(value: float, interval: tuple[float, float] | None) -> str:
    if interval is None:
        return f"{value:.3f}"
    return tr(
        "{value:.3f} ({level:.0%} interval {low:.3f} to {high:.3f})",
        value=value,
        level=0.95,
        low=interval[0],
        high=interval[1],
    )
