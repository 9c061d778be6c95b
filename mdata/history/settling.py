"""What holds for every recorded dataset, restored after each command and each edit in the App.

Only the samples that have changed are visited, and their copies.
"""

from collections.abc import Container
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from mdata.core.dataset import Dataset
from mdata.core.ids import stable_id
from mdata.core.objects import NO_OBJECTS
from mdata.core.progress import Reporter
from mdata.core.sample import DECISIONS, DRAFT_PRIORITY, EXCLUDED, Sample, is_intact
from mdata.core.splitting import FormerImage
from mdata.core.words import many


class Settling:
    """Images, objects and classes get their ids, and copies follow their sources. Read `dataset` and `notes`.

    `changed` was made from the snapshot `before`. With `trust_copies`, the copies that it changes keep their labels.
    """

    def __init__(
        self, before: Dataset, changed: Dataset, copies_folder: Path, reporter: Reporter, *, trust_copies: bool
    ) -> None:
        self.before, self.dataset = before, changed
        self.notes: list[str] = []
        self._copies_folder, self._reporter, self._trust_copies = copies_folder, reporter, trust_copies
        if changed.by_id.changes:
            self._replace_changed_pictures()
            self._keep_test_set()
            self._spell_exclude_alike()
            self._name_classes()
            self._follow_sources()
            self._give_ids()

    def _changed(self) -> list[Sample]:
        return [sample for sample in self.dataset.by_id.changes.values() if sample]

    def _copies_of(self, ids: list[str]) -> list[str]:
        return self.before.table.ids(self.before.table.copies_of(ids))

    def _replace_changed_pictures(self) -> None:
        """An image is its content, so another picture is another image. Nothing that came from the old one is kept."""
        successors = {
            sample.id: self._as_new_image(sample)
            for sample in self._changed()
            if sample.is_original and (old := self.before.by_id.get(sample.id)) and is_other_picture(old, sample)
        }
        if not successors:
            return
        from mdata.augment.copies import make_copies, plan_again

        dataset = self.dataset.without(successors).updated(successors.values())
        if splitting := dataset.splitting:
            # A photo that keeps its labels was only saved again or retouched.
            locked = (
                successors[id_]
                for id_ in splitting.test_ids & successors.keys()
                if not self._has_other_labels(self.dataset.by_id[id_])
            )
            test_ids = splitting.test_ids | {sample.id for sample in locked if sample.objects}
            dataset = replace(dataset, splitting=replace(splitting, test_ids=test_ids))
        ledger = {
            key: line._replace(sample_id=successors[line.sample_id].id)
            for key, line in dataset.ledger.where("sample_id", successors.__contains__).items()
        }
        copies = [self.before.by_id[id_] for id_ in self._copies_of(list(successors))]
        planned = [
            plan_again(copy, successor, self._copies_folder)
            for copy in copies
            if not copy.is_pasted  # its place was chosen for the old pictures, so it goes with them
            and (successor := successors[self.before.source_of(copy).id]).objects is not None
        ]
        dataset = dataset.updated(make_copies(list(filter(None, planned)), dataset, self._reporter))
        self.dataset = replace(dataset, ledger=dataset.ledger.changed(ledger))

    def _as_new_image(self, sample: Sample) -> Sample:
        return replace(
            sample,
            id=new_image_id(sample, self.dataset.by_id),
            number=0,
            fold=None,
            family=None,
            drafts=NO_OBJECTS if sample.objects is not None and not sample.is_labelled else None,
            fields={key: value for key, value in sample.fields.items() if key not in (DECISIONS, DRAFT_PRIORITY)},
        )

    def _keep_test_set(self) -> None:
        if (splitting := self.dataset.splitting) is None:
            return
        moved = [sample for sample in self._changed() if sample.id in splitting.test_ids and sample.splits != ("test",)]
        if moved:
            self.dataset = self.dataset.updated(sample.in_split("test") for sample in moved)
            self.notes.append(f"{_some(moved)} is in the locked test set, and stays there until `mdata split --anew`")
        present = self.dataset.by_id
        former = {image.id: image for image in splitting.former if image.id not in present}
        ids = (id_ for id_ in present.changes if id_ in splitting.test_ids and id_ not in present and id_ not in former)
        if gone := list(filter(None, map(self.before.by_id.get, ids))):
            former |= {
                sample.id: FormerImage(*(getattr(sample, name) for name in FormerImage._fields)) for sample in gone
            }
            self.notes.append(
                f"{_some(gone)} was a locked test image. Its picture is gone, and its near-duplicates still never train"
            )
        self.dataset = replace(self.dataset, splitting=replace(splitting, former=tuple(former.values())))

    def _spell_exclude_alike(self) -> None:
        typed = [
            (sample, tag) for sample in self._changed() for tag in sample.tags if tag != EXCLUDED == tag.strip().lower()
        ]
        self.dataset = self.dataset.updated(sample.untagged(tag).tagged(EXCLUDED) for sample, tag in typed)

    def _name_classes(self) -> None:
        labels = (label for sample in self._changed() if sample.objects for label in sample.objects.labels)
        self.dataset = self.dataset.with_classes(labels)

    def _follow_sources(self) -> None:
        changes = self.dataset.by_id.changes
        ids = dict.fromkeys(
            [*self._copies_of(list(changes)), *(sample.id for sample in self._changed() if sample.lineage)]
        )
        copies = [copy for id_ in ids if (copy := self.dataset.by_id.get(id_))]
        followed = {copy.id: self._following_source(copy) for copy in copies}
        self.dataset = self.dataset.changed(
            {copy.id: followed[copy.id] for copy in copies if followed[copy.id] is not copy}
        )
        if gone := [copy for copy in copies if copy.is_pasted and not followed[copy.id]]:
            self.notes.append(
                f"{_some(gone)} is removed: its pasted object or one of its two photos has changed. "
                "`mdata augment --paste` makes new copies"
            )
        was_edited = {copy.id for copy in copies if _is_edited(self.before.by_id.get(copy.id))}
        is_edited = {id_ for id_, copy in followed.items() if _is_edited(copy)}
        if edited := [copy for copy in copies if copy.id in is_edited - was_edited]:
            self.notes.append(
                f"{_some(edited)} is an augmented copy. An edit there lasts only until the labels "
                f"of its original change, so make it on {self.dataset.source_of(edited[0]).name}"
            )
        if undone := [copy for copy in copies if copy.id in was_edited - is_edited and followed[copy.id]]:
            self.notes.append(f"{_some(undone)} follows its original again, which undoes the edits made on that copy")

    def _following_source(self, copy: Sample) -> Sample | None:
        lineage = copy.lineage
        assert lineage is not None
        present = map(self.dataset.by_id.get, lineage.source_ids)
        sources = [source for source in present if source and source.is_original and source.objects is not None]
        if len(sources) < len(lineage.source_ids):
            return None
        is_trusted = self._trust_copies and copy.id in self.dataset.by_id.changes
        is_relabelled = (copy.is_pasted or not is_trusted) and any(map(self._has_other_labels, sources))
        if copy.is_pasted and (is_relabelled or not is_trusted) and not _still_fits(copy, *sources):
            return None
        if not is_trusted:
            if is_relabelled:
                from mdata.augment.copies import relabel  # rarely needed, and slow to import

                copy = relabel(copy, *sources)
            elif self._has_other_labels(copy):
                copy = replace(copy, lineage=replace(lineage, is_edited=True))
        fold = sources[0].fold if sources[0].fold == sources[-1].fold else None
        if (copy.fold, copy.family) != (fold, sources[0].family):
            copy = replace(copy, fold=fold, family=sources[0].family)
        return copy

    def _has_other_labels(self, sample: Sample) -> bool:
        if (old := self.before.by_id.get(sample.id)) is None:
            return True
        if old.objects is sample.objects and old.marks is sample.marks:
            return False
        return old.labels_digest(self.before.classes) != sample.labels_digest(self.dataset.classes)

    def _give_ids(self) -> None:
        changed = self._changed()
        last_number = max(self.dataset.last_image_number, *(sample.number for sample in changed), 0)
        settled = []
        for sample in changed:
            old = self.before.by_id.get(sample.id)
            if old and old.number:
                numbered = sample if sample.number == old.number else replace(sample, number=old.number)
            elif sample.number and sample.number not in self._used_numbers:
                numbered = sample
                self._used_numbers.add(sample.number)
            else:
                last_number += 1
                numbered = replace(sample, number=last_number)
                if sample.number and sample.is_original:  # FiftyOne copies these with a sample, as it did the number
                    numbered = replace(numbered, fold=None, family=None)
            if old and old.is_labelled and numbered.drafts is not None and not numbered.drafts:
                numbered = replace(
                    numbered, drafts=None
                )  # its labels were complete before, and nothing is left to decide
            settled.append(_with_object_ids(numbered))
        self.dataset = replace(self.dataset.updated(settled), last_image_number=last_number)

    @cached_property
    def _used_numbers(self) -> set[int]:
        table = self.before.table
        gone = (id_ for id_, sample in self.dataset.by_id.changes.items() if sample is None)
        return set(table["number"][~table.among("id", gone)].tolist())


def is_other_picture(old: Sample, new: Sample) -> bool:
    if old.content and new.content:
        return old.content != new.content
    return (old.width, old.height) != (new.width, new.height)


def new_image_id(sample: Sample, *taken: Container[str]) -> str:
    """The same for the same picture under the same name, in any project."""
    id_ = stable_id(sample.name, sample.content)
    while any(id_ in ids for ids in taken):
        id_ = stable_id(id_)
    return id_


def remake_missing_copies(dataset: Dataset, reporter: Reporter) -> None:
    copies = (dataset.by_id[id_] for id_ in dataset.table.ids(~dataset.table.is_original))
    if missing := [copy for copy in copies if not copy.path.exists()]:
        from mdata.augment.copies import remake

        remake(missing, dataset, reporter)


def drop_outdated_copies(dataset: Dataset) -> None:
    """Deletes the images of copies whose photo is newer, so that they are made again.

    Format 1 knew a photo by its path alone, so it may have been replaced unnoticed.
    """
    for copy in map(dataset.by_id.__getitem__, dataset.table.ids(~dataset.table.is_original)):
        source = dataset.source_of(copy)
        if copy.path.exists() and is_intact(source):
            photo = source.path.stat()
            if max(photo.st_mtime_ns, photo.st_ctime_ns) > copy.path.stat().st_mtime_ns:
                copy.path.unlink()


def _still_fits(copy: Sample, source: Sample, donor: Sample) -> bool:
    from mdata.augment.pasting import Paste  # slow to import

    assert copy.lineage is not None
    return Paste.from_json(copy.lineage.parameters["paste"]).fits(source, donor)


def _is_edited(copy: Sample | None) -> bool:
    return bool(copy and copy.lineage and copy.lineage.is_edited)


def _some(samples: list[Sample]) -> str:
    return samples[0].name + (f", like {many(len(samples) - 1, 'other')}," if samples[1:] else "")


def _with_object_ids(sample: Sample) -> Sample:
    if all(mark.id for mark in sample.marks) and (not sample.objects or all(sample.objects.ids)):
        return sample
    marks = tuple(mark._replace(id=mark.id or stable_id(sample.id, row)) for row, mark in enumerate(sample.marks))
    return replace(sample, objects=sample.objects and sample.objects.with_ids(sample.id), marks=marks)
