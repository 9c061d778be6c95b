"""Puts a run's predictions and their outcomes in the store, for the App and for FiftyOne scripts."""

from mdata.core.dataset import Dataset
from mdata.history.repository import Repository
from mdata.runs import Run, field_suffix
from mdata.scoring.object_results import ObjectResults
from mdata.scoring.scores import Scorer
from mdata.store.derived import write_derived
from mdata.store.schema import SCORING_PREFIX


def store_outcomes(repository: Repository, run: Run, dataset: Dataset, scorer: Scorer) -> ObjectResults:
    outcomes = ObjectResults(scorer, SCORING_PREFIX + field_suffix(run.name), f"predictions_{field_suffix(run.name)}")
    with repository.store() as stored:
        write_derived(stored, dataset, {outcomes.field: outcomes.predictions()}, outcomes.counts())
    return outcomes
