"""A run's folder: its record, and for each split the model, the loss curve and the held-out predictions."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import bson
import msgspec

from mdata.core.dataset import Dataset, Split
from mdata.core.errors import MdataError, UsageError
from mdata.core.files import WORK_FOLDER, check_format, write_atomically
from mdata.core.objects import Objects
from mdata.snapshot import decode_objects, encode_objects

FORMAT = 1
_RECORD = "run.json"
_PREDICTIONS = "predictions.bson"


@dataclass(frozen=True)
class Run:
    name: str
    model: str
    snapshot: str
    seed: int
    budget: str  # as the user would say it: "20 minutes", "300 steps"
    splits: tuple[Split, ...]
    started: str  # ISO time
    versions: dict[str, str]
    finished: bool = False
    format: int = FORMAT

    def folder(self, root: Path) -> Path:
        return _runs_folder(root) / self.name

    def save(self, root: Path) -> None:
        write_atomically(self.folder(root) / _RECORD, msgspec.json.encode(self), durable=True)

    def predictions(self, root: Path) -> dict[str, Objects]:
        """The held-out predictions of all its splits, by sample id."""
        files = [self.folder(root) / split.name / _PREDICTIONS for split in self.splits]
        documents = (document for file in files if file.exists() for document in bson.decode_iter(file.read_bytes()))
        return {document["sample"]: decode_objects(document) for document in documents}

    def is_stale(self, dataset: Dataset) -> bool:
        """Whether images that it trained on have since turned out to be family of images that it was scored on."""
        family = {sample.id: sample.family for sample in dataset.samples if sample.family}
        return any(
            {family.get(id_) for id_ in split.train_ids} & {family.get(id_) for id_ in split.test_ids} - {None}
            for split in self.splits
            if not split.allows_leaks
        )


def save_predictions(split_folder: Path, predictions: Mapping[str, Objects]) -> None:
    """The last file of a split: once it is there, the split is done."""
    documents = (bson.encode({"sample": id_, **encode_objects(objects)}) for id_, objects in predictions.items())
    write_atomically(split_folder / _PREDICTIONS, b"".join(documents), durable=True)


def is_trained(split_folder: Path) -> bool:
    return (split_folder / _PREDICTIONS).exists()


def list_runs(root: Path) -> list[Run]:
    """Oldest first."""
    runs = []
    for file in _runs_folder(root).glob(f"*/{_RECORD}"):
        try:
            record = msgspec.json.decode(file.read_bytes(), type=dict)
            check_format(record.get("format"), FORMAT, file)
            runs.append(msgspec.convert(record | {"name": file.parent.name}, Run))
        except msgspec.DecodeError as error:
            raise MdataError(f"{file} is damaged ({error}). Delete that run's folder.") from error
    return sorted(runs, key=lambda run: run.started)


def new_name(root: Path, model: str, requested: str | None) -> str:
    taken = {field_name(folder.name) for folder in _runs_folder(root).glob("*")}
    if requested is None:
        return next(name for n in range(1, len(taken) + 2) if field_name(name := f"{model}-{n}") not in taken)
    if not re.fullmatch(r"[^\W_][\w-]{0,59}", requested):
        raise UsageError(f"A run's name is up to 60 letters, digits, - and _; {requested!r} is not.")
    if field_name(requested) in taken:
        raise MdataError(f"There is already a run named {requested}. Choose another --name.")
    return requested


def field_name(run_name: str) -> str:
    """The store's field for the run's predictions."""
    return "predictions_" + re.sub(r"\W", "_", run_name.lower())


def _runs_folder(root: Path) -> Path:
    return root / WORK_FOLDER / "runs"
