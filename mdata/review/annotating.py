"""A working copy of some images for labelme, and the merge of what comes back."""

import os
import shutil
import subprocess
import sysconfig
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from mdata.converters import formats, labelme
from mdata.converters.reading import Problem, ReadOptions
from mdata.converters.source_keys import keep, kept
from mdata.converters.writing import Export, write_files
from mdata.core.collector import collector_paused
from mdata.core.dataset import Dataset
from mdata.core.desktop import has_desktop
from mdata.core.errors import MdataError
from mdata.core.files import WORK_FOLDER, read_record, write_record
from mdata.core.geometry import box_ious
from mdata.core.ids import stable_id
from mdata.core.objects import NO_OBJECTS, SOURCE_KEYS, Objects, Shape
from mdata.core.progress import Reporter
from mdata.core.sample import Sample
from mdata.editing.classes import apply_changes
from mdata.history.repository import Repository
from mdata.review.deciding import with_drafts

PROGRAM_VARIABLE = "MDATA_LABELME"
_MANIFEST, _CLASSES = "mdata-working-copy.txt", "classes.txt"  # not .json, which labelme would take for labels
_ID, _CHECKED = "mdata_id", "checked"
_SAME_OBJECT = 0.3  # IoU, for a shape that came back without its id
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
    problems: list[Problem] = field(default_factory=list)  # conflicts, and files that cannot be read


@dataclass(frozen=True)
class _Lent:
    sample_id: str
    image: str
    stored: str  # the digest of the project's labels when the file was last in step with them
    written: str  # and of the file's


@dataclass(frozen=True)
class _Manifest:
    files: dict[str, _Lent] = field(default_factory=dict)  # by the label file's name
    unfinished: list[str] = field(default_factory=list)  # the files that a command was writing when it was cut off
    format: int = 1


def is_working_copy(folder: Path) -> bool:
    return (folder / _MANIFEST).is_file()


@collector_paused()
def lend(dataset: Dataset, samples: Sequence[Sample], folder: Path, root: Path, reporter: Reporter) -> None:
    """Fill `folder`, in the place of the working copy that it may be, which the caller has merged."""
    if not is_working_copy(folder):
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise MdataError(f"{folder} is not empty. Give --out a new folder.")
        write_record(folder / _MANIFEST, _Manifest())
    earlier = read_record(folder / _MANIFEST, _Manifest)
    stale = [*earlier.unfinished, *earlier.files, *(lent.image for lent in earlier.files.values())]
    items = Export([(_for_labelme(sample), None) for sample in samples], dataset.classes).items
    contents: dict[str, bytes | Sample] = {_CLASSES: "\n".join(dataset.classes).encode()}
    for item in items:
        contents |= {item.image_name: item.sample, f"{item.stem}.json": labelme.encode(item)}
    write_record(folder / _MANIFEST, _Manifest(unfinished=[*stale, *contents]))
    for name in stale:
        (folder / Path(name).name).unlink(missing_ok=True)
    write_files(folder, contents, reporter)
    written, _ = _read(folder, root)
    files = {
        name: _Lent(
            item.sample.id, item.image_name, dataset.by_id[item.sample.id].labels_digest(), _digest(written[name])
        )
        for item in items
        if (name := f"{item.stem}.json") in written
    }
    write_record(folder / _MANIFEST, _Manifest(files))


def can_open_labelme() -> bool:
    return has_desktop() and _program() is not None


def open_labelme(folder: Path) -> None:
    """Returns when it is closed. It is a program of its own, and is never imported."""
    # OpenCV may have pointed Qt at its own plugins; labelme reads its list of classes in Python's default encoding.
    environment = {name: value for name, value in os.environ.items() if name != "QT_QPA_PLATFORM_PLUGIN_PATH"}
    command = [str(_program()), str(folder), "--labels", str(folder / _CLASSES)]
    with subprocess.Popen(command, env=environment | {"PYTHONUTF8": "1"}, stdout=subprocess.DEVNULL) as program:
        try:
            program.wait()
        except KeyboardInterrupt:
            program.terminate()
            raise


class Merge:
    """Three ways for each image: the file, the project, and what both were when they were last in step."""

    def __init__(self, folder: Path, root: Path, prefer: Literal["file", "store"] | None) -> None:
        if not is_working_copy(folder):
            raise MdataError(
                f"{folder} was not written by `mdata annotate`. For other labelme files, use `mdata import`."
            )
        self.folder, self.prefer = folder, prefer
        self._files = dict(read_record(folder / _MANIFEST, _Manifest).files)
        self._returned, self._problems = _read(folder, root) if self._files else ({}, [])
        self._counts: Counter[str] = Counter()

    def into(self, dataset: Dataset) -> Dataset:
        changed = []
        for name, returned in self._returned.items():
            lent, file = self._files.get(name), self.folder / name
            if lent is None or lent.sample_id not in dataset.by_id:
                if lent is None or _digest(returned) != lent.written:
                    self._problems.append(Problem(file, None, "its image is not in this project", rejected=True))
            elif _digest(returned) != lent.written:
                stored = dataset.by_id[lent.sample_id]
                merged, counts = _merged(stored, apply_changes(returned, dataset.class_changes))
                conflict = stored.labels_digest() not in (lent.stored, merged.labels_digest())
                if conflict and self.prefer is None:
                    self._problems.append(Problem(file, None, _CONFLICT, rejected=True))
                    continue
                if not conflict or self.prefer == "file":
                    changed.append(merged)
                    self._counts += counts + Counter(images=merged.labels_digest() != stored.labels_digest())
                    lent = replace(lent, stored=merged.labels_digest())
                self._files[name] = replace(lent, written=_digest(returned))
        return dataset.updated(changed) if changed else dataset

    def finish(self) -> RoundTrip:
        """Once the project holds the change."""
        write_record(self.folder / _MANIFEST, _Manifest(self._files))
        counts = {name: self._counts[name] for name in ("images", "added", "removed", "redrawn", "relabelled")}
        return RoundTrip(self.folder, len(self._files), True, **counts, problems=self._problems)


def _program() -> str | None:
    beside_mdata = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    return shutil.which(os.environ.get(PROGRAM_VARIABLE) or "labelme", path=beside_mdata)


def _for_labelme(sample: Sample) -> Sample:
    """With its drafts in place, each shape with its id, and a box to tick for an image that needs no change."""
    shapes = [
        shape._replace(attributes=keep("labelme", [own | {_ID: shape.id} for own in _shape_keys(shape) or [{}]]))
        for shape in with_drafts(sample, sample.drafts or ())
    ]
    keys = kept("labelme", sample.fields) or {}
    flags = {**(keys.get("flags") or {}), _CHECKED: False}
    return replace(sample, objects=Objects.of(shapes), fields=keep("labelme", keys | {"flags": flags}))


def _shape_keys(shape: Shape) -> list[dict[str, Any]]:
    return kept("labelme", shape.attributes) or []


def _read(folder: Path, root: Path) -> tuple[dict[str, Sample], list[Problem]]:
    reading = formats.read("labelme", folder, ReadOptions(root / WORK_FOLDER))
    samples = {entry.label_file.name: entry.sample for entry in reading.entries if entry.label_file}
    return samples, [problem for problem in reading.problems if problem.rejected]


def _digest(sample: Sample) -> str:
    flags = (kept("labelme", sample.fields) or {}).get("flags") or {}
    return sample.labels_digest() + msgspec.json.encode(flags, order="sorted").decode()


def _merged(stored: Sample, returned: Sample) -> tuple[Sample, Counter[str]]:
    """The file's objects, with the ids and attributes of those that they came from."""
    drafted, labelled = with_drafts(stored, stored.drafts or ()), set((stored.objects or NO_OBJECTS).ids)
    before, shapes, counts = {shape.id: shape for shape in drafted}, [], Counter[str]()
    incoming = list(returned.objects or ())
    named = [str((_shape_keys(shape) or [{}])[0].get(_ID)) for shape in incoming]
    olds = [before.pop(id_, None) for id_ in named]  # of two with one id, as after a paste, the first keeps it
    for new, old in zip(incoming, olds, strict=True):
        if old is None and before:
            ious = box_ious(np.array([new.box_xyxy]), np.array([shape.box_xyxy for shape in before.values()]))[0]
            old = before.pop(list(before)[ious.argmax()]) if ious.max() > _SAME_OBJECT else None
        keys = [{key: value for key, value in own.items() if key != _ID} for own in _shape_keys(new)]
        others = {key: value for key, value in (old.attributes if old else {}).items() if key != SOURCE_KEYS}
        shapes.append(
            new._replace(id=old.id if old else "", attributes=others | {**keep("labelme", any(keys) and keys)})
        )
        if old is None or old.id not in labelled:
            counts["added"] += 1
        else:
            counts["relabelled"] += (new.label, new.ignore) != (old.label, old.ignore)
            counts["redrawn"] += _geometry(new) != _geometry(old)
    counts["removed"] = len(labelled & before.keys())
    keys_of_file = kept("labelme", returned.fields) or {}
    flags = {name: value for name, value in (keys_of_file.pop("flags", None) or {}).items() if name != _CHECKED}
    fields = {
        key: value for key, value in stored.fields.items() if key != SOURCE_KEYS or not kept("labelme", stored.fields)
    }
    fields |= keep("labelme", keys_of_file | ({"flags": flags} if flags else {}))
    return replace(stored, objects=Objects.of(shapes), marks=returned.marks, drafts=None, fields=fields), counts


def _geometry(shape: Shape) -> str:
    return Objects.of([Shape("", shape.box_xyxy, shape.outline)]).digest()


def annotate(
    repository: Repository,
    selection: str | None,
    ids_in_view: Callable[[str], list[str]],
    *,
    out: str | Path | None = None,
) -> RoundTrip:

    own = repository.work / "annotate" / (stable_id(selection)[:8] if selection else "all")
    folder = Path(out).expanduser().resolve() if out else own
    if is_working_copy(folder) and (earlier := merge_annotations(repository, folder)).problems:
        return earlier
    dataset = repository.read()
    lend(dataset, samples := _selected(dataset, selection, ids_in_view), folder, repository.root, repository.reporter)
    if out or not can_open_labelme():
        return RoundTrip(folder, len(samples), merged=False)
    repository.reporter.say("Opening labelme. What is saved there is merged when you close it.")
    open_labelme(folder)
    return merge_annotations(repository, folder)


def merge_annotations(
    repository: Repository, folder: str | Path, *, prefer: Literal["file", "store"] | None = None
) -> RoundTrip:

    merge = Merge(Path(folder).expanduser().resolve(), repository.root, prefer)
    with repository.change("annotate") as change:
        change.dataset = merge.into(change.dataset)
    return merge.finish()


def _selected(dataset: Dataset, selection: str | None, ids_in_view: Callable[[str], list[str]]) -> list[Sample]:

    chosen = [sample for sample in dataset.samples if selection in (None, *sample.tags)]
    if selection and not chosen:
        chosen = [dataset.by_id[id_] for id_ in ids_in_view(selection) if id_ in dataset.by_id]
    if not chosen:
        raise MdataError(f"There is no image in {selection or 'the project'}.")
    return list(dict.fromkeys(map(dataset.source_of, chosen)))
