"""What all the methods of a project stand on: its folder, its data and its history."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mdata.core.collector import collector_paused
from mdata.core.dataset import Dataset
from mdata.core.files import WORK_FOLDER
from mdata.core.objects import Objects
from mdata.core.progress import SILENT, Reporter
from mdata.runs import Run, field_suffix
from mdata.snapshot import Snapshot
from mdata.store.derived import write_derived
from mdata.store.schema import SCORING_PREFIX
from mdata.workflow import results
from mdata.workflow.history import History, State
from mdata.workflow.project_file import ProjectFile, find_root
from mdata.workflow.repository import Repository
from mdata.workflow.settling import remake_missing_copies
from mdata.workflow.statistics import count

if TYPE_CHECKING:
    from mdata.scoring.marking import Marking
    from mdata.scoring.scores import Scorer


class ProjectBase:
    def __init__(self, folder: str | Path = ".", reporter: Reporter = SILENT) -> None:
        self.root = find_root(Path(folder)) or Path(folder).resolve()
        self.reporter = reporter
        self._work = self.root / WORK_FOLDER
        self._repository = Repository(self.root, reporter)

    @property
    def dataset_name(self) -> str:
        """What to give `fiftyone.load_dataset`."""
        with self._repository.store():
            return ProjectFile.read(self.root).dataset

    def dataset(self) -> Dataset:
        """The images and labels as they are now, edits in the App included."""
        return self._repository.read()

    def record(self) -> Dataset:
        """Add the present to the history, if edits have changed it. Every changing method does this first."""
        return self._repository.record()

    def history(self) -> list[State]:
        """Every state that the project has been in, oldest first."""
        self.record()
        return History(self.root).states

    @collector_paused()
    def restore(self, state: int | None = None) -> results.Restored:
        """Return to a state of the history; by default, to just before the last command that changed something."""
        with self._repository.change("restore") as change:
            history, present = History(self.root), change.dataset
            chosen = history.state(state)
            change.event = f"restore {chosen.id}"
            change.dataset = replace(
                Snapshot(self.root, chosen.snapshot).load(),
                last_image_number=present.last_image_number,  # an id that was exported never means another image
                last_class_number=present.last_class_number,
            )
        remake_missing_copies(change.dataset, self.reporter)
        undone = [later.event for later in history.states[chosen.id + 1 :]]
        return results.Restored(
            **totals(change.dataset), state=chosen.id, undone=undone, previous_state=history.states[-1].id
        )

    @collector_paused()
    def relink(self, old: str | Path, new: str | Path) -> results.Relinked:
        """Look below the folder `new` for the images that were below `old`."""
        from mdata.workflow.relinking import relink

        with self._repository.change(f"relink {old} {new}") as change:
            change.dataset, found = relink(
                change.dataset, Path(old).expanduser().resolve(), Path(new).expanduser().resolve()
            )
        remake_missing_copies(change.dataset, self.reporter)
        return results.Relinked(found, sum(not sample.path.exists() for sample in change.dataset.samples))

    def _with_families(self, *, folds: bool) -> tuple[Dataset, Snapshot]:
        from mdata.curate.folds import join, require_folding

        with self._repository.change("new images get their families and folds", by_command=False) as change:
            if folds:
                require_folding(change.dataset)
            change.dataset = join(change.dataset, self._work / "cache", self.reporter)
        return change.dataset, change.snapshot

    def _store_outcomes(self, run: Run, dataset: Dataset, scorer: "Scorer") -> "Marking":
        from mdata.scoring.marking import Marking

        marking = Marking(scorer, SCORING_PREFIX + field_suffix(run.name), f"predictions_{field_suffix(run.name)}")
        self._store_derived(dataset, {marking.field: marking.predictions()}, marking.counts())
        return marking

    def _store_derived(
        self, dataset: Dataset, labels: Mapping[str, Mapping[str, Objects]], values: Mapping[str, Mapping[str, object]]
    ) -> None:
        with self._repository.store() as stored:
            write_derived(stored, dataset, labels, values)


def totals(dataset: Dataset) -> dict[str, Any]:
    return vars(count(dataset.samples, dataset.classes))
