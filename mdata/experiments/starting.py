"""The weights that a model starts from. They must never have seen the images that it will be scored on."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mdata.core.dataset import Dataset, Split
from mdata.core.errors import MdataError, UsageError
from mdata.core.progress import Reporter
from mdata.curate.seen import would_leak
from mdata.experiments.options import TrainOptions
from mdata.models.building import seen_by, settings_for
from mdata.models.catalog import CONVNEXT, MODELS, SLIM_RESNET
from mdata.models.config import ModelConfig
from mdata.models.weights import COCO_RETINANET, Pretrained
from mdata.runs import WEIGHTS, list_runs


class Start(NamedTuple):
    config: ModelConfig
    weights: Path | None
    seen: set[str]  # the contents of the images that the weights have seen


def starting_point(options: TrainOptions, root: Path, dataset: Dataset, split: Split, reporter: Reporter) -> Start:
    """A small model takes the backbone and the levels of the `--weights`, unless the settings name a backbone."""
    config, settings = options.config(dataset, split, str(options.model)), options.settings or {}
    has_choice = options.size == "small" and settings.keys().isdisjoint(("backbone", "depths"))
    if options.weights is not None:
        file, seen = _named_weights(options.weights, root, dataset, split, config, reporter)
        if has_choice:
            fitting = {**settings_for(file, config.model), **settings}
            config = replace(options, settings=fitting).config(dataset, split, config.model)
        return Start(config, file, seen)
    try:
        weights = Pretrained.backbone(config.backbone).provide(reporter) if config.pretrained else None
    except MdataError as error:
        raise MdataError(f"{error} `--set pretrained=false` needs none, but learns slowly.") from error
    return Start(config, weights, set())


def with_backbone_at_hand(options: TrainOptions, reporter: Reporter) -> TrainOptions:
    """Every small model can use the slim ResNet, so a site without a network needs only that one file."""
    settings = options.settings or {}
    chooses = options.weights or options.size == "paper" or settings.keys() & {"backbone", "depths", "pretrained"}
    has_convnext = MODELS[str(options.model)].small["backbone"] == CONVNEXT["backbone"]
    if has_convnext and not chooses and Pretrained.backbone(SLIM_RESNET["backbone"]).find():
        try:
            Pretrained.backbone(CONVNEXT["backbone"]).provide(reporter)
        except MdataError as error:
            reporter.say(f"{options.model} uses ResNet-18, which scores lower than its usual backbone. {error}")
            return replace(options, settings={"depths": SLIM_RESNET["depths"], **settings})
    return options


def _named_weights(
    named: str | Path, root: Path, dataset: Dataset, split: Split, config: ModelConfig, reporter: Reporter
) -> tuple[Path, set[str]]:
    if str(named) == "coco":
        if (config.model, config.size) != ("retinanet", "paper"):
            raise UsageError("The COCO weights are those of `--model retinanet --size paper`.")
        return COCO_RETINANET.provide(reporter), set()
    for file in _files(named, root, split):
        if not would_leak(seen := seen_by(file), dataset, split):
            return file, seen
    raise MdataError(
        f"{named} has seen images that {split.name} is scored on, or their family, so the score would be too high. "
        "Start from a run on the same folds, or use --final."
    )


def _files(named: str | Path, root: Path, split: Split) -> list[Path]:
    """Those that `named` can mean, the likeliest first."""
    for run in list_runs(root):
        if run.name == str(named) and run.has_model:
            names = sorted((trained.name for trained in run.splits), key=lambda name: name != split.name)
            return [run.folder(root) / name / WEIGHTS for name in names]
    if not (file := Path(named).expanduser().absolute()).is_file():
        raise MdataError(f"--weights {named} is neither a file nor a finished run. `mdata stats` lists the runs.")
    return [file]
