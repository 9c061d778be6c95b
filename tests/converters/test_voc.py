import pytest

from making import by_name, only, read, rejections, write_image, write_text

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


def test_the_challenges_own_files_count_from_one(tmp_path):
    part = f"<part><name>head</name>{BOX.replace('10', '15')}</part>"
    head = "<source><database>The VOC2007 Database</database></source>"
    write_text(tmp_path / "Annotations/a.xml", voc(f"{part}<name>person</name><difficult>1</difficult>{BOX}", head))
    write_text(tmp_path / "ImageSets/Main/val.txt", "a\r\n")
    write_image(tmp_path / "JPEGImages/a.jpg"), write_image(tmp_path / "SegmentationClass/a.png")
    found = only(read("voc", tmp_path))
    assert [(s.label, s.box_xyxy, s.ignore) for s in found.objects] == [("person", [9, 19.5, 30, 40], True)]
    assert found.tags == ("val",)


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
