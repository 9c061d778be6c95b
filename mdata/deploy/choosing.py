"""Which model `predict`, `prelabel`, `measure` and `export onnx` use, and at what threshold. No store is started."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from mdata.core.devices import may_use_gpu
from mdata.core.errors import MdataError, UsageError
from mdata.core.files import write_atomically
from mdata.core.progress import Reporter
from mdata.history.log import History
from mdata.history.snapshot import Snapshot
from mdata.inference.runtime import OnnxNetwork
from mdata.inference.tiling import Predictor
from mdata.runs import WEIGHTS, Run, list_runs, read_model_record, refuse_unfinished

_UNSCORED_THRESHOLD = 0.3
_LEAST_STEPS_SHARE = 0.1
_CACHED_ONNX = "model.onnx"
_SIDES_PX = range(32, 20_001)


class Chosen(NamedTuple):
    run: Run
    folder: Path  # of the split
    card: dict[str, Any]  # today's class names, and the threshold


def trained_runs(root: Path) -> list[Run]:
    return [run for run in list_runs(root) if run.has_model]


def default_run(root: Path, name: str | None = None) -> Run:
    """The named run, or the latest `--final` one, or else the latest."""
    runs = trained_runs(root)
    named = [run for run in runs if name in (None, run.name)]
    if not named:
        refuse_unfinished(root, name)
        known = f"The runs are: {', '.join(run.name for run in runs)}." if runs else "Run `mdata train --final` first."
        raise MdataError(f"There is no trained run{f' {name!r}' if name else ''} in {root}. {known}")
    return max(reversed(named), key=lambda run: not run.is_scored)


def choose(root: Path, name: str | None, threshold: float | None, reporter: Reporter) -> Chosen:
    """Of a run with folds, the first fold's model."""
    run = default_run(root, name)
    folder, latest = run.folder(root) / run.splits[0].name, History(root).latest
    changes = run.class_changes(Snapshot(root, latest).load()) if latest else {}
    classes = tuple(changes.get(old) or old for old in read_model_record(folder).config["classes"])
    why = "as asked"
    if threshold is None:
        threshold, why = _saved_threshold(root, run, trained_runs(root))
    part = f"the model of {run.splits[0].name} of " if run.is_scored else ""
    reporter.say(f"Using {part}{run.name}, at a threshold of {threshold:.2f} ({why}).")
    return Chosen(run, folder, {"classes": classes, "threshold": threshold})


def _saved_threshold(root: Path, run: Run, runs: Sequence[Run]) -> tuple[float, str]:
    """The threshold, and where it comes from."""
    source = run if run.is_scored else _stand_in(root, run, runs)
    score = source.saved_score(root) if source else None
    if source is None or score is None:
        if threshold := read_model_record(run.folder(root) / run.splits[0].name).threshold:
            return threshold, "the best on its training images"
        return _UNSCORED_THRESHOLD, f"the default, as no {run.model} with similar training has been scored here"
    if score.threshold is not None:
        return score.threshold, f"from the score of {source.name}"
    if score.false_alarms_per_image is None:
        return _UNSCORED_THRESHOLD, f"the default, as {source.name} has no usable threshold"
    raise MdataError(
        f"{source.name} finds nothing within {score.false_alarms_per_image:g} false alarms an image. "
        f"Give a --threshold, or run `mdata evaluate {source.name}` with more --false-alarms."
    )


def _stand_in(root: Path, final: Run, runs: Sequence[Run]) -> Run | None:
    """The scored run whose confidences are most like those of a final one. A brief trial's are not."""

    def steps(run: Run) -> int:
        return read_model_record(run.folder(root) / run.splits[0].name).steps

    def fitness(run: Run) -> tuple[bool, ...]:
        score = run.saved_score(root)
        assert score is not None
        return score.false_alarms_per_image is not None, score.threshold is not None, run.options == final.options

    alike = [run for run in runs if (run.model, run.size) == (final.model, final.size) and run.saved_score(root)]
    long_enough = [run for run in alike if steps(run) >= _LEAST_STEPS_SHARE * steps(final)]
    return max(reversed(long_enough), key=lambda run: (fitness(run), steps(run)), default=None)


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
    if run and is_onnx(run):
        changes: dict[str, Any] = {} if threshold is None else {"threshold": threshold}
        return Predictor(OnnxNetwork(Path(run).expanduser(), **changes), side_px)
    chosen = choose(root, str(run) if run else None, threshold, reporter)
    if may_use_gpu() and (network := _on_gpu(chosen)):  # the first test spares a CPU the import of torch
        return Predictor(network, side_px)
    if not (file := chosen.folder / _CACHED_ONNX).exists():
        write_atomically(file, onnx_of(chosen))
    return Predictor(OnnxNetwork(file, **chosen.card), side_px)


def is_onnx(run: str | Path | None) -> bool:
    return Path(run or "").suffix.lower() == ".onnx"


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
