import shutil

import cv2
import numpy as np
import pytest

import mdata
from making import Listener, scene, shape, texture, write_image, write_labelme, write_mirrored, write_scenes, write_text
from mdata.curate.splits import final_split, fold_splits, holdout_split, settle_leaks
from mdata.runs import Run


def sides_of(project):
    return {sample.file_name: sample.split for sample in project.dataset().samples if sample.is_original}


def exported(project, out, **options):
    project.export("yolo", out, **options)
    return {side.name: sorted(file.stem for file in side.iterdir()) for side in (out / "images").iterdir()}


@pytest.fixture
def twenty(project, tmp_path):
    project.import_("labelme", write_scenes(tmp_path / "photos", 20))
    return project


@pytest.fixture
def delivery(project, tmp_path):
    """Scenes 0 to 7 train, 8 and 9 are val, 10 and 11 test. Mirrors of 8 and 10 are in train, and of 11 in val."""
    for side, count, first in (("train", 8, 0), ("val", 2, 8), ("test", 2, 10)):
        write_scenes(tmp_path / "set" / side, count, first)
    write_mirrored(tmp_path / "set/train", [8, 10])
    write_mirrored(tmp_path / "set/val", [11])
    project.import_("labelme", tmp_path / "set")
    return project


def test_a_split_has_its_shares_and_copies_only_train(twenty, tmp_path):
    twenty.augment(["dust"])
    result = twenty.split(val=0.2, test=0.1)
    assert {name: (part.originals, part.images) for name, part in result.splits.items()} == {
        "train": (14, 28),
        "val": (4, 4),
        "test": (2, 2),
    }
    assert {side: len(stems) for side, stems in exported(twenty, tmp_path / "out").items()} == {
        "train": 28,
        "val": 4,
        "test": 2,
    }
    assert {name: part.images for name, part in twenty.stats().splits.items()} == {"train": 28, "val": 4, "test": 2}
    twenty.export("coco", tmp_path / "coco")
    assert sorted(file.parent.name for file in (tmp_path / "coco").glob("*/annotations.json")) == [
        "test",
        "train",
        "val",
    ]


def test_no_edit_moves_a_locked_image_and_a_second_split_only_adds(twenty, tmp_path, fo):
    twenty.split()
    before = sides_of(twenty)
    tested = next(name for name, side in before.items() if side == "test")
    with pytest.raises(mdata.MdataError, match="locked test set"):
        twenty.tag("train", tested)
    with pytest.raises(mdata.MdataError, match="--anew"):
        twenty.split(test=0.3)
    dataset = fo.load_dataset(twenty.dataset_name, reload=True)
    dataset.match_tags("test").untag_samples("test")
    listening = mdata.Project(twenty.root, Listener())
    assert sides_of(listening) == before and "locked test set" in listening.reporter.heard[0]
    twenty.import_("labelme", write_scenes(tmp_path / "more", 14, first=20))
    twenty.import_("labelme", write_scenes(tmp_path / "late/test", 1, first=40))
    result = twenty.split()
    assert before.items() <= sides_of(twenty).items()
    assert [part.originals for part in result.splits.values()] == [26, 5, 3]
    assert twenty.split(keep=True).splits["test"].originals == 4
    assert twenty.split(anew=True, test=0.4).splits["test"].originals == 14


def test_an_imported_split_that_leaks_is_not_written_until_it_is_cured(delivery, tmp_path):
    for write in (lambda: delivery.export("yolo", tmp_path / "out"), lambda: delivery.release("v1")):
        with pytest.raises(mdata.MdataError, match=r"leaks: 3 images(.|\n)*split --keep"):
            write()
    assert not (tmp_path / "out").exists() and delivery.releases() == []
    assert exported(delivery, tmp_path / "test only", tags=["test"]) == {"test": ["10", "11"]}
    assert "LEAKS ALLOWED" in delivery.export("yolo", tmp_path / "as it is", allow_leaks=True).notes[-1]
    assert delivery.split(keep=True).left_out == 3
    assert exported(delivery, tmp_path / "out") == {"train": list("01234567"), "val": ["8", "9"], "test": ["10", "11"]}
    assert delivery.kfold(2).families == 10
    fold = exported(delivery, tmp_path / "fold", fold=0)
    assert {"10", "11", "10-again", "11-again"}.isdisjoint([*fold["train"], *fold["val"]])
    assert {delivery.dataset().by_id[id_].split for id_ in final_split(delivery.dataset()).train_ids} == {
        "train",
        "val",
    }


def test_settling_leaks_moves_whole_families_and_keeps_the_shares(delivery):
    delivery.kfold(2)
    sides = {sample.path.stem: sample.split for sample in settle_leaks(delivery.dataset()).labelled_originals}
    assert all(sides[scene] == sides[f"{scene}-again"] for scene in ("8", "10", "11"))
    assert [list(sides.values()).count(side) for side in ("train", "val", "test")] == [10, 3, 2]


def test_one_folder_listed_as_train_and_val(project, tmp_path):
    for number in range(8):
        write_image(tmp_path / f"set/images/{number}.jpg")
        write_text(tmp_path / f"set/labels/{number}.txt", "0 .5 .5 .2 .2")
    project.import_("yolo", write_text(tmp_path / "set/data.yaml", "train: images\nval: images\nnames: [bolt]"))
    with pytest.raises(mdata.MdataError, match="listed in two"):
        project.export("yolo", tmp_path / "out")
    with pytest.raises(mdata.MdataError, match="nothing to train on"):
        project.split(keep=True)
    assert sorted(sample.splits for sample in settle_leaks(project.dataset()).samples) == [("train",)] * 7 + [("val",)]


def test_a_new_image_between_a_test_image_and_a_training_image_voids_no_score(project, tmp_path):
    wide = texture(0, 460, 160)
    for name, left in (("a/test/left", 0), ("a/train/right", 240), ("b/middle", 120)):
        write_image(tmp_path / f"{name}.jpg", wide[:, left : left + 220].copy(), quality=95)
        write_labelme(tmp_path / f"{name}.json", [shape()], image=False)
    write_scenes(tmp_path / "a/train", 2)
    project.import_("labelme", tmp_path / "a")
    project.split(keep=True)
    dataset = project.dataset()
    last_week = holdout_split(dataset, "test", allow_leaks=False)
    Run.begin("earlier", "mask-rcnn", "", dataset, 0, "", [last_week]).finish(project.root)
    project.import_("labelme", tmp_path / "b")
    project.kfold(3)
    assert exported(project, tmp_path / "out") == {"train": ["0", "1", "right"], "test": ["left"]}
    assert holdout_split(project.dataset(), "test", allow_leaks=False).train_ids == last_week.train_ids
    assert {id_ for split in fold_splits(project.dataset()) for id_ in split.test_ids} == set(last_week.train_ids)
    assert project.stats().runs == {"earlier": "finished"}


def test_a_new_image_of_a_held_out_group_is_held_out(project, tmp_path):
    for camera in range(4):
        write_scenes(tmp_path / f"set/cam{camera}", 2, first=2 * camera)
    project.import_("labelme", tmp_path / "set")
    project.split(val=0.25, test=0.25, group_by="folder")
    for camera in range(4):
        write_scenes(tmp_path / f"set/cam{camera}", 1, first=10 + camera)
    project.import_("labelme", tmp_path / "set")
    assert {side: len(stems) for side, stems in exported(project, tmp_path / "out").items()} == {
        "train": 6,
        "val": 2,
        "test": 2,
    }
    assert [part.originals for part in project.split().splits.values()] == [6, 3, 2]


def test_a_test_image_that_is_away_still_keeps_its_family_from_training(delivery, tmp_path):
    delivery.split(keep=True)
    delivery.exclude("10.jpg")
    shutil.move(tmp_path / "set/test/11.jpg", tmp_path)
    assert exported(delivery, tmp_path / "out") == {"train": list("01234567"), "val": ["8", "9"]}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"val": 15}, "--val must be"),
        ({"val": 0.5, "test": 0.5}, "add up"),
        ({"keep": True}, "no split to keep"),
        ({"keep": True, "test": 0.2}, "no other option"),
        ({"group_by": "folder"}, "form only 1 groups"),
    ],
)
def test_what_cannot_be_split_is_refused(imported, options, cause):
    with pytest.raises(mdata.MdataError, match=cause):
        imported.split(**options)


@pytest.mark.parametrize("with_cache", [True, False])
def test_a_new_image_is_compared_with_a_test_image_that_was_away(delivery, tmp_path, with_cache):
    delivery.exclude(["10-again.jpg"])
    delivery.split(keep=True)
    away = shutil.move(tmp_path / "set/test/10.jpg", tmp_path)
    if not with_cache:
        shutil.rmtree(delivery.root / "mdata-work/cache")
    write_image(tmp_path / "new/10-saved.jpg", scene(10)[0], quality=80)
    delivery.import_("labelme", write_labelme(tmp_path / "new/10-saved.json", scene(10)[1], image=False))
    assert "10-saved" not in exported(delivery, tmp_path / "out")["train"]  # its mirror is still there
    away_too = (
        shutil.move(tmp_path / "set/test/11.jpg", tmp_path),
        shutil.move(tmp_path / "set/val/11-again.jpg", tmp_path),
    )
    if not with_cache:
        shutil.rmtree(delivery.root / "mdata-work/cache")
    write_image(tmp_path / "new/11-saved.jpg", scene(11)[0], quality=80)
    delivery.import_("labelme", write_labelme(tmp_path / "new/11-saved.json", scene(11)[1], image=False))
    assert ("11-saved" not in exported(delivery, tmp_path / "out")["train"]) == with_cache
    for file in (away, away_too[0]):
        shutil.move(file, tmp_path / "set/test")
    assert exported(delivery, tmp_path / "out") == {"train": list("01234567"), "val": ["8", "9"], "test": ["10", "11"]}


def test_kin_of_a_test_image_that_was_replaced_or_deleted_never_train(project, tmp_path, fo):
    write_scenes(tmp_path / "set/train", 3)
    write_scenes(tmp_path / "set/test", 4, first=10)
    write_mirrored(tmp_path / "set/train", [10])
    project.import_("labelme", tmp_path / "set")
    project.split(keep=True)
    dataset = fo.load_dataset(project.dataset_name, reload=True)
    dataset.delete_samples(dataset.match(fo.ViewField("original_path") == "test/10.jpg"))
    write_labelme(tmp_path / "set/test/11.json", [shape()])  # another picture
    write_image(tmp_path / "set/test/12.jpg", scene(12)[0], quality=70)  # the same one, saved again
    project.import_("labelme", tmp_path / "set")
    project.import_("labelme", write_mirrored(tmp_path / "new", [11]))
    assert exported(project, tmp_path / "out") == {"train": ["0", "1", "2"], "test": ["12", "13"]}
    assert project.split(keep=True).splits["test"].originals == 3
    assert exported(project, tmp_path / "out")["train"] == ["0", "1", "2"]


def test_a_better_copy_does_not_take_a_val_image_into_train(delivery, tmp_path):
    delivery.split(keep=True)
    pixels, shapes = scene(9)
    write_image(tmp_path / "new/big.jpg", cv2.resize(pixels, None, fx=2, fy=2), quality=95)
    write_labelme(
        tmp_path / "new/big.json",
        [shape(drawn["label"], np.multiply(drawn["points"], 2)) for drawn in shapes],
        image=False,
    )
    delivery.import_("labelme", tmp_path / "new")
    delivery.audit(fix=["re-encoded copies"])
    assert exported(delivery, tmp_path / "out")["val"] == ["8", "9"]
