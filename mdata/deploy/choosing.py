"""Which model `predict`, `prelabel`, `measure` and `export onnx` use, and at what threshold. No store is started."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from mdata.core.errors import MdataError, UsageError
from mdata.core.files import write_atomically
from mdata.core.progress import Reporter
from mdata.history.log import History
from mdata.history.snapshot import Snapshot
from mdata.inference.runtime import OnnxNetwork
from mdata.inference.tiling import Predictor
from mdata.runs import EXTERNAL, WEIGHTS, Run, list_runs, read_model_record

_UNSCORED_THRESHOLD = 0.3
_CACHED_ONNX = "model.onnx"
_SIDES_PX = range(32, 20_001)


class Chosen(NamedTuple):
    run: Run
    folder: Path  # of the split
    card: dict[str, Any]  # today's class names, and the threshold


def choose(root: Path, name: str | None, threshold: float | None, reporter: Reporter) -> Chosen:
    """The named run, or the latest `--final` one, or else the latest; of a run with folds, the first fold's model."""
    runs = [run for run in list_runs(root) if run.finished and run.model != EXTERNAL]
    if not (named := [run for run in runs if name in (None, run.name)]):
        known = f"The runs are: {', '.join(run.name for run in runs)}." if runs else "Run `mdata train --final` first."
        raise MdataError(f"There is no trained run{f' {name!r}' if name else ''} in {root}. {known}")
    run = max(reversed(named), key=lambda run: not run.is_scored)
    folder, latest = run.folder(root) / run.splits[0].name, History(root).latest
    changes = run.class_changes(Snapshot(root, latest).load(samples=False)) if latest else {}
    classes = tuple(changes.get(old) or old for old in read_model_record(folder).config["classes"])
    why = "as asked"
    if threshold is None:
        alike = [other for other in runs if (other.model, other.size) == (run.model, run.size)]
        scored = [(other.name, score.threshold) for other in [*alike, run] if (score := other.saved_score(root))]
        source, threshold = scored[-1] if scored else (None, _UNSCORED_THRESHOLD)
        why = f"from the score of {source}" if source else f"the default, as no {run.model} has been scored here"
    part = f"the model of {run.splits[0].name} of " if run.is_scored else ""
    reporter.say(f"Using {part}{run.name}, at a threshold of {threshold:.2f} ({why}).")
    return Chosen(run, folder, {"classes": classes, "threshold": threshold})


def open_predictor(
    root: Path,
    run: str | Path | None,
    pretrained: bool,
    threshold: float | None,
    side_px: int | None,
    reporter: Reporter,
) -> Predictor:
    """`run` may also be an exported ONNX file."""
    check_threshold(threshold)
    if (pretrained and run) or (side_px is not None and side_px not in _SIDES_PX):
        raise UsageError(f"Give --run or --pretrained, and a --side from {_SIDES_PX[0]} to {_SIDES_PX[-1]:,} pixels.")
    if pretrained:
        from mdata.models.people import People

        return Predictor(People(threshold, reporter), side_px)
    if run and Path(run).suffix.lower() == ".onnx":
        changes: dict[str, Any] = {} if threshold is None else {"threshold": threshold}
        return Predictor(OnnxNetwork(Path(run).expanduser(), **changes), side_px)
    chosen = choose(root, str(run) if run else None, threshold, reporter)
    if shutil.which("nvidia-smi") and (network := _on_gpu(chosen)):  # the first test spares a CPU the import of torch
        return Predictor(network, side_px)
    if not (file := chosen.folder / _CACHED_ONNX).exists():
        write_atomically(file, onnx_of(chosen))
    return Predictor(OnnxNetwork(file, **chosen.card), side_px)


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not 0 < threshold <= 1:
        raise UsageError("A --threshold is above 0, and 1 at most.")


def onnx_of(chosen: Chosen) -> bytes:
    from mdata.models.portable import encode_onnx

    network = _in_torch(chosen)
    return encode_onnx(network.model, network.card)


def _on_gpu(chosen: Chosen) -> Any:
    from mdata.models.device import best_device

    return _in_torch(chosen) if best_device().device.type == "cuda" else None


def _in_torch(chosen: Chosen) -> Any:
    from mdata.models.building import load_model
    from mdata.models.prediction import TorchNetwork, card_of

    model = load_model(chosen.folder / WEIGHTS)
    return TorchNetwork(model, replace(card_of(model.config), **chosen.card))
