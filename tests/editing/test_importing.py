import json
import shutil

import pytest
from pycocotools.coco import COCO

import mdata
from making import edit_json, labels_of, rejections, shape, write_image, write_labelme, write_text


def relabel_in_file(photos, label):
    edit_json(photos / "0.json", lambda content: content["shapes"][0].update(label=label))


def relabel_in_store(project, fo, label):
    sample = fo.load_dataset(project.dataset_name, reload=True).first()
    sample.ground_truth.polylines[0].label = label
    sample.save()


def test_importing_again_or_a_part_adds_nothing(imported, photos):
    states = len(imported.history())
    assert (imported.import_("labelme", photos).unchanged, len(imported.history())) == (6, states)
    assert imported.import_("labelme", photos / "0.json").images == 6
    assert imported.import_("images", photos).objects == 18


@pytest.mark.parametrize(
    ("in_file", "in_store", "prefer", "result", "complete"),
    [
        ("file", None, None, "file", True),
        (None, "store", None, "store", True),
        ("file", "store", None, "store", False),
        ("file", "store", "file", "file", True),
        ("file", "store", "store", "store", True),
        ("same", "same", None, "same", True),
    ],
)
def test_three_way_merge(imported, photos, fo, in_file, in_store, prefer, result, complete):
    if in_file:
        relabel_in_file(photos, in_file)
    if in_store:
        relabel_in_store(imported, fo, in_store)
    for choice in (prefer, None):  # a choice that was made holds
        outcome = imported.import_("labelme", photos, prefer=choice)
        assert (labels_of(imported)["0.jpg"][0], outcome.is_complete) == (result, complete)
    assert complete or "--prefer file" in rejections(outcome)[0][2]


def test_a_deleted_image_stays_deleted(imported, photos, fo):
    dataset = fo.load_dataset(imported.dataset_name)
    dataset.delete_samples(dataset.first())
    assert imported.import_("labelme", photos).images == 5
    relabel_in_file(photos, "new")
    assert not imported.import_("labelme", photos).is_complete
    assert imported.import_("labelme", photos, prefer="file").images == 6


def test_labels_from_a_second_file_do_not_silently_replace_the_first(imported, photos):
    write_text(photos / "0.txt", "0 0.5 0.5 0.2 0.2")
    assert not imported.import_("yolo", photos).is_complete
    assert imported.stats().objects == 18


def test_bad_files_are_named_and_a_second_import_completes_the_set(project, photos, tmp_path):
    good = {file: file.read_bytes() for file in (photos / "1.json", photos / "2.jpg")}
    for file, data in good.items():
        file.write_bytes(data[: len(data) // 2])
    (
        write_image(tmp_path / "yolo/a.jpg"),
        write_text(tmp_path / "yolo/classes.txt", "rock"),
        write_text(tmp_path / "yolo/a.txt", "4 .5 .5 .2 .2"),
    )
    first, second = project.import_("labelme", photos), project.import_("yolo", tmp_path / "yolo")
    assert ([file for file, *_ in rejections(first) + rejections(second)], second.images) == (
        ["1.json", "2.jpg", "a.txt"],
        4,
    )
    for file, data in good.items():
        file.write_bytes(data)
    write_text(tmp_path / "yolo/a.txt", "0 .5 .5 .2 .2")
    first, second = project.import_("labelme", photos), project.import_("yolo", tmp_path / "yolo")
    assert (first.added, second.images, second.classes["rock"], first.problems + second.problems) == (2, 7, 13, [])


def test_a_second_encoding_takes_only_the_missing_files(project, tmp_path):
    write_labelme(tmp_path / "set/new.json", [shape("锚杆")])
    write_labelme(tmp_path / "set/old.json", [shape("角铁")], encoding="gbk")
    assert not project.import_("labelme", tmp_path / "set").is_complete
    for encoding in ("gb18030", "utf-8"):
        result = project.import_("labelme", tmp_path / "set", encoding=encoding)
        assert (result.classes, result.problems) == ({"锚杆": 1, "角铁": 1}, [])


def test_an_image_that_is_labelled_later_keeps_its_place(project, tmp_path):
    write_image(tmp_path / "set/a.jpg")
    assert project.import_("images", tmp_path / "set").unlabelled == 1
    write_labelme(tmp_path / "set/a.json", [shape("rock1"), shape("rock2", [(1, 1), (9, 1), (1, 9)])], image=False)
    assert project.import_("labelme", tmp_path / "set").updated == 1
    assert project.import_("labelme", tmp_path / "set", strip_numbers=True).classes == {"rock": 2}


def test_classes_match_by_name_and_changes_are_remembered(project, tmp_path):
    for folder, names in (("a", "bolt\nnut\nrag"), ("b", "rag\nscrew\nbolt"), ("c", "nut\nscrew\nrag")):
        write_image(tmp_path / folder / "x.jpg"), write_text(tmp_path / folder / "classes.txt", names)
        write_text(tmp_path / folder / "x.txt", "0 .5 .5 .1 .1\n1 .5 .5 .2 .2\n2 .5 .5 .3 .3")
    project.import_("yolo", tmp_path / "a")
    assert project.import_("yolo", tmp_path / "b").classes == {"bolt": 2, "nut": 1, "rag": 2, "screw": 1}
    project.merge_classes(["screw"], "bolt"), project.rename_class("bolt", "螺栓"), project.drop_classes(["rag"])
    assert list(project.import_("yolo", tmp_path / "c").classes.items()) == [("螺栓", 4), ("nut", 2)]
    write_text(tmp_path / "a/x.txt", "0 .5 .5 .1 .1")
    again = project.import_("yolo", tmp_path / "a")
    assert (again.is_complete, again.classes) == (True, {"螺栓": 4, "nut": 1})
    for wrong, cause in ((("nut", "螺栓"), "classes merge"), (("bolt", "x"), "no class 'bolt'")):
        with pytest.raises(mdata.MdataError, match=cause):
            project.rename_class(*wrong)


def test_a_coco_export_keeps_its_ids_and_leaves_out_the_unlabelled(imported, photos, tmp_path):
    def exported():
        result = imported.export("coco", tmp_path / "out")
        return result, json.loads((tmp_path / "out/annotations.json").read_bytes())

    before = exported()[1]
    write_image(photos / "0-unlabelled.jpg")
    (
        imported.import_("labelme", photos),
        imported.augment(["mirror"]),
        imported.kfold(2),
        imported.drop_classes([before["categories"][0]["name"]]),
    )
    result, after = exported()
    assert [(i["id"], i["original_name"]) for i in after["images"][:6]] == [
        (i["id"], i["original_name"]) for i in before["images"]
    ]
    assert (after["categories"], result.unlabelled_left_out) == (before["categories"][1:], 1)
    assert [(i["augmented_from"], i["fold"]) for i in after["images"][6:]] == [
        (i["id"], i["fold"]) for i in after["images"][:6]
    ]
    coco = COCO(tmp_path / "out/annotations.json")
    assert coco.annToMask(coco.anns[1]).sum() == pytest.approx(coco.anns[1]["area"], rel=0.05)
    assert all((tmp_path / "out/images" / image["file_name"]).is_file() for image in after["images"])


def test_the_users_files_are_never_written(project, photos, tmp_path):
    shutil.copytree(photos, tmp_path / "before")
    project.import_("labelme", photos)
    for out in (photos, photos / "out", tmp_path):
        with pytest.raises(mdata.MdataError, match="never written"):
            project.export("labelme", out)
    project.export("labelme", tmp_path / "out", link=True)
    assert (tmp_path / "out/0.jpg").samefile(photos / "0.jpg")
    project.augment(["dust"]), project.export("labelme", tmp_path / "out")
    assert not (tmp_path / "out/0.jpg").samefile(photos / "0.jpg")
    assert {f.name: f.read_bytes() for f in photos.iterdir()} == {
        f.name: f.read_bytes() for f in (tmp_path / "before").iterdir()
    }


def test_what_an_image_with_no_txt_file_is_can_be_changed(imported, tmp_path):
    write_image(tmp_path / "yolo/a.jpg"), write_image(tmp_path / "yolo/b.jpg"), write_text(tmp_path / "yolo/a.txt", "")
    choices = ("empty", "unlabelled")
    assert [imported.import_("yolo", tmp_path / "yolo", missing_labels=choice).empty for choice in choices] == [2, 1]


def test_stats_give_sizes_for_each_class_and_split(project, tmp_path):
    for split, side in (("train", 10), ("val", 40)):
        write_labelme(tmp_path / "set" / split / "a.json", [shape(points=[(0, 0), (side, side)], kind="rectangle")])
    project.import_("labelme", tmp_path / "set")
    stats = project.stats()
    assert (stats.per_class["rock"].images, stats.per_class["rock"].size_px) == (2, (10, 40, 40))
    assert {split: part.median_size_px for split, part in stats.splits.items()} == {"train": 10, "val": 40}
