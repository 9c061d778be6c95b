import math

import pytest

from making import by_name, only, read, rejections, write_image, write_text
from mdata.core.geometry import areas_px2

BOX = "<bndbox><xmin>10</xmin><ymin>20.5</ymin><xmax>30</xmax><ymax>40</ymax></bndbox>"


def voc(objects=f"<name>nut</name>{BOX}", head=""):
    return f"<annotation>{head}<object>{objects}</object></annotation>"


@pytest.mark.parametrize(
    "head",
    ["", "<size><width>0</width><height>0</height></size>", "<filename>stale.png</filename>", "<filename>a</filename>"],
)
def test_images_are_found_by_stem_in_any_sibling_folder(tmp_path, head):
    write_text(tmp_path / "xml/a.xml", voc(head=head))
    write_image(tmp_path / "照片/a.jpg")
    for path in (tmp_path, tmp_path / "xml"):
        assert only(read("voc", path)).objects.boxes_xyxy.tolist() == [[10, 20.5, 30, 40]]


def test_the_challenges_files_count_from_one(tmp_path):
    part = f"<part><name>head</name>{BOX.replace('10', '15')}</part>"
    head = "<source><database>The VOC2007 Database</database></source>"
    write_text(tmp_path / "Annotations/a.xml", voc(f"{part}<name>person</name><difficult>1</difficult>{BOX}", head))
    write_text(tmp_path / "ImageSets/Main/val.txt", "a\r\n")
    write_image(tmp_path / "JPEGImages/a.jpg"), write_image(tmp_path / "SegmentationClass/a.png")
    loaded = only(read("voc", tmp_path))
    assert [(s.label, s.box_xyxy, s.ignore) for s in loaded.objects] == [("person", [9, 19.5, 30, 40], True)]
    assert loaded.tags == ("val",)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (voc()[:-9], "broken or cut off"),
        (voc("<name>nut</name>"), "object 1: <bndbox/xmin> is missing"),
        (voc().replace("30", "nan"), "not a number"),
        ('<!DOCTYPE a [<!ENTITY x "y">]>' + voc(), "entities"),
    ],
)
def test_a_bad_file_is_left_out_with_its_image(tmp_path, text, cause):
    write_text(tmp_path / "a.xml", text), write_text(tmp_path / "b.xml", voc())
    write_image(tmp_path / "a.jpg"), write_image(tmp_path / "b.jpg")
    reading = read("voc", tmp_path)
    assert cause in rejections(reading)[0][2]
    assert list(by_name(reading)) == ["b.jpg"]


def tags(**values):
    return "".join(f"<{tag}>{value}</{tag}>" for tag, value in values.items())


FLAT = tags(bndbox=tags(xmin=10, ymin=35, xmax=70, ymax=45))
TRIANGLE = [(10, 20), (30, 20), (10, 40)]


@pytest.mark.parametrize(
    ("geometry", "box", "area"),
    [
        (BOX + tags(polygon=tags(x1=10, y1=20, x2=30, y2=20, x3=10, y3=40)), [10, 20, 30, 40], 200),
        (tags(polygon="".join(tags(pt=tags(x=x, y=y)) for x, y in TRIANGLE)), [10, 20, 30, 40], 200),
        (FLAT + tags(attributes=tags(attribute=tags(name="rotation", value=90.0))), [35, 10, 45, 70], 600),
        (tags(type="robndbox", robndbox=tags(cx=40, cy=40, w=60, h=10, angle=math.pi / 2)), [35, 10, 45, 70], 600),
    ],
)
def test_polygons_and_turned_boxes_are_outlines(tmp_path, geometry, box, area):
    write_text(tmp_path / "a.xml", voc(f"<name>nut</name>{geometry}")), write_image(tmp_path / "a.jpg")
    objects = only(read("voc", tmp_path)).objects
    assert objects.outlines[0]
    assert (objects.boxes_xyxy[0], areas_px2(objects)[0]) == (pytest.approx(box), pytest.approx(area))


def test_a_box_turns_clockwise(tmp_path):
    geometry = tags(robndbox=tags(cx=40, cy=40, w=60, h=2, angle=math.pi / 4))
    write_text(tmp_path / "a.xml", voc(f"<name>nut</name>{geometry}")), write_image(tmp_path / "a.jpg")
    ((ring,),) = only(read("voc", tmp_path)).objects.outlines
    assert abs(ring[:, 0] - ring[:, 1]).max() < 2  # along the diagonal that falls to the right


def test_an_image_in_two_image_sets_has_both_tags(tmp_path):
    write_text(tmp_path / "Annotations/a.xml", voc()), write_image(tmp_path / "JPEGImages/a.jpg")
    write_text(tmp_path / "ImageSets/Main/train.txt", "a"), write_text(tmp_path / "ImageSets/Main/val.txt", "a")
    assert only(read("voc", tmp_path)).tags == ("train", "val")


def test_an_object_that_the_file_calls_deleted_is_dropped(tmp_path):
    box = "<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>30</xmax><ymax>40</ymax></bndbox>"
    objects = "".join(f"<object><name>rock{flag}</name><deleted>{flag}</deleted>{box}</object>" for flag in "01")
    write_image(tmp_path / "a.jpg"), write_text(tmp_path / "a.xml", f"<annotation>{objects}</annotation>")
    assert only(read("voc", tmp_path)).objects.labels == ("rock0",)


def write_one_box(folder, name, corners, declaration="", encoding="utf-8"):
    write_image(folder / "a.jpg")
    box = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>".format(*corners)
    text = f"{declaration}<annotation><object><name>{name}</name><bndbox>{box}</bndbox></object></annotation>"
    write_text(folder / "a.xml", text, encoding)


@pytest.mark.parametrize("encoding", ["gbk", "utf-8"])
@pytest.mark.parametrize("name", ["煤", "矸石"])
def test_a_declared_chinese_encoding_needs_no_option(tmp_path, name, encoding):
    write_one_box(tmp_path, name, (10, 20, 50, 50), '<?xml version="1.0" encoding="GB2312"?>', encoding)
    assert only(read("voc", tmp_path)).objects.labels == (name,)


def test_shares_in_the_place_of_pixels_are_rejected(tmp_path):
    write_one_box(tmp_path, "rock", (0.1, 0.2, 0.5, 0.5))
    assert "fractions of the image" in rejections(read("voc", tmp_path))[0][2]
