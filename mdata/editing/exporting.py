"""Chooses what an export holds, and where it may go."""

import os
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mdata.converters.formats import FORMATS
from mdata.converters.writing import Export, Origin, read_origin, save
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError, UsageError
from mdata.core.files import WORK_FOLDER
from mdata.core.ids import stable_id
from mdata.core.sample import SPLITS, Sample, check_images
from mdata.curate.closeness import needs_families
from mdata.curate.sides import Sides, has_held_out
from mdata.editing.choosing import Choice, without_missing
from mdata.history.project_file import ProjectFile
from mdata.history.releases import CARD, find_release
from mdata.history.repository import Repository
from mdata.history.settling import remake_missing_copies


@dataclass(frozen=True)
class Exported:
    folder: Path
    images: int
    objects: int
    splits: dict[str, int]  # images
    unlabelled_left_out: int
    notes: list[str]


def export(
    repository: Repository,
    format_name: str,
    out: Path,
    choice: Choice,
    *,
    fold: int | None = None,
    release: str | None = None,
    link: bool = False,
    boxes: bool = False,
    allow_leaks: bool = False,
) -> Exported:
    format_ = FORMATS.get(format_name)
    if format_ is None or format_.write is None:
        writable = ", ".join(name for name, candidate in FORMATS.items() if candidate.write)
        raise UsageError(f"mdata cannot export {format_name!r}. Choose from {writable}.")
    if allow_leaks and (release or fold is not None):
        raise UsageError("Give --allow-leaks to `mdata release` or `mdata kfold`; their exports then follow it.")
    if link and release:
        raise UsageError("A release is copied and not linked, so that it stays as it is.")
    root = repository.root
    repository.require_project()
    frozen = find_release(root, release) if release else None
    dataset = frozen.dataset(root) if frozen else _present(repository, for_fold=fold is not None)
    members = frozen.members(root) if frozen else {}
    if fold is not None:
        sides = Sides.of_fold(dataset, fold)
    elif frozen:
        sides = Sides({id_: member.split for id_, member in members.items()})
    else:
        sides = Sides.find(dataset, allow_leaks=allow_leaks)

    chosen = choice.among(dataset)
    strays = _stray_pastes(chosen, members.keys() if frozen else None)
    sides = replace(sides, of={id_: side for id_, side in sides.of.items() if id_ not in strays})
    with_unlabelled = format_.keeps_unlabelled and fold is None and not frozen
    ids = [sample.id for sample in chosen if sample.id in sides.of and (sample.is_labelled or with_unlabelled)]
    if frozen and fold is not None and not members.keys() >= set(ids):
        raise MdataError(f"The release {frozen.name} has a split of its own, and lacks images of fold {fold}.")
    has_leaks = sides.check_leaks([dataset.by_id[id_] for id_ in ids], dataset, allow_leaks or fold is not None)
    notes = sides.notes(
        chosen, dataset, with_unlabelled=with_unlabelled, has_leaks=has_leaks or bool(frozen and frozen.has_leaks)
    )
    if not ids:
        raise MdataError(" ".join(["There is nothing to export.", *notes]))

    origin = Origin(frozen.project_id if frozen else ProjectFile.read(root).id, dict(dataset.classes))
    if frozen:
        origin = replace(origin, release=frozen.name, options=stable_id(format_name, boxes, fold, ids))
    _check_folder(out, repository.read() if frozen else dataset, origin)
    if frozen:
        from mdata.editing.releasing import with_verified_images

        dataset = with_verified_images(dataset, ids, members, repository)
    elif read_origin(out):  # so that an earlier export is not lost to one that fails midway
        check_images(map(dataset.by_id.__getitem__, ids))
    plan = Export(
        samples=[(dataset.by_id[id_], sides.of[id_]) for id_ in ids],
        classes=dataset.classes,
        numbers=dict(zip(dataset.table.ids(), dataset.table["number"].tolist(), strict=True)),
        folder_per_split=fold is not None or (bool(frozen or dataset.splitting) and has_held_out(dataset)),
        boxes_only=boxes,
    )
    files = list(format_.write(plan))
    is_whole_release = frozen and not choice and fold is None  # of which alone the card is true
    if frozen and is_whole_release:
        files.append((CARD, (frozen.folder(root) / CARD).read_bytes()))
    save(out, files, link=link, origin=origin, with_checksums=bool(frozen), reporter=repository.reporter)
    names = [sides.of[id_] for id_ in ids]
    return Exported(
        folder=out,
        images=len(ids),
        objects=sum(len(sample.objects or ()) for sample, _ in plan.samples),
        splits={name: names.count(name) for name in SPLITS if name in names},
        unlabelled_left_out=0 if with_unlabelled else sum(not sample.is_labelled for sample in chosen),
        notes=[*plan.notes, *notes],
    )


def _stray_pastes(chosen: Sequence[Sample], released: Container[str] | None) -> set[str]:
    """The pasted copies that would bring in pixels of a photo that the choice, or the release, leaves out."""
    ids, strays = {sample.id for sample in chosen}, set()
    for sample in chosen:
        if sample.lineage and sample.is_pasted:
            is_donor_left_out = sample.lineage.source_id in ids and sample.lineage.donor_id not in ids
            if is_donor_left_out or (released is not None and sample.id not in released):
                strays.add(sample.id)
    return strays


def _present(repository: Repository, *, for_fold: bool) -> Dataset:
    """With its families, if it has two sides between which they could leak."""
    dataset = None if for_fold else repository.read()
    if dataset is None or (has_held_out(dataset) and needs_families(dataset)):
        from mdata.curate.joining import with_families  # slow to import

        dataset, _ = with_families(repository, folds=for_fold)
    dataset = without_missing(dataset, repository.reporter)
    remake_missing_copies(dataset, repository.reporter)
    return dataset


def _check_folder(out: Path, dataset: Dataset, origin: Origin) -> None:
    if out.is_file():
        raise MdataError(f"{out} is a file. An export needs a folder.")
    earlier = read_origin(out)
    if earlier and earlier.release and earlier != origin:
        raise MdataError(f"{out} holds the release {earlier.release}, which is never replaced. Export to a new folder.")
    read = {path for key, line in dataset.ledger.items() for path in (key, line.label_file) if path}
    folders = {Path(folder) for folder in {os.path.dirname(path) for path in read}}
    outer = next((source for source in dataset.sources if out.is_relative_to(source)), None)
    if outer and WORK_FOLDER not in out.relative_to(outer).parts:
        raise MdataError(f"{out} is within {outer}, which was imported and is never written to. Export elsewhere.")
    if inner := next((folder for folder in folders if folder.is_relative_to(out)), None):
        raise MdataError(f"{out} holds imported files ({inner}) and is never written to. Export to a new folder.")
