"""An evaluation's report."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from mdata.pages import charts
from mdata.pages.page import write_page
from mdata.scoring.crops import worst_errors
from mdata.scoring.evaluation import Evaluation
from mdata.scoring.precision import RECALLS, precision_curves
from mdata.scoring.scores import Row, Scorer
from mdata.scoring.tables import tables

_LOSS_POINTS = 60


def write_report(
    evaluation: Evaluation, scorer: Scorer, losses: Mapping[str, Sequence[float]], facts: Mapping[str, str]
) -> None:
    """`losses` has each model's total loss at every step. `facts` are listed at the end."""
    write_page(
        evaluation.report,
        "evaluation",
        evaluation.run,
        evaluation=evaluation,
        kind=scorer.kinds[-1],
        tables=tables(evaluation),
        charts=dict(_charts(evaluation, scorer, losses)),
        crops=worst_errors(scorer),
        facts=facts,
    )


def _charts(
    evaluation: Evaluation, scorer: Scorer, losses: Mapping[str, Sequence[float]]
) -> Iterator[tuple[str, charts.Chart]]:
    commonest = sorted(enumerate(evaluation.classes), key=lambda entry: -entry[1].objects)[: len(charts.COLOURS)]
    curves = {
        row.name: list(zip(RECALLS, precision_curves(scorer.main, n)[0], strict=True))
        for n, row in sorted(commonest, key=lambda entry: entry[0])
        if row.objects
    }
    yield "precision", charts.chart("Precision at IoU 0.5", "recall", curves)
    if len(evaluation.folds) > 1:
        names = [row.name.removeprefix("fold-") for row in evaluation.folds]
        yield (
            "folds",
            charts.chart(
                "Each fold", "fold", _series(dict(enumerate(evaluation.folds))), joined=False, dots=True, x_names=names
            ),
        )
    if losses:
        yield (
            "losses",
            charts.chart("Training loss, smoothed", "step", {name: _smoothed(own) for name, own in losses.items()}),
        )
    for name, rows in evaluation.simulated.items():
        yield f"simulated {name}", charts.chart(f"Under simulated {name}", "severity", _series(rows), dots=True)


def _series(rows: Mapping[float, Row] | Mapping[int, Row]) -> dict[str, charts.Points]:
    scored = [(x, score, row.measures.recall or 0) for x, row in rows.items() if (score := row.mask or row.box)]
    return {
        "AP50": [(x, score.ap50) for x, score, _ in scored],
        "AP": [(x, score.ap) for x, score, _ in scored],
        "recall": [(x, recall) for x, _, recall in scored],
    }


def _smoothed(losses: Sequence[float]) -> charts.Points:
    stretches = np.array_split(np.column_stack([np.arange(1, len(losses) + 1), losses]), min(_LOSS_POINTS, len(losses)))
    return [(stretch[:, 0].mean(), stretch[:, 1].mean()) for stretch in stretches]
