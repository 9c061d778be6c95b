"""Serves the FiftyOne App, set up for review."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from importlib.resources import files
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np

from mdata.app.appearance import arrange
from mdata.app.review_views import confident, save_review_views
from mdata.app.sdk import import_fiftyone
from mdata.app.server import ADDRESS, Server
from mdata.core.files import write_atomically
from mdata.scoring.marking import Marking
from mdata.scoring.matching import IOU_THRESHOLDS
from mdata.scoring.precision import RECALLS
from mdata.store.schema import TRUTH


@contextmanager
def serve(
    dataset_name: str, runs: Sequence[Marking], classes: Sequence[str], server: Server, *, has_dark: bool
) -> Iterator[str]:
    """Run the App and yield its address. All the `runs` become evaluations, and the first is shown."""
    fiftyone = import_fiftyone()
    _install_plugin(Path(fiftyone.config.plugins_dir, "@mdata", "review"))
    dataset = fiftyone.load_dataset(dataset_name, reload=True)
    for run in runs:
        _register_evaluation(dataset, run)
    arrange(dataset, runs[0].field if runs else None, classes, has_dark=has_dark)
    view = save_review_views(dataset, runs[0] if runs else None, has_dark=has_dark)
    server.wait_until_up()
    sys.modules["fiftyone.core.session.session"]._server_services[server.port] = server  # so that it starts none
    with redirect_stdout(StringIO()):  # its greeting
        session = fiftyone.launch_app(view, address=ADDRESS, port=server.port, remote=True)
    try:
        yield f"http://{ADDRESS}:{server.port}"
    finally:
        with redirect_stdout(StringIO()):
            session.close()


def _install_plugin(folder: Path) -> None:
    write_atomically(folder / "fiftyone.yml", files("mdata").joinpath("app/fiftyone.yml").read_bytes())
    write_atomically(folder / "__init__.py", b"from mdata.app.operators import register\n")


def _register_evaluation(dataset: Any, run: Marking) -> None:
    """With mdata's own matches and curves, so that the panel shows the figures of `mdata evaluate`."""
    from fiftyone.utils.eval.coco import COCODetectionResults, COCOEvaluationConfig

    by_masks, view = run.scorer.kinds[-1] == "mask", confident(dataset.exists(run.field), run)
    config = COCOEvaluationConfig(run.field, TRUTH, iou=0.5, classwise=False, use_masks=by_masks, compute_mAP=True)
    method, precision = config.build(), run.precision()
    method.register_run(view, run.key, overwrite=True, cleanup=False)
    reached = np.where(precision[..., 0] < 0, -1, RECALLS[np.maximum((precision > 0).sum(axis=2) - 1, 0)])
    curves = precision, RECALLS, IOU_THRESHOLDS, list(run.scorer.classes)
    results = COCODetectionResults(view, config, run.key, run.matches(), *curves, recall_sweep=reached, backend=method)
    method.save_run_results(view, run.key, results)
