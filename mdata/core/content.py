"""What an image is known by: a hash of its picture, which a new name, a comment or other metadata does not change.

Little of a JPEG or a PNG is read, so that knowing one costs about as much as reading its header.
"""

import os
import struct
import zlib
from hashlib import sha256
from typing import BinaryIO

JPEG_END = b"\xff\xd9"
_PIECE_BYTES = 1 << 13
_PNG_SIGNATURE_BYTES = 8
_PNG_PICTURE_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")


def content_id(upright: tuple[int, int, int], picture: bytes) -> str:
    """24 hex digits. `upright` is the width, the height and the EXIF orientation."""
    return sha256(struct.pack("<3I", *upright) + picture).hexdigest()[:24]


def jpeg_picture(file: BinaryIO, start: int, *, has_trailer: bool) -> bytes:
    """The length of the scan that begins at `start`, and three pieces of it. An edit shifts every bit after it."""
    length = file.seek(0, os.SEEK_END) - start
    if has_trailer:
        file.seek(start)
        scan, end, _ = file.read().partition(JPEG_END)
        length = len(scan) + len(end)
    file.seek(start)
    if length <= 8 * _PIECE_BYTES:
        return file.read(length)
    pieces = [struct.pack("<Q", length)]
    for offset in (0, length // 2, length - _PIECE_BYTES):
        file.seek(start + offset)
        pieces.append(file.read(_PIECE_BYTES))
    return b"".join(pieces)


def png_picture(file: BinaryIO) -> bytes:
    """The lengths and checksums that the file itself holds for the chunks of its picture."""
    checksums = []
    file.seek(_PNG_SIGNATURE_BYTES)
    while len(head := file.read(8)) == 8 and head[4:] != b"IEND":
        file.seek(int.from_bytes(head[:4]), os.SEEK_CUR)
        checksum = file.read(4)
        if head[4:] in _PNG_PICTURE_CHUNKS:
            checksums.append(head + checksum)
    return b"".join(checksums)


def decoded_picture(pixels: bytes) -> bytes:
    """For the formats that must be decoded in any case, to tell whether they are whole."""
    return struct.pack("<2I", zlib.crc32(pixels), zlib.adler32(pixels))
