"""An evaluation's tables."""

from collections.abc import Sequence
from dataclasses import astuple, replace

from mdata.pages.language import tr
from mdata.pages.table import Cell, Table
from mdata.scoring.evaluation import Evaluation
from mdata.scoring.scores import AveragePrecision, Row
from mdata.scoring.sizing import SizeError


def tables(evaluation: Evaluation) -> dict[str, Table]:
    """Those that have rows."""
    simulated = [
        replace(row, name=f"{name} {severity:g}")
        for name, rows in evaluation.simulated.items()
        for severity, row in rows.items()
    ]
    has_masks = evaluation.mask is not None
    point = evaluation.operating_point
    names = [*(row.name for row in evaluation.classes), tr("background")]
    confusion: list[list[Cell]] = [[name, *row] for name, row in zip(names, point.confusion or (), strict=False)]
    every = {
        "classes": _of_rows(tr("class"), evaluation.classes, has_masks),
        "folds": _of_rows(tr("fold"), evaluation.folds, has_masks),
        "sizes": _of_rows(tr("size"), evaluation.sizes, has_masks),
        "groups": _of_rows(tr("group"), evaluation.groups, has_masks),
        "simulated": _of_rows(tr("simulated"), simulated, has_masks),
        "size errors": _of_size_errors(evaluation.size_errors),
        "confusion": Table([tr("truth \\ predicted"), *names], confusion),
        "mix-ups": Table([tr("truth"), tr("predicted"), tr("objects")], [list(row) for row in point.mix_ups]),
    }
    return {name: table for name, table in every.items() if table.rows}


def _of_rows(title: str, rows: Sequence[Row], has_masks: bool) -> Table:
    def figures(score: AveragePrecision | None) -> list[Cell]:
        return [score.ap, score.ap50] if score else [None, None]

    header = [title, tr("images"), tr("objects"), tr("box AP"), tr("box AP50")]
    header += [tr("mask AP"), tr("mask AP50")] * has_masks
    header += [tr("precision"), tr("recall"), "F1", tr("accuracy")]
    cells = [
        [row.name, row.images, row.objects, *figures(row.box), *figures(row.mask) * has_masks, *astuple(row.measures)]
        for row in rows
    ]
    return Table(header, cells)


def _of_size_errors(errors: Sequence[SizeError]) -> Table:
    header: list[str] = [tr("class")]
    header += [tr("{size} px", size=size) for size in ("D50", "D80")]
    header += [tr("{size} error %", size=size) for size in ("D50", "D80")]
    header += [tr("{size} error an image %", size=size) for size in ("D50", "D80")]
    rows: list[list[Cell]] = []
    for error in errors:
        shares = (*error.error, *(error.image_error or (None, None)))
        percents = (None if share is None else round(100 * share) for share in shares)
        rows.append([error.name, *(round(size) for size in error.labelled_px), *percents])
    return Table(header, rows)
