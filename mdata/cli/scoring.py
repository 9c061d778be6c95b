"""The commands that lead to a score and show it."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from mdata.cli import summaries
from mdata.cli.terminal import AllowLeaks, Json, Seed, TerminalReporter, listed, open_project, show

_KEYS = "folder, clip, split, name, time, a field, or a pattern for names such as 'cam(\\d+)'"

Under = Annotated[str, Option(help="Also score under these simulated effects, such as dust,low-light.")]


def audit(as_json: Json = False) -> None:
    """Look for leaks, duplicates, bad images and bad labels. Each finding becomes a saved view in the App."""
    show({"findings": open_project().audit()}, as_json, lambda result: summaries.audited(result["findings"]))


def kfold(
    k: Annotated[int, Option("--k", "-k", min=2, help="The number of folds.")] = 10,
    group_by: Annotated[str | None, Option(help=f"Also keep together images that share this: {_KEYS}.")] = None,
    leave_one_out: Annotated[bool, Option("--leave-one-out", help="Make each group of --group-by a fold.")] = False,
    order_by: Annotated[
        str | None, Option(help="Past, then future: folds follow this, and train on earlier ones.")
    ] = None,
    allow_leaks: AllowLeaks = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Deal the images to balanced folds. Copies and look-alikes stay together."""
    result = open_project().kfold(
        k, seed=seed, group_by=group_by, leave_one_out=leave_one_out, order_by=order_by, allow_leaks=allow_leaks
    )
    show(result, as_json, summaries.folded)


def evaluate(
    run: Annotated[str | None, Argument(metavar="[RUN]", help="By default the latest.")] = None,
    predictions: Annotated[
        Path | None, Option(help="Another detector's output: a COCO results file, or a folder of YOLO txt files.")
    ] = None,
    fold: Annotated[int | None, Option(help="With --predictions: score this fold only.")] = None,
    split: Annotated[str | None, Option(help="With --predictions: score the images with this tag only.")] = None,
    name: Annotated[str | None, Option(help="With --predictions: a name for the run that they become.")] = None,
    by: Annotated[list[str] | None, Option(help=f"Break the score down by this: {_KEYS}. Repeatable.")] = None,
    under: Under = "",
    false_alarms: Annotated[
        float | None, Option(help="Set the threshold for this many false alarms an image.", show_default="best F1")
    ] = None,
    as_json: Json = False,
) -> None:
    """Score a run and write its report. It goes by the labels as they are now."""
    result = open_project().evaluate(
        run,
        predictions=predictions,
        fold=fold,
        split=split,
        name=name,
        by=by or (),
        under=listed(under),
        false_alarms=false_alarms,
    )
    show(result, as_json, summaries.evaluated)


def compare(
    runs: Annotated[list[str], Argument(help="The first is what the others are held against.")],
    under: Under = "",
    as_json: Json = False,
) -> None:
    """Say whether one run is really better than another. They need the same folds."""
    show(open_project().compare(*runs, under=listed(under)), as_json, summaries.compared)


def demo(
    folder: Annotated[
        Path | None, Argument(metavar="[DIR]", help="A new folder.", show_default="mdata-demo, or mdata-demo-JOB")
    ] = None,
    job: Annotated[
        Literal["rocks", "foreign-objects", "belt-defects", "backfill", "people"], Option(help="What the photos show.")
    ] = "rocks",
    minutes: Annotated[float, Option(help="Training time.")] = 1.0,
    as_json: Json = False,
) -> None:
    """Run a whole job on synthetic photos. It takes under two minutes."""
    from mdata.demo.job import JOBS, run_demo

    folder = folder or Path("mdata-demo" if job == "rocks" else f"mdata-demo-{job}")
    ending = (
        "These photos are synthetic, so the score says nothing about a real mine.\n"
        f'Next: cd "{folder}", then mdata app, or {JOBS[job].then}'
    )
    show(run_demo(folder, job, minutes, TerminalReporter()), as_json, lambda own: summaries.evaluated(own, ending))
