"""A table, for the terminal, a report and Excel alike."""

import csv
import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_FORMULA = ("=", "+", "-", "@", "\t", "\r")

Cell = str | int | float | None


class Table(NamedTuple):
    header: list[str]
    rows: list[list[Cell]]

    def without(self, title: str) -> Table:
        column = self.header.index(title)
        rows = [row[:column] + row[column + 1 :] for row in self.rows]
        return Table(self.header[:column] + self.header[column + 1 :], rows)

    def csv(self) -> bytes:
        """With a byte order mark, without which Excel reads the Windows code page."""
        text = io.StringIO()
        columns = [_for_excel(column) for column in zip(*self.rows, strict=True)]
        csv.writer(text).writerows([_for_excel(self.header), *zip(*columns, strict=True)])
        return text.getvalue().encode("utf-8-sig")


def _for_excel(cells: Sequence[Cell]) -> Sequence[Cell]:
    if set(map(type, cells)) == {float}:  # far quicker than cell by cell
        return np.round(np.array(cells), 4).tolist()
    cells = [round(cell, 4) if isinstance(cell, float) else cell for cell in cells]
    # A name must not become a formula.
    return [f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA) else cell for cell in cells]
