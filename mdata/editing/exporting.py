"""Chooses what an export holds, and where it may go."""

import os
from dataclasses import dataclass
from pathlib import Path

from mdata.converters.formats import FORMATS
from mdata.converters.writing import Export, Origin, save
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError, UsageError
from mdata.core.files import WORK_FOLDER
from mdata.core.folding import LEAKS_STAMP
from mdata.core.sample import Sample
from mdata.editing.choosing import without_missing
from mdata.history.project_file import ProjectFile
from mdata.history.repository import Repository
from mdata.history.settling import remake_missing_copies


@dataclass(frozen=True)
class Exported:
    folder: Path
    images: int
    objects: int
    unlabelled_left_out: int
    notes: list[str]


def export(
    repository: Repository, format_name: str, out: Path, fold: int | None, *, link: bool, boxes: bool
) -> Exported:
    reporter = repository.reporter
    if fold is None:
        dataset, split = without_missing(repository.read(), reporter), None
    else:
        from mdata.curate.folding import with_families  # scipy, which other exports do without
        from mdata.curate.splits import fold_splits

        dataset = without_missing(with_families(repository, folds=True)[0], reporter)
        (split,) = fold_splits(dataset, fold)
    remake_missing_copies(dataset, reporter)
    chosen = FORMATS.get(format_name)
    if chosen is None or chosen.write is None:
        writable = ", ".join(name for name, candidate in FORMATS.items() if candidate.write)
        raise UsageError(f"mdata cannot export {format_name!r}. Choose from {writable}.")
    _refuse_sources(dataset, out)
    samples: list[tuple[Sample, str | None]]
    if split:
        sides = {"train": split.train_ids, "val": split.test_ids}
        samples = [(dataset.by_id[id_], side) for side, ids in sides.items() for id_ in ids]
    else:
        samples = [(s, dataset.source_of(s).split) for s in dataset.samples if s.is_labelled or chosen.keeps_unlabelled]
    left_out = sum(not s.is_labelled for s in dataset.samples) if split or not chosen.keeps_unlabelled else 0
    if not samples:
        raise MdataError(f"There is nothing to export: no image is labelled, and {format_name} would call them empty.")
    plan = Export(samples, dataset.classes, {s.id: s.number for s in dataset.samples}, split is not None, boxes)
    origin = Origin(ProjectFile.read(repository.root).id, dict(dataset.classes))
    save(out, chosen.write(plan), link=link, origin=origin, reporter=reporter)
    if left_out:
        plan.notes.append(f"Unlabelled images left out, since a trainer would take them as empty: {left_out}.")
    if split and split.left_out:
        plan.notes.append(f"Left out of train as neighbours of val images: {split.left_out}.")
    if split and split.allows_leaks:
        plan.notes.append(LEAKS_STAMP)
    objects = sum(len(sample.objects or ()) for sample, _ in samples)
    return Exported(out, len(samples), objects, left_out, plan.notes)


def _refuse_sources(dataset: Dataset, out: Path) -> None:
    if out.is_file():
        raise MdataError(f"{out} is a file. An export needs a folder.")
    read = {path for key, line in dataset.ledger.items() for path in (key, line.label_file) if path}
    folders = {Path(folder) for folder in {os.path.dirname(path) for path in read}}
    outer = next((source for source in dataset.sources if out.is_relative_to(source)), None)
    if outer and WORK_FOLDER not in out.relative_to(outer).parts:
        raise MdataError(f"{out} is within {outer}, which was imported and is never written to. Export elsewhere.")
    if inner := next((folder for folder in folders if folder.is_relative_to(out)), None):
        raise MdataError(f"{out} holds imported files ({inner}) and is never written to. Export to a new folder.")
