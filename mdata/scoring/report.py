"""An evaluation's report."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mdata.pages import charts
from mdata.pages.language import tr
from mdata.pages.page import write_page
from mdata.scoring.crops import worst_errors
from mdata.scoring.evaluation import ERROR_NAMES, Evaluation
from mdata.scoring.precision import RECALLS, precision_curves
from mdata.scoring.scores import Row, Scorer
from mdata.scoring.tables import tables

_LOSS_POINTS = 60


def write_report(
    evaluation: Evaluation,
    scorer: Scorer,
    losses: Mapping[str, Sequence[float]],
    facts: Mapping[str, str],
    lang: str | None,
) -> None:
    """`losses` has each model's total loss at every step. `facts` are listed at the end."""
    write_page(
        evaluation.report,
        "evaluation",
        evaluation.run,
        lang,
        evaluation=evaluation,
        tables=tables(evaluation),
        charts=dict(_charts(evaluation, scorer, losses)),
        crops=worst_errors(scorer),
        error_names=ERROR_NAMES,
        facts=facts,
    )


def _charts(
    evaluation: Evaluation, scorer: Scorer, losses: Mapping[str, Sequence[float]]
) -> Iterator[tuple[str, charts.Chart]]:
    present = [number for number, row in enumerate(evaluation.classes) if row.objects]
    commonest = sorted(present, key=lambda number: -evaluation.classes[number].objects)[: len(charts.COLOURS)]
    curves = {
        scorer.classes[number]: list(zip(RECALLS, precision_curves(scorer.main, number)[0], strict=True))
        for number in sorted(commonest)
    }
    precision = charts.chart(tr("Precision at IoU 0.5"), tr("recall"), curves)
    if len(present) > len(commonest):
        note = tr(
            "The chart shows the {shown} most common of {count:,} classes.", shown=len(curves), count=len(present)
        )
        precision = replace(precision, note=note)
    yield "precision", precision
    if len(evaluation.folds) > 1:
        names = [row.name.removeprefix("fold-") for row in evaluation.folds]
        series = _series(dict(enumerate(evaluation.folds)))
        yield "folds", charts.chart(tr("Each fold"), tr("fold"), series, joined=False, dots=True, x_names=names)
    if losses:
        series = {name: _smoothed(each_step) for name, each_step in losses.items()}
        yield "losses", charts.chart(tr("Training loss, smoothed"), tr("step"), series)
    for effect, rows in evaluation.simulated.items():
        title = tr("Under simulated {effect}", effect=effect)
        yield f"simulated {effect}", charts.chart(title, tr("severity"), _series(rows), dots=True)


def _series(rows: Mapping[float, Row] | Mapping[int, Row]) -> dict[str, charts.Points]:
    scored = [(x, row.overall, row.measures.recall or 0) for x, row in rows.items() if row.overall]
    return {
        "AP50": [(x, score.ap50) for x, score, _ in scored],
        "AP": [(x, score.ap) for x, score, _ in scored],
        tr("recall"): [(x, recall) for x, _, recall in scored],
    }


def _smoothed(losses: Sequence[float]) -> charts.Points:
    stretches = np.array_split(np.column_stack([np.arange(1, len(losses) + 1), losses]), min(_LOSS_POINTS, len(losses)))
    return [(stretch[:, 0].mean(), stretch[:, 1].mean()) for stretch in stretches]
