"""The list of states that a project has been in."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError
from mdata.core.files import WORK_FOLDER, read_record, write_record


@dataclass(frozen=True)
class State:
    """The project as an event left it."""

    id: int
    time: str  # ISO, local
    event: str
    by_command: bool  # else mdata found it so, as after edits in the App
    snapshot: str
    images: int
    objects: int
    changes: str = ""  # in words, for edits in the App


@dataclass(frozen=True)
class _Record:
    states: list[State]
    announced: int | None = None  # how many of the states the user has been told of; None for all
    format: int = 2


class History:
    def __init__(self, root: Path) -> None:
        self.file = root / WORK_FOLDER / "history.json"
        is_kept = self.file.exists() and self.file.with_name("snapshots").exists()
        record = read_record(self.file, _Record, "Put it back from a backup.") if is_kept else _Record([])
        self.states = record.states
        self._announced = len(self.states) if record.announced is None else record.announced

    @property
    def latest(self) -> str | None:
        """The id of the latest snapshot."""
        return self.states[-1].snapshot if self.states else None

    def add(self, event: str, snapshot: str, dataset: Dataset, *, by_command: bool, changes: str = "") -> None:
        state = State(
            id=len(self.states),
            time=datetime.now().astimezone().isoformat(timespec="seconds"),
            event=event,
            by_command=by_command,
            snapshot=snapshot,
            images=len(dataset.table),
            objects=len(dataset.table.objects),
            changes=changes,
        )
        self.states.append(state)
        self._write()

    def unannounced(self) -> list[State]:
        """The edits that no command has told the user of. Whoever asks must tell."""
        edits = [state for state in self.states[self._announced :] if state.changes]
        if edits:
            self._announced = len(self.states)
            self._write()
        return edits

    def state(self, id_: int | None) -> State:
        """The state of that id, or else the one just before the last command that changed something."""
        if id_ is None:
            commands = [state.id for state in self.states if state.by_command]
            if not commands:
                raise MdataError("No command has changed this project, so there is nothing to undo.")
            id_ = commands[-1] - 1
        if not 0 <= id_ < len(self.states):
            raise MdataError(f"There is no state {id_}. `mdata history` lists 0 to {len(self.states) - 1}.")
        return self.states[id_]

    def _write(self) -> None:
        write_record(self.file, _Record(self.states, self._announced))
