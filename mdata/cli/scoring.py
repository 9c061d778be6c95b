"""The commands that lead to a score and show it."""

import os
import sys
import time
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from mdata.cli import summaries
from mdata.cli.terminal import Json, TerminalReporter, open_project, show

_RECORD_EVERY_S = 300
_KEYS = "folder, clip, split, name, time, a field, or a pattern for names such as 'cam(\\d+)'"

AllowLeaks = Annotated[bool, Option("--allow-leaks", help="Ignore families, to compare with published figures.")]
Under = Annotated[str, Option(help="Also score under these simulated effects, such as dust,low-light.")]
Seed = Annotated[int, Option(min=0, help="For all random choices.")]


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


def train(
    model: Annotated[
        str | None, Option(help="mask-rcnn or yolov3-focal.", show_default="chosen from the labels")
    ] = None,
    size: Annotated[Literal["small"], Option(help="The size of the model.")] = "small",
    fold: Annotated[int | None, Option(help="Only this fold, from 0.")] = None,
    holdout: Annotated[
        str | None, Option(help="Score on the images with this tag, such as val. Needs no folds.")
    ] = None,
    final: Annotated[bool, Option("--final", help="Train on everything. Gives no score.")] = False,
    minutes: Annotated[
        float | None, Option(help="Training time for the whole command.", show_default="5 a model, 20 at most")
    ] = None,
    steps: Annotated[int | None, Option(help="Steps for each model.")] = None,
    epochs: Annotated[int | None, Option(help="Epochs for each model.")] = None,
    name: Annotated[str | None, Option(help="A name for the run.")] = None,
    copies: Annotated[bool, Option(help="Train on the stored copies too.")] = True,
    augment: Annotated[str, Option(help="Effects for half the training images, on the fly: dust,low-light.")] = "",
    allow_leaks: AllowLeaks = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Train a detector for each fold. It is scored on the originals that it never saw."""
    result = open_project().train(
        model=model,
        fold=fold,
        holdout=holdout,
        final=final,
        minutes=minutes,
        steps=steps,
        epochs=epochs,
        name=name,
        seed=seed,
        copies=copies,
        augment=_effects(augment),
        allow_leaks=allow_leaks,
    )
    from mdata.workflow.results import FinalRun

    show(result, as_json, lambda own: summaries.final(own) if isinstance(own, FinalRun) else summaries.evaluated(own))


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
        under=_effects(under),
        false_alarms=false_alarms,
    )
    show(result, as_json, summaries.evaluated)


def compare(
    runs: Annotated[list[str], Argument(help="The first is what the others are held against.")],
    under: Under = "",
    as_json: Json = False,
) -> None:
    """Say whether one run is really better than another. They need the same folds."""
    show(open_project().compare(*runs, under=_effects(under)), as_json, summaries.compared)


def _effects(written: str) -> list[str]:
    return written.replace(",", " ").split()


def app(
    run: Annotated[str | None, Option(help="The run whose predictions to show.", show_default="the latest")] = None,
    port: Annotated[
        int | None, Option(min=1, max=65535, help="On this computer.", show_default="5151 or the next free")
    ] = None,
    browser: Annotated[bool, Option(help="Open a browser.")] = True,
    as_json: Json = False,
) -> None:
    """Show labels and predictions in the FiftyOne App. Labels can be edited there."""
    project = open_project()
    with project.app(run, port=port) as address, suppress(KeyboardInterrupt):
        show({"url": address}, as_json, lambda _: [f"The App is at {address}. Press Ctrl-C to stop it."])
        sys.stdout.flush()
        # With no desktop, Python would start a text browser in this terminal.
        if browser and (sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
            webbrowser.open(address)
        while True:
            time.sleep(_RECORD_EVERY_S)
            project.record()


def demo(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="A new folder for the project.")] = Path("mdata-demo"),
    job: Annotated[Literal["rocks"], Option(help="What the photos show.")] = "rocks",
    minutes: Annotated[float, Option(help="Training time.")] = 1.25,
    as_json: Json = False,
) -> None:
    """Run the whole job on synthetic muck piles. It takes under two minutes."""
    from mdata.demo.job import run_demo

    ending = (
        f'These photos are synthetic, so the score says nothing about a real mine.\nNext: cd "{folder}", then mdata app'
    )
    show(run_demo(folder, minutes, TerminalReporter()), as_json, lambda result: summaries.evaluated(result, ending))
