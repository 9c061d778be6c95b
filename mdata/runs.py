"""A run's folder: its record and last score, and for each split the model, its losses and its predictions."""

import csv
import io
import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from datetime import datetime
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

import bson

from mdata.core.dataset import Dataset, Split
from mdata.core.encoding import decode_objects, encode_objects
from mdata.core.errors import MdataError, UsageError
from mdata.core.files import WORK_FOLDER, read_record, write_atomically, write_record
from mdata.core.ids import stable_id
from mdata.core.objects import Objects

FORMAT = 1  # of every file in a run's folder
EXTERNAL = "external"  # the model of a run that is another detector's predictions
WEIGHTS = "model.safetensors"
_BY_CLASS_IDS = "ids:"  # begins a digest of labels that does not go by the names of their classes
_RECORD, _SCORE, _MODEL, _LOSSES = "run.json", "score.json", "model.json", "losses.csv"


@dataclass(frozen=True)
class SavedScore:
    """What the last evaluation leaves for later commands."""

    labels: str  # `Run.labels_digest` at the time
    threshold: float | None  # None where no threshold is of any use
    false_alarms_per_image: float | None  # the budget that the threshold keeps to; None for the best F1
    format: int = FORMAT


@dataclass(frozen=True)
class ModelRecord:
    config: dict[str, Any]
    steps: int  # with those of a search or a shared start. Without the latter, `--steps` with it repeats the run
    seconds_per_image: float  # to read a held-out image and predict on it
    threshold: float | None = None  # of a model with no held-out images: that of the best F1 on training images
    shared_steps: int = 0  # of its steps, those of a start that it shares with other folds
    format: int = FORMAT


@dataclass(frozen=True)
class Run:
    name: str
    model: str
    snapshot: str  # what it trained on; "" for another detector's predictions
    classes: dict[str, int]
    seed: int
    budget: str  # as the user would say it: "20 minutes", "300 steps each"; or the predictions' file
    splits: tuple[Split, ...]
    started: str  # ISO time
    versions: dict[str, str]
    size: str = "small"
    options: str = ""  # the other options that shaped it, as typed
    release: str = ""  # that has the very data that it trained on
    source: str = ""  # the run whose models made its predictions, if it is that run scored on chosen images
    unscored: int = 0  # how many of those images were left out, as the models had seen them or their near-duplicates
    finished: bool = False
    format: int = FORMAT

    @classmethod
    def begin(
        cls, name: str, model: str, snapshot: str, dataset: Dataset, seed: int, budget: str, splits: Sequence[Split]
    ) -> Run:
        packages = ("mdata",) if model == EXTERNAL else ("mdata", "torch", "torchvision", "timm")
        started, versions = datetime.now().astimezone().isoformat(), {package: version(package) for package in packages}
        return cls(name, model, snapshot, dict(dataset.classes), seed, budget, tuple(splits), started, versions)

    @property
    def is_scored(self) -> bool:
        return self.finished and bool(self.splits[0].test_ids)

    @property
    def has_model(self) -> bool:
        """Whether its folder holds trained weights."""
        return self.finished and self.model != EXTERNAL and not self.source

    @property
    def id(self) -> str:
        """Tells it from a run of the same name in another project, or at another time."""
        return stable_id(self.started, self.snapshot, self.model)

    def only(self, ids: Set[str]) -> Run:
        """Scored on no other images than these."""
        splits = (replace(split, test_ids=tuple(filter(ids.__contains__, split.test_ids))) for split in self.splits)
        return replace(self, splits=tuple(split for split in splits if split.test_ids))

    def model_folder(self, root: Path, split: Split) -> Path:
        return _runs_folder(root) / (self.source or self.name) / split.name

    def folder(self, root: Path) -> Path:
        return _runs_folder(root) / self.name

    def save(self, root: Path) -> None:
        write_record(self.folder(root) / _RECORD, self)

    def finish(self, root: Path) -> Run:
        finished = replace(self, finished=True)
        finished.save(root)
        return finished

    def predictions(self, root: Path, condition: str = "") -> dict[str, Objects]:
        """The held-out predictions of all its splits, by sample id."""
        files = [_predictions_file(self.folder(root) / split.name, condition) for split in self.splits]
        documents = (document for file in files if file.exists() for document in bson.decode_iter(file.read_bytes()))
        return {document["sample"]: decode_objects(document) for document in documents}

    def class_changes(self, dataset: Dataset) -> dict[str, str | None]:
        """What has become of its classes since: a new name, or None for one that is gone."""
        changes = dataset.class_changes_since(self.classes)
        return changes | {old: None for old in self.classes if changes.get(old, old) not in dataset.classes}

    def labels_digest(self, dataset: Dataset) -> str:
        """Of the labels that it is scored against."""
        table = dataset.table
        scored = table.among("id", self._test_ids()) & table["is_labelled"] & ~table["is_excluded"]
        return (
            _BY_CLASS_IDS
            + sha256(table["id"][scored].tobytes() + table["labels_digest"][scored].tobytes()).hexdigest()[:24]
        )

    def _has_labels(self, digest: str, dataset: Dataset) -> bool:
        if digest.startswith(_BY_CLASS_IDS):
            return digest == self.labels_digest(dataset)
        scored = map(dataset.by_id.get, self._test_ids())
        return digest == stable_id([sample and sample.labels_digest() for sample in scored])

    def _test_ids(self) -> list[str]:
        return [id_ for split in self.splits for id_ in split.test_ids]

    def saved_score(self, root: Path) -> SavedScore | None:
        file = self.folder(root) / _SCORE
        return read_record(file, SavedScore) if file.exists() else None

    def save_score(self, root: Path, score: SavedScore) -> None:
        write_record(self.folder(root) / _SCORE, score)

    def is_stale(self, dataset: Dataset) -> bool:
        """Whether images that it trained on have since turned out to be family of images that it was scored on."""
        family_of = dict(zip(dataset.table.ids(), dataset.table["family"].tolist(), strict=True))
        for split in self.splits:
            scored = set(map(family_of.get, split.test_ids)) - {None, b""}
            if not split.allows_leaks and not scored.isdisjoint(map(family_of.get, split.train_ids)):
                return True
        return False

    def state(self, root: Path, dataset: Dataset) -> str:
        if not self.finished:
            return "unfinished"
        if self.is_stale(dataset):
            return "stale: it trained on near-duplicates of its test images; train again"
        if (score := self.saved_score(root)) and not self._has_labels(score.labels, dataset):
            return f"stale: labels have changed; run `mdata evaluate {self.name}`"
        return "finished"


def save_model(split_folder: Path, weights: bytes, record: ModelRecord, losses: Sequence[Mapping[str, float]]) -> None:
    table = io.StringIO()
    writer = csv.DictWriter(table, ["step", *losses[0]])
    writer.writeheader()
    writer.writerows({"step": step, **row} for step, row in enumerate(losses, 1))
    write_atomically(split_folder / _LOSSES, table.getvalue().encode())
    write_atomically(split_folder / WEIGHTS, weights, durable=True)
    write_record(split_folder / _MODEL, record)


def read_model_record(split_folder: Path) -> ModelRecord:
    return read_record(split_folder / _MODEL, ModelRecord)


def read_losses(split_folder: Path) -> list[dict[str, float]]:
    """The terms of the loss at each step."""
    rows = csv.DictReader((split_folder / _LOSSES).read_text(encoding="utf-8").splitlines())
    return [{term: float(loss) for term, loss in row.items() if term != "step"} for row in rows]


def save_predictions(split_folder: Path, predictions: Mapping[str, Objects], condition: str = "") -> None:
    """Those under no condition are the last file of a split: once it is there, the split is done."""
    documents = (bson.encode({"sample": id_, **encode_objects(objects)}) for id_, objects in predictions.items())
    write_atomically(_predictions_file(split_folder, condition), b"".join(documents), durable=True)


def has_model(split_folder: Path) -> bool:
    return (split_folder / _MODEL).exists()


def is_trained(split_folder: Path) -> bool:
    return _predictions_file(split_folder, "").exists()


def list_runs(root: Path) -> list[Run]:
    """Oldest first."""
    runs = [replace(read_record(file, Run), name=file.parent.name) for file in _runs_folder(root).glob(f"*/{_RECORD}")]
    return sorted(runs, key=lambda run: datetime.fromisoformat(run.started))


def scored_run(root: Path, name: str | None) -> Run:
    """The run of that name, or else the latest."""
    runs = {run.name: run for run in list_runs(root) if run.is_scored}
    if name not in runs and (name or not runs):
        refuse_unfinished(root, name)
    if not runs:
        raise MdataError("There is no scored run yet. Run `mdata train`, or `mdata evaluate --predictions FILE`.")
    if name is not None and name not in runs:
        raise MdataError(f"There is no scored run {name!r}. The runs are: {', '.join(runs)}.")
    return runs[name] if name else next(reversed(runs.values()))


def refuse_unfinished(root: Path, name: str | None) -> None:
    """For a command that has not found the run that it needs. Without a name, any run counts."""
    for run in reversed(list_runs(root)):
        if name in (None, run.name) and not run.finished:
            raise MdataError(f"The run {run.name} is unfinished. To go on with it, repeat its `mdata train` command.")


def new_name(root: Path, stem: str, requested: str | None) -> str:
    taken = {field_suffix(folder.name) for folder in _runs_folder(root).glob("[!.]*")}
    if requested is None:
        return next(name for n in range(1, len(taken) + 2) if field_suffix(name := f"{stem}-{n}") not in taken)
    if not re.fullmatch(r"[^\W_][\w-]{0,59}", requested):
        raise UsageError(f"A run's name is up to 60 letters, digits, - and _; {requested!r} is not.")
    if field_suffix(requested) in taken:
        raise MdataError(f"There is already a run named {requested}. Choose another --name.")
    return requested


def field_suffix(run_name: str) -> str:
    """The run's name as the store's fields carry it."""
    return re.sub(r"\W", "_", run_name.lower())


def _runs_folder(root: Path) -> Path:
    return root / WORK_FOLDER / "runs"


def _predictions_file(split_folder: Path, condition: str) -> Path:
    return split_folder / (f"simulated-{condition}.bson" if condition else "predictions.bson")
