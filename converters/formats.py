"""The table of formats."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import NamedTuple

from mdata.converters import coco, cvat, dota, images, label_studio, labelme, masks, video, voc, yolo
from mdata.converters.companions import MASK_SUFFIXES
from mdata.converters.folder import Folder
from mdata.converters.reading import THIS_IMPORT, Reading, ReadOptions
from mdata.converters.writing import Export, File
from mdata.core.errors import MdataError, UsageError
from mdata.core.images import IMAGE_SUFFIXES
from mdata.core.limits import check_numbers
from mdata.core.words import many

_ONLY_ACCENTED = re.compile("[\u00a1-\u036f]+")  # up to the start of Greek


class Format(NamedTuple):
    read: Callable[[Folder, ReadOptions], Reading]
    suffixes: Collection[str]
    signature: str = ""  # a pattern that tells its files from others with those suffixes
    write: Callable[[Export], Iterable[File]] | None = None
    keeps_unlabelled: bool = False  # whether it can tell an unlabelled image from an empty one
    options: Collection[str] = ("encoding",)  # the fields of ReadOptions that it heeds


FORMATS = {
    "labelme": Format(
        labelme.read, [".json"], '"shapes"', labelme.write, keeps_unlabelled=True, options=["encoding", "strip_numbers"]
    ),
    "yolo": Format(yolo.read, [".txt"], yolo.SIGNATURE, yolo.write, options=["encoding", "missing_labels"]),
    "coco": Format(coco.read, [".json"], r'"images"\s*:\s*\[|"category_id"', coco.write),
    "voc": Format(voc.read, [".xml"], r"<annotation[\s>]", voc.write),
    "masks": Format(masks.read, MASK_SUFFIXES, write=masks.write, options=["encoding", "mask_values"]),
    "cvat": Format(cvat.read, [".xml"], r"<annotations[\s>]", cvat.write, options=["encoding", "missing_labels"]),
    "label-studio": Format(
        label_studio.read, [".json"], label_studio.SIGNATURE, label_studio.write, keeps_unlabelled=True
    ),
    "dota": Format(yolo.read, [".txt"], f"^{dota.SIGNATURE.pattern}", options=["encoding", "missing_labels"]),
    "images": Format(images.read, IMAGE_SUFFIXES, options=["empty"]),
    "video": Format(video.read, video.VIDEO_SUFFIXES, options=["frames_per_second", "keep_still_frames"]),
}
_UNLABELLED_FORMATS = ("images", "video")
_FILES_TO_LOOK_AT = 20


def read(format_name: str, path: Path, options: ReadOptions) -> Reading:
    """Read the folder or file at `path`. Where there is nothing of this format, the error says what there is."""
    if format_name not in FORMATS:
        raise UsageError(f"There is no format {format_name!r}. Choose from {', '.join(FORMATS)}.")
    _check_options(format_name, options)
    if not path.exists():
        raise MdataError(f"{path} does not exist.")
    folder = Folder(path.resolve())
    command = _command(format_name, path)
    try:
        reading = FORMATS[format_name].read(folder, options)
    except MdataError as error:
        raise MdataError(str(error).replace(THIS_IMPORT, command)) from error
    for index, problem in enumerate(reading.problems):
        if problem.rejected:
            reading.problems[index] = replace(problem, message=problem.message.replace(THIS_IMPORT, command))
    if not any(entry.label_file for entry in reading.entries):
        _point_to_other_formats(reading, folder, path, format_name, options)
    reading.notes.extend(_misread_names(reading))
    return reading


def _misread_names(reading: Reading) -> Iterator[str]:
    """A few GBK characters are valid UTF-8 too, where they read as accented letters with no plain one among them."""
    names = {label for entry in reading.entries if entry.sample.objects for label in entry.sample.objects.labels}
    for name in sorted(filter(_ONLY_ACCENTED.fullmatch, {*names, *reading.classes})):
        with suppress(UnicodeDecodeError):
            chinese = name.encode().decode("gb2312")
            yield f"The class {name} may be {chinese}, saved as GBK. If so: mdata classes rename {name} {chinese}"


def _check_options(format_name: str, options: ReadOptions) -> None:
    for option in fields(options):
        formats = [name for name, candidate in FORMATS.items() if option.name in candidate.options]
        if formats and format_name not in formats and getattr(options, option.name) != option.default:
            flag = "fps" if option.name == "frames_per_second" else option.name.replace("_", "-")
            raise UsageError(f"--{flag} does not apply to {format_name}. It goes with {', '.join(formats)}.")
    try:
        b"mdata".decode(options.encoding, "ignore")
    except (LookupError, ValueError) as error:
        raise UsageError(f"There is no encoding {options.encoding!r}. Try gb18030, cp1252 or utf-16.") from error
    check_numbers({"frames_per_second": options.frames_per_second})
    if options.missing_labels not in (None, "empty", "unlabelled"):
        raise UsageError(f"--missing-labels is empty or unlabelled, not {options.missing_labels!r}.")
    if options.mask_values not in (None, "classes", "instances"):
        raise UsageError(f"--mask-values is classes or instances, not {options.mask_values!r}.")


def _point_to_other_formats(reading: Reading, folder: Folder, path: Path, tried: str, options: ReadOptions) -> None:
    """For a reading that has no labels."""
    counts = {name: len(_files_of(name, folder)) for name in FORMATS}
    others = {
        name: f"{many(count, name.removesuffix('s') + ' file')} (`{_command(name, path)}`)"
        for name, count in counts.items()
        if count and name != tried
    }
    labels = " and ".join(text for name, text in others.items() if name not in _UNLABELLED_FORMATS)
    is_wrong_format = labels and not counts[tried] and tried not in _UNLABELLED_FORMATS
    if is_wrong_format or not (reading.entries or reading.problems):
        holds = " and ".join(others.values()) or "no labels, images or video. An archive must be unpacked first"
        reasons = [] if labels else reading.notes[:1]  # why a file of a format that mdata does not know was passed over
        raise MdataError(" ".join([f"Found nothing to import as {tried} in {path}. It holds {holds}.", *reasons]))
    if labels and options.empty:
        raise MdataError(f"{path} holds {labels}, so its images are not all empty. Put the empty ones in a folder.")
    if tried == "images":
        reading.notes.extend(f"Not imported: {text}." for text in others.values())


def _command(format_name: str, path: Path) -> str:
    """Double quotes, as Windows knows no others."""
    return f"mdata import {format_name} " + (str(path) if re.fullmatch(r"[\w./:-]+", str(path)) else f'"{path}"')


def _files_of(format_name: str, folder: Folder) -> list[str]:
    """The files with the format's suffixes, if a look at a few shows any to be of that format."""
    if format_name in ("images", "masks"):
        return folder.images if format_name == "images" else folder.companions.masks
    files, signature = folder.with_suffix(*FORMATS[format_name].suffixes), FORMATS[format_name].signature
    spread = files[:: 1 + len(files) // _FILES_TO_LOOK_AT]
    return files if not signature or any(re.search(signature, _beginning(file)) for file in spread) else []


def _beginning(file: str) -> str:
    try:
        with open(file, "rb") as stream:
            return stream.read(1 << 20).decode("utf-8-sig", "replace")
    except OSError:
        return ""
