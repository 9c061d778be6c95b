"""The round trip through labelme: a working copy goes out, and its edits are merged."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Literal

from mdata.converters.reading import Problem
from mdata.core.changes import label_changes
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError
from mdata.core.ids import stable_id
from mdata.core.progress import Reporter
from mdata.core.sample import EXCLUDED, Sample
from mdata.core.words import many
from mdata.editing.batches import Batch, list_batches
from mdata.editing.choosing import Choice, without_missing
from mdata.history.repository import Repository
from mdata.history.snapshot import Snapshot
from mdata.review.labelme_files import file_digest, from_labelme
from mdata.review.labelme_program import can_open_labelme, open_labelme
from mdata.review.working_copy import Link, Manifest, WorkingCopy

Prefer = Literal["file", "store"]

_CONFLICT = (
    "its labels changed both here and in the project, whose version is kept. Merge again with --prefer file or store"
)


@dataclass(frozen=True)
class RoundTrip:
    folder: Path
    lent: int  # images in the working copy
    merged: bool
    images: int = 0  # that changed; the rest count objects
    added: int = 0
    removed: int = 0
    redrawn: int = 0
    relabelled: int = 0
    new_classes: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)  # conflicts, and files that cannot be read
    batches: list[Batch] = field(default_factory=list)  # of `mdata select`


def annotate(repository: Repository, choice: Choice, *, out: str | Path | None) -> RoundTrip:
    asked_for = [*choice.images, *choice.tags, *choice.classes, *filter(None, [choice.view])]
    usual = repository.work / "annotate" / (stable_id(*asked_for)[:8] if choice else "all")
    copy = WorkingCopy(Path(out).expanduser().resolve() if out else usual, repository)
    if copy.exists():
        earlier = merge_annotations(repository, copy.folder)
        if earlier.problems:
            repository.reporter.say(f"No new images are written, as {copy.folder} holds edits that cannot be merged.")
            return earlier
        if earlier.images:
            changed = many(earlier.images, "image")
            repository.reporter.say(f"Merged the earlier edits in {copy.folder}: {changed}. `mdata restore` undoes it.")
    with repository.change("annotate") as present:
        dataset = present.dataset
    samples = _chosen_originals(dataset, choice, repository.reporter)
    copy.fill(samples, dataset, present.snapshot.id)
    if out or not can_open_labelme():
        return RoundTrip(copy.folder, len(samples), merged=False, batches=list_batches(repository, dataset))
    repository.reporter.say("Opening labelme. What is saved there is merged when you close it.")
    open_labelme(copy.folder, copy.class_list)
    return merge_annotations(repository, copy.folder)


def merge_annotations(repository: Repository, folder: Path, *, prefer: Prefer | None = None) -> RoundTrip:
    copy = WorkingCopy(folder, repository)
    if not copy.exists():
        raise MdataError(f"{folder} was not written by `mdata annotate`. For other labelme files, use `mdata import`.")
    merge = _WorkingCopyMerge(copy, prefer)
    with repository.change("annotate") as change:
        known = set(change.dataset.classes)
        change.dataset = merge.into(change.dataset)
    copy.save(merge.manifest_after(change.dataset, change.snapshot.id))
    lent, batches = len(merge.manifest.files), list_batches(repository, change.dataset)
    new_classes = [name for name in change.dataset.classes if name not in known]
    return RoundTrip(
        folder, lent, merged=True, **merge.counts, new_classes=new_classes, problems=merge.problems, batches=batches
    )


class _WorkingCopyMerge:
    """Three ways for each image: the file, the project, and what both were when they were last in step."""

    def __init__(self, copy: WorkingCopy, prefer: Prefer | None) -> None:
        self.copy, self.prefer, self.manifest = copy, prefer, copy.manifest()
        self.counts = Counter[str]()
        self._returned, self.problems = copy.read() if self.manifest.files else ({}, [])
        self._taken: set[str] = set()  # names of files
        self._passed_over: set[str] = set()
        self._snapshot = cache(self._load)

    def into(self, dataset: Dataset) -> Dataset:
        if self.manifest.files and not self.manifest.classes:  # format 1 had only the list of names
            self.manifest = replace(self.manifest, classes=self._classes_by_name(dataset))
        changes, merged = dataset.class_changes_since(self.manifest.classes), []
        for name, returned in self._returned.items():
            link = self.manifest.files.get(name)
            if link and file_digest(returned) == link.written:
                continue
            if link is None or (stored := dataset.by_id.get(link.sample_id)) is None:
                self._refuse(name, "its image is not in this project")
                continue
            sample = from_labelme(stored, returned.renamed(changes))
            is_same = sample.labels_digest() == stored.labels_digest()
            if is_same or self.prefer == "file" or not self._is_edited(stored, link, dataset):
                merged.append(sample)
                self._taken.add(name)
                self.counts += label_changes(stored.objects, sample.objects) + Counter(
                    images=not (is_same and stored.is_labelled)
                )
            elif self.prefer == "store":
                self._passed_over.add(name)
            else:
                self._refuse(name, _CONFLICT)
        return dataset.updated(merged)

    def manifest_after(self, dataset: Dataset, snapshot_id: str) -> Manifest:
        """Once the project holds the change."""
        files, classes = dict(self.manifest.files), dict(self.manifest.classes)
        for name in self._taken | self._passed_over:
            returned = self._returned[name]
            files[name] = replace(files[name], written=file_digest(returned))
            if name in self._taken:
                stored = dataset.by_id[files[name].sample_id].labels_digest(dataset.classes)
                files[name] = replace(files[name], stored=stored, snapshot=snapshot_id)
                for label in returned.objects.labels if returned.objects else ():
                    if label in dataset.classes:
                        classes.setdefault(label, dataset.classes[label])
        return Manifest(files, classes)

    def _refuse(self, name: str, message: str) -> None:
        self.problems.append(Problem(self.copy.folder / name, None, message, rejected=True))

    def _is_edited(self, stored: Sample, link: Link, dataset: Dataset) -> bool:
        """Whether the project's labels have changed since, other than by a change of classes."""
        if (earlier := self._snapshot(link.snapshot)) is None or stored.id not in earlier.by_id:
            return link.stored not in (stored.labels_digest(dataset.classes), stored.labels_digest())
        before = earlier.by_id[stored.id].renamed(dataset.class_changes_since(earlier.classes))
        has_other_drafts = before.drafts is not None and bool(label_changes(before.drafts, stored.drafts))
        return before.labels_digest() != stored.labels_digest() or has_other_drafts

    def _load(self, snapshot_id: str) -> Dataset | None:
        try:
            return Snapshot(self.copy.repository.root, snapshot_id).load() if snapshot_id else None
        except MdataError:  # the history was deleted
            return None

    def _classes_by_name(self, dataset: Dataset) -> dict[str, int]:
        """A name that is no class today gets the id 0, which stands for what `mdata classes` has made of it."""
        names = self.copy.class_list.read_text(encoding="utf-8").splitlines() if self.copy.class_list.exists() else []
        return {name: dataset.classes.get(name, 0) for name in names}


def _chosen_originals(dataset: Dataset, choice: Choice, reporter: Reporter) -> list[Sample]:
    """Excluded images are not worth a labeller's time, unless they are asked for by name or by that tag."""
    chosen = choice.originals(dataset)
    present = without_missing(dataset, reporter).by_id
    with_excluded = bool(choice.images) or EXCLUDED in choice.tags
    samples = [
        sample for sample in chosen if not present[sample.id].is_excluded or (with_excluded and sample.path.exists())
    ]
    if not samples:
        raise MdataError("There is no image to annotate, other than those that are excluded or missing.")
    return samples
