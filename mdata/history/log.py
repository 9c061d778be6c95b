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


@dataclass(frozen=True)
class _Record:
    states: list[State]
    format: int = 1


class History:
    def __init__(self, root: Path) -> None:
        self.file = root / WORK_FOLDER / "history.json"
        self.states = read_record(self.file, _Record, "Put it back from a backup.").states if self.file.exists() else []

    @property
    def latest(self) -> str | None:
        """The id of the latest snapshot."""
        return self.states[-1].snapshot if self.states else None

    def add(self, event: str, snapshot: str, dataset: Dataset, *, by_command: bool) -> None:
        time = datetime.now().astimezone().isoformat(timespec="seconds")
        objects = sum(len(sample.objects or ()) for sample in dataset.samples)
        self.states.append(State(len(self.states), time, event, by_command, snapshot, len(dataset.samples), objects))
        write_record(self.file, _Record(self.states))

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
