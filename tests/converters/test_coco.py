import json

import numpy as np
import pytest
from pycocotools import mask as rle

from making import by_name, only, read, rejections, write_image, write_text
from mdata.core.geometry import areas_px2


def write_coco(file, annotations, categories=None, names=("a.jpg",)):
    categories = categories or [{"id": 1, "name": "rock"}]
    images = [{"id": number, "file_name": name, "width": 100, "height": 80} for number, name in enumerate(names)]
    annotations = [{"id": 0, "image_id": 0, "category_id": 1, "bbox": [1, 2, 3, 4], **keys} for keys in annotations]
    write_text(file, json.dumps({"images": images, "annotations": annotations, "categories": categories}))


def test_files_with_colliding_ids_are_read_each_by_its_tables(tmp_path):
    write_coco(tmp_path / "annotations/instances_train2017.json", [{}], names=["../images/a.jpg"])
    write_coco(tmp_path / "annotations/valid.json", [{}], [{"id": 1, "name": "nut"}], ["D:\\old\\b.jpg", "c.jpg"])
    for name in "abcd":
        write_image(tmp_path / f"images/{name}.jpg")
    loaded = {name: (s.objects and s.objects.labels, s.tags) for name, s in by_name(read("coco", tmp_path)).items()}
    assert (loaded["images/a.jpg"], loaded["images/b.jpg"]) == ((("rock",), ("train",)), (("nut",), ("val",)))
    assert len(loaded["images/c.jpg"][0]) == 0
    assert loaded["images/d.jpg"] == (None, ())
    assert list(by_name(read("coco", tmp_path / "annotations/valid.json"))) == ["images/b.jpg", "images/c.jpg"]


@pytest.mark.parametrize(
    ("parent", "used", "classes"), [("set", 1, ["rock"]), ("", 1, ["set", "rock"]), ("set", 0, ["set", "rock"])]
)
def test_category_zero_goes_only_as_an_unused_parent(tmp_path, parent, used, classes):
    write_image(tmp_path / "a.jpg")
    write_coco(
        tmp_path / "x.json",
        [{"category_id": used}],
        [{"id": 0, "name": "set"}, {"id": 1, "name": "rock", "supercategory": parent}],
    )
    assert read("coco", tmp_path).classes == classes


def test_polygons_boxes_crowds_and_both_kinds_of_rle(tmp_path):
    mask = np.zeros((80, 100), np.uint8, order="F")
    mask[10:20, 30:50] = 1
    packed = {"size": [80, 100], "counts": rle.encode(mask)["counts"].decode()}
    annotations = [
        {"segmentation": [[0, 0, 10, 0, 0, 10], [20, 20, 30, 20, 20, 30]]},
        {"segmentation": []},
        {"segmentation": packed},
        {"segmentation": {"size": [80, 100], "counts": [85, 5, 75, 5, 7830]}, "iscrowd": 1},
    ]
    write_image(tmp_path / "a.jpg")
    write_coco(tmp_path / "x.json", annotations)
    objects = only(read("coco", tmp_path)).objects
    assert areas_px2(objects).tolist() == [100, 12, 200, 10]
    assert objects.boxes_xyxy[2:].tolist() == [[30, 10, 50, 20], [1, 5, 3, 10]]
    assert objects.ignore.tolist() == [False, False, False, True]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"category_id": 9}, "category 9"),
        ({"bbox": [1, 2]}, "malformed"),
        ({"segmentation": {"size": [9, 9], "counts": [81]}}, "RLE"),
    ],
)
def test_a_bad_annotation_takes_out_only_its_image(tmp_path, bad, cause):
    write_coco(tmp_path / "x.json", [{"id": 7, **bad}, {"image_id": 1}], names=["a.jpg", "b.jpg"])
    write_image(tmp_path / "a.jpg"), write_image(tmp_path / "b.jpg")
    reading = read("coco", tmp_path)
    ((_, _, message),) = rejections(reading)
    assert list(by_name(reading)) == ["b.jpg"]
    assert message.startswith("a.jpg: annotation 7") and cause in message


def test_a_cut_off_file_brings_in_none_of_its_images(tmp_path):
    write_image(tmp_path / "a.jpg")
    write_text(tmp_path / "x.json", '{"images": [\n{"id": 1,')
    reading = read("coco", tmp_path)
    assert (reading.entries, rejections(reading)[0][:2]) == ([], ("x.json", 2))


RUNS = {"size": [80, 100], "counts": [85, 5, 75, 5, 7830]}


@pytest.mark.parametrize(
    ("keys", "box", "ignore"),
    [
        ({"segmentation": RUNS, "iscrowd": 1, "attributes": {"occluded": False}}, [1, 5, 3, 10], False),
        ({"segmentation": RUNS, "iscrowd": 1, "attributes": {"occluded": False, "crowd": True}}, [1, 5, 3, 10], True),
        ({"bbox": [10, 35, 60, 10], "attributes": {"occluded": False, "rotation": 90}}, [35, 10, 45, 70], False),
        ({"bbox": [30, 40, -20, -10]}, [10, 30, 30, 40], False),
        ({"ignore": 1}, [1, 2, 4, 6], True),
    ],
)
def test_what_the_tools_mean(project, tmp_path, keys, box, ignore):
    write_image(tmp_path / "set/a.jpg"), write_coco(tmp_path / "set/x.json", [keys])
    project.import_("coco", tmp_path / "set")
    project.export("coco", tmp_path / "out", boxes=True)
    for folder in ("set", "out"):
        (loaded,) = only(read("coco", tmp_path / folder)).objects
        assert (loaded.box_xyxy, loaded.ignore) == (pytest.approx(box), ignore)


def test_the_other_files_of_a_set_do_not_contradict_its_instances(tmp_path):
    write_image(tmp_path / "a.jpg")
    write_coco(tmp_path / "instances_val.json", [{}, {"bbox": [20, 20, 9, 9]}])
    write_coco(tmp_path / "person_keypoints_val.json", [{"keypoints": [2, 3, 2]}, {"bbox": [40, 40, 9, 9]}])
    write_coco(tmp_path / "captions_val.json", [{"caption": "a rock"}])
    write_coco(tmp_path / "panoptic_val.json", [{"segments_info": []}])
    write_coco(tmp_path / "image_info_val.json", [])
    assert only(read("coco", tmp_path)).objects.boxes_xyxy[:, 0].tolist() == [1, 20, 40]


@pytest.mark.parametrize(
    ("file_name", "image"),
    [
        ("../../label-studio/media/upload/3/0a1b2c3d-belt_1.jpg", "belt (1).jpg"),
        ("images\\3/0a1b2c3d-a.jpg", "images/0a1b2c3d-a.jpg"),
        ("/data/local-files/?d=mine%5Cday%201%5C%E7%85%A4.jpg", "day 1/煤.jpg"),
        ("s3://bucket/a.jpg?signature=x.y/z", "images/0a1b2c3d__a.jpg"),
    ],
)
def test_label_studios_file_names(tmp_path, file_name, image):
    write_coco(tmp_path / "result.json", [{}], names=[file_name]), write_image(tmp_path / image)
    assert only(read("coco", tmp_path)).name == image


def test_a_mask_of_noise_is_refused(tmp_path):
    noise = np.asfortranarray(np.random.default_rng(0).random((1400, 1400)) < 0.5, np.uint8)
    write_image(tmp_path / "a.png", noise)
    write_coco(
        tmp_path / "x.json", [{"segmentation": {"size": [1400] * 2, "counts": rle.encode(noise)["counts"].decode()}}]
    )
    assert "600,000 corners" in rejections(read("coco", tmp_path))[0][2]
