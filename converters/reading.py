"""What every reader is given and what it gives back."""

import codecs
import os
import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from mdata.core.errors import MdataError
from mdata.core.progress import SILENT, Reporter
from mdata.core.sample import Sample
from mdata.core.text import tr

DEFAULT_ENCODING = "utf-8-sig"
THIS_IMPORT = "mdata import ..."  # in a message, for `formats.read` to spell out
MAX_LABEL_BYTES = 1 << 30
MALFORMED = (KeyError, TypeError, ValueError, AttributeError, IndexError, OverflowError)  # of any JSON as labels
_CHINESE_XML = re.compile(rb"<\?xml[^>]*encoding=.gb(k|2312|18030)", re.IGNORECASE)
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\u200b\ufeff]")


@dataclass(frozen=True)
class ReadOptions:
    work_folder: Path  # the project's mdata-work, for images that exist only inside a label file or a video
    encoding: str = DEFAULT_ENCODING
    strip_numbers: bool = False  # labelme: read `rock_2` and `rock-3` as `rock`
    missing_labels: Literal["empty", "unlabelled"] | None = None  # YOLO, CVAT: None follows the format's convention
    frames_per_second: float | None = None  # video: None takes one
    keep_still_frames: bool = False  # video
    empty: bool = False  # images: they show no object
    mask_values: Literal["classes", "instances"] | None = None  # masks: None goes by their names and content
    reporter: Reporter = SILENT


@dataclass(frozen=True)
class Problem:
    """A repair that was made, or the reason why a file was left out."""

    file: Path
    line: int | None
    message: str
    rejected: bool = False

    @property
    def kind(self) -> str:
        """Of a repair: its message without the place."""
        return self.message.rpartition(": ")[2]


class Entry(NamedTuple):
    """One image that was read."""

    # What identifies the image from one import to the next: the user's image file, or a name beside the label
    # file or video that holds it.
    key: Path
    label_file: Path | None
    sample: Sample  # with no id, number or object ids yet


@dataclass(frozen=True)
class Reading:
    entries: list[Entry]
    classes: list[str] = field(default_factory=list)  # those that a class file declares, in its order
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # remarks for the summary, such as an option worth knowing


class LabelError(MdataError):
    """A file cannot be read in full. Readers turn this into a rejection and go on with the other files."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.message, self.line = message, line

    def fatal(self, file: object, consequence: str) -> MdataError:
        """For a file without which nothing else can go on."""
        return MdataError(f"{file}{f', line {self.line}' if self.line else ''}: {self}. {consequence}.")


def cause(error: Exception) -> str:
    return f"no {error}" if isinstance(error, KeyError) else str(error)


def read_text(file: Path | str, encoding: str, max_bytes: int = MAX_LABEL_BYTES) -> str:
    try:
        with open(file, "rb") as stream:
            if os.fstat(stream.fileno()).st_size > max_bytes:
                raise LabelError(f"the file is larger than {max_bytes >> 20} MB; split it")
            content = stream.read()
        text = content.decode(_declared_encoding(content) or encoding)
    except OSError as error:
        raise LabelError(tr("the file cannot be opened ({error})", error=error.strerror)) from error
    except UnicodeError as error:
        raise LabelError(_wrong_encoding(encoding)) from error
    if "\0" in text:
        raise LabelError(_wrong_encoding(encoding))
    return text


def _declared_encoding(content: bytes) -> str | None:
    """By a byte order mark, as Notepad and PowerShell write, or by an XML declaration of a Chinese code page."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if _CHINESE_XML.match(content):
        as_utf8 = content.decode(errors="replace")  # an editor may have saved it so, and left the declaration
        return "utf-8" if "\ufffd" not in as_utf8 and max(as_utf8) >= "\u0800" else "gb18030"
    return None


def _wrong_encoding(encoding: str) -> str:
    return (
        f"the text is not {encoding.removesuffix('-sig')}. If it is from Chinese Windows, run `{THIS_IMPORT} "
        "--encoding gb18030`; Western Windows needs `--encoding cp1252`"
    )


def read_json(file: Path | str, encoding: str) -> Any:
    text = read_text(file, encoding)
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError as error:
        offset = re.search(r"\(byte (\d+)\)", str(error))
        line = text.encode()[: int(offset[1]) if offset else None].count(b"\n") + 1
        raise LabelError(tr("the JSON is broken or cut off: {error}", error=str(error)), line) from error
    except RecursionError as error:
        raise LabelError("the JSON is nested too deeply to be a label file") from error


def class_name(raw: object) -> str:
    """A label as a class name. What cannot be seen makes no difference: kinds of space, or how accents are encoded."""
    is_text = isinstance(raw, str | int | float) and not isinstance(raw, bool)
    name = " ".join(_INVISIBLE.sub("", str(raw)).split()) if is_text else ""
    if not name:
        raise LabelError("the label or class name is missing or empty")
    return unicodedata.normalize("NFC", name)
