"""Returning to an earlier state."""

from dataclasses import dataclass, replace

from mdata.core.counts import Counts, totals
from mdata.history.log import History
from mdata.history.repository import Repository
from mdata.history.settling import remake_missing_copies
from mdata.history.snapshot import Snapshot


@dataclass(frozen=True)
class Restored(Counts):
    state: int
    undone: list[str]  # the events since that state
    previous_state: int


def restore(repository: Repository, state: int | None) -> Restored:
    with repository.change("restore") as change:
        history, present = History(repository.root), change.dataset
        chosen = history.state(state)
        change.event = f"restore {chosen.id}"
        change.dataset = replace(
            Snapshot(repository.root, chosen.snapshot).load(),
            last_image_number=present.last_image_number,  # an id that was exported never means another image
            last_class_number=present.last_class_number,
        )
    remake_missing_copies(change.dataset, repository.reporter)
    undone = [later.event for later in history.states[chosen.id + 1 :]]
    return Restored(**totals(change.dataset), state=chosen.id, undone=undone, previous_state=history.states[-1].id)
