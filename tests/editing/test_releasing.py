import hashlib
import json
import shutil

import pytest

import mdata
from making import edit_json, run_mdata, shape, write_image, write_labelme, write_scenes, write_text


def files_of(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def released(project, tmp_path):
    photos = write_scenes(tmp_path / "photos", 10)
    edit_json(
        photos / "0.json", lambda content: content["shapes"].append(shape(points=[(150, 5), (190, 5), (150, 30)]))
    )
    project.import_("labelme", photos)
    project.augment(["dust"])
    project.exclude("9.jpg")
    project.split(val=0.2, test=0.2)
    project.release("v1.0")
    return project


@pytest.mark.parametrize("format_name", ["yolo", "coco", "labelme"])
def test_an_export_is_the_same_whatever_happens_to_the_project(released, tmp_path, format_name):
    first = files_of(released.export(format_name, tmp_path / "first", release="v1.0").folder)
    edit_json(tmp_path / "photos/1.json", lambda content: content["shapes"].pop())
    released.import_("labelme", write_scenes(tmp_path / "photos", 2, first=10))
    released.rename_class("rock", "stone")
    released.drop_classes(["marker"])
    released.clear_copies()
    released.include("9.jpg")
    released.split(anew=True, seed=1)
    released.relink(tmp_path / "photos", shutil.move(tmp_path / "photos", tmp_path / "moved"))
    shutil.rmtree(released.root / "mdata-work/snapshots")
    (released.root / "mdata-work/history.json").unlink()
    assert files_of(released.export(format_name, tmp_path / "second", release="V1.0").folder) == first
    sums = dict(line.split("  ")[::-1] for line in first["SHA256SUMS"].decode().splitlines())
    assert sums == {
        name: hashlib.sha256(data).hexdigest()
        for name, data in first.items()
        if name not in ("SHA256SUMS", ".mdata-export.json")
    }
    assert "card.html" in sums


def test_an_image_that_is_gone_or_changed_is_named_and_nothing_is_written(released, tmp_path):
    (tmp_path / "photos/1.jpg").unlink()
    write_image(tmp_path / "photos/2.jpg", size=(160, 120))
    with pytest.raises(mdata.MdataError, match=r"1\.jpg.* is gone\n.*2\.jpg.* has changed"):
        released.export("yolo", tmp_path / "out", release="v1.0")
    assert not (tmp_path / "out").exists()
    with pytest.raises(mdata.MdataError, match=r"missing, damaged or changed(.|\n)*1\.jpg"):
        released.release("v2")


def test_neither_a_release_nor_its_export_is_ever_replaced(released, tmp_path):
    out = released.export("yolo", tmp_path / "out", release="v1.0").folder
    before = files_of(out)
    for name, cause in (
        ("V1.0", "already a release"),
        ("3", "only a number"),
        ("../up", "cannot be one"),
        ("nul", "cannot"),
    ):
        with pytest.raises(mdata.MdataError, match=cause):
            released.release(name)
    for options in ({}, {"release": "v1.0", "tags": ["test"]}, {"release": "v1.0", "boxes": True}):
        with pytest.raises(mdata.MdataError, match=r"holds the release v1\.0"):
            released.export("yolo", out, **options)
    released.export("yolo", out, release="v1.0")
    assert files_of(out) == before


def test_the_card_tells_how_the_release_was_made(released, tmp_path):
    write_labelme(tmp_path / "drawn/a.json", [shape()], flags={"model-labelled": True})
    released.import_("labelme", tmp_path / "drawn")
    released.rename_class("rock", "<b>石</b>")
    english = released.release("en", lang="en").card.read_text(encoding="utf-8")
    for fact in ("Images: 15, of which 5 are augmented", "20% val and 20% test", "shapes clipped to the image", "dust"):
        assert fact in english
    assert "1 of the 29 objects on originals (3.4%) are model-labelled" in english
    assert "&lt;b&gt;石" in english and str(tmp_path) not in english
    assert "测试集" in released.release("zh", lang="zh").card.read_text(encoding="utf-8")


def test_a_diff_names_each_change(released, tmp_path):
    assert released.diff("v1.0").changed == []
    edit_json(tmp_path / "photos/1.json", lambda content: content["shapes"].pop(0))
    edit_json(tmp_path / "photos/2.json", lambda content: content["shapes"][1].update(label="rod"))
    write_labelme(tmp_path / "photos/3.json", [shape()])
    released.import_("labelme", write_scenes(tmp_path / "photos", 1, first=10))
    released.include("9.jpg")
    released.rename_class("rock", "stone")
    released.reorder_classes(["rod"])
    released.release("v2")
    result = released.diff("v1.0", "v2")
    changes = {change.image: change.changes for change in result.changed}
    assert changes.pop("3.jpg")[0] == "another picture"
    assert changes == {
        "1.jpg": ["labels: 1 removed"],
        "2.jpg": ["labels: 1 relabelled"],
        "9.jpg": ["included"],
        "10.jpg": ["added"],
    }
    assert result.classes[:2] == ["rock renamed to stone", "rod added"]
    assert json.loads(run_mdata(released.root, "diff", "v2", "0", "--json").stdout)["images"] == {"removed": 11}


def test_a_run_names_its_release_and_is_scored_on_val(released):
    result = released.train(model="yolov3", steps=1)
    assert (result.release, result.images) == ("v1.0", 2)
    released.exclude("1.jpg")
    assert released.train(model="yolov3", steps=1, holdout="test", weights=result.run).release is None
    assert released.stats().run_releases == {result.run: "v1.0"}


def test_the_order_of_classes_is_that_of_yolo_ids(project, tmp_path, fo):
    write_image(tmp_path / "set/images/a.jpg")
    write_text(tmp_path / "set/labels/a.txt", "2 .5 .5 .2 .2\n0 .2 .2 .1 .1")
    project.import_("yolo", tmp_path / "set")
    for order, ids in (([], "20"), (["2", "1"], "02")):
        if order:
            project.reorder_classes(order)
        rows = (project.export("yolo", tmp_path / "out").folder / "labels/train/a.txt").read_text(encoding="utf-8")
        assert "".join(row[0] for row in rows.splitlines()) == ids
    assert fo.load_dataset(project.dataset_name, reload=True).classes["ground_truth"] == ["2", "1", "0"]
    assert project.import_("yolo", tmp_path / "set").unchanged == 1 and list(project.stats().classes) == ["2", "1", "0"]


def test_an_export_that_cannot_be_finished_leaves_the_earlier_one(imported, photos, tmp_path):
    before = files_of(imported.export("yolo", tmp_path / "out").folder)
    write_image(photos / "3.jpg", size=(160, 120))
    with pytest.raises(mdata.MdataError, match=r"3\.jpg"):
        imported.export("yolo", tmp_path / "out")
    assert files_of(tmp_path / "out") == before


def test_an_image_with_no_split_is_counted_in_train_and_the_card_tells_of_moves(imported, tmp_path):
    imported.tag("val", "0.jpg")
    imported.tag("Exclude", "1.jpg")
    result = imported.release("v1", lang="en")
    assert {name: part.images for name, part in result.splits.items()} == {"train": 4, "val": 1}
    assert "not the imported split" in result.card.read_text(encoding="utf-8")
    copied = mdata.Project(shutil.copytree(imported.root, tmp_path / "copied"))
    first, second = (
        files_of(project.export("coco", tmp_path / name, release="v1").folder)
        for name, project in (("a", imported), ("b", copied))
    )
    assert first == second
