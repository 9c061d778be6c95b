"""Prepares what the App shows, and serves it."""

from collections.abc import Iterator
from contextlib import contextmanager

from mdata.app.brightening import Brightener
from mdata.app.server import starting_server
from mdata.core.collector import collector_paused
from mdata.core.dataset import Dataset
from mdata.experiments.evaluating import saved_scorer, shown_runs
from mdata.experiments.outcomes import store_outcomes
from mdata.history.repository import Repository
from mdata.history.settling import remake_missing_copies
from mdata.review.deciding import refresh_suspects
from mdata.scoring.marking import Marking
from mdata.store.derived import mark_truth, write_derived
from mdata.store.schema import BRIGHTENED

_EVALUATED_RUNS = 6  # that the App gets, as each is scored again


@contextmanager
def open_app(repository: Repository, run: str | None = None, *, port: int | None = None) -> Iterator[str]:

    repository.require_project()
    with starting_server(port) as server:
        from mdata.app.serving import serve

        markings = _prepare_review(repository, dataset := repository.record(), run)
        brightener = _start_brightening(repository, dataset)
        has_dark = bool(brightener.files or brightener.waiting)
        try:
            with (
                serve(repository.dataset_name, markings, list(dataset.classes), server, has_dark=has_dark) as address,
                brightener.in_background(),
            ):
                yield address
        finally:
            repository.record()


@collector_paused()
def _prepare_review(repository: Repository, dataset: Dataset, run: str | None) -> list[Marking]:

    remake_missing_copies(dataset, repository.reporter)
    runs = shown_runs(repository.root, run, dataset)[:_EVALUATED_RUNS]
    # The first is stored last, as a crowded image keeps the latest.
    markings = [
        store_outcomes(repository, own, dataset, saved_scorer(repository.root, own, dataset)) for own in runs[::-1]
    ][::-1]
    if runs:
        refresh_suspects(repository, runs[0], dataset, markings[0].scorer)
    with repository.store() as stored:
        mark_truth(stored, dataset, [marking.truth() for marking in markings])
    return markings


def _start_brightening(repository: Repository, dataset: Dataset) -> Brightener:
    folder = repository.work / "cache" / "brightened"

    def store(files: dict[str, str]) -> None:
        with repository.store() as stored:
            write_derived(stored, dataset, {}, {BRIGHTENED: files})

    brightener = Brightener(dataset, folder, store)
    brightener.take_turn()
    if brightener.waiting:
        repository.reporter.say("The search for dark images goes on while the App runs. Reload its page to see them.")
    return brightener
