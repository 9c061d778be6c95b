"""Runs, studies and comparisons in words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from mdata.cli.terminal import table

if TYPE_CHECKING:
    from mdata.experiments.comparing import Compared
    from mdata.experiments.curve import Curve, Gain
    from mdata.experiments.training import FinalRun, Ranking
    from mdata.experiments.tuning import Tuned
    from mdata.scoring.evaluation import Evaluation

_ROWS = 60


def evaluated(result: Evaluation, then: str = "Next: mdata app") -> Iterator[str]:
    from mdata.scoring.tables import tables

    yield f"Run {result.run} ({result.model})" + (f", on release {result.release}" if result.release else "")
    found = tables(result)
    for name in ("classes", *["folds"] * (len(result.folds) > 1), "groups", "simulated"):
        if name in found:
            header, rows = found[name]
            shown = slice(-2)  # F1 and accuracy are in the report
            yield from table(header[shown], [row[shown] for row in rows[:_ROWS]])
            yield f"  and {len(rows) - _ROWS:,} more in the report\n" if len(rows) > _ROWS else ""
    yield from [*table(*found["size errors"]), ""] if "size errors" in found else ()
    yield from [*result.verdict(), *result.notes, *result.warnings(), f"Report: {result.report}", then]


def final(result: FinalRun) -> Iterator[str]:
    yield f"Run {result.run} ({result.model}) has no score, as it trained on all labelled images outside a test set."
    yield f"It is in {result.folder}"
    yield "Next: mdata predict PHOTOS, or mdata select 30 to label more"
    yield f"If you have a locked test set: mdata evaluate {result.run} --on test"


def ranked(result: Ranking) -> Iterator[str]:
    from mdata.scoring.evaluation import Evaluation

    scored = [run for run in result.runs if isinstance(run, Evaluation)]
    yield from (line for run in result.runs if not isinstance(run, Evaluation) for line in final(run))
    if result.diverged:
        yield f"Diverged, and so left out: {', '.join(result.diverged)}. Train them with a lower --set learning_rate."
    if scored:
        rows = [
            (
                run.run,
                *(score and getattr(score, name) for score in (run.box, run.mask) for name in ("ap50", "ap")),
                run.operating_point.measures.precision,
                run.operating_point.measures.recall,
                round(1000 * (run.seconds_per_image or 0)),
            )
            for run in scored
        ]
        yield from table(("run", "box AP50", "box AP", "mask AP50", "mask AP", "precision", "recall", "ms"), rows)
        yield from scored[0].warnings()
        yield f"Next: mdata compare {' '.join(run.run for run in scored)} says which differences are real."


def curve(result: Curve) -> Iterator[str]:
    from mdata.experiments.curve import HELPS, LEVEL

    def added(gain: Gain) -> str:
        return f"{gain.ap:+.3f}" + (" ({:+.3f} to {:+.3f})".format(*gain.ap_interval) if gain.ap_interval else "")

    points = [
        (point.run, f"{point.percent}%", point.images, point.score and point.score.ap50, point.score and point.score.ap)
        for point in result.points
    ]
    yield from [*table(("run", "families", "images", "AP50", "AP"), points), ""]
    gains = [(name, added(gain), gain.verdict) for name, gain in result.classes.items()]
    yield from table(("class", "AP from the second half (95%)", "verdict"), gains[:_ROWS])
    yield f"The second half of the labels changed the AP by {added(result.gain)}: {result.gain.verdict}."
    yield "The interval covers the choice of scored photos, not the randomness of training: repeat with another --seed."
    yield from result.notes
    helped = [name for name, gain in result.classes.items() if gain.verdict == HELPS]
    if result.is_undertrained and not helped:
        yield "Next: mdata train --curve, with more --minutes or --steps"
    elif result.gain.verdict == LEVEL and not helped:
        yield "Next: mdata review, and then mdata train --final"
    else:
        yield "Next: mdata select 30" + (f', or mdata select 30 --like "{helped[0]}"' if helped else "")


def tuned(result: Tuned) -> Iterator[str]:
    usual = "diverged" if result.usual is None else f"gave {result.usual:.3f}"
    yield f"Study {result.study}: {result.trials} trials of {result.steps} steps, within what {result.split} trains on."
    yield f"The best {result.measure} is {result.best:.3f}; the usual settings {usual}."
    yield "Best: " + ", ".join(f"{name}={value}" for name, value in result.settings.items())
    yield f"Report: {result.report}"
    where = {"holdout": "--holdout TAG", "final": "--final"}.get(result.split, f"--{result.split.replace('-', ' ')}")
    yield f"Next: mdata train {where} --tuned {result.study}"


def compared(result: Compared) -> Iterator[str]:
    first = result.differences[0].first
    yield f"Against {first}, on the same {result.images:,} held-out originals:"
    rows = [
        (
            d.second,
            d.condition,
            d.kind,
            d.first_ap,
            d.second_ap,
            "{:+.3f} ({:+.3f} to {:+.3f})".format(d.ap, *d.ap_interval),
            d.verdict,
        )
        for d in result.differences
    ]
    yield from table(("run", "images", "by", f"AP of {first}", "its AP", "difference (95%)", "verdict"), rows)
    yield from result.notes
    yield "The interval covers the choice of photos, not the randomness of training. If close, try another --seed."
