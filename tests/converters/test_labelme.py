import base64
import io
import json
import math

import numpy as np
import pytest
from PIL import Image

from making import by_name, exif, only, read, rejections, shape, texture, write_image, write_labelme, write_text
from mdata.core.errors import MdataError
from mdata.core.geometry import areas_px2
from mdata.core.images import load_image


def encoded(pixels, format_name="PNG"):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, format_name)
    return base64.b64encode(buffer.getvalue()).decode()


DIAMOND = [(20, 10), (30, 20), (20, 30), (10, 20)]


@pytest.mark.parametrize(
    ("written", "box", "area", "outlined"),
    [
        (shape(points=DIAMOND), [10, 10, 30, 30], 200, True),
        ({"label": "rock", "points": DIAMOND}, [10, 10, 30, 30], 200, True),
        (shape(points=[(30, 10), (10, 40)], kind="rectangle"), [10, 10, 30, 40], 600, False),
        (shape(points=[(10, 10), (30, 10), (30, 40), (10, 40)], kind="rectangle"), [10, 10, 30, 40], 600, False),
        *(
            (shape(points=DIAMOND, kind=kind), [10, 10, 30, 30], 200, True)
            for kind in ("oriented_rectangle", "rotation", "quadrilateral")
        ),
        (shape(points=[(40, 40), (46, 48)], kind="circle"), [30, 30, 50, 50], 100 * math.pi, True),
        (
            shape(points=[(5, 6), (7, 7)], kind="mask", mask=encoded(np.array([[1, 1, 1], [1, 0, 0]], np.uint8))),
            [5, 6, 8, 8],
            4,
            True,
        ),
    ],
)
def test_shapes_with_an_area(tmp_path, written, box, area, outlined):
    write_labelme(tmp_path / "a.json", [written])
    objects = only(read("labelme", tmp_path)).objects
    assert objects.boxes_xyxy[0] == pytest.approx(box)
    assert areas_px2(objects)[0] == pytest.approx(area, rel=0.002)
    assert bool(objects.outlines[0]) == outlined


def test_shapes_without_an_area_are_marks(tmp_path):
    kinds = ["line", "linestrip", "point", "points", "cuboid"]
    write_labelme(tmp_path / "a.json", [shape(kind=kind) for kind in kinds])
    loaded = only(read("labelme", tmp_path))
    assert (len(loaded.objects), [mark.kind for mark in loaded.marks]) == (0, kinds)


def test_groups_and_ignore_regions(tmp_path):
    at = lambda x: np.add(DIAMOND, (x, 3 * (x % 20)))  # noqa: E731
    groups = [("rock", 0), ("rock", 0), ("rock", None), ("rock", None), ("marker", 0), ("__ignore__", None)]
    write_labelme(
        tmp_path / "a.json", [shape(label, at(10 * n), group_id=group) for n, (label, group) in enumerate(groups)]
    )
    objects = only(read("labelme", tmp_path)).objects
    assert [(s.label, len(s.outline), s.ignore) for s in objects] == [
        ("rock", 2, False), ("rock", 1, False), ("rock", 1, False), ("marker", 1, False), ("__ignore__", 1, True),
    ]  # fmt: skip


def test_every_repair_is_listed_with_its_shape(tmp_path):
    bow_tie = [(0, 0), (10, 10), (10, 0), (0, 10)]
    shapes = [
        shape(),
        shape(),
        shape(points=[(1, 1), (5, 5)]),
        shape(points=np.add(DIAMOND, (80, 0))),
        shape(points=np.add(DIAMOND, 500)),
        shape(points=bow_tie),
    ]
    write_labelme(tmp_path / "a.json", shapes)
    reading = read("labelme", tmp_path)
    assert [problem.message for problem in reading.problems] == [
        "shape 2: dropped: an exact duplicate",
        "shape 3: dropped: it has no area",
        "shape 4: clipped to the image",
        "shape 5: dropped: it lies outside the image",
    ]
    assert only(reading).objects.boxes_xyxy[1:].tolist() == [[90, 10, 100, 30], [0, 0, 10, 10]]


def test_three_states_splits_and_clutter(tmp_path):
    write_labelme(tmp_path / "train/a.json", [shape()])
    write_labelme(tmp_path / "valid/a.json", [])
    write_labelme(tmp_path / "lost.json", [shape(points=np.add(DIAMOND, 500))])
    write_image(tmp_path / "new.PNG")
    write_text(tmp_path / "settings.json", '{"theme": "dark"}')
    for clutter in (
        "._a.json",
        "._a.jpg",
        "__MACOSX/a.jpg",
        "Thumbs.db",
        "x-anylabeling-exif-backup/a.jpg",
        "mdata-work/b.jpg",
    ):
        write_text(tmp_path / clutter, "\0")
    reading = read("labelme", tmp_path)
    states = {
        name: (s.objects if s.objects is None else len(s.objects), s.tags) for name, s in by_name(reading).items()
    }
    assert states == {
        "train/a.jpg": (1, ("train",)),
        "valid/a.jpg": (0, ("val",)),
        "new.PNG": (None, ()),
        "lost.jpg": (None, ()),
    }
    assert rejections(reading) == []


@pytest.mark.parametrize(
    ("label_file", "image_path", "image"),
    [
        ("a.json", "D:\\old\\gone.jpg", "a.jpg"),
        ("labels/a.json", "..\\pictures\\b.jpg", "pictures/b.jpg"),
        ("labels/a.json", "a.jpg", "pictures/a.JPEG"),
        ("a.png.json", "", "a.png"),
        ("renamed.json", "C:\\x\\b.jpg", "b.jpg"),
    ],
)
def test_the_image_is_found(tmp_path, label_file, image_path, image):
    write_labelme(tmp_path / label_file, [shape()], image=False, imagePath=image_path)
    write_image(tmp_path / image)
    assert only(read("labelme", tmp_path)).path == tmp_path / image


def test_pairs_that_were_renamed_together_stay_together(tmp_path):
    write_labelme(tmp_path / "1.json", [shape("one")], imagePath="2.jpg")
    write_labelme(tmp_path / "2.json", [shape("two")], imagePath="1.jpg")
    assert by_name(read("labelme", tmp_path))["1.jpg"].objects.labels == ("one",)


def test_a_missing_image_does_not_borrow_its_namesake(tmp_path):
    write_labelme(tmp_path / "train/1.json", [shape("one")], image=False)
    write_labelme(tmp_path / "val/1.json", [shape("two")])
    reading = read("labelme", tmp_path)
    assert by_name(reading)["val/1.jpg"].objects.labels == ("two",)
    assert "is not beside it" in rejections(reading)[0][2]


@pytest.mark.parametrize("file_beside", [True, False])
def test_the_embedded_image_wins(tmp_path, file_beside):
    write_labelme(tmp_path / "set/a.json", [shape()], image=file_beside, imageData=encoded(texture(5)))
    loaded = only(read("labelme", tmp_path / "set"))
    assert (load_image(loaded.path) == texture(5)).all()
    assert loaded.path.is_relative_to(tmp_path / "mdata-work")


def test_the_photo_that_was_embedded_is_not_imported_twice(tmp_path):
    for name, seed in (("same", 1), ("other", 2)):
        write_labelme(tmp_path / f"set/json/{name}.json", [shape()], image=False, imageData=encoded(texture(1), "JPEG"))
        write_image(tmp_path / f"set/pic/{name}.jpg", texture(seed), quality=98)
    states = {name: sample.is_labelled for name, sample in by_name(read("labelme", tmp_path / "set")).items()}
    assert states == {"pic/same.jpg": True, "json/other.jpg": True, "pic/other.jpg": False}


@pytest.mark.parametrize(("seed", "named"), [(1, False), (2, True)])
def test_another_photo_beside_an_embedded_one_is_named(tmp_path, seed, named):
    write_labelme(tmp_path / "set/a.json", [shape()], image=False, imageData=encoded(texture(1), "JPEG"))
    write_image(tmp_path / "set/a.jpg", np.rot90(texture(seed)), quality=98, exif=exif(6))
    assert any("a.jpg" in problem.message for problem in read("labelme", tmp_path / "set").problems) == named


def test_parts_that_overlap_count_once(tmp_path):
    parts = [[(10, 10), (50, 40)], [(20, 10), (60, 40)]]
    write_labelme(tmp_path / "a.json", [shape(points=part, kind="rectangle", group_id=1) for part in parts])
    assert areas_px2(only(read("labelme", tmp_path)).objects).tolist() == [1500]


def test_an_embedded_image_equal_to_the_file_is_not_copied(tmp_path):
    data = base64.b64encode(write_image(tmp_path / "a.jpg").read_bytes()).decode()
    write_labelme(tmp_path / "a.json", [shape()], image=False, imageData=data)
    assert only(read("labelme", tmp_path)).path == tmp_path / "a.jpg"


def test_labels_from_a_tool_that_ignored_exif_are_turned(tmp_path):
    write_image(tmp_path / "a.jpg", exif=exif(6))
    write_labelme(
        tmp_path / "a.json",
        [shape(points=[(0, 0), (10, 20)], kind="rectangle")],
        image=False,
        imageWidth=100,
        imageHeight=80,
    )
    reading = read("labelme", tmp_path)
    assert only(reading).objects.boxes_xyxy.tolist() == [[60, 0, 80, 10]]
    assert "ignored EXIF" in reading.problems[0].message


@pytest.mark.parametrize(
    ("shapes", "keys", "cause"),
    [
        ([shape()], {"imageWidth": 200, "imageHeight": 160}, "200x160, but the image is 100x80"),
        ([shape(), shape(kind="blob")], {}, "shape 2: the shape type 'blob'"),
        ([shape("")], {}, "shape 1: the label"),
        ([{"label": "a", "points": [[1, None], [2, 3], [4, 5]]}], {}, "shape 1: `points`"),
        ([shape(kind="circle")], {}, "a circle cannot have 3 points"),
        (None, {}, "`shapes`"),
        ([shape()], {"imageData": "not an image"}, "imageData"),
    ],
)
def test_a_bad_file_is_left_out_with_its_image(tmp_path, shapes, keys, cause):
    write_labelme(tmp_path / "bad.json", shapes, **keys)
    write_labelme(tmp_path / "good.json", [shape()])
    reading = read("labelme", tmp_path)
    ((file, _, message),) = rejections(reading)
    assert (file, list(by_name(reading))) == ("bad.json", ["good.jpg"])
    assert cause in message


def test_limits_are_refusals(tmp_path):
    write_text(tmp_path / "deep.json", "[" * 100_000)
    write_labelme(tmp_path / "dense.json", [shape(points=np.ones((150_001, 2), int))])
    assert [message for *_, message in rejections(read("labelme", tmp_path))] == [
        "the JSON is nested too deeply to be a label file",
        "one image may have 20,000 objects and 150,000 points; cut it into tiles",
    ]


def test_numbered_labels_are_pointed_out_and_can_be_stripped(tmp_path):
    names = ["rock1", "rock_2", "rock-3", "7"]
    write_labelme(tmp_path / "a.json", [shape(name, np.add(DIAMOND, n)) for n, name in enumerate(names)])
    assert "--strip-numbers" in read("labelme", tmp_path).notes[0]
    assert only(read("labelme", tmp_path, strip_numbers=True)).objects.labels == ("rock", "rock", "rock", "7")


def test_other_encodings_are_never_guessed(tmp_path):
    encoding = "gb18030"
    write_labelme(tmp_path / "a.json", [shape("锚杆")], encoding=encoding)
    assert f"--encoding {encoding}" in rejections(read("labelme", tmp_path))[0][2]
    assert only(read("labelme", tmp_path, encoding=encoding)).objects.labels == ("锚杆",)


def test_gbk_that_is_also_valid_utf8_is_pointed_out(tmp_path):
    write_labelme(tmp_path / "a.json", [shape("煤"), shape("石", [(50, 50), (70, 50), (60, 70)])], encoding="gbk")
    write_labelme(tmp_path / "b.json", [shape(name) for name in ("carbón", "бак", "煤块")])
    assert [note.partition("If so: ")[2] for note in read("labelme", tmp_path).notes] == [
        "mdata classes rename ú 煤",
        "mdata classes rename ʯ 石",
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_bom_and_stray_spaces_change_nothing(tmp_path, encoding):
    write_labelme(tmp_path / "a.json", [shape(" angle\xa0 iron\u200b ")], encoding=encoding)
    assert only(read("labelme", tmp_path)).objects.labels == ("angle iron",)


def test_the_wrong_format_names_the_right_command(tmp_path):
    write_labelme(tmp_path / "set/a.json", [shape()])
    (tmp_path / "empty").mkdir()
    for format_name in ("yolo", "coco", "voc", "video"):
        with pytest.raises(MdataError, match="mdata import labelme"):
            read(format_name, tmp_path / "set")
    with pytest.raises(MdataError, match="no labels, images or video"):
        read("labelme", tmp_path / "empty")


def test_unknown_keys_come_back_in_an_export(project, tmp_path):
    keys = {"flags": {"wet": True}, "description": "cracked", "$ne": {"a.b": 1}, "group_id": 7}
    write_labelme(
        tmp_path / "set/a.json",
        [shape(**keys), shape("crack", kind="linestrip", note="x")],
        flags={"night": True},
        camera=3,
    )
    project.import_("labelme", tmp_path / "set")
    project.export("labelme", tmp_path / "out")
    content = json.loads((tmp_path / "out/a.json").read_bytes())
    assert content["shapes"][0] == shape(**keys)
    assert (content["shapes"][1]["shape_type"], content["shapes"][1]["note"]) == ("linestrip", "x")
    assert (content["flags"], content["camera"], content["imageData"]) == ({"night": True}, 3, None)
