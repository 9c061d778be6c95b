"""What the values of a set's masks stand for: by its class file, or else by what the values are."""

import os
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from string import punctuation

from mdata.converters.class_tables import ClassRow, read_class_rows
from mdata.converters.mask_patches import GREY_STEP, WHITE, Value
from mdata.converters.reading import LabelError
from mdata.core.errors import MdataError
from mdata.core.objects import IGNORE_LABEL

VOID = 255
_CLASS_FILE = re.compile(
    r"(_?class(es)?|labels?|names|id2label|label2id)[_-]?(names?|map|dict|colou?rs?|class_dict|list)?\.(txt|csv|json)"
    r"|codes\.txt|obj_class_to_machine_color\.json",
    re.IGNORECASE,
)
_BACKGROUND = re.compile(r"back ?ground|bg|fondo?|fundo|hintergrund|фон|背景")
_VOID = re.compile(r"void|ignored?|unlabell?ed")


def voc_colour(number: int) -> int:
    """The palette of Pascal VOC, which most tools use. The number's bits go to red, green and blue in turn."""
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
    def says_values(self) -> bool:
        return bool(self.file) and not self.may_start_at_0

    @property
    def has_class_at_zero(self) -> bool:
        return bool(self.by_colour.get(0) if self.by_colour else self.by_number.get(0))


def read_legend(files: Sequence[str], encoding: str) -> Legend:
    legends = []
    for file in files:
        try:
            if _CLASS_FILE.fullmatch(os.path.basename(file)):
                legends.append(_legend(file, read_class_rows(file, encoding)))
        except LabelError as error:
            raise error.fatal(file, "Nothing was read, since the classes depend on this file") from error
    if other := next((legend for legend in legends if legend.by_number != legends[0].by_number), None):
        raise MdataError(
            f"{legends[0].file} and {other.file} name the classes differently. "
            "Remove the wrong one, or if each is right for its folder, import one folder at a time."
        )
    return max(legends, key=lambda legend: len(legend.by_colour), default=Legend())


def _legend(file: str, rows: Sequence[ClassRow]) -> Legend:
    legend = Legend(file)
    starts_with_background = bool(rows) and (_says(_BACKGROUND, rows[0].name) or _says(_VOID, rows[0].name))
    for position, (name, written_number, colour) in enumerate(rows, 0 if starts_with_background else 1):
        number = position if written_number is None else written_number
        if number in legend.by_number or colour in legend.by_colour:
            raise LabelError(f"{name} has the value of an earlier line")
        meaning: str | None = name
        is_cavity = name.casefold() == "void" and written_number not in (None, 0, VOID)  # as in rock and concrete
        if _says(_VOID, name) and not is_cavity:
            meaning = None if 0 in (number, colour) else IGNORE_LABEL
        elif _says(_BACKGROUND, name) and None not in legend.by_number.values():
            meaning = None
        legend.by_number[number] = meaning
        if colour is not None:
            legend.by_colour[colour] = meaning
    has_bare_names = all(row.number is None and row.colour is None for row in rows)
    legend.may_start_at_0 = has_bare_names and not starts_with_background
    return legend


def _says(word: re.Pattern[str], name: str) -> bool:
    """Whatever the letters' case and width, and the punctuation around them."""
    return bool(word.fullmatch(unicodedata.normalize("NFKC", name).casefold().strip(punctuation)))


def name_values(values_of_masks: Sequence[Collection[Value]], legend: Legend) -> dict[Value, str | None]:
    """The class of each value that has one, in order; None for the background. The rest are unknown to the legend."""
    values = {value for values in values_of_masks for value in values}
    numbers = _numbers(values)
    present = {number for number in numbers.values() if number}
    not_black = ({value for value in values if value.colour != 0} for values in values_of_masks)
    is_binary = len(legend.classes) <= 1 and all(len(values) <= 1 for values in not_black)
    if is_binary and present <= {1, VOID} and VOID not in legend.by_number:
        numbers = {value: 1 if number == VOID else number for value, number in numbers.items()}
        present = {1}
    if legend.may_start_at_0 and len(legend.classes) > max(present - {VOID}, default=len(legend.classes)):
        raise MdataError(
            f"{legend.classes[0]}, the first name in {legend.file}, may be the masks' 0 or their 1. "
            "Put its value before each name, as in `1 coal`, or add `background` as the first line."
        )
    # 255 is void among classes that count from 1, and a class among shades of grey.
    counts_from_1 = min(present, default=VOID) <= 3
    has_void_colour = any(value.colour == voc_colour(VOID) for value in values)
    has_void = bool(legend.file) or counts_from_1 or has_void_colour
    names: dict[Value, str | None] = {}
    for value in sorted(values, key=lambda value: (numbers.get(value, WHITE), value.colour or 0)):
        number = numbers.get(value)
        colour = (value.number or 0) * GREY_STEP if value.colour is None else value.colour
        goes_by_colour = bool(legend.by_colour) and value.number is None
        if colour in legend.by_colour:
            names[value] = legend.by_colour[colour]
        elif number is not None and number in legend.by_number and not goes_by_colour:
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
    # A program that shrinks files gives each a different palette, and then only the colours mean anything.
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
