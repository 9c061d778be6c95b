"""What the values of a set's masks stand for: by its class file, or else by what the values are."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mdata.converters.mask_patches import GREY_STEP, WHITE, Value
from mdata.converters.reading import LabelError, class_name, read_json, read_text
from mdata.core.errors import MdataError
from mdata.core.objects import IGNORE_LABEL

VOID = 255
_CLASS_FILE = re.compile(
    r"(_?class(es)?|labels?|names|id2label|label2id)[_-]?(names?|map|dict|colou?rs?|class_dict|list)?\.(txt|csv|json)",
    re.IGNORECASE,
)
_BACKGROUND = re.compile(r"_*(back ?ground|bg|背景)_*", re.IGNORECASE)
_VOID = re.compile(r"_*(void|ignored?|unlabell?ed)_*", re.IGNORECASE)
_GAP = r"(?:\s*[,;:]\s*|\s*=\s+|=|\s+)"
_COLOUR = rf"[(\[]?(?P<r>\d{{1,3}}){_GAP}(?P<g>\d{{1,3}}){_GAP}(?P<b>\d{{1,3}})[)\]]?"
_NUMBER, _NAME = r"(?P<number>\d{1,9})", r"(?P<name>.*?\S)"
_LINES = [
    re.compile(line)
    for line in (
        rf"(?:{_NUMBER}{_GAP})?{_NAME}{_GAP}{_COLOUR}(?::.*)?",  # CVAT's labelmap.txt goes on after the colour
        rf"(?:{_NUMBER}{_GAP})?{_COLOUR}{_GAP}{_NAME}",
        rf"(?:{_NUMBER}{_GAP})?{_NAME}{_GAP}#(?P<hex>[0-9a-fA-F]{{6}})",
        rf"{_NUMBER}{_GAP}{_NAME}",
        rf"{_NAME}{_GAP}{_NUMBER}",
    )
]
_HEADER = re.compile(r"(?=\D*$)(?=.*[\s,;]).*(name|class|label|value)", re.IGNORECASE)
_LONGEST_LINE = 300


def voc_colour(number: int) -> int:
    """The palette of Pascal VOC, which most tools use. It deals the number's bits to red, green and blue in turn."""
    return sum((number >> bit & 1) << (23 - 8 * (bit % 3) - bit // 3) for bit in range(8))


_VOC_NUMBERS = {voc_colour(number): number for number in range(256)}


@dataclass
class Legend:
    """A class file. A name is None for the background."""

    file: str = field(default="", compare=False)
    by_number: dict[int, str | None] = field(default_factory=dict)
    by_colour: dict[int, str | None] = field(default_factory=dict)
    may_start_at_0: bool = False  # it lists bare names, none of which is the background

    @property
    def classes(self) -> list[str]:
        return [name for name in dict.fromkeys(self.by_number.values()) if name not in (None, IGNORE_LABEL) and name]

    @property
    def has_class_at_zero(self) -> bool:
        return bool(self.by_colour.get(0) if self.by_colour else self.by_number.get(0))


def read_legend(files: Sequence[str], encoding: str) -> Legend:
    legends = []
    for file in files:
        try:
            if _CLASS_FILE.fullmatch(os.path.basename(file)):
                legends.append(_legend(file, _lines(Path(file), encoding)))
        except LabelError as error:
            raise error.fatal(file, "Nothing was read, since the classes depend on this file") from error
    if other := next((legend for legend in legends if legend.by_number != legends[0].by_number), None):
        raise MdataError(f"{legends[0].file} and {other.file} name the classes differently. Remove the wrong one.")
    return max(legends, key=lambda legend: len(legend.by_colour), default=Legend())


def _lines(file: Path, encoding: str) -> list[str]:
    if file.suffix.lower() != ".json":
        lines = read_text(file, encoding, max_bytes=1 << 20).splitlines()
    elif isinstance(content := read_json(file, encoding), dict):
        lines = [f"{key}: {value}" for key, value in content.items()]
    else:
        raise LabelError('expected names with their values, such as {"0": "background", "1": "coal"}')
    if file.suffix.lower() == ".csv":
        lines = [line.replace('"', "").strip(",; \t") for line in lines]
    lines = [line.strip() for line in lines if not line.startswith("#")]
    if not any(lines) or max(map(len, lines)) > _LONGEST_LINE:
        raise LabelError("expected a line for each class, such as `1 coal`")
    return lines


def _legend(file: str, lines: list[str]) -> Legend:
    entries = [line for line in lines if line]
    body = entries[1:] if len(entries) > 1 and _HEADER.match(entries[0]) else entries
    is_table = file.lower().endswith((".csv", ".json")) and any(re.search("[,;:]", line) for line in entries)
    for pattern in _LINES:
        rows = [match.groupdict() for line in body if (match := pattern.fullmatch(line))]
        if pattern is _LINES[-1] and len({row["name"] for row in rows}) < len(rows):
            break  # `rock 1` and `rock 2` are names
        if len(rows) == len(body):
            return _legend_of(file, rows)
        is_table = is_table or len(rows) >= len(body) / 2
    if is_table:
        raise LabelError("its lines are not all alike; write each as `1 coal`, or as `coal 128 0 0` for a colour")
    if "" in lines[lines.index(entries[0]) :][: len(entries)]:
        raise LabelError("a blank line among the names makes their numbers ambiguous; remove it")
    names = entries[1:] if entries[0] == IGNORE_LABEL else entries  # which labelme counts as -1
    return _legend_of(file, [{"name": name} for name in names])


def _legend_of(file: str, entries: Sequence[Mapping[str, str]]) -> Legend:
    legend = Legend(file)
    names = [class_name(entry["name"]) for entry in entries]
    starts_with_background = bool(names and (_BACKGROUND.fullmatch(names[0]) or _VOID.fullmatch(names[0])))
    for position, (name, entry) in enumerate(zip(names, entries, strict=True), 0 if starts_with_background else 1):
        number = int(entry.get("number") or position)
        colour = int(entry["hex"], 16) if "hex" in entry else None
        if "r" in entry:
            colour = int(entry["r"]) << 16 | int(entry["g"]) << 8 | int(entry["b"])
        if number in legend.by_number or colour in legend.by_colour:
            raise LabelError(f"{name} has the value of an earlier line")
        is_void, is_zero = _VOID.fullmatch(name), 0 in (number, colour)
        is_background = _BACKGROUND.fullmatch(name) and None not in legend.by_number.values()
        meaning = None if is_background or (is_void and is_zero) else IGNORE_LABEL if is_void else name
        legend.by_number[number] = meaning
        if colour is not None:
            legend.by_colour[colour] = meaning
    legend.may_start_at_0 = not starts_with_background and all(entry.keys() == {"name"} for entry in entries)
    return legend


def name_values(values_of_masks: Sequence[Collection[Value]], legend: Legend) -> dict[Value, str | None]:
    """The class of each value that has one, in order; None for the background. The rest are unknown to the legend."""
    values = {value for values in values_of_masks for value in values}
    numbers = _numbers(values)
    present = {number for number in numbers.values() if number}
    is_binary = len(legend.classes) <= 1 and all(len({*values}) <= 1 for values in values_of_masks)
    if is_binary and present <= {1, VOID} and VOID not in legend.by_number:
        numbers = {value: 1 if number == VOID else number for value, number in numbers.items()}
        present = {1}
    if legend.may_start_at_0 and len(legend.classes) > max(present - {VOID}, default=len(legend.classes)):
        raise MdataError(
            f"{legend.classes[0]}, the first name in {legend.file}, may be the masks' 0 or their 1. "
            "Put its value before each name, as in `1 coal`, or add `background` as the first line."
        )
    # 255 is void among classes that count from 1, and a class among shades of grey.
    has_void = bool(legend.file) or min(present, default=VOID) <= 3
    has_void = has_void or any(value.colour == voc_colour(VOID) for value in values)
    names: dict[Value, str | None] = {}
    for value in sorted(values, key=lambda value: (numbers.get(value, WHITE), value.colour or 0)):
        number = numbers.get(value)
        colour = (value.number or 0) * GREY_STEP if value.colour is None else value.colour
        if colour in legend.by_colour:
            names[value] = legend.by_colour[colour]
        elif number is not None and number in legend.by_number and not (legend.by_colour and value.number is None):
            names[value] = legend.by_number[number]
        elif number == 0 or (number == VOID and has_void):
            names[value] = IGNORE_LABEL if number else None
        elif not legend.file:
            names[value] = describe(value) if number is None else str(number)
    return names


def describe(value: Value) -> str:
    return str(value.number) if value.colour is None else f"#{value.colour:06x}"


def _numbers(values: Collection[Value]) -> dict[Value, int]:
    """The number of each value, so that grey, palette and RGB masks of one set agree. Some colours have none."""
    palette = {value.colour: value.number for value in values if value.colour is not None and value.number is not None}
    pairs = [value for value in values if None not in value]
    # A program that shrinks files gives each a palette of its own, and then only the colours mean anything.
    is_one_palette = len({value.number for value in pairs}) == len(pairs) and not palette.get(0)
    palette = palette if is_one_palette else {}
    colours = {value.colour for value in values if value.colour is not None} - palette.keys()
    if all(colour % GREY_STEP == 0 for colour in colours | palette.keys()):
        palette |= {colour: colour // GREY_STEP for colour in colours}
    elif colours <= _VOC_NUMBERS.keys() and palette.items() <= _VOC_NUMBERS.items():
        palette = dict(_VOC_NUMBERS)
    numbers = {value: palette[value.colour] for value in values if value.colour in palette}
    numbers |= {value: 0 for value in values if value.colour == 0}
    for value in values:
        if value.number is not None and (value.colour is None or is_one_palette):
            numbers[value] = value.number
    return numbers
