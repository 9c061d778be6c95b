"""The files in `mdata-work/snapshots`. Each is named by the hash of its bytes, and never changes.

A file is a BSON document around a Zstandard frame. Where a chunk differs little from an earlier one, that one is its
`base` and the frame's dictionary, so an edit costs about its own size. A base never has a base itself.
"""

from hashlib import sha256
from pathlib import Path
from typing import Any

import bson
import zstandard
from bson.errors import BSONError

from mdata.core.errors import MdataError
from mdata.core.files import WORK_FOLDER, check_format, write_atomically

FORMAT = 2
HISTORY = "snapshots"  # the folder of the history's chunks
_LARGEST_SHARE = 0.25  # of its base's size: a chunk that differs by more is stored whole
_WINDOW_BITS = (20, 27)  # a decoder accepts up to 2**27 bytes by default


class Chunks:
    def __init__(self, root: Path, folder: str = HISTORY) -> None:
        self.folder = root / WORK_FOLDER / folder

    def file(self, name: str) -> Path:
        return self.folder / f"{name}.chunk"

    def put(self, data: bytes, like: str | None = None, *, name: str | None = None, **header: str) -> str:
        """Store `data` and return its name. `like` is an earlier version of it."""
        name = name or sha256(data).hexdigest()[:16]
        if not self.file(name).exists():
            stored = (like and self._difference(data, like)) or {"frame": compressed(data)}
            write_atomically(self.file(name), bson.encode({"format": FORMAT, **header, **stored}), durable=True)
        return name

    def get(self, name: str) -> bytes:
        stored = self.header(name)
        dictionary = _dictionary(self.get(stored["base"])) if "base" in stored else None
        try:
            return zstandard.ZstdDecompressor(dictionary).decompress(stored["frame"])
        except zstandard.ZstdError as error:
            raise damaged(self.file(name)) from error

    def header(self, name: str) -> dict[str, Any]:
        try:
            stored = bson.decode(self.file(name).read_bytes())
        except (FileNotFoundError, BSONError) as error:
            raise damaged(self.file(name)) from error
        check_format(stored.get("format"), FORMAT, self.file(name))
        return stored

    def _difference(self, data: bytes, like: str) -> dict[str, Any] | None:
        base = self.header(like).get("base", like)
        frame = compressed(data, self.get(base))
        return {"base": base, "frame": frame} if len(frame) < _LARGEST_SHARE * self.file(base).stat().st_size else None


def compressed(data: bytes, base: bytes = b"") -> bytes:
    if not base:
        return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(data)
    bits = min(max((len(base) + len(data)).bit_length(), _WINDOW_BITS[0]), _WINDOW_BITS[1])
    reaching_all = zstandard.ZstdCompressionParameters.from_level(
        3, window_log=bits, hash_log=bits - 3, write_checksum=True, write_content_size=True
    )
    return zstandard.ZstdCompressor(dict_data=_dictionary(base), compression_params=reaching_all).compress(data)


def damaged(file: Path) -> MdataError:
    return MdataError(
        f"The snapshot file {file} is missing or damaged. Put it back from a backup, or delete its folder to continue "
        "from the database without the history."
    )


def _dictionary(base: bytes) -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(base, dict_type=zstandard.DICT_TYPE_RAWCONTENT)
