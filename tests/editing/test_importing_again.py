"""An image is its content, and a file that has gone missing says nothing."""

import shutil

import numpy as np
import pytest
from PIL import Image

import mdata
from making import (
    Listener,
    edit_json,
    labels_of,
    rejections,
    scene,
    texture,
    write_image,
    write_labelme,
    write_scenes,
    write_text,
    write_video,
)
from mdata.core.images import load_image


def by_name(project):
    return {sample.name: sample for sample in project.dataset().samples}


def copy_of(project, name):
    return next(s for s in project.dataset().samples if s.lineage and s.lineage.source_id == by_name(project)[name].id)


def relabel_in_store(project, fo, name, label):
    sample = fo.load_dataset(project.dataset_name, reload=True).match({"original_path": name}).first()
    sample.ground_truth.polylines[0].label = label
    sample.save()


def test_what_came_from_a_replaced_photo_is_made_anew(imported, photos):
    imported.augment({"mirror": 1}), imported.kfold(2)
    old = by_name(imported)["0.jpg"]
    pixels, shapes = scene(50)
    write_image(photos / "0.jpg", pixels, quality=92), write_labelme(photos / "0.json", shapes, image=False)
    result = imported.import_("labelme", photos)
    assert (result.images, result.updated, result.is_complete) == (12, 1, True)
    new, copy = by_name(imported)["0.jpg"], copy_of(imported, "0.jpg")
    assert np.abs(load_image(copy.path).astype(int) - pixels[:, ::-1]).mean() < 4
    assert copy.objects.boxes_xyxy[:, 0] == pytest.approx(160 - new.objects.boxes_xyxy[:, 2])
    assert (new.family, new.fold, new.number > 12, new.id != old.id) == (None, None, True, True)
    assert (imported.augment({"mirror": 1}).added, imported.import_("labelme", photos).unchanged) == (0, 6)


def test_a_photo_that_changed_without_an_import_is_not_used(imported, photos):
    write_image(photos / "0.jpg", scene(50)[0])
    with pytest.raises(mdata.MdataError, match=r"0\.jpg: the image has changed"):
        imported.augment(["dust"])


@pytest.mark.parametrize(("prefer", "first_label"), [("store", "edited"), ("file", scene(0)[1][0]["label"])])
def test_edits_are_not_put_on_another_picture_unasked(imported, photos, fo, prefer, first_label):
    relabel_in_store(imported, fo, "0.jpg", "edited")
    write_image(photos / "0.jpg", scene(50)[0])
    for _ in range(2):
        assert "the photo has changed" in rejections(imported.import_("labelme", photos))[0][2]
    assert imported.import_("labelme", photos, prefer=prefer).images == 6
    assert (imported.import_("labelme", photos).unchanged, labels_of(imported)["0.jpg"][0]) == (6, first_label)


def test_a_photo_that_is_renamed_or_moved_is_the_same_image(project, tmp_path, fo):
    folder = tmp_path / "set"
    write_scenes(folder / "train", 5), write_scenes(folder / "val", 1, first=5)
    project.import_("labelme", folder), project.augment(["dust"]), project.kfold(2)
    relabel_in_store(project, fo, "train/0.jpg", "edited")
    before = by_name(project)
    for old, new in (
        ("train/0", "train/first"),
        ("train/1", "val/1"),
        ("train/2", "x"),
        ("train/3", "train/2"),
        ("x", "train/3"),
    ):
        for suffix in (".jpg", ".json"):
            (folder / (old + suffix)).rename(folder / (new + suffix))
    result = project.import_("labelme", folder)
    assert (result.images, result.objects, result.added, result.updated, result.problems) == (12, 36, 0, 4, [])
    after = by_name(project)
    for old, new in (("train/0", "train/first"), ("train/1", "val/1"), ("train/2", "train/3"), ("train/3", "train/2")):
        was, now = before[f"{old}.jpg"], after[f"{new}.jpg"]
        assert (now.id, now.fold, now.labels_digest(), now.tags) == (
            was.id,
            was.fold,
            was.labels_digest(),
            (new.split("/")[0],),
        )
    assert (project.kfold(2).families, project.import_("labelme", folder).unchanged) == (6, 6)


def test_a_second_copy_of_a_folder_adds_nothing(imported, photos, tmp_path):
    again = shutil.copytree(photos, tmp_path / "again")
    edit_json(again / "0.json", lambda content: content["shapes"].pop())
    result = imported.import_("labelme", again)
    assert (result.images, result.objects, [file for file, *_ in rejections(result)]) == (6, 18, ["0.json"])
    assert imported.import_("labelme", again, prefer="file").objects == 17
    assert [imported.import_("labelme", folder).objects for folder in (photos, again)] == [17, 17]
    assert all(sample.path.parent == photos for sample in imported.dataset().samples)


def test_twins_in_one_delivery_stay_two_images(project, photos):
    for suffix in (".jpg", ".json"):
        shutil.copy(photos / f"0{suffix}", photos / f"twin{suffix}")
    assert [project.import_("labelme", photos).images for _ in range(2)] == [7, 7]


@pytest.fixture
def listed(tmp_path):
    folder = tmp_path / "yolo"
    for number in range(6):
        write_image(folder / f"images/{number}.jpg"), write_text(folder / f"labels/{number}.txt", "0 .5 .5 .2 .2")
    write_text(folder / "train.txt", "\n".join(f"./images/{number}.jpg" for number in range(5)))
    write_text(folder / "val.txt", "./images/5.jpg")
    write_text(folder / "data.yaml", "train: train.txt\nval: val.txt\nnames: [bolt]")
    return folder


def test_a_changed_list_changes_the_split_and_an_unchanged_one_leaves_an_edit(project, listed, fo):
    project.import_("yolo", listed)
    fo.load_dataset(project.dataset_name).skip(1).limit(1).set_values("tags", [["test", "checked"]])
    write_text(listed / "train.txt", "\n".join(f"./images/{number}.jpg" for number in range(1, 6)))
    write_text(listed / "val.txt", "./images/0.jpg")
    assert project.import_("yolo", listed).updated == 2
    project.import_("images", listed)
    assert [sample.split for sample in project.dataset().samples] == ["val", "test", *["train"] * 4]


@pytest.mark.parametrize("format", ["labelme", "yolo"])
@pytest.mark.parametrize("prefer", ["store", "file"])
def test_labels_outlast_their_files(project, photos, listed, format, prefer):
    folder, files = (
        (photos, photos.glob("[1-5].json")) if format == "labelme" else (listed, listed.glob("labels/[1-5].txt"))
    )
    objects = project.import_(format, folder).objects
    names = sorted(file.unlink() or file.name for file in list(files))
    for _ in range(2):
        result = project.import_(format, folder)
        assert (result.objects, result.empty, result.unlabelled) == (objects, 0, 0)
        assert sorted(file for file, *_ in rejections(result)) == names
    for choice in (prefer, None):
        result = project.import_(format, folder, prefer=choice)
        assert (result.is_complete, result.empty, result.unlabelled) == (True, 0, 5 if prefer == "file" else 0)


def test_a_new_video_under_an_old_name_is_a_new_clip(project, tmp_path):
    video = tmp_path / "card/GOPR0001.mp4"
    video.parent.mkdir()
    for first in (0, 100):
        write_video(video, [texture(first + number) for number in range(3)], per_second=1)
        assert [project.import_("video", video).added for _ in range(2)] == [3, 0]
    assert [sample.clip for sample in project.dataset().samples] == ["GOPR0001.mp4"] * 3 + ["GOPR0001.mp4 (2)"] * 3
    assert project.import_("video", video.rename(tmp_path / "shift 2.mp4")).images == 6


@pytest.mark.parametrize("how", ["a comment", "saved again"])
def test_weights_are_not_scored_on_photos_that_they_saw_in_another_file(imported, photos, how):
    imported.kfold(2), imported.train(model="yolov3", final=True, steps=1, name="all")
    for file in photos.glob("*.jpg"):
        if how == "a comment":
            file.write_bytes(file.read_bytes()[:2] + b"\xff\xfe\x00\x07shift" + file.read_bytes()[2:])
        else:
            Image.fromarray(load_image(file)).save(file, quality=80)
    assert imported.import_("labelme", photos).updated == (0 if how == "a comment" else 6)
    with pytest.raises(mdata.MdataError, match="has seen images"):
        imported.train(model="yolov3", fold=0, steps=1, weights="all")


@pytest.mark.parametrize("format", ["labelme", "yolo", "coco"])
def test_an_export_comes_back_under_the_classes_that_it_had(imported, tmp_path, format):
    imported.drop_classes(["marker"]), imported.rename_class("rock", "marker")
    imported.export(format, tmp_path / "out")
    imported.rename_class("marker", "ore")
    result = imported.import_(format, tmp_path / "out")
    assert (result.images, result.classes, result.problems) == (6, {"ore": 12}, [])


def test_one_missing_photo_is_named_and_stops_nothing(imported, photos, tmp_path):
    (photos / "0.jpg").unlink(), (photos / "0.json").unlink()
    assert "gone from this folder, and stay in the project: 1 (0.jpg)" in " ".join(
        imported.import_("labelme", photos).notes
    )
    project = mdata.Project(imported.root, listener := Listener())
    assert project.augment(["dust"]).added == project.kfold(2).families == 5
    assert project.export("coco", tmp_path / "out").images == 10
    assert project.annotate(out=tmp_path / "lent").lent == project.train(model="yolov3", steps=1).images == 5
    assert sum("0.jpg: the image is missing" in message for message in listener.heard) >= 5
