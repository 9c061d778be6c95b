"""The commands that score runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mdata.cli import run_summaries as summaries
from mdata.cli.curating import KEYS
from mdata.cli.terminal import Device, Json, Lang, listed, open_project, show

Under = Annotated[str, Option(help="Also score under these simulated effects, such as dust,low-light.")]


def evaluate(
    run: Annotated[str | None, Argument(metavar="[RUN]", help="By default the latest.")] = None,
    predictions: Annotated[
        Path | None, Option(help="Another detector's output: a COCO results file, or a folder of YOLO txt files.")
    ] = None,
    fold: Annotated[int | None, Option(help="With --predictions: score this fold only.")] = None,
    split: Annotated[str | None, Option(help="With --predictions: score the images with this tag only.")] = None,
    name: Annotated[str | None, Option(help="With --predictions: a name for the run that they become.")] = None,
    by: Annotated[list[str] | None, Option(help=f"Break the score down by this: {KEYS}. Repeatable.")] = None,
    under: Under = "",
    false_alarms: Annotated[
        float | None,
        Option(help="Set the threshold for this many false alarms an image.", show_default="as last time, or best F1"),
    ] = None,
    best_f1: Annotated[bool, Option("--best-f1", help="Drop the run's saved --false-alarms.")] = False,
    device: Device = None,
    lang: Lang = None,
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
        best_f1=best_f1,
        device=device,
        lang=lang,
    )
    show(result, as_json, summaries.evaluated)


def compare(
    runs: Annotated[list[str], Argument(help="The first is what the others are held against.")],
    under: Under = "",
    as_json: Json = False,
) -> None:
    """Say whether one run is really better than another. They need the same folds."""
    show(open_project().compare(*runs, under=listed(under)), as_json, summaries.compared)
