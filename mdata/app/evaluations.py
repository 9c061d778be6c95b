"""Puts runs in the App's Model Evaluation panel, with mdata's own matches and curves."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mdata.app.sdk import import_fiftyone
from mdata.app.stages import Stage
from mdata.scoring.matching import IOU_THRESHOLDS
from mdata.scoring.object_results import ObjectResults
from mdata.scoring.precision import RECALLS
from mdata.store.schema import TRUTH

_PANEL_STORE = "model_evaluation_panel_builtin"


def register_evaluation(dataset_name: str, scored: ObjectResults, stages: Sequence[Stage]) -> None:
    """The panel then shows the figures of `mdata evaluate`, and its links lead into the view of `stages`."""
    fiftyone = import_fiftyone()
    from fiftyone.utils.eval.coco import COCODetectionResults, COCOEvaluationConfig

    dataset = fiftyone.load_dataset(dataset_name, reload=True)
    view = fiftyone.DatasetView._build(dataset, stages)
    by_masks = scored.scorer.kinds[-1] == "mask"
    config = COCOEvaluationConfig(scored.field, TRUTH, iou=0.5, classwise=False, use_masks=by_masks, compute_mAP=True)
    method = config.build()
    method.register_run(view, scored.key, overwrite=True, cleanup=False)

    precision, matches = scored.precision(), scored.matches()
    last_reached = np.maximum((precision > 0).sum(axis=2) - 1, 0)
    recall = np.where(precision[..., 0] < 0, -1, RECALLS[last_reached])
    curves = precision, RECALLS, IOU_THRESHOLDS, list(scored.scorer.classes)
    results = COCODetectionResults(view, config, scored.key, matches, *curves, recall_sweep=recall, backend=method)
    method.save_run_results(view, scored.key, results)

    unmatched = sum(predicted_class is None for _, predicted_class, *_ in matches)
    _write_note(dataset, scored.key, unmatched, missed=int(scored.scorer.outcomes.missed.sum()))


def _write_note(dataset: Any, key: str, false_negatives: int, *, missed: int) -> None:
    from fiftyone.operators.store import ExecutionStore

    note = (
        f"False negatives here: {false_negatives:,} = {missed:,} that mdata evaluate calls missed"
        f" + {false_negatives - missed:,} with only a loose prediction on them."
    )
    store = ExecutionStore.create(_PANEL_STORE, dataset._doc.id)
    evaluation_ids = {name: str(evaluation.id) for name, evaluation in dataset._doc.evaluations.items()}
    notes = {id_: text for id_, text in (store.get("notes") or {}).items() if id_ in evaluation_ids.values()}
    store.set("notes", notes | {evaluation_ids[key]: note})
