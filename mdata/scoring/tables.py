"""An evaluation's tables, for the terminal, the report and Excel alike."""

import csv
import io
from collections.abc import Sequence
from dataclasses import astuple, replace
from typing import NamedTuple

from mdata.scoring.evaluation import Evaluation
from mdata.scoring.scores import AveragePrecision, Row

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


def tables(evaluation: Evaluation) -> dict[str, Table]:
    """Those that have rows."""
    simulated = [
        replace(row, name=f"{name} {severity:g}")
        for name, rows in evaluation.simulated.items()
        for severity, row in rows.items()
    ]
    names = [*(row.name for row in evaluation.classes), "background"]
    confusion: list[list[Cell]] = [
        [name, *row] for name, row in zip(names, evaluation.operating_point.confusion, strict=True)
    ]
    parts = {
        "classes": ("class", evaluation.classes),
        "folds": ("fold", evaluation.folds),
        "sizes": ("size", evaluation.sizes),
        "groups": ("group", evaluation.groups),
        "simulated": ("simulated", simulated),
    }
    found = {name: _of_rows(title, rows, evaluation.mask is not None) for name, (title, rows) in parts.items() if rows}
    return found | {"confusion": Table(["truth \\ predicted", *names], confusion)}


def _of_rows(title: str, rows: Sequence[Row], masks: bool) -> Table:
    def figures(score: AveragePrecision | None) -> list[Cell]:
        return [score.ap, score.ap50] if score else [None, None]

    header = [
        title,
        "images",
        "objects",
        "box AP",
        "box AP50",
        *["mask AP", "mask AP50"] * masks,
        "precision",
        "recall",
        "F1",
        "accuracy",
    ]
    return Table(
        header,
        [[r.name, r.images, r.objects, *figures(r.box), *figures(r.mask) * masks, *astuple(r.measures)] for r in rows],
    )


def _for_excel(cell: Cell) -> Cell:
    if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{cell}"  # a class name must not become a formula
    return round(cell, 4) if isinstance(cell, float) else cell
