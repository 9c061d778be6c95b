import dataclasses
import inspect
import json
import shutil
import signal
from functools import partial
from types import SimpleNamespace

import optuna
import pytest
import torch
from optuna.distributions import CategoricalDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage
from safetensors.torch import load_file

import mdata
from making import Listener, sample, write_scenes
from mdata.cli import training
from mdata.core.dataset import Dataset, Split
from mdata.core.objects import Shape
from mdata.core.progress import SILENT
from mdata.curate.splits import fold_splits, search_split
from mdata.experiments.options import TrainOptions
from mdata.experiments.preparing import check_inputs
from mdata.experiments.training import _usual_minutes
from mdata.models.catalog import MODELS
from mdata.models.device import enough_memory
from mdata.models.training import jobs
from mdata.models.training.search import focal_space
from mdata.models.weights import WEIGHTS_VARIABLE, Pretrained
from mdata.runs import list_runs, read_model_record


def sizes(project):
    return [(len(split.train_ids), len(split.test_ids)) for split in list_runs(project.root)[-1].splits]


def test_every_fold_trains_and_only_held_out_originals_get_predictions(imported, fo):
    imported.augment(["dust"]), imported.kfold(3)
    imported = mdata.Project(imported.root, listener := Listener())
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


def interrupt_training(project, **options):
    class Impatient(Listener):
        def say(self, message):
            if message.startswith("fold-0"):
                raise KeyboardInterrupt
            super().say(message)

    project.kfold(2)
    with pytest.raises(KeyboardInterrupt):
        mdata.Project(project.root, listener := Impatient()).train(steps=1, **options)
    assert "repeat the same command" in listener.heard[-1]


def test_an_interrupted_run_goes_on_with_the_folds_that_are_left(imported, photos):
    interrupt_training(imported)
    assert imported.stats().runs == {"mask-rcnn-1": "unfinished"}
    for use in (imported.evaluate, partial(imported.evaluate, "mask-rcnn-1"), partial(imported.predict, photos)):
        with pytest.raises(mdata.MdataError, match="mask-rcnn-1 is unfinished"):
            use()
    imported = mdata.Project(imported.root, listener := Listener())
    assert "The training was short (steps: 1)" in imported.train(steps=1).notes[-1]
    assert "1 of 2 models are done" in listener.heard[0]
    assert [len(run.predictions(imported.root)) for run in list_runs(imported.root)] == [6]


def test_a_run_that_is_stopped_while_it_is_scored_does_not_train_again(imported, monkeypatch):
    imported.kfold(2)
    train = partial(mdata.Project(imported.root, listener := Listener()).train, model="yolov3", steps=1, fold=0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("mdata.experiments.evaluating.write_report", lambda *_: signal.raise_signal(signal.SIGINT))
        train()
    assert "repeat the same command" in listener.heard[-1]
    assert train().report.exists() and "1 of 1 models are done" in listener.heard[-1]
    assert train().run == "yolov3-2"


def test_a_run_that_cannot_go_on_says_why_and_only_once(imported):
    interrupt_training(imported, name="first")
    with pytest.raises(mdata.MdataError, match="first cannot go on, as it began with other options"):
        imported.train(steps=2, name="first")
    imported.rename_class("rock", "lump")
    imported = mdata.Project(imported.root, listener := Listener())
    imported.train(steps=1, fold=0), imported.train(steps=1, fold=1)
    assert sum("first cannot go on, as the project has changed" in message for message in listener.heard) == 1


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


def weights_of(result, split="fold-0"):
    return load_file(result.report.parent / split / "model.safetensors")


def assert_same_weights(first, second):
    assert all(torch.equal(tensor, weights_of(second)[name]) for name, tensor in weights_of(first).items())


def steps_of(result):
    return read_model_record(result.report.parent / "fold-0").steps


@pytest.mark.parametrize("model", ["mask-rcnn", "yolov3-pso"])
def test_the_steps_that_a_timed_run_records_repeat_it(imported, model):
    imported.kfold(3)
    timed = imported.train(model=model, fold=0, minutes=0.02)
    assert_same_weights(timed, imported.train(model=model, fold=0, steps=steps_of(timed)))


def test_a_model_goes_on_from_its_checkpoint_as_if_there_had_been_no_break(imported, monkeypatch):
    class Impatient(mdata.Reporter):
        def track(self, items, description, total=None):
            for item in items:
                if description.startswith("Training") and item == 50:
                    raise KeyboardInterrupt
                yield item

    imported.kfold(3)
    unbroken = imported.train(fold=0, steps=4)
    monkeypatch.setattr(jobs, "CHECKPOINT_EVERY_S", 0)
    with pytest.raises(KeyboardInterrupt):
        mdata.Project(imported.root, Impatient()).train(fold=0, steps=4)
    imported = mdata.Project(imported.root, listener := Listener())
    assert_same_weights(unbroken, imported.train(fold=0, steps=4))
    assert "fold-0 resumes from step 3." in listener.heard


def test_all_trains_the_models_that_the_labels_allow_and_ranks_them(imported):
    imported.kfold(3)
    ranking = imported.train(model="all", fold=0, steps=1)
    assert {run.model for run in ranking.runs} == set(MODELS)
    assert ranking.box.ap == max(run.box.ap for run in ranking.runs)


def test_weights_start_a_run_only_if_they_never_saw_what_it_is_scored_on(imported, photos, tmp_path):
    imported.kfold(2)
    first = imported.train(steps=1, name="first")
    again = imported.train(fold=1, steps=1, weights="first", settings={"learning_rate": 1e-12})
    name = "box_head.1.weight"
    assert torch.allclose(weights_of(again, "fold-1")[name], weights_of(first, "fold-1")[name])
    copied = shutil.copy(first.report.parent / "fold-0/model.safetensors", tmp_path)
    with pytest.raises(mdata.MdataError, match="has seen images"):
        imported.train(fold=1, steps=1, weights=copied)
    (tmp_path / "other").mkdir()
    other = mdata.Project(tmp_path / "other")
    other.import_("labelme", shutil.copytree(photos, tmp_path / "same-photos")), other.kfold(2, seed=1)
    with pytest.raises(mdata.MdataError, match="has seen images"):
        other.train(steps=1, weights=copied)
    with pytest.raises(mdata.MdataError, match="does not fit"):
        other.train(final=True, steps=1, weights=copied, settings={"backbone": "resnet50"})


def test_a_box_model_takes_the_backbone_of_its_weights_or_the_one_that_is_at_hand(imported, tmp_path, monkeypatch):
    def backbone(**options):
        folder = imported.train(model="retinanet", final=True, steps=1, **options).folder
        return read_model_record(folder / "final").config["backbone"]

    resnet = Pretrained.backbone("resnet18")
    assert backbone(name="first", weights=resnet.provide(SILENT)) == backbone(weights="first") == "resnet18"
    (tmp_path / "weights").mkdir()
    shutil.copy(resnet.provide(SILENT), tmp_path / "weights" / resnet.file_name)
    monkeypatch.setenv(WEIGHTS_VARIABLE, str(tmp_path / "weights"))
    imported = mdata.Project(imported.root, listener := Listener())
    assert backbone() == "resnet18"
    assert any("convnext_atto.d2_in1k.safetensors" in message for message in listener.heard)


def test_only_a_retinanet_takes_the_finer_level_of_its_weights(imported):
    def has_it(model, **options):
        folder = imported.train(model=model, final=True, steps=1, **options).folder
        return read_model_record(folder / "final").config["fine_level"]

    assert has_it("retinanet", name="first", settings={"fine_level": True})
    assert [has_it(model, weights="first") for model in ("retinanet", "yolov3")] == [True, False]


@pytest.mark.parametrize(("images", "folds", "minutes"), [(50, 1, 5), (200, 10, 8), (900, 3, 15), (900, 10, 20)])
def test_the_usual_budget_grows_with_the_set(images, folds, minutes):
    ids = tuple(map(str, range(images)))
    assert _usual_minutes([Split(str(fold), ids, ids[fold::folds]) for fold in range(folds)]) == minutes


@pytest.mark.parametrize(("tears", "empty"), [(20, 80), (10, 0)])
def test_a_rare_class_is_named_before_training(photos, tears, empty):
    shapes = [[Shape("hole", (0, 0, 9, 9))]] * 2 + [[Shape("tear", (0, 0, 9, 9))]] * tears + [[]] * empty
    samples = tuple(sample(str(n), own, (160, 120), photos / "0.jpg") for n, own in enumerate(shapes))
    split = Split("final", tuple(image.id for image in samples), ())
    check_inputs(Dataset(classes={"hole": 1, "tear": 2}).updated(samples), [split], listener := Listener())
    assert [message.partition(", so")[0] for message in listener.heard] == [
        f"Few of the {len(shapes)} training photos show hole (2)"
    ]


def test_a_scored_class_that_a_fold_never_trains_on_is_named(photos):
    shapes = [[Shape(name, (0, 0, 9, 9))] for name in ("hole", "tear", "tear")]
    samples = tuple(sample(str(n), own, (160, 120), photos / "0.jpg") for n, own in enumerate(shapes))
    ids = tuple(image.id for image in samples)
    folds = [Split("fold-0", ids[2:], ids[:2]), Split("fold-1", ids[:2], ids[2:])]
    check_inputs(Dataset(classes={"hole": 1, "tear": 2}).updated(samples), folds, listener := Listener())
    assert "no training photo shows them: hole in fold-0." in listener.heard[-1]


def test_a_search_resumes_keeps_to_its_split_and_hands_on_its_settings(imported):
    imported.kfold(3)
    tuned = imported.tune("swarm", model="yolov3", steps=1, trials=2)
    imported = mdata.Project(imported.root, listener := Listener())
    longer = imported.tune("swarm", model="yolov3", steps=1, trials=3)
    assert (longer.study, longer.trials, longer.best <= tuned.best <= tuned.usual) == (tuned.study, 3, True)
    assert sum(message.startswith("Trial") for message in listener.heard) == 1
    config = read_model_record(imported.train(fold=0, steps=1, tuned=tuned.study).report.parent / "fold-0").config
    assert config["model"] == "yolov3" and longer.settings.items() <= config.items()
    with pytest.raises(mdata.MdataError, match="searched on images that fold-1 is scored on"):
        imported.train(steps=1, tuned=tuned.study)
    dataset = imported.dataset()
    outer = fold_splits(dataset, 0)[0]
    inner = search_split(dataset, outer, 0)
    assert sorted(inner.train_ids + inner.test_ids) == sorted(outer.train_ids)


def test_the_commands_take_each_option_by_its_name_and_a_search_only_those_that_it_can_use(imported):
    parameters = inspect.signature(training.train).parameters.keys() - {"context", "as_json", "device"}
    assert parameters == {field.name for field in dataclasses.fields(TrainOptions)}
    options = TrainOptions(fold=0, augment=["dust", "mist"], weights="first", settings={"drops": [0.5]})
    assert options.as_typed == "--augment dust,mist --weights first --set drops=[0.5]"
    with pytest.raises(mdata.MdataError, match="takes no --epochs, --weights"):
        imported.tune(final=True, weights="first", epochs=2)


def test_a_grid_run_again_with_fewer_trials_keeps_its_best(imported):
    options = {"model": "yolov3-focal", "final": True, "steps": 1}
    first = imported.tune("grid", trials=1, **options)
    journal = JournalStorage(JournalFileBackend(str(first.report.with_name("optuna.log"))))
    point = {"focal_alpha": 1.0, "focal_gamma": 5.0}  # the grid's last
    spaces = {
        name: CategoricalDistribution(values) for name, values in focal_space(SimpleNamespace(size="small")).items()
    }
    late_best = optuna.trial.create_trial(params=point, distributions=spaces, value=0.99)
    optuna.load_study(study_name="mdata", storage=journal).add_trial(late_best)
    again = imported.tune("grid", trials=1, lang="en", **options)
    assert (again.study, again.trials, again.best, again.settings) == (first.study, 2, 0.99, point)
    assert json.loads(again.report.with_name("best.json").read_bytes())["settings"] == point
    assert "AP50 by alpha and gamma" in again.report.read_text(encoding="utf-8")
    rows = again.report.with_name("trials.csv").read_text(encoding="utf-8-sig").splitlines()
    assert rows[1] == f"usual,,,{round(again.usual, 4)}"


def test_wrong_settings_divergence_and_a_full_memory_get_a_message(imported):
    for settings, words in [
        ({"learning_rat": 1}, "no setting 'learning_rat'"),
        ({"batch_size": 0}, "batch_size"),
        ({"learning_rate": 1e6, "optimizer": "adamw", "warm_up_steps": 1}, "diverged"),
    ]:
        with pytest.raises(mdata.MdataError, match=words):
            imported.train(model="retinanet", final=True, steps=20, settings=settings)
    with pytest.raises(mdata.MdataError, match="memory is full"), enough_memory():
        torch.empty(1 << 50)


def test_a_model_that_diverges_leaves_the_others_scored(imported, monkeypatch):
    def config(options, dataset, split, model):
        wild = {"learning_rate": 1e6, "optimizer": "adamw", "warm_up_steps": 1} if model == "yolov3" else {}
        return usual_config(options, dataset, split, model).changed(wild)

    usual_config = TrainOptions.config
    monkeypatch.setattr(TrainOptions, "config", config)
    monkeypatch.setattr("mdata.experiments.training.choose_models", lambda *_: ["yolov3", "retinanet"])
    imported.kfold(2)
    ranking = imported.train(model="all", fold=0, steps=6)
    assert ranking.diverged == ["yolov3-1"] and [run.run for run in ranking.runs] == ["retinanet-1"]
