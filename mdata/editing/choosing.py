"""One way to choose images, for every command that works on some of them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError
from mdata.core.images import MISSING, ImageError
from mdata.core.leaving_out import leave_out
from mdata.core.progress import Reporter
from mdata.core.sample import EXCLUDED, Sample
from mdata.core.words import first_few
from mdata.editing.classes import require_classes

_NAMED = 3


class UnknownImageError(MdataError):
    pass


@dataclass(frozen=True)
class Choice:
    """An image must fit every kind that is given, and one value of each. With none given, all images fit.

    A copy goes with its original: it has that one's tags, and is chosen by that one's name or place in a view.
    """

    images: Sequence[str] = ()  # as `named_images` takes them
    tags: Sequence[str] = ()
    classes: Sequence[str] = ()
    view: str | None = None
    view_ids: Collection[str] = ()  # the images that `view` shows

    def __bool__(self) -> bool:
        return bool(self.images or self.tags or self.classes or self.view)

    def __str__(self) -> str:
        """As it would be typed."""
        names = first_few(self.images, _NAMED)
        options = [*(f"--tag {tag}" for tag in self.tags), *(f"--class {name}" for name in self.classes)]
        return " ".join([*names, *options, *([f'--view "{self.view}"'] if self.view else [])])

    def among(self, dataset: Dataset) -> list[Sample]:
        """In the project's order. Only the samples that may fit are loaded."""
        if not self:
            return list(dataset.samples)
        table = dataset.table
        rows = table["number"] >= 0
        if self.images:
            named = [sample.id for sample in named_images(dataset, self.images)]
            rows &= table.among("id", named) | table.among("source", named)
        if self.view:
            rows &= table.among("id", self.view_ids) | table.among("source", self.view_ids)
        if self.classes:
            require_classes(self.classes, dataset.classes)
            rows &= table.with_targets([dataset.classes[name] for name in self.classes])
        chosen = [dataset.by_id[id_] for id_ in table.ids(rows)]
        if self.tags:
            _require_tags(self.tags, dataset)
            wanted = set(self.tags)
            chosen = [sample for sample in chosen if wanted & {*sample.tags, *dataset.source_of(sample).tags}]
        if not chosen:
            raise MdataError(f"No image fits {self}.")
        return chosen

    def originals(self, dataset: Dataset) -> list[Sample]:
        """For work that is never done on a copy. One that is chosen stands for its original."""
        # The class of a pasted object says nothing of the photo that received it.
        chosen = (sample for sample in self.among(dataset) if not (self.classes and sample.is_pasted))
        if not (originals := list(dict.fromkeys(map(dataset.source_of, chosen)))) and self:
            raise MdataError(f"Only pasted copies fit {self}.")
        return originals


def as_choice(selection: str, dataset: Dataset) -> dict[str, Any]:
    """A word that may be a tag, an image or a saved view, as the field of a `Choice` that it is."""
    if any(selection in sample.tags for sample in dataset.samples):
        return {"tags": [selection]}
    try:
        named_images(dataset, [selection])
    except UnknownImageError:
        return {"view": selection}
    return {"images": [selection]}


def named_images(dataset: Dataset, names: Sequence[str]) -> list[Sample]:
    """Each name is an image's id, its path, or the end of its path: as much of it as tells it from the others.

    A folder, or a pattern such as `cam1/*.jpg`, names all its images.
    """
    if all(name in dataset.by_id for name in names):
        return [dataset.by_id[id_] for id_ in dict.fromkeys(names)]
    by_file_name = defaultdict(list)
    for sample in dataset.samples:
        for file_name in {sample.file_name.casefold(), sample.path.name.casefold()}:
            by_file_name[file_name].append(sample)
    named: list[Sample] = []
    for name in names:
        written = name.replace("\\", "/").casefold().removeprefix("./").rstrip("/")
        alike = by_file_name.get(written.rpartition("/")[2], [])
        if name in dataset.by_id:
            named.append(dataset.by_id[name])
        else:
            named += _one_file(alike, name, written) or _many_files(dataset.samples, name, written)
    return list(dict.fromkeys(named))


def _one_file(alike: list[Sample], name: str, written: str) -> list[Sample]:
    path = Path(name).expanduser().resolve()
    fitting = (
        [sample for sample in alike if sample.path == path]
        or [sample for sample in alike if sample.name.casefold() == written]
        or [sample for sample in alike if any(known.endswith(f"/{written}") for known in _paths(sample))]
    )
    if fitting[1:]:
        raise MdataError(f"{name!r} fits both {fitting[0].path} and {fitting[1].path}. Give more of its path.")
    return fitting


def _many_files(samples: Sequence[Sample], name: str, written: str) -> list[Sample]:
    originals = [sample for sample in samples if sample.is_original]
    if "*" in written or "?" in written:
        pattern = "*/" + written.lstrip("/").replace("[", "[[]")  # brackets are common in file names
        fitting = [sample for sample in originals if any(fnmatchcase(known, pattern) for known in _paths(sample))]
    else:
        folder = Path(name).expanduser().resolve()
        fitting = [sample for sample in originals if written and sample.path.is_relative_to(folder)]
        fitting = fitting or [sample for sample in originals if f"/{written}/" in _paths(sample)[0]]
    if not fitting:
        cure = f" For the tag, give `--tag {name}`." if any(name in sample.tags for sample in samples) else ""
        raise UnknownImageError(f"There is no image {name!r} in the project.{cure}")
    return fitting


def _paths(sample: Sample) -> list[str]:
    """Below the imported folder, and in full."""
    return [f"/{path}".casefold() for path in (sample.name, sample.path.as_posix())]


def _require_tags(wanted: Iterable[str], dataset: Dataset) -> None:
    known = {tag for sample in dataset.samples for tag in sample.tags}
    if missing := [tag for tag in wanted if tag not in known]:
        raise MdataError(f"No image is tagged {missing[0]!r}. The tags are: {', '.join(sorted(known)) or 'none'}.")


def without_missing(dataset: Dataset, reporter: Reporter) -> Dataset:
    """For work on pixels, and never to be stored: the originals whose files are gone are named, and excluded."""
    originals = [sample for sample in dataset.samples if sample.is_original and not sample.is_excluded]
    if not (missing := [sample for sample in originals if not sample.path.exists()]):
        return dataset
    leave_out([ImageError(sample.path, MISSING) for sample in missing], len(originals), reporter)
    return dataset.updated(sample.tagged(EXCLUDED) for sample in missing)
