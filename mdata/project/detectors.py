"""Training, tuning and scoring."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from mdata.core.collector import collector_paused
from mdata.core.dataset import Dataset, Split
from mdata.core.errors import UsageError
from mdata.project.base import ProjectBase
from mdata.runs import scored_run
from mdata.snapshot import Snapshot
from mdata.workflow import results
from mdata.workflow.settling import remake_missing_copies

if TYPE_CHECKING:
    from mdata.scoring.evaluation import Evaluation


class Detectors(ProjectBase):
    def train(
        self,
        *,
        model: str | None = None,
        size: Literal["small", "paper"] = "small",
        fold: int | None = None,
        holdout: str | None = None,
        final: bool = False,
        minutes: float | None = None,
        steps: int | None = None,
        epochs: int | None = None,
        name: str | None = None,
        seed: int = 0,
        copies: bool = True,
        augment: Sequence[str] = (),
        weights: str | Path | None = None,
        tuned: str | None = None,
        settings: Mapping[str, Any] | None = None,
        ray: str | None = None,
        allow_leaks: bool = False,
    ) -> "Evaluation | results.FinalRun | results.Ranking":
        """Train and evaluate a model for every fold, one fold or a held-out tag; or (`final`) train on everything.

        `minutes` is for the whole call; `steps` and `epochs` are for each model. `copies` says whether the stored
        copies train, and `augment` names effects to apply on the fly. `weights` is a file, a run or "coco" to start
        from; `tuned` names a study of `tune`. `ray` is a cluster's address, or "local". `model="all"` gives a ranking.
        """
        dataset, snapshot, splits = self._splits(fold, holdout, final, copies, allow_leaks)
        from mdata.workflow.request import Request
        from mdata.workflow.training import train

        budget = minutes, steps, epochs
        request = Request(model, size, *budget, name, seed, tuple(augment), settings or {}, weights, tuned)
        scored = [
            results.FinalRun(run.name, run.model, run.folder(self.root)) if final else self.evaluate(run.name)
            for run in train(snapshot, dataset, splits, request, ray, self.reporter)
        ]
        return results.Ranking.of(scored) if model == "all" else scored[0]

    def tune(
        self,
        search: str = "swarm",
        *,
        model: str | None = None,
        size: Literal["small", "paper"] = "small",
        fold: int | None = None,
        holdout: str | None = None,
        final: bool = False,
        minutes: float | None = None,
        steps: int | None = None,
        trials: int | None = None,
        seed: int = 0,
        settings: Mapping[str, Any] | None = None,
        ray: str | None = None,
        allow_leaks: bool = False,
    ) -> results.Tuned:
        """Search for settings by `swarm`, `random` or `grid`, within the training images of one split.

        That is fold 0's unless another is named. `minutes` is for the whole search, and `steps` for each trial.
        """
        dataset, snapshot, splits = self._splits(fold, holdout, final, True, allow_leaks)
        from mdata.workflow.request import Request
        from mdata.workflow.tuning import tune

        request = Request(model, size, minutes, steps, seed=seed, settings=settings or {})
        return tune(snapshot, dataset, splits[0], search, trials, request, ray, self.reporter)

    @collector_paused()
    def evaluate(
        self,
        run: str | None = None,
        *,
        predictions: str | Path | None = None,
        fold: int | None = None,
        split: str | None = None,
        name: str | None = None,
        by: Sequence[str] = (),
        under: Sequence[str] = (),
        false_alarms: float | None = None,
    ) -> "Evaluation":
        """Score a run, by default the latest, against the labels as they are now, and write its report.

        `predictions` is another detector's output, which becomes a run; `fold`, `split` and `name` go with it.
        `by` names fields to break the score down by, `under` effects to simulate, and `false_alarms` a budget for
        each image that sets the threshold in the place of the best F1.
        """
        from mdata.workflow.evaluating import Scoring
        from mdata.workflow.external import adopt

        if (run, predictions).count(None) == 0 or (predictions is None and (fold, split, name) != (None,) * 3):
            raise UsageError("Name a run, or give --predictions; --fold, --split and --name go with the latter.")
        dataset = self.dataset()
        if predictions is None:
            chosen = scored_run(self.root, run)
        else:
            chosen = adopt(Path(predictions).expanduser(), self.root, dataset, fold, split, name)
        evaluation, scorer = Scoring(self.root, chosen, dataset, self.reporter).evaluate(by, under, false_alarms)
        self._store_outcomes(chosen, dataset, scorer)
        return evaluation

    @collector_paused()
    def compare(self, *runs: str, under: Sequence[str] = ()) -> results.Compared:
        """Each later run against the first, on the same images."""
        from mdata.workflow.comparing import compare
        from mdata.workflow.evaluating import Scoring

        if len(runs) < 2:
            raise UsageError("Name two runs or more. `mdata stats` lists them.")
        chosen, (dataset, _) = [scored_run(self.root, name) for name in runs], self._with_families(folds=False)
        return compare([Scoring(self.root, run, dataset, self.reporter) for run in chosen], under)

    def _splits(
        self, fold: int | None, holdout: str | None, final: bool, copies: bool, allow_leaks: bool
    ) -> tuple[Dataset, Snapshot, list[Split]]:
        from mdata.curate import splits

        if (fold is not None) + (holdout is not None) + final > 1 or (allow_leaks and holdout is None):
            raise UsageError(
                "Give at most one of --fold, --holdout and --final. --allow-leaks goes with --holdout or kfold."
            )
        dataset, snapshot = self._with_families(folds=holdout is None and not final)
        if holdout is not None:
            chosen = [splits.holdout_split(dataset, holdout, allow_leaks)]
        else:
            chosen = [splits.final_split(dataset)] if final else splits.fold_splits(dataset, fold)
        remake_missing_copies(dataset, self.reporter)
        return dataset, snapshot, chosen if copies else [splits.without_copies(dataset, split) for split in chosen]
