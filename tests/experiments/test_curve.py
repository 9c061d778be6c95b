import numpy as np
import pytest

import mdata
from making import write_mirrored, write_scenes
from mdata.cli.run_summaries import curve
from mdata.experiments.curve import HELPS, LEVEL, UNKNOWN, gain
from mdata.runs import list_runs, scored_run

NOISE = np.concatenate([[0], np.random.default_rng(0).normal(0, 1, 400)])


@pytest.mark.parametrize(
    ("half", "whole", "spread", "families", "epochs", "verdict"),
    [
        (0.4, 0.5, 0.02, 30, 20, HELPS),
        (0.4, 0.5, 0.1, 30, 20, UNKNOWN),
        (0.4, 0.5, 0.02, 4, 20, UNKNOWN),
        (0.5, 0.505, 0.002, 30, 20, LEVEL),
        (0.5, 0.5, 0.002, 30, 2, UNKNOWN),
        (0.0, 0.0, 0.0, 30, 20, UNKNOWN),
    ],
)
def test_a_verdict_needs_its_whole_interval_and_a_model_that_has_learned(
    half, whole, spread, families, epochs, verdict
):
    assert gain(np.full(len(NOISE), half), whole + spread * NOISE, families, epochs).verdict == verdict


def test_the_shares_are_nested_whole_families_and_the_last_run_is_the_latest(project, tmp_path):
    project.import_("labelme", write_mirrored(write_scenes(tmp_path / "photos", 16), range(16)))
    project.kfold(2)
    result = project.train(curve=True, fold=0, steps=1, model="yolov3")
    assert [(point.percent, point.images) for point in result.points] == [(25, 4), (50, 8), (100, 16)]
    quarter, half, whole = (run.splits[0] for run in list_runs(project.root))
    assert set(quarter.train_ids) < set(half.train_ids) < set(whole.train_ids) and quarter.test_ids == whole.test_ids
    assert len({project.dataset().by_id[id_].family for id_ in half.train_ids}) == 4
    assert result.run == scored_run(project.root, None).name == "yolov3-1"
    assert result.classes.keys() == {"rock", "marker"} and result.gain.verdict != LEVEL
    assert "too few to show that the curve is flat" in "".join(curve(result))
    assert list(curve(result))[-1] == "Next: mdata train --curve, with more --minutes or --steps"


def test_a_curve_that_could_say_nothing_is_refused_before_any_training(imported):
    imported.kfold(2)
    with pytest.raises(mdata.MdataError, match="leave out --final"):
        imported.train(curve=True, final=True)
    with pytest.raises(mdata.MdataError, match="5 families of scored images"):
        imported.train(curve=True, fold=0)
    with pytest.raises(mdata.MdataError, match="4 training families"):
        imported.train(curve=True)
    assert list_runs(imported.root) == []
