"""A folder of images and labelme files to edit elsewhere, and the list that ties it to the project."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from mdata.converters import formats, labelme
from mdata.converters.reading import Problem, ReadOptions
from mdata.converters.writing import Export, write_files
from mdata.core.collector import collector_paused
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError
from mdata.core.files import read_record, remove, write_record
from mdata.core.sample import Sample
from mdata.history.repository import Repository
from mdata.review.labelme_files import file_digest, for_labelme

_MANIFEST = "mdata-working-copy.txt"  # not .json, which labelme would take for labels
_FORMAT = 2


@dataclass(frozen=True)
class Link:
    """Between a label file and its image in the project, as of when the two were last in step."""

    sample_id: str
    image: str
    stored: str  # the digest of the project's labels
    written: str  # and of the file's
    snapshot: str = ""  # that holds those labels of the project


@dataclass(frozen=True)
class Manifest:
    files: dict[str, Link] = field(default_factory=dict)  # by the label file's name
    classes: dict[str, int] = field(default_factory=dict)  # the id that each name in the files stands for
    unfinished: list[str] = field(default_factory=list)  # the files that a command was writing when it was cut off
    format: int = _FORMAT


@dataclass(frozen=True)
class WorkingCopy:
    folder: Path
    repository: Repository

    @property
    def class_list(self) -> Path:
        return self.folder / "classes.txt"

    def exists(self) -> bool:
        return (self.folder / _MANIFEST).is_file()

    def manifest(self) -> Manifest:
        return read_record(self.folder / _MANIFEST, Manifest)

    def save(self, manifest: Manifest) -> None:
        write_record(self.folder / _MANIFEST, replace(manifest, format=_FORMAT))

    def read(self) -> tuple[dict[str, Sample], list[Problem]]:
        """The samples by their label file's name, and the files that cannot be read."""
        reading = formats.read("labelme", self.folder, ReadOptions(self.repository.work))
        samples = {entry.label_file.name: entry.sample for entry in reading.entries if entry.label_file}
        return samples, [problem for problem in reading.problems if problem.rejected]

    @collector_paused()
    def fill(self, samples: Sequence[Sample], dataset: Dataset, snapshot_id: str) -> None:
        """In the place of what it held, which the caller has merged."""
        if not self.exists():
            if self.folder.exists() and (self.folder.is_file() or os.listdir(self.folder)):
                raise MdataError(f"{self.folder} is not empty. Give --out a new folder.")
            self.save(Manifest())
        earlier = self.manifest()
        stale = [*earlier.unfinished, *earlier.files, *(link.image for link in earlier.files.values())]
        items = Export([(for_labelme(sample), None) for sample in samples], dataset.classes).items
        drafted = (label for sample in samples if sample.drafts for label in sample.drafts.labels)
        contents: dict[str, bytes | Sample] = {
            self.class_list.name: "\n".join(dict.fromkeys([*dataset.classes, *drafted])).encode()
        }
        for item in items:
            contents |= {item.image_name: item.sample, f"{item.stem}.json": labelme.encode(item)}
        self.save(Manifest(unfinished=[*stale, *contents]))
        for name in stale:
            remove(self.folder / Path(name).name)
        write_files(self.folder, contents, self.repository.reporter)
        written, _ = self.read()
        files = {
            name: Link(
                sample.id,
                item.image_name,
                sample.labels_digest(dataset.classes),
                file_digest(written[name]),
                snapshot_id,
            )
            for item, sample in zip(items, samples, strict=True)
            if (name := f"{item.stem}.json") in written
        }
        self.save(Manifest(files, dict(dataset.classes)))
