"""Edits in the App or through FiftyOne are found, told of, and never written over."""

import shutil
import socket
from datetime import UTC, datetime

import numpy as np
import pytest

import mdata
from making import Listener, labels_of, run_mdata, shape, write_image, write_labelme, write_scenes
from mdata.core.geometry import areas_px2
from mdata.history import index
from mdata.store.documents import SampleReader


def load(project, fo):
    return fo.load_dataset(project.dataset_name, reload=True)


def documents(project, database):
    return database[database.datasets.find_one({"name": project.dataset_name})["sample_collection_name"]]


def heard(project, command="stats"):
    getattr(mdata.Project(project.root, listener := Listener()), command)()
    return "\n".join(listener.heard)


def triangle(fo, label="rock"):
    return fo.Polyline(label=label, points=[[(0, 0), (0.1, 0), (0, 0.1)]], closed=True, filled=True)


def test_the_next_command_says_what_was_edited_and_how_to_undo_it(imported, fo):
    sample = load(imported, fo).first()
    del sample.ground_truth.polylines[:2]
    sample.save()
    imported.record()  # as `mdata app` does
    first, second = (run_mdata(imported.root, "stats").stderr for _ in range(2))
    assert "2 labels removed on 1 image. To undo: mdata restore 1" in first and not second
    assert "2 labels removed on 1 image" in run_mdata(imported.root, "history").stdout
    assert imported.restore(1).objects == 18


EDITS = {
    "set_values": lambda dataset: dataset.limit(1).set_values("ground_truth.polylines.label", [["a", "b", "c"]]),
    "map_labels": lambda dataset: dataset.map_labels("ground_truth", {"rock": "ore"}).save(),
    "delete_labels": lambda dataset: dataset.delete_labels(ids=dataset.values("ground_truth.polylines.id")[0][:1]),
    "keep": lambda dataset: dataset.limit_labels("ground_truth", 1).save(),
    "tag_labels": lambda dataset: dataset.limit(1).tag_labels("odd", label_fields="ground_truth"),
    "tag_samples": lambda dataset: dataset.limit(1).tag_samples("odd"),
    "clear_field": lambda dataset: dataset.limit(2).clear_sample_field("ground_truth"),
    "clone_field": lambda dataset: dataset.clone_sample_field("ground_truth", "backup"),
    "rename_field": lambda dataset: dataset.rename_sample_field("backup", "older"),
    "delete_field": lambda dataset: dataset.delete_sample_field("older"),
    "delete_samples": lambda dataset: dataset.delete_samples(dataset.last()),
    "clear": lambda dataset: dataset.clear(),
}


def test_every_kind_of_edit_is_found_by_its_stamp(imported, fo, monkeypatch):
    monkeypatch.setattr(index, "RECENT_MS", -1)
    for name, edit in EDITS.items():
        states = len(imported.history())
        edit(load(imported, fo))
        assert len(imported.history()) == states + 1, name
        imported._repository.record(thorough=True)
        assert len(imported.history()) == states + 1, name


def test_only_what_has_changed_is_read(imported, fo, monkeypatch):
    read, real = [], SampleReader.read
    monkeypatch.setattr(SampleReader, "read", lambda self, batch: (read.extend(batch), real(self, batch)))
    monkeypatch.setattr(index, "RECENT_MS", -1)
    imported.stats(), imported.rename_class("rock", "ore"), imported.kfold(2), imported.restore(), imported.history()
    assert not read
    load(imported, fo).limit(1).tag_samples("odd")
    imported.stats(), imported.stats()
    assert len(read) == 1


def test_a_second_write_under_a_recent_stamp_is_found_and_doctor_finds_one_under_any(imported, database):
    samples = documents(imported, database)
    samples.update_one({"image_id": 1}, {"$set": {"tags": ["first"], "last_modified_at": datetime.now(UTC)}})
    imported.stats()
    samples.update_many({"image_id": {"$in": [1, 2]}}, {"$set": {"tags": ["second"]}})
    assert imported.dataset().samples[0].tags == ("second",)
    run_mdata(imported.root, "doctor")
    assert imported.dataset().samples[1].tags == ("second",)


def while_storing(project, edit):
    """The project, with `edit` made once its next command has read the samples, just before it writes them."""

    class Editor(mdata.Reporter):
        def track(self, items, description, total=None):
            if description == "Storing" and waiting:
                waiting.pop()()
            return iter(items)

    waiting = [edit]
    return mdata.Project(project.root, Editor())


@pytest.mark.parametrize(
    ("command", "classes"),
    [
        (lambda project: project.rename_class("rock", "ore"), {"marker": 6, "ore": 13, "rod": 1}),
        (lambda project: project.merge_classes(["rock"], "marker"), {"marker": 19, "rod": 1}),
        (lambda project: project.drop_classes(["marker"]), {"rock": 13, "rod": 1}),
        (lambda project: project.kfold(2), {"marker": 6, "rock": 13, "rod": 1}),
    ],
    ids=["rename", "merge", "drop", "kfold"],
)
def test_an_edit_made_while_a_command_writes_survives_and_is_changed_like_the_rest(imported, fo, command, classes):
    sample = load(imported, fo).first()
    sample.ground_truth.polylines += [triangle(fo), triangle(fo, "rod")]
    command(while_storing(imported, sample.save))
    assert imported.stats().classes == classes == load(imported, fo).count_values("ground_truth.polylines.label")
    assert imported.history()[-1].changes == "2 labels added on 1 image"


def test_a_command_that_would_write_over_an_edit_changes_nothing(imported, photos, fo):
    for number in (0, 1):
        write_labelme(photos / f"{number}.json", [shape("rod")], image=False)
    write_scenes(photos, 1, first=6)
    sample = load(imported, fo).first()
    sample.ground_truth.polylines.append(triangle(fo))
    with pytest.raises(mdata.MdataError, match=r"0\.jpg was edited .* changed nothing"):
        while_storing(imported, sample.save).import_("labelme", photos)
    assert imported.stats().classes == {"marker": 6, "rock": 13}
    assert imported.import_("labelme", photos).classes["rod"] == 1


def test_labels_added_through_fiftyone_follow_a_renamed_dataset_and_a_copied_folder(imported, tmp_path, fo):
    dataset = load(imported, fo)
    sample = dataset.first()
    sample.ground_truth.polylines.append(triangle(fo))
    sample.save()
    dataset.name = f"renamed {dataset.name}"
    copy = mdata.Project(shutil.copytree(imported.root, tmp_path / "copy"))
    assert "1 label added on 1 image" in heard(copy)
    assert "is now called renamed" in heard(imported) and imported.dataset_name == dataset.name != copy.dataset_name
    assert (copy.drop_classes(["marker"]).objects, imported.stats().objects) == (13, 19)


def test_a_copy_of_a_project_that_has_gone_on_says_so(imported, tmp_path):
    copy = mdata.Project(shutil.copytree(imported.root, tmp_path / "copy"))
    imported.drop_classes(["marker"])
    assert "later edits and changes are not here" in heard(copy) and copy.stats().objects == 18


def test_two_computers_with_the_same_path_have_a_dataset_each(imported, fo, monkeypatch):
    first = imported.dataset_name
    monkeypatch.setattr(socket, "gethostname", lambda: "the other one")
    assert (imported.drop_classes(["rock"]).objects, fo.load_dataset(first).count("ground_truth.polylines")) == (6, 18)


def test_a_database_that_a_later_fiftyone_has_migrated_is_refused(imported, database):
    database.datasets.update_one({"name": imported.dataset_name}, {"$set": {"version": "99.0.0"}})
    try:
        with pytest.raises(mdata.MdataError, match=r"migrated by FiftyOne 99\.0\.0"):
            imported.drop_classes(["rock"])
    finally:
        database.datasets.delete_many({"version": "99.0.0"})


def test_a_painted_mask_becomes_an_outline(project, tmp_path, fo):
    for name in "ab":
        write_labelme(tmp_path / f"boxes/{name}.json", [shape(points=[(10, 20), (50, 60)], kind="rectangle")])
    project.import_("labelme", tmp_path / "boxes")
    sample = load(project, fo).first()
    sample.ground_truth.detections[0].mask = np.array([[1, 0], [1, 1]], bool)
    sample.save()
    painted, plain = (sample.objects for sample in project.dataset().samples)
    assert (areas_px2(painted).tolist(), painted.attributes, plain.outlines) == ([1200], ({},), ((),))
    assert load(project, fo).values("ground_truth.polylines.shape") == [[None], ["box"]]
    assert areas_px2(project._repository.record(thorough=True).samples[0].objects).tolist() == [1200]


def test_an_edit_to_a_copy_is_not_undone_in_silence(imported, fo):
    imported.augment(["mirror"])
    dataset = load(imported, fo)
    copy = dataset.exists("augmented_from").first()
    copy.ground_truth.polylines.pop()
    copy.save()
    assert "lasts only until the labels of its original change, so make it on 0.jpg" in heard(imported)
    assert (imported.rename_class("rock", "ore").objects, imported.kfold(2).k, imported.stats().objects) == (35, 2, 35)
    source = load(imported, fo).first()
    source.reload()
    source.ground_truth.polylines.append(triangle(fo))
    source.save()
    assert "undoes the edits made on that copy" in heard(imported) and imported.stats().objects == 38


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("ground_truth.polylines.0.points.0.0.0", float("nan")),
        ("ground_truth.polylines.0.points.0.0.1", 1e30),
        ("ground_truth.polylines.0.bounding_box", [0, 0, float("nan"), 1]),
        ("ground_truth.polylines.0.confidence", "high"),
        ("ground_truth", "rocks"),
        ("augmentation", "none"),
        ("augmented_from", "the other camera"),
        ("fold", 2**50),
    ],
)
def test_a_damaged_sample_is_named_and_left_out_until_it_is_mended(imported, photos, database, field, value):
    imported.augment(["mirror"])
    before, samples = labels_of(imported), documents(imported, database)
    sound = samples.find_one({"image_id": 1})
    for mend in (lambda: imported.restore(2), lambda: samples.replace_one({"image_id": 1}, sound)):
        samples.update_one({"image_id": 1}, {"$set": {field: value, "last_modified_at": datetime(2020, 1, 1)}})
        assert "0.jpg (sample" in heard(imported) and "0.jpg (sample" in heard(imported, "history")
        assert (imported.stats().images, len(imported.stats().unreadable)) == (10, 1)
        assert imported.import_("labelme", photos).is_complete and samples.count_documents({}) == 12
        mend()
        assert (labels_of(imported), imported.stats().unreadable) == (before, [])


def test_an_added_sample_whose_file_is_missing_stops_nothing(imported, photos, tmp_path, fo):
    load(imported, fo).add_sample(fo.Sample(str(tmp_path / "late.jpg")))
    assert "late.jpg" in heard(imported)
    assert imported.relink(photos, photos.rename(tmp_path / "moved")).relinked == imported.restore().images == 6
    write_image(tmp_path / "late.jpg")
    assert imported.stats().images == 7


def test_the_present_outlasts_the_history(imported, photos, tmp_path, fo):
    imported.drop_classes([next(iter(imported.stats().classes))]), imported.augment(["dust"]), imported.kfold(2)
    dataset = load(imported, fo)
    dataset.delete_samples(dataset.first())
    before = imported.dataset()
    folds = [(sample.id, sample.number, sample.fold, sample.content) for sample in before.samples]
    shutil.rmtree(imported.root / "mdata-work/snapshots"), (imported.root / "mdata-work/history.json").unlink()
    after = imported.dataset()
    assert (after.classes, after.folding, after.last_image_number) == (before.classes, before.folding, 12)
    assert [(sample.id, sample.number, sample.fold, sample.content) for sample in after.samples] == folds
    assert (imported.import_("labelme", photos).unchanged, len(imported.history())) == (6, 1)


def test_an_edit_costs_the_history_about_its_own_size(project, tmp_path, fo):
    rng = np.random.default_rng(0)
    for number in range(40):
        write_labelme(tmp_path / f"set/{number}.json", [shape(points=rng.uniform(0, 80, (40, 2))) for _ in range(20)])
    project.import_("labelme", tmp_path / "set")

    def size():
        return sum(file.stat().st_size for file in (project.root / "mdata-work/snapshots").iterdir())

    whole = size()
    for sample in load(project, fo).limit(10):
        sample.ground_truth.polylines[0].label = "rod"
        sample.save()
        project.record()
    assert size() - whole < whole / 10
    assert [project.restore(state).classes.get("rod", 0) for state in (1, 6, 11)] == [0, 5, 10]


def test_saving_a_view_of_all_images_confirms_no_image_empty(imported, tmp_path, fo):
    imported.import_("images", write_image(tmp_path / "new/bare.jpg"))
    dataset = fo.load_dataset(imported.dataset_name, reload=True)
    dataset.map_labels("ground_truth", {"rock": "stone"}).save("ground_truth")
    stats = imported.stats()
    assert (stats.unlabelled, stats.empty, stats.classes["stone"]) == (1, 0, 12)
