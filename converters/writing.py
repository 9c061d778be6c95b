"""What every writer is given, and the one place where an export touches the disk."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from hashlib import file_digest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mdata.core.errors import MdataError
from mdata.core.files import read_record, remove, write_record
from mdata.core.geometry import box_ring
from mdata.core.images import Header, encode_image, load_image, read_header
from mdata.core.masks import fill_outline
from mdata.core.objects import Outline, Shape
from mdata.core.parallel import map_threads
from mdata.core.progress import SILENT, Reporter
from mdata.core.sample import Sample, checked_header

MANIFEST = ".mdata-export.json"
CHECKSUMS = "SHA256SUMS"
DECIMALS_PX = 4
_BATCH = 100
_NEUTRAL_GREY = 114  # what YOLO trainers pad images with

# Trainers pass over files with these suffixes. The first three are JPEGs already.
_WRITTEN_AS_JPEG = (".jfif", ".jpe", ".mpo", ".avif")

Content = bytes | Sample | Callable[[], bytes]  # as it is, an image to copy or link, or made when it is written
File = tuple[str, Content]  # with its path below the export


class Item(NamedTuple):
    sample: Sample
    split: str | None
    stem: str  # unique in the export, whatever the letter case

    @property
    def image_name(self) -> str:
        suffix = self.sample.path.suffix
        return self.stem + (".jpg" if suffix.lower() in _WRITTEN_AS_JPEG else suffix)


@dataclass(frozen=True)
class Export:
    samples: Sequence[tuple[Sample, str | None]]  # each with the split that it is written to
    classes: Mapping[str, int]
    numbers: Mapping[str, int] = field(default_factory=dict)  # of all the project's samples, by id
    folder_per_split: bool = False  # for a format that would else have one file for all
    boxes_only: bool = False
    notes: list[str] = field(default_factory=list)  # a writer adds what its format cannot hold

    @cached_property
    def items(self) -> list[Item]:
        stems = [sample.file_name.rpartition(".")[0] or sample.file_name for sample, _ in self.samples]
        uses = Counter(stem.casefold() for stem in stems)
        items = []
        for (sample, split), stem in zip(self.samples, stems, strict=True):
            if uses[stem.casefold()] > 1 or stem.casefold() == "classes":  # classes.txt is no label file
                stem += f"_{sample.number}"
                while stem.casefold() in uses:
                    stem += f"_{sample.number}"
            items.append(Item(sample, split, stem))
        return items

    @property
    def has_outlines(self) -> bool:
        """Whether any is to be written."""
        return not self.boxes_only and any(
            sample.objects and any(sample.objects.outlines) for sample, _ in self.samples
        )


@dataclass(frozen=True)
class Origin:
    """So that the project knows its classes again, whatever they are called when the export comes back."""

    project_id: str
    classes: dict[str, int]
    release: str = ""  # which only the same export may replace
    options: str = ""  # that tell one export of that release from another


@dataclass(frozen=True)
class _Manifest:
    files: list[str]
    finished: bool
    origin: Origin | None = None
    format: int = 1


def save(
    out: Path,
    files: Iterable[File],
    *,
    link: bool = False,
    origin: Origin | None = None,
    with_checksums: bool = False,
    reporter: Reporter = SILENT,
) -> None:
    """Write `files` below `out`, in the place of an earlier export there and of nothing else."""
    contents = dict(files)
    names = [*contents, CHECKSUMS] if with_checksums else list(contents)
    prefix = os.path.join(out, "")
    earlier = _earlier_files(out)
    if out.exists():
        for name in set(names) - earlier:
            if os.path.lexists(prefix + name):
                raise MdataError(f"{prefix + name} exists and mdata did not write it. Export to a new folder.")
    write_record(out / MANIFEST, _Manifest([*earlier, *names], finished=False, origin=origin))
    for name in earlier:  # left in place, one fold's val images would stay among the next one's train images
        remove(Path(prefix + name))
    write_files(out, contents, reporter, link=link)
    if with_checksums:
        (out / CHECKSUMS).write_bytes("".join(map_threads(partial(_checksum_line, out), sorted(contents))).encode())
    write_record(out / MANIFEST, _Manifest(names, finished=True, origin=origin))


def read_origin(folder: Path) -> Origin | None:
    return read_record(folder / MANIFEST, _Manifest, "Delete it.").origin if (folder / MANIFEST).is_file() else None


def exported_classes(path: Path, project_id: str) -> dict[str, int] | None:
    """The project's classes when it exported `path`; None if it did not."""
    for folder in (path, *path.parents):
        if (folder / MANIFEST).is_file():
            origin = read_origin(folder)
            return origin.classes if origin and origin.project_id == project_id else None
    return None


def write_files(out: Path, contents: Mapping[str, Content], reporter: Reporter, *, link: bool = False) -> None:
    """A kill can leave one half written, so the caller keeps a list of them."""
    prefix, by_folder = os.path.join(out, ""), defaultdict(list)
    for name in contents:
        by_folder[name.rpartition("/")[0]].append(name)
    for folder in by_folder:
        os.makedirs(prefix + folder, exist_ok=True)

    def write(names: list[str]) -> None:
        for name in names:
            content = contents[name]
            if link and isinstance(content, Sample) and content.path.suffix.lower() != ".avif":
                _link(content.path, prefix + name)
            else:
                data = bytes_of(content)
                with open(prefix + name, "wb") as file:
                    file.write(data)

    # The folders take turns, as a file system makes one file at a time in each.
    starts = range(0, max(map(len, by_folder.values())), _BATCH)
    batches = [names[start : start + _BATCH] for start in starts for names in by_folder.values() if start < len(names)]
    for _ in reporter.track(map_threads(write, batches), "Writing", len(batches)):
        pass


def _earlier_files(out: Path) -> set[str]:
    if not (out / MANIFEST).exists():
        return set()
    manifest = read_record(out / MANIFEST, _Manifest, "Export to a new folder.")
    written_ns = (out / MANIFEST).stat().st_mtime_ns
    prefix = os.path.join(os.path.abspath(out), "")
    names = {name for name in manifest.files if os.path.abspath(prefix + name).startswith(prefix)}
    for name in names if manifest.finished else ():
        if os.path.lexists(prefix + name) and os.lstat(prefix + name).st_mtime_ns > written_ns:
            raise MdataError(f"{prefix + name} was changed after the last export. Export to a new folder.")
    return names


def _checksum_line(out: Path, name: str) -> str:
    """As `sha256sum` writes it."""
    with (out / name).open("rb") as file:
        return f"{file_digest(file, 'sha256').hexdigest()}  {name}\n"


def _link(image: Path, target: str) -> None:
    if not os.path.exists(image):
        read_header(image)  # raises the usual message
    if os.name == "nt":  # where symbolic links need an administrator
        os.link(image, target)
    else:
        os.symlink(image, target)


def bytes_of(content: Content) -> bytes:
    if isinstance(content, Sample):
        return _upright_bytes(content)
    return content if isinstance(content, bytes) else content()


def _upright_bytes(sample: Sample) -> bytes:
    """The file as it is, unless EXIF turns it: many trainers ignore EXIF, and the labels are upright."""
    header = checked_header(sample)
    if header.orientation == 1 and header.suffix == _written_suffix(header):
        return sample.path.read_bytes()
    return encode_image(load_image(sample.path), _written_suffix(header))


def _written_suffix(header: Header) -> str:
    return ".jpg" if header.suffix in _WRITTEN_AS_JPEG else header.suffix


def outline_or_box(shape: Shape, boxes_only: bool = False) -> Outline:
    return (box_ring(shape.box_xyxy),) if boxes_only or not shape.outline else shape.outline


def with_ignore_regions_painted(sample: Sample) -> bytes:
    """The image for a format in which they would count as background. Objects that overlap them stay visible."""
    header = checked_header(sample)
    hidden = np.zeros((sample.height, sample.width), bool)
    for shape in sorted(sample.objects or (), key=lambda shape: not shape.ignore):
        fill_outline(hidden, outline_or_box(shape), shape.ignore)
    pixels = np.where(hidden[..., None], np.uint8(_NEUTRAL_GREY), load_image(sample.path))
    return encode_image(pixels, _written_suffix(header))
