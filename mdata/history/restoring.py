"""Returning to an earlier state."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from mdata.core.counts import Counts, totals
from mdata.core.dataset import Dataset
from mdata.history.log import History
from mdata.history.repository import Repository
from mdata.history.settling import remake_missing_copies
from mdata.history.snapshot import Snapshot, has_same_ledger
from mdata.history.transition import ids_to_write


@dataclass(frozen=True)
class Restored(Counts):
    state: int
    undone: list[str]  # the events since that state
    previous_state: int


def restore(
    repository: Repository, state: int | None, then: Callable[[Repository, Dataset, Collection[str]], None]
) -> Restored:
    """`then` is told the ids of the samples that have changed, so that it can renew what was derived from them."""
    with repository.change("restore") as change:
        history = History(repository.root)
        chosen = history.state(state)
        change.event = f"restore {chosen.id}"
        locked_ids = change.dataset.locked_ids
        change.dataset = _turned_into(change.dataset, Snapshot(repository.root, chosen.snapshot).load())
        changed = list(change.dataset.by_id.changes)
    if not locked_ids <= change.dataset.locked_ids:
        repository.reporter.say("That state is from before the present test set was locked, so its images may train.")
    then(repository, change.dataset, changed)
    remake_missing_copies(change.dataset, repository.reporter)
    undone = [later.event for later in history.states[chosen.id + 1 :]]
    return Restored(**totals(change.dataset), state=chosen.id, undone=undone, previous_state=history.states[-1].id)


def _turned_into(present: Dataset, earlier: Dataset) -> Dataset:
    """`earlier`, as a change to `present`."""
    samples = {id_: earlier.by_id.get(id_) for id_ in ids_to_write(present, earlier)}
    keys = [] if has_same_ledger(present, earlier) else dict.fromkeys([*earlier.ledger, *present.ledger])
    lines = {key: line for key in keys if (line := earlier.ledger.get(key)) != present.ledger.get(key)}
    return replace(
        earlier,
        by_id=present.by_id.changed(samples),
        ledger=present.ledger.changed(lines),
        base_table=present.base_table,
        last_image_number=present.last_image_number,  # an id that was exported never means another image
        last_class_number=present.last_class_number,
    )
