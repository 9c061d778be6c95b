"""The rows of a file that names the values of masks: a table with a header, a list of lines, or a JSON object."""

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

from mdata.converters.reading import LabelError, class_name, read_json, read_text
from mdata.core.objects import IGNORE_LABEL

_GAP = r"(?:\s*[,;:]\s*|\s*=\s+|=|\s+)"
_RGB = rf"[(\[]?(?P<r>\d{{1,3}}){_GAP}(?P<g>\d{{1,3}}){_GAP}(?P<b>\d{{1,3}})[)\]]?"
_HEX = r"#(?P<hex>[0-9a-fA-F]{6})"
_NUMBER, _NAME = r"(?P<number>\d{1,9})", r"(?P<name>.*?\S)"
# CVAT's labelmap.txt goes on after the colour.
_COLOUR_LINES = (rf"{_NAME}{_GAP}{_RGB}(?::.*)?", rf"{_RGB}{_GAP}{_NAME}", rf"{_NAME}{_GAP}{_HEX}")
_NAME_THEN_NUMBER = rf"{_NAME}{_GAP}{_NUMBER}"
_LINES = (
    *(prefix + line for line in _COLOUR_LINES for prefix in (_NUMBER + _GAP, "")),
    rf"{_NUMBER}{_GAP}{_NAME}",
    _NAME_THEN_NUMBER,
)
_HEADER = re.compile(r"(?=\D*$)(?=.*[\s,;]).*(name|class|label|value)", re.IGNORECASE)
_HEADINGS = {
    "name": r"(class|label|category)?(names?)?|classes|labels|类别(名称?)?|名称|标签",
    "number": r"(class|label|category|pixel|gr[ae]y|mask)?(id|idx|index|value|number)|像素值|灰度值|编号",
    "r": "r|red",
    "g": "g|green",
    "b": "b|blue",
    "colour": "colou?r|colou?rrgb|rgb|hex|颜色",
}
_TOTAL = re.compile(r"((grand )?totals?|sum|合计|总计|总和|итого|gesamt|summe)[:：]?", re.IGNORECASE)
_LONGEST_LINE = 300
_HOW = "write each as `1 coal`, or as `coal 128 0 0` for a colour"


class ClassRow(NamedTuple):
    name: str
    number: int | None = None
    colour: int | None = None  # 0xRRGGBB


def read_class_rows(file: str, encoding: str) -> list[ClassRow]:
    is_json = file.lower().endswith(".json")
    lines = _json_lines(file, encoding) if is_json else read_text(file, encoding, max_bytes=1 << 20).splitlines()
    lines = [line for line in lines if not line.startswith("#")]
    if not any(map(str.strip, lines)) or max(map(len, lines)) > _LONGEST_LINE:
        raise LabelError("expected a line for each class, such as `1 coal`")
    try:
        if rows := _rows_under_header(lines):
            return rows
    except csv.Error as error:
        raise LabelError(f"the table is broken ({error}); look for a stray quote") from error
    is_csv = file.lower().endswith(".csv")
    lines = [line.replace('"', "").strip(",; \t") if is_csv else line.strip() for line in lines]
    return _rows_of_lines(lines, has_columns=(is_csv or is_json) and any(re.search("[,;:]", line) for line in lines))


def _json_lines(file: str, encoding: str) -> list[str]:
    content = read_json(file, encoding)
    if not isinstance(content, dict) or not all(isinstance(value, str | int | list) for value in content.values()):
        raise LabelError('expected names with their values, such as {"0": "background", "1": "coal"}')
    return [" ".join(f"{key}: {value}".split()) for key, value in content.items()]


def _rows_under_header(lines: Sequence[str]) -> list[ClassRow]:
    """By the headings, in any order and among any others. Empty where no line has headings for a name and a value."""
    for position, line in enumerate(lines):
        delimiter = max(",;\t", key=line.count)
        headings, *records = csv.reader(lines[position:], delimiter=delimiter, skipinitialspace=True)
        records = [[*record, *[""] * len(headings)] for record in records if any(map(str.strip, record))]
        if not records:
            break
        columns = _columns(headings, records)
        if "name" in columns and ({"number", "colour"} & columns.keys() or {*"rgb"} <= columns.keys()):
            rows = [{key: record[column].strip() for key, column in columns.items()} for record in records]
            return list(map(_table_row, rows[:-1] if _ends_in_total(rows) else rows))
        if re.search(r"\d", line):  # a title may stand above the header, but no class does
            break
    return []


def _ends_in_total(rows: Sequence[dict[str, str]]) -> bool:
    """Whether the last row is a spreadsheet's sum. A class that is called so has the next number."""
    if len(rows) < 2 or not any(map(_TOTAL.fullmatch, rows[-1].values())):
        return False
    before, last = (row.get("number", "") for row in rows[-2:])
    return not (before.isdecimal() and last == str(int(before) + 1))


def _columns(headings: Sequence[str], records: Sequence[Sequence[str]]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for column, heading in enumerate(headings):
        word = re.sub(r"[\W_]", "", heading.casefold())
        key = next((key for key, pattern in _HEADINGS.items() if word and re.fullmatch(pattern, word)), None)
        if key == "name" and "name" not in word and all(record[column].strip().isdecimal() for record in records):
            key = "number"  # `class,name`
        if key in columns:
            raise LabelError(f"both `{headings[columns[key]]}` and `{heading}` may hold the {key}; remove one column")
        if key:
            columns[key] = column
    return columns


def _table_row(cells: dict[str, str]) -> ClassRow:
    if not cells["name"]:
        raise LabelError(f"the row with {', '.join(filter(None, cells.values())) or 'no value'} has no name")
    if "colour" in cells:
        if not (match := re.fullmatch(f"{_RGB}|{_HEX}", cells["colour"])):
            raise LabelError(f"the colour of {cells['name']} is {cells['colour']!r}; write it as #800000")
        cells |= {key: text for key, text in match.groupdict().items() if text}
    return _row(cells)


def _rows_of_lines(lines: list[str], *, has_columns: bool) -> list[ClassRow]:
    """All lines have one form, so that a name which starts or ends with a number stays whole."""
    entries = [line for line in lines if line]
    body = entries[1:] if len(entries) > 1 and _HEADER.match(entries[0]) else entries
    is_table = has_columns
    for pattern in _LINES:
        rows = [match.groupdict() for line in body if (match := re.fullmatch(pattern, line))]
        if pattern == _NAME_THEN_NUMBER and len({row["name"] for row in rows}) < len(rows):
            break  # `rock 1` and `rock 2` are names
        has_more_columns = has_columns and any(re.search("[,;]", row["name"]) for row in rows)
        if rows and len(rows) == len(body) and not has_more_columns:
            return list(map(_row, rows))
        is_table = is_table or len(rows) >= len(body) / 2
    if is_table:
        raise LabelError(f"its lines are not all alike; {_HOW}")
    if "" in lines[lines.index(entries[0]) :][: len(entries)]:
        raise LabelError("a blank line among the names makes their numbers ambiguous; remove it")
    names = entries[1:] if entries[0] == IGNORE_LABEL else entries  # which labelme counts as -1
    return [ClassRow(class_name(name)) for name in names]


def _row(cells: dict[str, str]) -> ClassRow:
    name = class_name(cells["name"])

    def whole_number(key: str, highest: int) -> int:
        if not (match := re.fullmatch(r"(\d{1,9})([.,]0*)?", cells[key])) or int(match[1]) > highest:
            raise LabelError(f"{name} has {cells[key]!r} in the place of a whole number from 0 to {highest:,}")
        return int(match[1])

    colour = int(cells["hex"], 16) if "hex" in cells else None
    if {*"rgb"} <= cells.keys():
        colour = int.from_bytes(bytes(whole_number(channel, 255) for channel in "rgb"))
    return ClassRow(name, whole_number("number", 999_999_999) if "number" in cells else None, colour)
