"""A survey's result in sentences, for the terminal and the report alike."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from mdata.measure.figures import Calibration, Figures
from mdata.measure.rocks import Method, Survey
from mdata.pages.language import listing, tr

SIZE_NAMES = {"width": tr("width"), "length": tr("length"), "diameter": tr("diameter")}
_WEIGHTING_NAMES = {"count": tr("count"), "area": tr("area"), "volume": tr("volume")}
_MOSTLY_UNOUTLINED = 0.5
_POOR_CALIBRATION = 0.1
_NAMED = 5


def mm_text(size_mm: float, more_decimals: int = 0) -> str:
    """With three significant digits below 100 mm, so that gravel is not all one size."""
    return f"{size_mm:,.{(size_mm < 99.95) + (size_mm < 9.995) + more_decimals}f}"


def size_cell(figures: Figures, name: str) -> str | None:
    """D10, D50 or D80 for a table: ~ is extrapolated, and > is at least."""
    size_mm = figures.size_mm(name)
    sign = "~" if name in figures.extrapolated else ">" if name in figures.at_least else ""
    return None if size_mm is None else sign + mm_text(size_mm)


def headline(total: Figures, method: Method, calibration: Calibration | None) -> Iterator[str]:
    if total.d50_mm is None or total.resolved_mm is None:
        yield tr("No rock could be sized.")
        return
    weighting = _WEIGHTING_NAMES[method.weighting]
    yield tr(
        "{sizes}: by {size}, weighted by {weighting}.",
        sizes=listing(_size_in_words(total, name) for name in ("d50", "d80", "d10")),
        size=SIZE_NAMES[method.size],
        weighting=weighting,
    )
    unoutlined, resolved = total.unoutlined_share or 0, mm_text(total.resolved_mm)
    if method.fines:
        yield tr(
            "Rocks are resolved from {resolved} mm, and the curve below that is extrapolated. {unoutlined:.0%} of the "
            "pictures is not outlined, and {fines:g} times that is counted as fines.",
            resolved=resolved,
            unoutlined=unoutlined,
            fines=method.fines,
        )
        yield (
            tr("The sieve analysis set that factor.") if calibration else tr("A --sieve analysis can set that factor.")
        )
    else:
        yield tr(
            "These figures leave out the fines: they are of the outlined rocks, which cover {outlined:.0%} of the "
            "pictures and are from {resolved} mm up.",
            outlined=1 - unoutlined,
            resolved=resolved,
        )
    if total.oversize_share is not None:
        yield tr(
            "Oversize, longer than {limit:g} mm: {count:,} of {rocks:,} rocks, and {share:.1%} by {weighting}.",
            limit=method.oversize_mm,
            count=total.oversize_count,
            rocks=total.rocks,
            share=total.oversize_share,
            weighting=weighting,
        )
    if total.bins:
        yield tr(
            "srock (from {upper:g} mm) {srock:,}, mrock {mrock:,}, nrock (below {lower:g} mm) {nrock:,}.",
            lower=method.bin_limits_mm[0],
            upper=method.bin_limits_mm[1],
            **total.bins,
        )


def _size_in_words(figures: Figures, name: str) -> str:
    size_mm = figures.size_mm(name) or 0
    values = {"name": name.upper(), "size": mm_text(size_mm)}
    if name in figures.extrapolated:
        return tr("{name} about {size} mm (extrapolated)", **values)
    if name in figures.at_least:
        return tr("{name} at least {size} mm (boulders run out of the frame)", **values)
    low, high = (figures.intervals_mm or {}).get(name, (size_mm, size_mm))
    for decimals in range(3):
        if mm_text(low, decimals) != mm_text(high, decimals):
            values |= {
                "size": mm_text(size_mm, decimals),
                "low": mm_text(low, decimals),
                "high": mm_text(high, decimals),
            }
            return tr("{name} {size} mm ({level:.0%} interval {low} to {high})", level=0.95, **values)
    return tr("{name} {size} mm", **values)


def notes(survey: Survey, total: Figures, calibration: Calibration | None) -> Iterator[str]:
    """What is left out, and what is in doubt."""
    refused = defaultdict(list)
    for photo, scale in zip(survey.photos, survey.scales, strict=True):
        if scale.refusal:
            refused[scale.refusal].append(photo.name)
    for why, names in refused.items():
        yield tr("Left out, {photos}: {why}.", photos=_some_of(names), why=why)
    lone = [
        photo.name
        for number, photo in enumerate(survey.photos)
        if survey.has_scale[number] and len(survey.markers[number]) == 1 and survey.given_scales[number].far != "none"
    ]
    if lone:
        yield tr("With one marker, and so with no correction for perspective: {photos}.", photos=_some_of(lone))
    if (total.unoutlined_share or 0) > _MOSTLY_UNOUTLINED:
        yield tr(
            "{share:.0%} of the pictures is not outlined as rock, so the curve may not describe the pile.",
            share=total.unoutlined_share,
        )
    if far := int((np.isnan(survey.sizes_mm) & survey.has_scale[survey.photo_of]).sum()):
        yield tr("Rocks left out as too far beyond the markers: {count:,}.", count=far)
    if survey.only_boxes:
        yield tr("Rocks left out as they have only a box: {count:,}.", count=survey.only_boxes)
    if calibration and calibration.misfit > _POOR_CALIBRATION:
        yield tr(
            "Even calibrated, the curve is {points:.0f} percentage points off the sieve analysis at one size. "
            "Check that both are of the same pile.",
            points=100 * calibration.misfit,
        )


def unchecked_markers(survey: Survey) -> Iterator[str]:
    """For markers that a model found. The rocks expose only a false one whose size is far off."""
    names = [
        photo.name
        for photo, markers, has_scale in zip(survey.photos, survey.markers, survey.has_scale, strict=True)
        if has_scale and 0 < sum(not marker.fault for marker in markers) < 3
    ]
    if names:
        yield tr(
            "A model found the markers, and {count:,} of the photos have no third one to check them. "
            "Look at the drawings: a false marker, such as a hard hat, makes the sizes of its photo wrong.",
            count=len(names),
        )


def _some_of(names: Sequence[str]) -> str:
    first = ", ".join(names[:_NAMED])
    if len(names) <= _NAMED:
        return first
    return tr("{first} and {more:,} more (photos.csv lists all)", first=first, more=len(names) - _NAMED)
