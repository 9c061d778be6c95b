"""The commands that score runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mdata.cli import run_summaries as summaries
from mdata.cli.choosing import Classes, Tags, View, chosen
from mdata.cli.curating import KEYS
from mdata.cli.terminal import Device, Json, Lang, listed, open_project, show

Under = Annotated[str, Option(help="Also score under these simulated effects, such as dust,low-light.")]


def evaluate(
    run: Annotated[str | None, Argument(metavar="RUN", help="By default the latest.")] = None,
    images: Annotated[list[str] | None, Argument(metavar="IMAGE", help="More images for --on.")] = None,
    on: Annotated[
        str | None,
        Option(
            metavar="[CHOICE]", help="Score its model on other images: a tag, a view, files, or --tag and the like."
        ),
    ] = None,
    tags: Tags = None,
    classes: Classes = None,
    view: View = None,
    predictions: Annotated[
        Path | None, Option(help="A COCO results file, a folder of YOLO txt files, or what `mdata predict` wrote.")
    ] = None,
    fold: Annotated[int | None, Option(help="With --predictions: score this fold only.")] = None,
    split: Annotated[str | None, Option(help="With --predictions: score the images with this tag only.")] = None,
    name: Annotated[str | None, Option(help="With --on or --predictions: a name for the new run.")] = None,
    by: Annotated[
        list[str] | None, Option(metavar="KEY", help=f"Break the score down by this: {KEYS}. Repeatable.")
    ] = None,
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
    """Score a run and write its report. It uses the current labels."""
    words = [word for word in (on, *(images or ())) if word]
    result = open_project().evaluate(
        run,
        on=words if words or on is not None else None,
        **chosen(None, tags, classes, view),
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
    runs: Annotated[list[str], Argument(help="The first is the baseline for the others.")],
    under: Under = "",
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Say whether one run is really better than another. They need the same folds."""
    show(open_project().compare(*runs, under=listed(under), device=device), as_json, summaries.compared)
