"""What the user asks of a training or a search."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from mdata.augment.effects import check_effects
from mdata.core.dataset import Dataset, Split
from mdata.core.errors import UsageError
from mdata.models.catalog import MODELS, fit_config
from mdata.models.config import ModelConfig, Size
from mdata.pages.language import choose_language

# A run's record has these in its model, size, splits, budget, name and seed; the last two make no difference to it.
_RECORDED_APART = {
    *("model", "size", "fold", "holdout", "final", "curve", "copies", "allow_leaks"),
    *("minutes", "steps", "epochs", "name", "seed", "ray", "lang"),
}


@dataclass(frozen=True)
class TrainOptions:
    """The options of `mdata train`, under the same names. With no `fold`, `holdout` or `final`, every fold trains."""

    model: str | None = None  # a name in `MODELS`, or "all"; None chooses from the labels
    size: Size = "small"  # small suits a CPU; paper is as published
    fold: int | None = None  # train and score only this fold, from 0
    holdout: str | None = None  # score on the images with this tag
    final: bool = False  # train on everything, which leaves nothing to score on
    curve: bool = False  # also train on a quarter and on half of the training families
    copies: bool = True  # train on the stored augmented copies too
    allow_leaks: bool = False  # with `holdout`: keep the family of scored images in training
    ray: str | None = None  # the address of a Ray cluster, or "local" for a new one
    minutes: float | None = None  # for the whole command
    steps: int | None = None  # for each model
    epochs: int | None = None  # for each model
    name: str | None = None  # of the run
    seed: int = 0
    augment: Sequence[str] = ()  # effects for half the training images, on the fly
    settings: Mapping[str, Any] | None = None  # fields of `ModelConfig`, as `--set` gives them
    weights: str | Path | None = None  # to start from: a file, an earlier run, or "coco"
    tuned: str | None = None  # the study whose model and settings to use
    lang: str | None = None  # of the report: "en", "zh", or None for the system's

    def __post_init__(self) -> None:
        choose_language(self.lang)
        if sum(amount is not None for amount in (self.minutes, self.steps, self.epochs)) > 1:
            raise UsageError("Give at most one of --minutes, --steps and --epochs.")
        if self.curve and (self.final or self.model == "all" or self.weights not in (None, "coco")):
            raise UsageError(
                "--curve scores one model from its usual start: leave out --final, --model all and --weights."
            )
        if self.seed >= 2**32:
            raise UsageError(f"Training takes a --seed below {2**32:,}.")
        check_effects(self.augment, "--augment")
        if self.model not in (None, "all", *MODELS):
            raise UsageError(f"There is no model {self.model!r}. Choose from {', '.join(MODELS)}, or all.")
        if self.size not in ("small", "paper"):
            raise UsageError(f"There is no size {self.size!r}. Choose small or paper.")

    @property
    def has_budget(self) -> bool:
        return bool(self.minutes or self.steps or self.epochs)

    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        values = ((field, getattr(self, field.name)) for field in fields(self))
        return {field.name: value for field, value in values if value not in (field.default, [], {})}

    @property
    def as_typed(self) -> str:
        """The options that a run's record has no other place for."""
        words = []
        for name, value in self.given().items():
            if name not in _RECORDED_APART and name != "settings":
                words += [flag(name), ",".join(value) if isinstance(value, list | tuple) else str(value)]
        for name, value in (self.settings or {}).items():
            words += ["--set", f"{name}={json.dumps(value, separators=(',', ':'))}"]
        return " ".join(words)

    def config(self, dataset: Dataset, split: Split, model: str) -> ModelConfig:
        """Fitted to the split's training images alone."""
        training = [dataset.by_id[id_] for id_ in split.train_ids]
        config = fit_config(model, self.size, list(dataset.classes), training, self.seed, self.settings or {})
        return replace(config, effects=tuple(self.augment))


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")
