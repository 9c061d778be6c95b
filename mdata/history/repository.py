"""Keeps the store and the history in step, through edits in the App, kills, moves and copies.

A change is: save its snapshot, mark the store as pending, write, add to the history, clear the mark. The addition to
the history is the moment at which it has happened; a store found pending without it is rolled back.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from mdata.core.collector import collector_paused
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError
from mdata.core.files import PROJECT_FILE, WORK_FOLDER
from mdata.core.progress import Reporter
from mdata.history.log import History
from mdata.history.ownership import claim
from mdata.history.project_file import ProjectFile
from mdata.history.settling import remake_missing_copies, settle
from mdata.history.snapshot import Snapshot, same_content
from mdata.store.connection import database_errors
from mdata.store.dataset import Owner, StoredDataset

EDITED = "edits in the App or through FiftyOne"


@dataclass
class Change:
    """Set `dataset` to what the project should become. Afterwards it holds what the project is."""

    dataset: Dataset
    event: str
    snapshot: Snapshot


class Repository:
    def __init__(self, root: Path, reporter: Reporter) -> None:
        self.root, self.reporter = root, reporter
        self.work = root / WORK_FOLDER
        self._change_lock = FileLock(root / WORK_FOLDER / "change.lock")  # for the whole of a changing command
        self._store_lock = FileLock(root / WORK_FOLDER / "store.lock")  # while the store is read or written

    def create(self) -> None:
        """Make the folder a project, unless it is one."""
        with self._store_lock:
            if not (self.root / PROJECT_FILE).exists():
                ProjectFile.new(self.root).write(self.root)

    @property
    def dataset_name(self) -> str:
        with self.store():
            return ProjectFile.read(self.root).dataset

    def read(self) -> Dataset:
        """The present, without waiting for a command that is still working out its change."""
        with self._opened() as link:
            present = link.read()
        settled = settle(present)
        if settled is not present:
            with suppress(Timeout), self._change_lock.acquire(blocking=False):
                return self.record()
        return settled

    def record(self) -> Dataset:
        """The present, added to the history if edits have made it differ."""
        with self.change("") as change:
            return change.dataset

    @contextmanager
    def change(self, event: str, *, by_command: bool = True) -> Iterator[Change]:
        self.require_project()
        try:
            held = self._change_lock.acquire(blocking=False)
        except Timeout:
            self.reporter.say("Waiting for another mdata command in this project to finish.")
            held = self._change_lock.acquire()
        with held:
            with self._opened() as link:
                present = link.record(link.read())
                present = link.commit(present, settle(present), "copies and classes follow the edits", by_command=False)
            change = Change(present, event, link.latest)
            yield change
            if change.dataset is not present:
                after = settle(change.dataset)
                with self._opened() as link:
                    change.dataset = link.commit(present, after, change.event, by_command=by_command)
                change.snapshot = link.latest

    @contextmanager
    def store(self) -> Iterator[StoredDataset]:
        """In step with the history, and for this process alone."""
        with self._opened() as link:
            yield link.stored

    @contextmanager
    def _opened(self) -> Iterator["_Link"]:
        self.require_project()
        with self._store_lock, database_errors(), collector_paused():
            link = _Link(self.root, *claim(self.root, self.reporter), self.reporter)
            link.catch_up()
            yield link

    def require_project(self) -> None:
        if not (self.root / PROJECT_FILE).exists():
            raise MdataError(
                f"There is no mdata project in {self.root} or above it. "
                "Start one with `mdata import labelme FOLDER` (or yolo, coco, voc), or try `mdata demo`."
            )


class _Link:
    def __init__(self, root: Path, stored: StoredDataset, owner: Owner, reporter: Reporter) -> None:
        self.root, self.stored, self.owner, self.reporter = root, stored, owner, reporter
        self.history = History(root)

    @property
    def latest(self) -> Snapshot:
        return Snapshot(self.root, self.history.latest or "")

    def read(self) -> Dataset:
        self.stored.mend_count()
        return self.stored.read(self._as_stored(self.owner.snapshot, samples=False))

    def record(self, present: Dataset, event: str = EDITED) -> Dataset:
        snapshot = Snapshot.save(self.root, present, made_at=Path(self.owner.root))
        if snapshot.id != self.history.latest:
            self._advance(snapshot, lambda: self.history.add(event, snapshot.id, present, by_command=False))
        return present

    def commit(self, before: Dataset, after: Dataset, event: str, *, by_command: bool) -> Dataset:
        if after is before or (snapshot := Snapshot.save(self.root, after)).id == self.history.latest:
            return after

        def write() -> None:
            self.stored.write(before, after, self.reporter)
            self.history.add(event, snapshot.id, after, by_command=by_command)

        self._advance(snapshot, write)
        return after

    def catch_up(self) -> None:
        if not self.history.states:  # a new project, or one whose work folder was deleted
            self._set(snapshot=None, pending=None)
            self.record(self.read(), "the project begins")
        known = {None, *(state.snapshot for state in self.history.states)}
        if self.owner.snapshot not in known:
            raise self._diverged("holds changes that this folder's history lacks, as if the folder were an old backup")
        if self.owner.pending:
            self._recover()
        if self.owner.snapshot == self.history.latest and self.owner.root == str(self.root):
            return
        present = self.read()
        if self.owner.snapshot == self.history.latest:
            self.record(present)  # the project has moved, and the paths follow below
        latest = self.latest.load()
        if _differing(self._as_stored(self.owner.snapshot), present) & _differing(latest, present):
            raise self._diverged("was edited while this folder's history went on elsewhere")
        self.stored.write(present, latest, self.reporter)  # a kill here is mended by doing the same again
        self._set(snapshot=self.history.latest, root=str(self.root))
        remake_missing_copies(latest, self.reporter)

    def _recover(self) -> None:
        if self.owner.pending == self.history.latest:
            self._set(snapshot=self.owner.pending, pending=None)
            return
        self.reporter.say("The last command was cut off while it was storing its change. Undoing that part.")
        before, after, present = self._as_stored(self.owner.snapshot), self._as_stored(self.owner.pending), self.read()
        written = {
            id_ for id_ in _differing(before, after) if same_content(present.by_id.get(id_), after.by_id.get(id_))
        }
        kept = [sample for sample in present.samples if sample.id not in written]
        undone = replace(before, samples=(*kept, *(before.by_id[id_] for id_ in written if id_ in before.by_id)))
        self.stored.write(present, undone, self.reporter)
        self._set(pending=None)

    def _advance(self, snapshot: Snapshot, step: Callable[[], None]) -> None:
        self._set(pending=snapshot.id)
        step()
        self._set(snapshot=snapshot.id, pending=None)

    def _as_stored(self, snapshot_id: str | None, *, samples: bool = True) -> Dataset:
        """A snapshot with the paths that the store has, which are the old ones just after a move."""
        if snapshot_id is None:
            return Dataset()
        return Snapshot(self.root, snapshot_id).load(samples=samples, seen_from=Path(self.owner.root))

    def _set(self, **changes: str | None) -> None:
        self.owner = replace(self.owner, **changes)  # type: ignore[arg-type]
        self.stored.set_owner(self.owner)

    def _diverged(self, how: str) -> MdataError:
        return MdataError(
            f"The project's dataset in FiftyOne {how}. To go on from this folder and leave that dataset as it is, "
            f"give `dataset` a new name in {self.root / PROJECT_FILE}."
        )


def _differing(first: Dataset, second: Dataset) -> set[str]:
    ids = first.by_id.keys() | second.by_id.keys()
    return {id_ for id_ in ids if not same_content(first.by_id.get(id_), second.by_id.get(id_))}
