"""A sieve analysis, from the table that a laboratory or a spreadsheet wrote."""

import codecs
import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mdata.core.errors import MdataError
from mdata.core.objects import Floats

_CURE = "A sieve analysis is a CSV file with two columns: the size in mm, and the percentage that passes it."
_UNITS_MM = {  # the first that a heading has counts
    "mm|毫米": 1,
    "cm|厘米": 10,
    "[uμ]m|microns?|微米": 0.001,
    r"inch(es)?|in(?=\W*$)|英寸": 25.4,
    "m|米": 1000,
}
_SIZE = re.compile("size|aperture|opening|筛孔|孔径|粒径|粒度|块度|尺寸")
_PASSING = re.compile("pass|finer|undersize|pasa|通过|筛下|负累")
_RETAINED = re.compile("retain|reten|coarser|oversize|筛余|筛上|正累")
_NO_SIEVE = re.compile(r"pan|total|sum|筛?底盘?|合计|总计")


class Sieving(NamedTuple):
    sizes_mm: Floats
    passing: Floats  # 0 to 1

    @classmethod
    def read(cls, file: Path) -> Sieving:
        """A header may name the unit, and pick the sizes and the per cent passing from more columns."""
        if not file.is_file():
            raise MdataError(f"{file} is not a file. {_CURE}")
        try:
            sizes, percents = np.reshape(sorted(_points(_rows(file))), (-1, 2)).T
        except (ValueError, csv.Error) as error:
            raise MdataError(f"{file}: {error}. {_CURE}") from error
        in_range = (sizes > 0) & np.isfinite(sizes) & (percents >= 0) & (percents <= 100)
        if not in_range.all() or (np.diff(percents) < 0).any() or not ((percents > 1) & (percents < 100)).any():
            raise MdataError(f"{file}: the percentages must be from 0 to 100, and grow with the size. {_CURE}")
        return cls(sizes, percents / 100)


def _rows(file: Path) -> list[list[str]]:
    """In lower case. Excel parts cells with semicolons where the decimal mark is a comma."""
    content = file.read_bytes()
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    if "\ufffd" in text:  # a code page: only the header is not ASCII, and only its Chinese words or a µ matter
        text = re.sub(rb"(?<=[ (\[])\xb5m", b"um", content).decode("gb18030", errors="replace")
    lines = text.casefold().strip().splitlines()
    delimiter = next((mark for mark in ";\t" if lines and mark in lines[0]), ",")
    return [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter)]


def _points(rows: Sequence[Sequence[str]]) -> list[tuple[float, float]]:
    """Each sieve's size in mm, and the percentage that passes it."""
    rows = [row for row in rows if any(row) and not _NO_SIEVE.fullmatch(row[0])]
    has_header = bool(rows) and not re.match(r"[\d.,]+$", rows[0][0])
    headings, records = (rows[0], rows[1:]) if has_header else ([], rows)
    size_column, passing_column = _columns(headings, max((sum(map(bool, row)) for row in records), default=0))
    size_heading = "".join(headings[size_column : size_column + 1])
    if re.search(r"mesh|目", size_heading) and "mm" not in size_heading:
        raise ValueError("mesh numbers are not sizes")
    unit_mm = next((mm for unit, mm in _UNITS_MM.items() if re.search(f"(?<![a-z])({unit})(?![a-z])", size_heading)), 1)
    points = []
    for row in records:
        try:
            size, percent = (float(row[at].removesuffix("%").replace(",", ".")) for at in (size_column, passing_column))
        except (ValueError, IndexError) as error:
            raise ValueError(f"expected two numbers, and found {' '.join(row)[:60]!r}") from error
        points.append((size * unit_mm, percent))
    return points


def _columns(headings: Sequence[str], count: int) -> tuple[int, int]:
    """Those of the sizes and of the per cent passing."""
    passing = [column for column, heading in enumerate(headings) if _PASSING.search(heading)]
    if len(passing) > 1:  # such as the mass that passes, and its share
        passing = [column for column in passing if "%" in headings[column]]
    if len(passing) == 1:
        others = [column for column in range(max(len(headings), 2)) if column != passing[0]]
        return next((at for at in others if _SIZE.search("".join(headings[at : at + 1]))), others[0]), passing[0]
    if any(map(_RETAINED.search, headings)):
        raise ValueError("it gives what each sieve retains, and not what passes")
    if count > 2:
        raise ValueError("it has several columns, and needs exactly one with the header `passing`")
    return 0, 1
