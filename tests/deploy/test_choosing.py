import pytest

from mdata.core.dataset import Dataset, Split
from mdata.core.errors import MdataError
from mdata.core.progress import SILENT
from mdata.deploy.choosing import choose
from mdata.runs import ModelRecord, Run, SavedScore, save_model


def add_run(root, name, steps, score=None, on_training=None):
    """`score` is a threshold and a budget; without one, the run is a final one."""
    split = Split("fold-0", ("a",), ("b",)) if score else Split("final", ("a", "b"), ())
    run = Run.begin(name, "yolov3", "", Dataset(), 0, f"{steps} steps each", [split]).finish(root)
    record = ModelRecord({"classes": ["rock"]}, steps, 0, on_training)
    save_model(run.folder(root) / split.name, b"", record, [{"box": 1}])
    if score:
        run.save_score(root, SavedScore("", *score))


def threshold(root, name=None):
    return choose(root, name, None, SILENT).card["threshold"]


def test_a_final_model_takes_the_threshold_of_a_run_that_is_like_it(tmp_path):
    add_run(tmp_path, "field", 500)
    add_run(tmp_path, "first-trial", 1, (0.03, None))
    assert threshold(tmp_path) == 0.3
    add_run(tmp_path, "folds", 400, (0.6, None))
    add_run(tmp_path, "second-trial", 60, (0.04, None))
    assert (threshold(tmp_path), threshold(tmp_path, "second-trial")) == (0.6, 0.04)
    add_run(tmp_path, "budgeted", 300, (0.8, 0.1))
    add_run(tmp_path, "longer", 900, (0.5, None))
    assert threshold(tmp_path) == 0.8


def test_with_no_such_run_it_takes_the_best_on_its_training_images(tmp_path):
    add_run(tmp_path, "field", 500, on_training=0.55)
    assert threshold(tmp_path) == 0.55
    add_run(tmp_path, "folds", 400, (0.6, None))
    assert threshold(tmp_path) == 0.6


def test_a_budget_that_no_threshold_keeps_is_not_silently_dropped(tmp_path):
    add_run(tmp_path, "noisy", 100, (None, 0.1))
    with pytest.raises(MdataError, match=r"finds nothing within 0\.1 false alarms"):
        threshold(tmp_path)
