import math

import numpy as np
import pytest

from making import by_name, only, read, rejections, texture, write_image, write_text, write_video
from mdata.core.geometry import areas_px2


def write_cvat(folder, body, meta=""):
    write_text(folder / "annotations.xml", f"<annotations><meta>{meta}</meta>{body}</annotations>")
    return folder


def one_image(folder, shapes, **options):
    write_image(folder / "images/a.jpg", size=(200, 100))
    return read("cvat", write_cvat(folder, f'<image name="a.jpg" width="200" height="100">{shapes}</image>'), **options)


def box(left=10, keys="", inside=""):
    return f'<box xtl="{left}" ytl="20" xbr="{left + 40}" ybr="50" {keys}>{inside}</box>'


@pytest.mark.parametrize(
    ("written", "box_xyxy", "area"),
    [
        ('<box label="a" xtl="50" ytl="50" xbr="10" ybr="20"/>', [10, 20, 50, 50], 1200),
        ('<box label="a" xtl="60" ytl="45" xbr="140" ybr="55" rotation="90.0"/>', [95, 10, 105, 90], 800),
        ('<polygon label="a" points="10,20;30,20;10,40.5"/>', [10, 20, 30, 40.5], 205),
        ('<ellipse label="a" cx="50" cy="50" rx="30" ry="10" rotation="90"/>', [40, 20, 60, 80], 300 * math.pi),
        ('<mask label="a" rle="0, 4, 2" left="5" top="6" width="3" height="2"/>', [5, 6, 8, 8], 4),
        (2 * '<polygon label="a" group_id="1" points="0,0;9,0;0,9"/>' + "<tag label='wet'/>", [0, 0, 9, 9], 40.5),
    ],
)
def test_shapes(tmp_path, written, box_xyxy, area):
    objects = only(one_image(tmp_path, written)).objects
    assert objects.boxes_xyxy.tolist() == [pytest.approx(box_xyxy)]
    assert areas_px2(objects)[0] == pytest.approx(area, rel=0.002)


def test_flags_and_shapes_without_an_area(tmp_path):
    difficult = box(keys='label="a"', inside='<attribute name="difficult">true</attribute>')
    joints = '<points label="1" outside="0" points="1,2"/><points label="2" outside="1" points="0,0"/>'
    marks = f'<polyline label="a" points="1,2;3,4"/><skeleton label="a">{joints}</skeleton>'
    sample = only(one_image(tmp_path, difficult + box(60, 'label="a" occluded="1"') + box(90, 'label=""') + marks))
    assert [(shape.label, shape.ignore) for shape in sample.objects] == [
        ("a", True),
        ("a", False),
        ("__ignore__", True),
    ]
    assert [(mark.kind, len(mark.points)) for mark in sample.marks] == [("linestrip", 2), ("points", 1)]


@pytest.mark.parametrize("missing_labels", [None, "unlabelled"])
def test_an_image_with_no_shape(tmp_path, missing_labels):
    reading = one_image(tmp_path, "", missing_labels=missing_labels)
    assert only(reading).is_labelled == ("train as background: 1" in "".join(reading.notes)) == (missing_labels is None)


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ('<box label="a" xtl="1"/>', "a.jpg: shape 1: `ytl` is missing"),
        ('<blob label="a"/>', "<blob> is unknown"),
        ('<polygon label="a" points="1,2,5;3,4"/>', "`points`"),
        ('<mask label="a" rle="0, 4" left="5" top="6" width="3" height="2"/>', "`rle`"),
    ],
)
def test_a_bad_shape_takes_out_only_its_image(tmp_path, written, cause):
    write_image(tmp_path / "a.jpg"), write_image(tmp_path / "b.jpg")
    reading = read("cvat", write_cvat(tmp_path, f'<image name="a.jpg">{written}</image><image name="b.jpg"/>'))
    assert cause in rejections(reading)[0][2]
    assert list(by_name(reading)) == ["b.jpg"]


TRACK = (
    '<track id="0" label="a">'
    + box(0, 'frame="0"')
    + box(40, 'frame="4"')
    + box(40, 'frame="6" outside="1"')
    + "</track>"
)
TASK = "<task><start_frame>0</start_frame><stop_frame>8</stop_frame><frame_filter>step=2</frame_filter></task>"


def lefts(reading):
    assert rejections(reading) == []
    return [entry.sample.objects.boxes_xyxy[:, 0].tolist() for entry in reading.entries]


def test_a_track_moves_between_its_key_frames_until_it_is_outside(tmp_path):
    for frame in range(0, 9, 2):
        write_image(tmp_path / f"images/frame_{frame:06d}.PNG")
    assert lefts(read("cvat", write_cvat(tmp_path, TRACK, TASK))) == [[0], [20], [40], [], []]


def test_frames_are_taken_from_the_video_itself(tmp_path):
    folder = write_cvat(tmp_path / "set", TRACK, TASK + "<source>belt.mp4</source>")
    write_video(folder / "belt.mp4", [texture(seed) for seed in range(12)])
    reading = read("cvat", folder)
    assert lefts(reading) == [[0], [20], [40], [], []]
    assert [entry.sample.time_s for entry in reading.entries] == pytest.approx(np.arange(5) / 5)
    assert {entry.sample.clip for entry in reading.entries} == {"belt.mp4"}


def test_fiftyone_reads_the_export(fo, imported, tmp_path):
    imported.export("cvat", tmp_path / "out")
    paths = {"data_path": str(tmp_path / "out/images"), "labels_path": str(tmp_path / "out/annotations.xml")}
    dataset = fo.Dataset.from_dir(dataset_type=fo.types.CVATImageDataset, **paths)
    assert dataset.count_values("polylines.polylines.label") == {"rock": 12, "marker": 6}
    dataset.delete()
