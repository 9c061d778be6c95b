"""Which image a label file belongs to, which images are photos, and which command a folder needs."""

import json

import numpy as np
import pytest

from making import by_name, only, read, rejections, shape, write_image, write_labelme, write_text
from mdata.core.errors import MdataError, UsageError

MASK = np.pad(np.ones((20, 20), np.uint8), ((10, 50), (10, 70)))
BOX = "<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>30</xmax><ymax>40</ymax></bndbox>"
FORMATS = ["labelme", "yolo", "voc", "coco", "dota"]


def write_labels(format_name, stem, file_name):
    if format_name == "labelme":
        write_labelme(stem.with_suffix(".json"), [shape()], image=False, imagePath=file_name)
    elif format_name == "voc":
        write_text(stem.with_suffix(".xml"), f"<annotation><object><name>rock</name>{BOX}</object></annotation>")
    elif format_name == "coco":
        content = {
            "images": [{"id": 1, "file_name": file_name}],
            "categories": [{"id": 1, "name": "rock"}],
            "annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4]}],
        }
        write_text(stem.with_suffix(".json"), json.dumps(content))
    else:
        write_text(stem.with_suffix(".txt"), "0 0.5 0.5 0.2 0.2" if format_name == "yolo" else "1 1 9 1 9 9 1 9 rock 0")


def states(reading):
    return {name: sample.is_labelled for name, sample in by_name(reading).items()}


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize("mask", ["annotations/train/a.png", "drawn/a.png", "images/train/a_mask.png"])
def test_labels_go_on_the_photo_and_not_on_its_mask(tmp_path, format_name, mask):
    write_image(tmp_path / "images/train/a.jpg"), write_image(tmp_path / mask, MASK)
    write_labels(format_name, tmp_path / "annotations/train/a", "a.jpg")
    reading = read(format_name, tmp_path)
    assert only(reading).name == "images/train/a.jpg"
    assert f"Masks, not imported as photos: 1, such as {mask}." in reading.notes


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize(
    ("labels", "others"),
    [
        ("cam1/0001", ["cam2/0001.jpg"]),
        ("labels/cam1/0001", ["images/cam2/0001.jpg"]),
        ("train/labels/0001", ["valid/images/0001.jpg"]),
        ("cam1/week2/cam1/0001", ["cam1/week2/cam2/0001.jpg"]),
        ("north/0001", ["south/0001.jpg", "north/0002.jpg"]),
    ],
)
def test_labels_whose_photo_is_gone_do_not_take_another_cameras(tmp_path, format_name, labels, others):
    write_labels(format_name, tmp_path / labels, "0001.jpg")
    for name in others:
        write_image(tmp_path / name)
    reading = read(format_name, tmp_path)
    assert (len(rejections(reading)), states(reading)) == (1, dict.fromkeys(others, False))


@pytest.mark.parametrize("format_name", FORMATS)
def test_sibling_folders_in_any_language_are_paired(tmp_path, format_name):
    for stem in "ab":
        write_labels(format_name, tmp_path / "etiquetas" / stem, f"{stem}.jpg")
        write_image(tmp_path / f"fotos/{stem}.jpg")
    assert states(read(format_name, tmp_path)) == {"fotos/a.jpg": True, "fotos/b.jpg": True}


def test_previews_are_not_photos_but_namesakes_are(tmp_path):
    photos = ["a.jpg", "cam2/a.jpg", "cam3/a.png", "mask/a.jpg", "b_mask.png", "previews/c.jpg"]
    for name in [*photos, "Visualization/a.jpg", "a_overlay.png", "a_json/label_viz.png", "runs/val_batch0_pred.jpg"]:
        write_image(tmp_path / name)
    assert sorted(by_name(read("images", tmp_path))) == sorted(photos)


def test_images_that_cannot_be_read_are_named(tmp_path):
    write_image(tmp_path / "a.avif"), write_image(tmp_path / "b.jpg")
    write_text(tmp_path / "b.CR2", "raw"), write_text(tmp_path / "c.HEIC", "from a phone")
    reading = read("images", tmp_path)
    assert (list(by_name(reading)), [file for file, *_ in rejections(reading)]) == (["a.avif", "b.jpg"], ["c.HEIC"])


@pytest.mark.parametrize("held", FORMATS)
@pytest.mark.parametrize("named", [*FORMATS[:4], "video"])
def test_a_folder_in_another_format_gets_the_right_command(tmp_path, held, named):
    write_image(tmp_path / "a.jpg"), write_labels(held, tmp_path / "a", "a.jpg")
    write_text(tmp_path / "data.yaml", "names: [rock]")
    if held == named or (held, named) == ("dota", "yolo"):
        assert only(read(named, tmp_path)).objects.labels == ("rock",)
    else:
        with pytest.raises(MdataError, match=f"`mdata import {held} "):
            read(named, tmp_path)


def test_photos_can_be_declared_empty_unless_they_have_labels(tmp_path):
    write_image(tmp_path / "a.jpg")
    assert len(only(read("images", tmp_path, empty=True)).objects) == 0
    write_labels("voc", tmp_path / "a", "a.jpg")
    assert "mdata import voc" in read("images", tmp_path).notes[0]
    with pytest.raises(MdataError, match="not all empty"):
        read("images", tmp_path, empty=True)


@pytest.mark.parametrize(
    ("format_name", "options", "message"),
    [
        ("yolo", {"strip_numbers": True}, "--strip-numbers does not apply to yolo. It goes with labelme."),
        ("labelme", {"frames_per_second": 1}, "--fps does not apply"),
        ("coco", {"empty": True}, "--empty does not apply"),
        ("voc", {"missing_labels": "empty"}, "--missing-labels does not apply"),
        ("images", {"encoding": "gb18030"}, "--encoding does not apply"),
        ("labelme", {"encoding": "hex"}, "no encoding"),
        *(("video", {"frames_per_second": rate}, "--fps must be") for rate in (0, float("nan"), float("inf"))),
    ],
)
def test_options_that_cannot_apply_are_refused(tmp_path, format_name, options, message):
    with pytest.raises(UsageError, match=message):
        read(format_name, tmp_path, **options)


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize(("prefix", "is_labelled"), [("0a1b2c3d-", True), ("73019482__", True), ("20260104-", False)])
def test_label_studios_prefix_is_no_part_of_a_name_but_a_date_is(tmp_path, format_name, prefix, is_labelled):
    write_image(tmp_path / "images/belt 1.jpg")
    write_labels(format_name, tmp_path / f"labels/{prefix}belt_1", f"{prefix}belt_1.jpg")
    assert states(read(format_name, tmp_path)) == {"images/belt 1.jpg": is_labelled}


def test_a_file_that_only_classifies_images_does_not_make_them_empty(tmp_path):
    choice = {"type": "choices", "value": {"choices": ["torn"]}}
    task = {"data": {"image": "a.jpg"}, "annotations": [{"result": [choice]}]}
    write_text(tmp_path / "tasks.json", json.dumps([task]))
    write_text(tmp_path / "cvat.xml", '<annotations><image name="a.jpg"><tag label="torn"/></image></annotations>')
    write_image(tmp_path / "a.jpg")
    assert states(read("label-studio", tmp_path)) == states(read("cvat", tmp_path)) == {"a.jpg": False}
    assert states(read("cvat", tmp_path, missing_labels="empty")) == {"a.jpg": True}


def test_a_file_of_an_unknown_format_is_named(tmp_path):
    write_image(tmp_path / "a.jpg"), write_text(tmp_path / "via.json", '{"a.jpg1": {"regions": []}}')
    with pytest.raises(MdataError, match=r"1 image file .* via\.json has no `images`"):
        read("coco", tmp_path)
