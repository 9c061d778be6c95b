"""The commands that train."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Context, Option

from mdata.cli import run_summaries as summaries
from mdata.cli.terminal import AllowLeaks, Device, Json, Lang, Seed, half_width, listed, open_project, show
from mdata.core.errors import UsageError

_MODELS = "yolov3, yolov3-focal, yolov3-dense, yolov3-pso, retinanet, mask-rcnn"

Size = Annotated[Literal["small", "paper"], Option(help="small suits a CPU; paper is as published, for a GPU.")]
Holdout = Annotated[str | None, Option(help="Score on the images with this tag, such as val. Needs no folds.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="A setting, such as learning_rate=5e-4. Repeatable.")
]
Ray = Annotated[
    str | None, Option(metavar="[ADDRESS]", help="Spread the work over a Ray cluster; with no address, a local one.")
]


def train(
    context: Context,
    model: Annotated[str | None, Option(help=f"{_MODELS}, or all.", show_default="chosen from the labels")] = None,
    size: Size = "small",
    fold: Annotated[int | None, Option(help="Only this fold, from 0.")] = None,
    holdout: Holdout = None,
    final: Annotated[bool, Option("--final", help="Train on all but a locked test set. No score.")] = False,
    curve: Annotated[bool, Option("--curve", help="Also train on parts, to see if more labels would help.")] = False,
    minutes: Annotated[
        float | None,
        Option(help="Training time, all folds together.", show_default="5 a fold, 8 to 20 at most"),
    ] = None,
    steps: Annotated[int | None, Option(help="Steps for each model.")] = None,
    epochs: Annotated[int | None, Option(help="Epochs for each model.")] = None,
    name: Annotated[str | None, Option(help="A name for the run.")] = None,
    copies: Annotated[bool, Option(help="Train on the stored copies too.")] = True,
    augment: Annotated[str, Option(help="Effects for half the training images, on the fly: dust,low-light.")] = "",
    weights: Annotated[Path | None, Option(help="Start from this file, this earlier run, or coco.")] = None,
    tuned: Annotated[str | None, Option(metavar="STUDY", help="Use the settings that `mdata tune` found.")] = None,
    settings: Settings = None,
    ray: Ray = None,
    device: Device = None,
    allow_leaks: AllowLeaks = False,
    seed: Seed = 0,
    lang: Lang = None,
    as_json: Json = False,
) -> None:
    """Train a detector for each fold. It is scored on the originals that it never saw."""
    result = open_project().train(**_keywords(context))
    from mdata.experiments.curve import Curve
    from mdata.experiments.training import FinalRun, Ranking

    describers: dict[type, Any] = {FinalRun: summaries.final, Ranking: summaries.ranked, Curve: summaries.curve}
    show(result, as_json, describers.get(type(result), summaries.evaluated))


def tune(
    context: Context,
    search: Annotated[
        Literal["swarm", "random", "grid"],
        Argument(help="swarm or random search the rate, its schedule and the momentum; grid, the focal loss."),
    ] = "swarm",
    model: Annotated[str | None, Option(help=f"{_MODELS}.", show_default="chosen from the labels")] = None,
    size: Size = "small",
    fold: Annotated[int | None, Option(help="Search within what this fold trains on.", show_default="0")] = None,
    holdout: Holdout = None,
    final: Annotated[bool, Option("--final", help="Search within everything, for `train --final`.")] = False,
    minutes: Annotated[float | None, Option(help="Time for the whole search.", show_default="10")] = None,
    steps: Annotated[int | None, Option(help="Steps for each trial.")] = None,
    trials: Annotated[int | None, Option(min=1, max=10_000, help="How many at most.")] = None,
    settings: Settings = None,
    ray: Ray = None,
    device: Device = None,
    allow_leaks: AllowLeaks = False,
    seed: Seed = 0,
    lang: Lang = None,
    as_json: Json = False,
) -> None:
    """Search for better settings. It never sees the images that will be scored."""
    show(open_project().tune(**_keywords(context)), as_json, summaries.tuned)


def _keywords(context: Context) -> dict[str, Any]:
    """The command's parameters as those of its method, which have the same names."""
    readers: dict[str, Callable[[Any], Any]] = {"augment": listed, "settings": _parsed}
    given = {name: value for name, value in context.params.items() if name != "as_json"}
    return {name: readers[name](value) if name in readers else value for name, value in given.items()}


def _parsed(written: list[str] | None) -> dict[str, Any]:
    settings = {}
    for name, equals, text in (half_width(entry).partition("=") for entry in written or ()):
        if not equals:
            raise UsageError(f"--set takes NAME=VALUE, such as learning_rate=5e-4; {name!r} has no value.")
        try:
            settings[name.replace("-", "_")] = json.loads(text.lower())
        except ValueError:
            settings[name.replace("-", "_")] = text
    return settings
