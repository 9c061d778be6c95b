"""Opens the App on a project. In a large one, the slow work goes on behind the open App."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event
from typing import TYPE_CHECKING

from mdata.app.appearance import arrange
from mdata.app.preparing import prepare_runs, stored_run
from mdata.app.review_views import opening_view, predictions_field
from mdata.app.server import starting_server
from mdata.app.views import save_app_views
from mdata.core.progress import SILENT
from mdata.editing.batches import has_selected, list_batches
from mdata.history.repository import Repository
from mdata.history.settling import remake_missing_copies
from mdata.store.derived import write_pictures
from mdata.store.schema import TRUTH

if TYPE_CHECKING:
    from mdata.app.brightening import Brightener

LARGE_IMAGES = 3000  # in a project with more, the App opens before its views are up to date


@contextmanager
def open_app(repository: Repository, run: str | None = None, *, port: int | None = None) -> Iterator[str]:
    """Serve the App within a `with` block, showing a run's predictions. Yields its address."""
    repository.require_project()
    with starting_server(port) as server:  # first, as it takes the longest
        contents = _Contents(repository, run)
        if len(repository.read().table) <= LARGE_IMAGES:
            contents.prepare()
        contents.arrange()
        with repository.store() as stored:
            record, stages = stored.record(), opening_view(stored, contents.shown_run)
        server.show(record, stages)

        if not contents.is_complete:
            repository.reporter.say("The App's views are still being updated. Reload its page in a minute to see all.")
        try:
            with contents.completing():
                yield server.address
        finally:
            repository.record()


class _Contents:
    """What the App shows besides the labels: a run's errors, suspects, embeddings, and pictures of dark images."""

    def __init__(self, repository: Repository, requested_run: str | None) -> None:
        self.repository, self.requested_run = repository, requested_run
        self.shown_run = stored_run(repository, requested_run)
        self._brightener: Brightener | None = None
        self._stopped = Event()

    @property
    def is_complete(self) -> bool:
        return self._brightener is not None and not self._brightener.waiting

    def prepare(self) -> None:
        """All but the later turns of the search for dark images."""
        from mdata.app.brightening import Brightener
        from mdata.app.similarity import register_embeddings

        dataset = self.repository.read()

        def store_pictures(files: dict[str, str]) -> None:
            with self.repository.store() as stored:
                write_pictures(stored, dataset, files)

        with self.repository.store() as stored:
            copies = list(stored.samples.find({"augmented_from": {"$ne": None}}, ["filepath"]))
        if not all(os.path.exists(copy["filepath"]) for copy in copies):  # which is known without their labels
            remake_missing_copies(dataset, self.repository.reporter)
        self.shown_run = prepare_runs(self.repository, self.requested_run, self._stopped.is_set)
        if not self._stopped.is_set():
            register_embeddings(self.repository, dataset)
        self._brightener = Brightener(dataset, self.repository.work / "cache" / "brightened", store_pictures)
        self._brightener.take_turn(self._stopped.is_set)

    def arrange(self) -> None:
        batches = list_batches(self.repository, self.repository.read()) if has_selected(self.repository) else []
        with self.repository.store() as stored:
            classes = (stored.record().get("classes") or {}).get(TRUTH) or []
            arrange(stored, self.shown_run and predictions_field(self.shown_run), classes)
            save_app_views(stored, self.shown_run, batches, dark_pending=not self.is_complete)

    @contextmanager
    def completing(self) -> Iterator[None]:
        """Does what is left, for as long as the block lasts."""
        self.repository = Repository(self.repository.root, SILENT)  # the thread's own, which draws no progress bars
        with ThreadPoolExecutor(1) as pool:
            completion = pool.submit(self._complete)
            try:
                yield
            finally:
                self._stopped.set()
        completion.result()

    def _complete(self) -> None:
        if self._brightener is None:
            self.prepare()
            if not self._stopped.is_set():
                self.arrange()
        while self._brightener and self._brightener.waiting and not self._stopped.is_set():
            self._brightener.take_turn(self._stopped.is_set)
