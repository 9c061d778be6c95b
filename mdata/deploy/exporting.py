"""Writes a trained model as one ONNX file."""

from dataclasses import dataclass
from pathlib import Path

from mdata.core.errors import MdataError
from mdata.core.files import write_atomically
from mdata.deploy.choosing import check_threshold, choose, onnx_of
from mdata.history.repository import Repository


@dataclass(frozen=True)
class Onnx:
    file: Path
    run: str
    classes: tuple[str, ...]
    threshold: float


def export_onnx(
    repository: Repository, out: str | Path, *, run: str | None = None, threshold: float | None = None
) -> Onnx:
    check_threshold(threshold)
    chosen = choose(repository.root, run, threshold, repository.reporter)
    file = Path(out).expanduser().resolve()
    if file.suffix.lower() != ".onnx":
        file /= f"{chosen.run.name}.onnx"
    if file.exists():
        raise MdataError(f"{file} exists. Export to a new name.")
    write_atomically(file, onnx_of(chosen))
    return Onnx(file, chosen.run.name, **chosen.card)
