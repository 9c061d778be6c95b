"""The outlines of each value in a mask image. What the values mean is for `mask_legend` to say."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mdata.converters.companions import MASK_SUFFIXES
from mdata.converters.reading import LabelError
from mdata.converters.repair import MAX_OBJECTS
from mdata.core.images import Pixels, load_values
from mdata.core.masks import outline_of_mask
from mdata.core.objects import Flags, Outline

WHITE = 0xFFFFFF
GREY_STEP = 0x010101
_MAX_RUNS = 2_000_000
_MAX_SEARCHED_IMAGES = 200  # the area of all values' boxes, in images: scattered values each cover the whole
_WHITE_FRAME_SHARE = 0.8  # of the pixels along the edges, where white is the paper that the objects are drawn on
_GREYS = (48, 207)  # between black and white, in a mask that was smoothed or saved as JPEG


class Value(NamedTuple):
    """What a pixel holds: a number (grey), a colour as 0xRRGGBB (RGB), or both (palette)."""

    number: int | None
    colour: int | None

    @property
    def is_white(self) -> bool:
        return self.colour == WHITE or self == (255, None)


class Region(NamedTuple):
    value: Value | None  # None for an instance that no class mask covers
    outline: Outline  # a ring for each patch
    is_instance: bool = False


class _Crop(NamedTuple):
    code: int
    rows: slice
    columns: slice
    inside: Flags

    def outline(self) -> Outline:
        try:
            return outline_of_mask(self.inside, self.columns.start, self.rows.start)
        except ValueError as error:
            raise LabelError(str(error)) from error


class Mask:
    """One file. A pixel's code is its number, or else its colour."""

    def __init__(self, file: str) -> None:
        values, self._palette = load_values(Path(file))
        self.repairs: list[str] = []
        self._is_colour = values.ndim == 3
        self.is_deep = values.itemsize > 1
        self.codes = _packed_colours(values) if self._is_colour else _whole_numbers(values)
        if not file.lower().endswith(MASK_SUFFIXES) or self._is_smoothed():
            self.codes, self._palette, self._is_colour = self._black_and_white(), None, False
            self.repairs.append("the mask's soft edges were made sharp")

    @property
    def size(self) -> tuple[int, int]:
        return self.codes.shape[1], self.codes.shape[0]

    def value_of(self, code: int) -> Value:
        if self._palette is not None:
            return Value(code, int.from_bytes(self._palette[code].tobytes()))
        return Value(None, code) if self._is_colour else Value(code, None)

    def regions(self, *, with_zero: bool = False, outside: Flags | None = None) -> list[Region]:
        """Of all values but 0, unless that is asked for or has a colour; the pixels that are `outside` are left out."""
        codes = self.codes if outside is None else np.where(outside, np.int64(-1), self.codes)
        skipped = [-1] if with_zero or self.value_of(0).colour else [-1, 0]
        return [Region(self.value_of(crop.code), crop.outline()) for crop in _crops(codes, skipped)]

    def has_white_frame(self) -> bool:
        """Not where black gathers along the edges, as it does around an object that nearly fills the photo."""
        frame = np.concatenate([self.codes[0], self.codes[-1], self.codes[:, 0], self.codes[:, -1]])
        white_share = self._is_white(frame).mean()
        return bool(white_share > _WHITE_FRAME_SHARE and 1 - white_share <= 2 * (1 - self._is_white(self.codes).mean()))

    def invert(self) -> None:
        """Of a black and white mask."""
        self.codes, self._palette, self._is_colour = ~self._is_white(self.codes) * np.uint8(255), None, False

    def _is_white(self, codes: NDArray) -> NDArray:
        if self._palette is not None:
            return np.asarray((self._palette == 255).all(axis=1)[codes])
        return np.asarray(codes == (WHITE if self._is_colour else 255))

    def instances(self, classes: Mask) -> list[Region]:
        """Each with the class that most of its pixels have, and then what else the class mask shows."""
        if classes.size != self.size:
            raise LabelError("the instance mask and the class mask differ in size")
        regions = []
        for crop in _crops(self.codes, [0]):
            codes = classes.codes[crop.rows, crop.columns][crop.inside]
            codes, counts = np.unique(codes[codes != 0], return_counts=True)
            value = classes.value_of(int(codes[counts.argmax()])) if len(codes) else None
            regions.append(Region(value, crop.outline(), is_instance=True))
        return regions + classes.regions(outside=self.codes != 0)

    def _is_smoothed(self) -> bool:
        """Whether most values fill no square of four pixels, as those that blur an edge do not."""
        codes = self.codes
        changes = codes[:, 1:] != codes[:, :-1]
        value_count = len(np.unique(codes[:, 1:][changes]))
        if value_count < 5:
            return False
        is_square = ~(changes[1:] | changes[:-1]) & (codes[1:, 1:] == codes[:-1, 1:])
        is_square[:, 1:] &= ~is_square[:, :-1]  # the first of each row of them is enough
        return len(np.unique(codes[1:, 1:][is_square])) < value_count / 2

    def _black_and_white(self) -> Pixels:
        if self._palette is not None:
            channels = self._palette[self.codes]
        else:
            channels = np.dstack([self.codes >> shift & 255 for shift in ((0, 8, 16) if self._is_colour else (0,))])
        darkest, brightest = channels.min(axis=2), channels.max(axis=2)
        is_between = ((brightest > _GREYS[0]) & (darkest < _GREYS[1])).astype(np.uint8)
        is_dim = 0 < brightest.max() < _GREYS[1]
        if self.is_deep or is_dim or cv2.erode(is_between, np.ones((7, 7), np.uint8)).any():
            raise LabelError(
                "the mask has blurred edges, so its classes cannot be told apart; "
                "save it as PNG, and resize it only with nearest-neighbour interpolation"
            )
        return (darkest > 127) * np.uint8(255)


def _packed_colours(channels: NDArray) -> NDArray:
    """What is transparent is black, and if all that is opaque is black too, that is white."""
    has_alpha = channels.shape[2] == 4
    bgra = cv2.cvtColor(channels, cv2.COLOR_RGBA2BGRA if has_alpha else cv2.COLOR_RGB2BGRA)
    colours = bgra.view("<u4")[..., 0] & WHITE
    if not has_alpha or (is_opaque := channels[..., 3] > 0).all():
        return colours
    colours *= is_opaque
    return colours if colours.any() else (channels[..., 3] > 127) * np.uint32(WHITE)


def _whole_numbers(values: NDArray) -> NDArray:
    if values.dtype.kind != "u" and not ((values >= 0) & (values < 2**31) & (values == values.round())).all():
        raise LabelError("the mask has values that are not whole numbers from 0")
    return values.astype(np.int32) if values.dtype.kind == "f" else values


def _crops(codes: NDArray, skipped: list[int]) -> Iterator[_Crop]:
    """The box around each code, from one pass over the runs in the rows."""
    width = codes.shape[1]
    is_start = np.ones(codes.shape, bool)
    np.not_equal(codes[:, 1:], codes[:, :-1], out=is_start[:, 1:])
    if np.count_nonzero(is_start) > _MAX_RUNS:
        raise LabelError(f"the mask changes its value more than {_MAX_RUNS:,} times; is it a photo, or noise?")
    starts = np.flatnonzero(is_start)
    lengths = np.diff(starts, append=codes.size)
    rows, columns = np.divmod(starts, width)
    order = np.argsort(codes[rows, columns], kind="stable")
    rows, columns, lengths = rows[order], columns[order], lengths[order]
    present, firsts = np.unique(codes[rows, columns], return_index=True)
    tops, bottoms = np.minimum.reduceat(rows, firsts), np.maximum.reduceat(rows, firsts) + 1
    lefts, rights = np.minimum.reduceat(columns, firsts), np.maximum.reduceat(columns + lengths, firsts)
    if len(present) > MAX_OBJECTS or ((bottoms - tops) * (rights - lefts)).sum() > _MAX_SEARCHED_IMAGES * codes.size:
        raise LabelError(f"the mask has {len(present):,} values, too many or too scattered; is it a photo?")
    for code, top, bottom, left, right in np.column_stack([present, tops, bottoms, lefts, rights]).tolist():
        if code not in skipped:
            yield _Crop(code, slice(top, bottom), slice(left, right), codes[top:bottom, left:right] == code)
