"""The table of formats."""

import codecs
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mdata.converters import coco, images, labelme, video, voc, yolo
from mdata.converters.folder import Folder
from mdata.converters.reading import THIS_IMPORT, Reading, ReadOptions
from mdata.converters.writing import Export, File
from mdata.core.errors import MdataError, UsageError
from mdata.core.images import IMAGE_SUFFIXES


class Format(NamedTuple):
    read: Callable[[Folder, ReadOptions], Reading]
    suffixes: Collection[str]
    signature: bytes = b""  # what tells its files from others with those suffixes
    write: Callable[[Export], Iterable[File]] | None = None
    keeps_unlabelled: bool = False  # whether it can tell an unlabelled image from an empty one


FORMATS = {
    "labelme": Format(labelme.read, [".json"], b'"shapes"', labelme.write, keeps_unlabelled=True),
    "yolo": Format(yolo.read, [".txt"], b" 0.", yolo.write),
    "coco": Format(coco.read, [".json"], b'"images"', coco.write),
    "voc": Format(voc.read, [".xml"], b"<annotation", voc.write),
    "images": Format(images.read, IMAGE_SUFFIXES),
    "video": Format(video.read, video.VIDEO_SUFFIXES),
}


def read(format_name: str, path: Path, options: ReadOptions) -> Reading:
    """Read the folder or file at `path`. Where there is nothing of this format, the error says what there is."""
    if format_name not in FORMATS:
        raise UsageError(f"There is no format {format_name!r}. Choose from {', '.join(FORMATS)}.")
    try:
        codecs.lookup(options.encoding)
    except LookupError as error:
        raise UsageError(f"There is no encoding {options.encoding!r}. Try gb18030, cp1252 or utf-16.") from error
    if not options.frames_per_second > 0:
        raise UsageError("The frame rate must be above 0.")
    if not path.exists():
        raise MdataError(f"{path} does not exist.")
    folder = Folder(path.resolve())
    command = _command(format_name, path)
    try:
        reading = FORMATS[format_name].read(folder, options)
    except MdataError as error:
        raise MdataError(str(error).replace(THIS_IMPORT, command)) from error
    reading.problems[:] = [
        replace(p, message=p.message.replace(THIS_IMPORT, command)) if p.rejected else p for p in reading.problems
    ]
    if not reading.entries and not reading.problems:
        raise MdataError(f"Found nothing to import as {format_name} in {path}. {_survey(folder, path, format_name)}")
    return reading


def _command(format_name: str, path: Path) -> str:
    """Double quotes, as Windows knows no others."""
    return f"mdata import {format_name} " + (str(path) if re.fullmatch(r"[\w./:-]+", str(path)) else f'"{path}"')


def _survey(folder: Folder, path: Path, tried: str) -> str:
    found = []
    for name, candidate in FORMATS.items():
        files = folder.with_suffix(*candidate.suffixes)
        if name != tried and any(candidate.signature in _beginning(file) for file in files[:20]):
            found.append(f"{len(files)} {name.removesuffix('s')} files (`{_command(name, path)}`)")
    if found:
        return f"It holds {' and '.join(found)}."
    return "It holds no labels, images or video. An archive must be unpacked first."


def _beginning(file: str) -> bytes:
    with open(file, "rb") as stream:
        return stream.read(1 << 20)
