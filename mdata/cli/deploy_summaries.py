"""Predictions and measurements in words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from mdata.cli.summaries import LISTED, many, unread
from mdata.cli.terminal import table

if TYPE_CHECKING:
    from mdata.deploy.clearances import Clearances
    from mdata.deploy.exporting import Onnx
    from mdata.deploy.predicting import Predicted
    from mdata.deploy.rock_sizes import RockSizes


def predicted(result: Predicted) -> Iterator[str]:
    counts = {"photo": result.images, "frame": sum(clip.frames for clip in result.clips)}
    where = " and ".join(many(count, noun) for noun, count in counts.items() if count) or "nothing"
    found = ", ".join(f"{name} {count:,}" for name, count in result.classes.items())
    yield f"Searched {where}, {result.per_second:.1f} a second. Found: {found}."
    for clip in result.clips[:LISTED]:
        hourly = "".join(f"; {label} {rate:,.0f} an hour" for label, rate in clip.alarms_per_hour.items())
        yield f"{clip.name}: {many(len(clip.events), 'event')} in {_clock(clip.seconds)}{hourly}."
        rows = [(e.label, _clock(e.start_s), _clock(e.end_s), _clock(e.best_s), e.score) for e in clip.events[:LISTED]]
        yield from table(("class", "start", "end", "best", "score"), rows) if rows else ()
    yield from unread("Not read", result.problems)
    yield f"The results are in {result.folder}"


def _clock(seconds: float) -> str:
    return f"{seconds // 60:.0f}:{seconds % 60:04.1f}"


def exported(result: Onnx) -> Iterator[str]:
    yield f"Wrote {result.file}, which finds {', '.join(result.classes)} from a confidence of {result.threshold:.2f}."
    yield f'Next: mdata predict PHOTOS --run "{result.file}"'


def rock_sizes(result: RockSizes) -> Iterator[str]:
    from mdata.measure.figures import REPORTED
    from mdata.measure.wording import mm_text, size_cell

    of_all = f" of {len(result.each_photo):,}" if result.no_scale else ""
    yield f"{many(result.rocks, 'rock')} in {many(result.photos, 'photo')}{of_all}."
    if len(result.blasts) > 1:
        rows = [
            (blast.name, blast.rocks, *(size_cell(blast, name) for name in REPORTED), mm_text(blast.largest_mm or 0))
            for blast in result.blasts[:LISTED]
        ]
        yield from table(("blast", "rocks", "D10 mm", "D50 mm", "D80 mm", "longest mm"), rows)
        yield from [f"  and {len(result.blasts) - LISTED:,} more in the report"] if result.blasts[LISTED:] else ()
    yield from [*result.headline, *result.notes, *unread("Not read", result.problems), f"Report: {result.report}"]
    if result.outlines:
        yield f'Next: correct the outlines in labelme, and run the same command on "{result.outlines}"'


def clearances(result: Clearances) -> Iterator[str]:
    yield f"{many(result.pictures, 'picture')}: " + ", ".join(f"{n:,} {name}" for name, n in result.verdicts.items())
    if result.median is not None:
        yield f"The gap is {result.least:.0f} to {result.most:.0f} {result.unit}, with a median of {result.median:.0f}."
    if result.mean_error is not None:
        yield f"Error against the labels: {result.mean_error:.1f} {result.unit}, and {result.worst_error:.1f} at worst."
    if result.unsafe_called_safe is not None:
        yield f"Unsafe by the labels, but called safe: {result.unsafe_called_safe:,}."
    yield from [
        *unread("Not read", result.problems),
        "This is for analysis. It is not a safety interlock.",
        f"Table: {result.table}",
    ]
