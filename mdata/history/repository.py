"""A project's present and its changes, as commands see them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from mdata.core.collector import collector_paused
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError
from mdata.core.files import PROJECT_FILE, WORK_FOLDER
from mdata.core.progress import SILENT, Reporter
from mdata.core.words import first_few
from mdata.history.edits import Edits
from mdata.history.index import Index, forget_index
from mdata.history.link import Link
from mdata.history.project_file import ProjectFile
from mdata.history.rebasing import Rebase, rebased
from mdata.history.snapshot import Snapshot
from mdata.store.connection import database_errors
from mdata.store.dataset import StoredDataset

_NAMED = 10


@dataclass
class Change:
    """Set `dataset` to what the project should become. Afterwards it holds what the project is.

    To rename a class, give its id the new name in `classes`; the samples follow.
    """

    dataset: Dataset
    event: str
    snapshot: Snapshot
    rebase: Rebase = rebased  # for a sample that someone edits meanwhile


class Repository:
    def __init__(self, root: Path, reporter: Reporter) -> None:
        self.root, self.reporter = root, reporter
        self.work = root / WORK_FOLDER
        self.unreadable: list[str] = []  # the samples that were left out at the last look, each with the cause
        self._change_lock = FileLock(self.work / "change.lock")  # for the whole of a changing command
        self._store_lock = FileLock(self.work / "store.lock")  # while the store is read or written

    @property
    def dataset_name(self) -> str:
        with self.store() as stored:
            return stored.name

    def create(self) -> None:
        """Make the folder a project, unless it is one."""
        with self._store_lock:
            if not (self.root / PROJECT_FILE).exists():
                ProjectFile.new(self.root).write(self.root)

    def read(self) -> Dataset:
        """The present, without waiting for a command that is still working out its change."""
        with self._opened() as link:
            edits = self._edits(link)
            try:
                with self._change_lock.acquire(blocking=False):
                    return self._record(link, edits, announce=True)[0]
            except Timeout:
                return link.settle(edits.recorded, edits.dataset, trust_copies=False).dataset

    def record(self, *, thorough: bool = False) -> Dataset:
        """The present, added to the history if edits have made it differ. The next command tells of them.

        `thorough` compares every sample, and so also finds edits that left no stamp.
        """
        with self.alone(), self._opened() as link:
            if thorough:
                forget_index(self.root)
            return self._record(link, self._edits(link), announce=False)[0]

    @contextmanager
    def change(self, event: str, *, by_command: bool = True) -> Iterator[Change]:
        with self.alone():
            with self._opened() as link:
                present, index = self._record(link, self._edits(link), announce=True)
            change = Change(present, event, link.latest)
            yield change
            if change.dataset is not present:
                with self._opened() as link:
                    change.dataset = link.commit(
                        present, change.dataset, index, change.event, by_command, change.rebase
                    )
                change.snapshot = link.latest

    @contextmanager
    def store(self) -> Iterator[StoredDataset]:
        """In step with the history, and for this process alone."""
        with self._opened() as link:
            yield link.stored

    def require_project(self) -> None:
        if not (self.root / PROJECT_FILE).exists():
            raise MdataError(
                f"There is no mdata project in {self.root} or above it. "
                "Start one with `mdata import labelme FOLDER` (or yolo, coco, voc), or try `mdata demo`."
            )

    @contextmanager
    def alone(self) -> Iterator[None]:
        """While no other command changes the project."""
        self.require_project()
        try:
            held = self._change_lock.acquire(blocking=False)
        except Timeout:
            self.reporter.say("Waiting for another mdata command in this project to finish.")
            held = self._change_lock.acquire()
        with held:
            yield

    @contextmanager
    def _opened(self) -> Iterator[Link]:
        self.require_project()
        with self._store_lock, database_errors(), collector_paused():
            yield Link(self.root, self.reporter)

    def _edits(self, link: Link) -> Edits:
        edits = link.edits()
        unreadable = list(edits.unreadable.values())
        if unreadable and unreadable != self.unreadable:
            self.reporter.say(
                "\n  ".join(["Left out with their copies, as they cannot be read:", *first_few(unreadable, _NAMED)])
                + "\nFix or delete them in FiftyOne, or `mdata restore` an earlier state."
            )
        self.unreadable = unreadable
        return edits

    def _record(self, link: Link, edits: Edits, *, announce: bool) -> tuple[Dataset, Index]:
        recorded = link.record(edits)
        if announce and self.reporter is not SILENT:
            for state in link.history.unannounced()[-_NAMED:]:
                self.reporter.say(
                    f"Edited in the App or through FiftyOne: {state.changes}. To undo: mdata restore {state.id - 1}"
                )
        return recorded
