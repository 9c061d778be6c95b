"""The weights that a model starts from. They must never have seen the images that it will be scored on."""

from pathlib import Path

from mdata.core.dataset import Dataset, Split
from mdata.core.errors import MdataError, UsageError
from mdata.core.progress import Reporter
from mdata.curate.seen import would_leak
from mdata.models.building import seen_by
from mdata.models.config import ModelConfig
from mdata.models.weights import COCO_RETINANET, Pretrained
from mdata.runs import WEIGHTS, list_runs


def starting_weights(
    named: str | Path | None, root: Path, dataset: Dataset, split: Split, config: ModelConfig, reporter: Reporter
) -> tuple[Path | None, set[str]]:
    """The file, and the contents of the images that it has seen."""
    if named is None:
        try:
            return (Pretrained.backbone(config.backbone).provide(reporter) if config.pretrained else None), set()
        except MdataError as error:
            raise MdataError(f"{error} `--set pretrained=false` needs none, but learns slowly.") from error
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
    if not (file := Path(named).expanduser().resolve()).is_file():
        raise MdataError(f"--weights {named} is neither a file nor a finished run. `mdata stats` lists the runs.")
    return [file]
