"""A training run: one model for each split, within one budget."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mdata.augment.effects import check_effects
from mdata.core.dataset import Dataset, Split
from mdata.core.errors import MdataError, UsageError
from mdata.core.progress import Reporter
from mdata.models.catalog import MODELS, choose_model
from mdata.models.config import Budget, ModelConfig
from mdata.models.device import best_device
from mdata.models.splits import measure_pace, split_config, train_split
from mdata.models.weights import provide_weights
from mdata.runs import Run, is_trained, list_runs, new_name
from mdata.snapshot import Snapshot

# With no budget given: this for the whole run, but no more than this for one model.
_USUAL_MINUTES, _USUAL_MINUTES_EACH = 20, 5
_OVERHEAD_S = 1.5  # building and saving one model


@dataclass(frozen=True)
class Request:
    model: str | None
    minutes: float | None
    steps: int | None
    epochs: int | None
    name: str | None
    seed: int
    effects: tuple[str, ...]

    def __post_init__(self) -> None:
        given = [amount for amount in (self.minutes, self.steps, self.epochs) if amount is not None]
        if len(given) > 1 or not all(0 < amount < math.inf for amount in given) or self.seed < 0:
            raise UsageError("Give at most one of --minutes, --steps and --epochs, above 0, and a --seed of 0 or more.")
        check_effects(self.effects, "--augment")
        if self.model not in (None, *MODELS):
            raise UsageError(f"There is no model {self.model!r}. Choose from {', '.join(MODELS)}.")

    def describe(self, splits: int) -> str:
        each = f"{self.steps} steps each" if self.steps else self.epochs and f"{self.epochs} epochs each"
        on_the_fly = f", with {' and '.join(self.effects)} on the fly" if self.effects else ""
        return (each or f"{self._minutes(splits):g} minutes") + on_the_fly

    def budget(self, split: Split, splits: int, config: ModelConfig) -> Budget:
        if self.epochs:
            return Budget(steps=math.ceil(self.epochs * len(split.train_ids) / config.batch_size))
        return Budget(steps=self.steps) if self.steps else Budget(seconds=60 * self._minutes(splits) / splits)

    def _minutes(self, splits: int) -> float:
        return self.minutes or min(_USUAL_MINUTES, _USUAL_MINUTES_EACH * splits)


def train(snapshot: Snapshot, splits: Sequence[Split], request: Request, reporter: Reporter) -> Run:
    root, dataset = snapshot.root, snapshot.load()
    _check_inputs(dataset, splits, reporter)
    model = choose_model(request.model, dataset.labelled_originals)
    weights = provide_weights(reporter)
    run = _new_or_unfinished(snapshot, dataset, splits, model, request)
    folder = run.folder(root)
    todo = [
        (split, split_config(dataset, split, model, run.seed, request.effects))
        for split in splits
        if not is_trained(folder / split.name)
    ]
    if len(todo) < len(splits):
        reporter.say(
            f"Going on with the unfinished run {run.name}: {len(splits) - len(todo)} of {len(splits)} models are done."
        )
    budgets = [request.budget(split, len(splits), config) for split, config in todo]
    if todo:
        step_s, prediction_s = measure_pace(dataset, *todo[0], weights)
        seconds = sum(_OVERHEAD_S + (budget.seconds or step_s * (budget.steps or 0)) for budget in budgets)
        seconds += prediction_s * sum(len(split.test_ids) for split, _ in todo)
        estimate = f"{seconds:.0f} seconds" if seconds < 100 else f"{seconds / 60:.0f} minutes"
        what = todo[0][0].name if len(todo) == 1 else f"{len(todo)} folds"
        reporter.say(f"Training {model} (small) for {what} on {best_device()}. This will take about {estimate}.")
    run.save(root)
    for (split, config), budget in zip(todo, budgets, strict=True):
        steps = train_split(dataset, split, config, budget, weights, folder / split.name, reporter)
        reporter.say(f"{split.name}: {steps} steps, {steps * config.batch_size / len(split.train_ids):.1f} epochs.")
    return run.finish(root)


def _check_inputs(dataset: Dataset, splits: Sequence[Split], reporter: Reporter) -> None:
    for split in splits:
        related = f"{split.left_out} images are left out of training as family or neighbours of those scored"
        if not any((objects := dataset.by_id[id_].objects) and len(objects.targets) for id_ in split.train_ids):
            why = f": {related}" if split.left_out else ". Run `mdata import` on more labelled images"
            raise MdataError(f"There is no labelled object to train on for {split.name}{why}.")
        if split.left_out:
            reporter.say(f"{split.name}: {related}.")
    used = sorted({id_ for split in splits for id_ in (*split.train_ids, *split.test_ids)})
    if missing := [path for id_ in used if not (path := dataset.by_id[id_].path).exists()]:
        raise MdataError(
            f"{len(missing)} images are missing, such as {missing[0]}. If they moved, run `mdata relink OLD NEW`."
        )


def _new_or_unfinished(
    snapshot: Snapshot, dataset: Dataset, splits: Sequence[Split], model: str, request: Request
) -> Run:
    wanted = Run.begin("", model, snapshot.id, dataset, request.seed, request.describe(len(splits)), splits)
    for run in list_runs(snapshot.root):
        if request.name in (None, run.name) and run == replace(wanted, name=run.name, started=run.started):
            return run
    return replace(wanted, name=new_name(snapshot.root, model, request.name))
