"""Freezes the project as a release, and finds a release's images again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from hashlib import file_digest
from pathlib import Path

from mdata.core.counts import Part
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError
from mdata.core.parallel import map_threads
from mdata.core.progress import Reporter
from mdata.core.sample import Sample, is_intact
from mdata.core.words import first_few
from mdata.curate.joining import with_families
from mdata.curate.sides import Sides
from mdata.editing.card import write_card
from mdata.history import releases
from mdata.history.project_file import ProjectFile
from mdata.history.releases import CARD, Release, ReleasedImage
from mdata.history.repository import Repository
from mdata.history.settling import remake_missing_copies
from mdata.pages.language import choose_language

_NAMED = 10


@dataclass(frozen=True)
class Released:
    release: str
    images: int
    objects: int
    splits: dict[str, Part]
    card: Path
    notes: list[str]


def release(repository: Repository, name: str, *, allow_leaks: bool = False, lang: str | None = None) -> Released:
    root, reporter = repository.root, repository.reporter
    language = choose_language(lang)
    with repository.alone():
        releases.check_new_name(root, name)
        dataset, snapshot = with_families(repository)
        remake_missing_copies(dataset, reporter)
        _require_readable(dataset)
        sides = Sides.find(dataset, allow_leaks=allow_leaks)
        samples = [sample for id_ in sides.of if (sample := dataset.by_id[id_]).is_labelled]
        if not samples:
            raise MdataError("There is nothing to release: no image is labelled, other than excluded ones.")
        has_leaks = sides.check_leaks(samples, dataset, allow_leaks)
        checksums = _checksums(samples, reporter)
        members = {sample.id: ReleasedImage(sides.of[sample.id], checksums[sample.id]) for sample in samples}
        frozen = Release(
            name=name,
            time=datetime.now().astimezone().isoformat(),
            project_id=ProjectFile.read(root).id,
            snapshot=snapshot.id,
            data=releases.data_digest(dataset),
            images=len(samples),
            objects=sum(len(sample.objects or ()) for sample in samples),
            has_leaks=has_leaks,
        )
        with releases.storing(root, frozen, members) as folder:
            write_card(folder / CARD, frozen, dataset, sides, repository.dataset_name, language)
    parts = sides.parts(dataset)
    notes = sides.notes(dataset.samples, dataset, with_unlabelled=False, has_leaks=has_leaks)
    if not parts.keys() - {"train"}:
        notes.append("The release has no val or test set. To have them, run `mdata split` and release again.")
    return Released(name, frozen.images, frozen.objects, parts, frozen.folder(root) / CARD, notes)


def with_verified_images(
    dataset: Dataset, ids: Sequence[str], members: Mapping[str, ReleasedImage], repository: Repository
) -> Dataset:
    """A release's dataset, once the files of these images are known to be those that were released."""
    dataset = _with_present_paths(dataset, ids, repository)
    samples = [dataset.by_id[id_] for id_ in ids]
    if missing := [sample for sample in samples if sample.lineage and not sample.path.exists()]:
        from mdata.augment.copies import remake

        remake(missing, dataset, repository.reporter)
    checksums = _checksums(samples, repository.reporter)
    if lost := [sample for sample in samples if checksums[sample.id] != members[sample.id].sha256]:
        causes = [
            f"{sample.name} ({sample.path}) {'has changed' if checksums[sample.id] else 'is gone'}" for sample in lost
        ]
        raise MdataError(
            _listing("The release cannot be written as it was, so nothing was written", causes)
            + "\nPut the files back. If they have only moved, run `mdata relink OLD NEW`."
        )
    return dataset


def _with_present_paths(dataset: Dataset, ids: Sequence[str], repository: Repository) -> Dataset:
    """An image that has moved since is where the project now has the same picture."""
    originals = dataset.originals_of(dataset.by_id[id_] for id_ in ids)
    if not (away := [sample for sample in originals if not is_intact(sample)]):
        return dataset
    present = repository.read()
    same_pictures = present.table.ids(present.table.among("content", (sample.content for sample in away)))
    places = {
        (sample.content, sample.path.suffix): sample.path
        for sample in map(present.by_id.__getitem__, same_pictures)
        if is_intact(sample)
    }
    return dataset.updated(
        replace(sample, path=places.get((sample.content, sample.path.suffix), sample.path)) for sample in away
    )


def _require_readable(dataset: Dataset) -> None:
    """A release is final, so it does not pass over an image that may only be away for now."""
    if lost := [sample for sample in dataset.labelled_originals if not (sample.family and is_intact(sample))]:
        raise MdataError(
            _listing(
                "Images that are missing, damaged or changed since their import", [str(sample.path) for sample in lost]
            )
            + "\nPut them back, import their folder again, or `mdata exclude` them."
        )


def _checksums(samples: Sequence[Sample], reporter: Reporter) -> dict[str, str]:
    """By id; "" for a file that is gone."""

    def checksum(sample: Sample) -> tuple[str, str]:
        try:
            with sample.path.open("rb") as file:
                return sample.id, file_digest(file, "sha256").hexdigest()
        except FileNotFoundError:
            return sample.id, ""

    return dict(reporter.track(map_threads(checksum, samples), "Checking images", len(samples)))


def _listing(heading: str, lines: Sequence[str]) -> str:
    return "\n  ".join([f"{heading}:", *first_few(lines, _NAMED)])
