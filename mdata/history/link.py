"""Keeps the store and the history in step, through edits in the App, kills, moves and copies.

A change is: save its snapshot, mark the store as pending, write, add to the log, clear the mark. The addition to the
log is the moment at which it has happened; a store found pending without it is rolled back.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import zstandard

from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError
from mdata.core.files import PROJECT_FILE, WORK_FOLDER
from mdata.core.progress import Reporter
from mdata.history.chunks import Chunks, compressed
from mdata.history.edits import Edits, find_edits
from mdata.history.index import Index
from mdata.history.log import History
from mdata.history.ownership import claim
from mdata.history.rebasing import ConflictError, Rebase, rebased, rebased_or_edited
from mdata.history.settling import Settling, drop_outdated_copies, remake_missing_copies
from mdata.history.snapshot import Snapshot, without_samples
from mdata.history.transition import Transition

EDITED = "edits in the App or through FiftyOne"


class Link:
    """Use it only while holding the store's lock."""

    def __init__(self, root: Path, reporter: Reporter) -> None:
        self.root, self.reporter = root, reporter
        self.history = History(root)
        self.stored, self.owner = claim(root, self.history.latest, reporter)
        self._catch_up()

    @property
    def latest(self) -> Snapshot:
        return Snapshot(self.root, self.history.latest or "")

    def edits(self) -> Edits:
        recorded = self.latest.load()
        return find_edits(self.stored, recorded, self._index(recorded))

    def settle(self, before: Dataset, changed: Dataset, *, trust_copies: bool) -> Settling:
        return Settling(before, changed, self.root / WORK_FOLDER / "copies", self.reporter, trust_copies=trust_copies)

    def record(self, edits: Edits) -> tuple[Dataset, Index]:
        """Add the edits to the history, and write what follows from them."""
        if edits:
            return self._record(edits, self.settle(edits.recorded, edits.dataset, trust_copies=False), EDITED)
        if edits.were_read:
            self._save_index(edits.index)
        return edits.recorded, edits.index

    def commit(
        self, before: Dataset, changed: Dataset, index: Index, event: str, by_command: bool, rebase: Rebase
    ) -> Dataset:
        """`changed` was made from `before`, which is the latest snapshot, and `index` is what was read with that."""
        settling = self.settle(before, changed, trust_copies=True)
        snapshot, after = self.latest.followed_by(settling.dataset)
        if snapshot == self.latest:
            return after
        self._set(pending=snapshot.id, by_command=True)
        transition = Transition(self.stored, before, settling.dataset, index, self.reporter, after.table)
        try:
            transition.write(list(settling.dataset.by_id.changes), rebase)
        except ConflictError:
            self._roll_back()
            raise
        self.history.add(event, snapshot.id, after, by_command=by_command)
        self._arrive(transition.index)
        for note in settling.notes:
            self.reporter.say(f"{note}.")
        return after

    def _record(self, edits: Edits, settling: Settling, event: str) -> tuple[Dataset, Index]:
        """A kill here needs no undoing: the next command finds the same edits."""
        settled = settling.dataset
        snapshot, after = self.latest.followed_by(settled, made_at=Path(self.owner.root))
        transition = Transition(self.stored, edits.dataset, settled, edits.index, self.reporter, after.table)
        transition.write([id_ for id_ in settled.by_id.changes if id_ not in edits.left_out], rebased_or_edited)
        if snapshot != self.latest:
            self._set(pending=snapshot.id, by_command=False)
            changes = ". ".join(filter(None, [str(edits), *settling.notes])) if event == EDITED else ""
            self.history.add(event, snapshot.id, after, by_command=False, changes=changes)
        else:  # the edits were undone, so there is no state to tell of them
            for note in settling.notes:
                self.reporter.say(f"{note}.")
        self._arrive(transition.index)
        return after, transition.index

    def _catch_up(self) -> None:
        if not self.history.states:
            self._begin()
        if self.owner.pending == self.history.latest:
            self._arrive(None)
        if self.owner.snapshot not in {None, *(state.snapshot for state in self.history.states)}:
            raise self._diverged("holds changes that this folder's history lacks, as if the folder were an old backup")
        if self.owner.pending and self.owner.by_command:
            self.reporter.say("The last command was interrupted while it was storing its change. Undoing that part.")
            self._roll_back()
        is_in_step = self.owner.snapshot == self.history.latest and self.owner.root == str(self.root)
        if not is_in_step or not self.owner.is_upgraded:
            self._follow_history()

    def _begin(self) -> None:
        """For a new project, or one whose history was deleted. The store then still has all of the present."""
        kept = self.stored.kept_chunks()
        state = Dataset()
        if name := next((name for name in (self.owner.snapshot, self.owner.pending) if name and name in kept), None):
            state = without_samples(name, lambda name: zstandard.decompress(kept[name]), Path(self.owner.root))
        edits = find_edits(self.stored, state, Index.unknown([]))
        self._record(edits, self.settle(state, edits.dataset, trust_copies=True), "the project begins")

    def _follow_history(self) -> None:
        """For a new dataset, a project that has moved or went on elsewhere, or a dataset of an earlier format."""
        before, after = self._as_stored(self.owner.snapshot), self.latest.load()
        transition = Transition(self.stored, before, after, self._index(before), self.reporter, after.table)
        try:
            transition.catch_up(rebased_or_edited if self.owner.snapshot == self.history.latest else rebased)
        except ConflictError:
            raise self._diverged("was edited while this folder's history continued elsewhere") from None
        has_moved = self.owner.root != str(self.root)
        if not self.owner.is_upgraded:
            drop_outdated_copies(after)
        self._arrive(transition.index, root=str(self.root))
        if has_moved and (snapshot := self.latest.followed_by(after)[0]) != self.latest:  # its images stayed behind
            self._set(pending=snapshot.id, by_command=False)
            self.history.add("the project has moved", snapshot.id, after, by_command=False)
            self._arrive(transition.index)
        remake_missing_copies(after, self.reporter)

    def _roll_back(self) -> None:
        pending, before = self._as_stored(self.owner.pending), self._as_stored(self.owner.snapshot)
        transition = Transition(self.stored, pending, before, self._index(before), self.reporter, before.table)
        transition.catch_up(rebased_or_edited)
        self._save_index(transition.index)
        self._set(pending=None)

    def _arrive(self, index: Index | None, **changes: str) -> None:
        """Once the store is as the latest snapshot."""
        chunks = Chunks(self.root)
        self.stored.keep_chunks(self.latest.chunks_besides_samples(), lambda name: compressed(chunks.get(name)))
        self._set(snapshot=self.history.latest, pending=None, is_upgraded=True, **changes)
        if index:
            self._save_index(index)

    def _save_index(self, index: Index) -> None:
        with suppress(OSError):  # as on a full disk. The next command then reads more
            index.save(self.root, self.stored, self.owner.snapshot)

    def _index(self, recorded: Dataset) -> Index:
        return Index.load(self.root, self.stored, self.owner.snapshot) or Index.unknown(list(recorded.by_id))

    def _as_stored(self, snapshot_id: str | None) -> Dataset:
        """A snapshot with the paths that the store has, which are the old ones just after a move."""
        return Snapshot(self.root, snapshot_id).load(seen_from=Path(self.owner.root)) if snapshot_id else Dataset()

    def _set(self, **changes: Any) -> None:
        self.owner = replace(self.owner, **changes)
        self.stored.set_owner(self.owner)

    def _diverged(self, how: str) -> MdataError:
        return MdataError(
            f"The project's dataset in FiftyOne {how}. To continue from this folder and leave that dataset as it is, "
            f"give `dataset` a new name in {self.root / PROJECT_FILE}."
        )
