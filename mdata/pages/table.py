"""A table, for the terminal, a report and Excel alike."""

import csv
import io
from collections.abc import Sequence
from typing import NamedTuple

Cell = str | int | float | None


class Table(NamedTuple):
    header: list[str]
    rows: list[list[Cell]]

    def csv(self) -> bytes:
        """With a byte order mark, without which Excel reads the Windows code page."""
        text = io.StringIO()
        lines: list[Sequence[Cell]] = [self.header, *self.rows]
        csv.writer(text).writerows([_for_excel(cell) for cell in row] for row in lines)
        return text.getvalue().encode("utf-8-sig")


def _for_excel(cell: Cell) -> Cell:
    if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{cell}"  # a class name must not become a formula
    return round(cell, 4) if isinstance(cell, float) else cell
