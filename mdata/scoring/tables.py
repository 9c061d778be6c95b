"""An evaluation's tables."""

from collections.abc import Sequence
from dataclasses import astuple, replace

from mdata.pages.table import Cell, Table
from mdata.scoring.evaluation import Evaluation
from mdata.scoring.scores import AveragePrecision, Row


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
    if evaluation.size_errors:
        header = ["class", "D50 px", "D80 px", "D50 error", "D80 error", "D50 error an image", "D80 error an image"]
        errors: list[list[Cell]] = [
            [e.name, *e.labelled_px, *e.error, *(e.image_error or (None, None))] for e in evaluation.size_errors
        ]
        found["size errors"] = Table(header, errors)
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
