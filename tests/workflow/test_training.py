import json

import pytest

import mdata
from making import Listener, write_scenes
from mdata.runs import list_runs


def sizes(project):
    return [(len(split.train_ids), len(split.test_ids)) for split in list_runs(project.root)[-1].splits]


def test_every_fold_trains_and_only_held_out_originals_get_predictions(imported, fo):
    imported.augment(["dust"]), imported.kfold(3)
    imported.reporter = listener = Listener()
    result = imported.train(steps=2)
    assert "This will take about" in listener.heard[0]
    assert (result.run, sizes(imported)) == ("mask-rcnn-1", [(8, 2)] * 3)
    assert 0 <= result.mask.ap <= result.mask.ap50 <= 1
    assert json.loads((result.report.parent / "fold-0/model.json").read_bytes())["steps"] == 2
    dataset = fo.load_dataset(imported.dataset_name, reload=True)
    assert dataset.exists("predictions_mask_rcnn_1").values("augmented_from") == [None] * 6
    assert imported.history()[-1].event == "kfold --k 3"


def test_holdout_and_final_need_no_folds(project, tmp_path):
    write_scenes(tmp_path / "set/train", 4), write_scenes(tmp_path / "set/val", 2, first=3)
    project.import_("labelme", tmp_path / "set")
    with pytest.raises(mdata.MdataError, match="mdata kfold"):
        project.train()
    honest, leaky = (
        project.train(model="yolov3-focal", holdout="val", minutes=0.001, allow_leaks=leaks) for leaks in (False, True)
    )
    assert (honest.left_out, honest.allow_leaks, honest.mask) == (1, False, None)
    assert (sizes(project), leaky.allow_leaks) == ([(4, 2)], True)
    final = project.train(final=True, epochs=1, name="field")
    assert (final.box, sizes(project)) == (None, [(6, 0)])
    with pytest.raises(mdata.MdataError, match="already a run named field"):
        project.train(final=True, epochs=1, name="field")


def test_an_interrupted_run_goes_on_with_the_folds_that_are_left(imported):
    class Impatient(mdata.Reporter):
        def say(self, message):
            if message.startswith("fold-0"):
                raise KeyboardInterrupt

    imported.kfold(2)
    with pytest.raises(KeyboardInterrupt):
        mdata.Project(imported.root, Impatient()).train(steps=1)
    assert imported.stats().runs == {"mask-rcnn-1": "unfinished"}
    imported.reporter = listener = Listener()
    imported.train(steps=1)
    assert "1 of 2 models are done" in listener.heard[0]
    assert [len(run.predictions(imported.root)) for run in list_runs(imported.root)] == [6]


def test_runs_with_and_without_copies_compare_under_simulated_dust(imported):
    imported.augment(["dust"]), imported.kfold(2)
    imported.train(steps=1, name="with"), imported.train(steps=1, name="without", copies=False)
    assert sizes(imported) == [(3, 3)] * 2
    result = imported.evaluate("with", under=["dust"])
    assert [(severity, row.objects) for severity, row in result.simulated["dust"].items()] == [
        (n / 4, 18) for n in range(5)
    ]
    assert "Simulated conditions" in result.report.read_text(encoding="utf-8")
    conditions = [d.condition for d in imported.compare("without", "with", under=["dust"]).differences]
    assert conditions[:2] == ["as photographed", "simulated dust 0.25"]
