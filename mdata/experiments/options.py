"""What the user asks of a training or a search, and the jobs that follow from it."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mdata.augment.effects import check_effects
from mdata.core.dataset import Dataset, Split
from mdata.core.errors import MdataError, UsageError
from mdata.core.progress import Reporter
from mdata.core.sample import check_images
from mdata.curate import splits
from mdata.curate.folding import with_families
from mdata.curate.splits import has_targets
from mdata.history.repository import Repository
from mdata.history.settling import remake_missing_copies
from mdata.history.snapshot import Snapshot
from mdata.models.catalog import MODELS, fit_config
from mdata.models.config import ModelConfig, Size


@dataclass(frozen=True)
class TrainOptions:
    model: str | None = None
    size: Size = "small"
    fold: int | None = None
    holdout: str | None = None
    final: bool = False
    copies: bool = True
    allow_leaks: bool = False
    ray: str | None = None
    minutes: float | None = None
    steps: int | None = None
    epochs: int | None = None
    name: str | None = None
    seed: int = 0
    augment: Sequence[str] = ()
    settings: Mapping[str, Any] | None = None
    weights: str | Path | None = None
    tuned: str | None = None

    def __post_init__(self) -> None:
        given = [amount for amount in (self.minutes, self.steps, self.epochs) if amount is not None]
        if len(given) > 1 or not all(0 < amount < math.inf for amount in given) or not 0 <= self.seed < 2**32:
            raise UsageError("Give at most one of --minutes, --steps and --epochs, above 0, and a --seed of 0 or more.")
        check_effects(self.augment, "--augment")
        if self.model not in (None, "all", *MODELS):
            raise UsageError(f"There is no model {self.model!r}. Choose from {', '.join(MODELS)}, or all.")
        if self.size not in ("small", "paper"):
            raise UsageError(f"There is no size {self.size!r}. Choose small or paper.")

    @property
    def has_budget(self) -> bool:
        return bool(self.minutes or self.steps or self.epochs)

    @property
    def options(self) -> str:
        named = {"augment": ",".join(self.augment), "weights": self.weights, "tuned": self.tuned}
        settings = (
            f"--set {name}={json.dumps(value, separators=(',', ':'))}" for name, value in (self.settings or {}).items()
        )
        return " ".join([*(f"--{name} {value}" for name, value in named.items() if value), *settings])

    def config(self, dataset: Dataset, split: Split, model: str) -> ModelConfig:
        """Fitted to the split's training images alone."""
        training = [dataset.by_id[id_] for id_ in split.train_ids]
        config = fit_config(model, self.size, list(dataset.classes), training, self.seed, self.settings or {})
        return replace(config, effects=tuple(self.augment))


def choose_splits(repository: Repository, request: TrainOptions) -> tuple[Dataset, Snapshot, list[Split]]:
    fold, holdout, final = request.fold, request.holdout, request.final
    if (fold is not None) + (holdout is not None) + final > 1 or (request.allow_leaks and holdout is None):
        raise UsageError(
            "Give at most one of --fold, --holdout and --final. --allow-leaks goes with --holdout or kfold."
        )
    dataset, snapshot = with_families(repository, folds=holdout is None and not final)
    if holdout is not None:
        chosen = [splits.holdout_split(dataset, holdout, request.allow_leaks)]
    else:
        chosen = [splits.final_split(dataset)] if final else splits.fold_splits(dataset, fold)
    remake_missing_copies(dataset, repository.reporter)
    return dataset, snapshot, chosen if request.copies else [splits.without_copies(dataset, split) for split in chosen]


def check_inputs(dataset: Dataset, chosen: Sequence[Split], reporter: Reporter) -> None:
    for split in chosen:
        related = f"{split.left_out} images are left out of training as family or neighbours of those scored"
        if not has_targets(dataset, split.train_ids):
            why = f": {related}" if split.left_out else ". Run `mdata import` on more labelled images"
            raise MdataError(f"There is no labelled object to train on for {split.name}{why}.")
        if split.left_out:
            reporter.say(f"{split.name}: {related}.")
    used = {id_ for split in chosen for id_ in (*split.train_ids, *split.test_ids)}
    check_images([sample for sample in dataset.samples if sample.id in used])


def about(seconds: float) -> str:
    units = (("days", 86400), ("hours", 3600), ("minutes", 60))
    name, length = next((unit for unit in units if seconds > 1.7 * unit[1]), ("seconds", 1))
    return f"about {seconds / length:.0f} {name}"
