import json
import math
from itertools import groupby

import numpy as np
import pytest

from making import by_name, exif, only, read, rejections, write_image, write_text
from mdata.core.geometry import areas_px2

SIZE = {"original_width": 200, "original_height": 100}
BOX = {"x": 5, "y": 20, "width": 20, "height": 30, "rectanglelabels": ["rock"]}


def brush(mask):
    """Runs of one value with 16-bit lengths, but for the short ones, whose values are listed."""
    values = np.repeat(mask.ravel() * 255, 4).tolist()
    bits = f"{len(values):032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}"
    for value, run in groupby(values):
        length = len(list(run))
        bits += f"000{length - 1:03b}" + f"{value:08b}" * length if length <= 8 else f"111{length - 1:016b}{value:08b}"
    return np.packbits(list(map(int, bits))).tolist()


def annotation(*values, **keys):
    return {"result": [{"id": str(number), **SIZE, "value": value} for number, value in enumerate(values)], **keys}


def read_tasks(folder, *annotations_of_tasks):
    tasks = []
    for number, annotations in enumerate(annotations_of_tasks):
        write_image(folder / f"images/photo {number}.jpg", size=(200, 100))
        tasks.append({"data": {"image": f"/data/upload/1/0a1b2c3d-photo_{number}.jpg"}, "annotations": annotations})
    write_text(folder / "project.json", json.dumps(tasks))
    return read("label-studio", folder)


@pytest.mark.parametrize(
    ("value", "box", "area"),
    [
        (BOX, [10, 20, 50, 50], 1200),
        (BOX | {"x": 50, "rotation": 90}, [70, 20, 100, 60], 1200),
        ({"points": [[5, 20], [15, 20], [5, 40]], "polygonlabels": ["rock"]}, [10, 20, 30, 40], 200),
        ({"x": 25, "y": 50, "radiusX": 15, "radiusY": 10, "ellipselabels": ["rock"]}, [20, 40, 80, 60], 300 * math.pi),
        (
            {"rle": brush(np.pad(np.ones((30, 2), int), ((30, 40), (10, 188)))), "brushlabels": ["rock"]},
            [10, 30, 12, 60],
            60,
        ),
    ],
)
def test_regions(tmp_path, value, box, area):
    objects = only(read_tasks(tmp_path, [annotation(value)])).objects
    assert (objects.labels, objects.boxes_xyxy[0]) == (("rock",), pytest.approx(box))
    assert areas_px2(objects)[0] == pytest.approx(area, rel=0.002)


def test_a_region_may_have_its_label_in_another_result(tmp_path):
    geometry = {key: BOX[key] for key in ("x", "y", "width", "height")}
    values = [geometry, geometry | {"labels": ["rock"]}, geometry | {"choices": ["Difficult"]}]
    results = [{"id": "a", **SIZE, "value": value} for value in values]
    results += [
        {"type": "relation"},
        {"value": {"choices": ["night"]}},
        {**SIZE, "value": {"x": 5, "y": 5, "width": 1}},
    ]
    sample = only(read_tasks(tmp_path, [{"result": results}]))
    assert [(shape.label, shape.ignore) for shape in sample.objects] == [("rock", True)]
    assert sample.marks[0].points.tolist() == [[10, 5]]


def test_only_a_submitted_annotation_labels_an_image(tmp_path):
    other = annotation(BOX | {"x": 50})
    tasks = [[], [annotation(was_cancelled=True)], [annotation()], [annotation(BOX, ground_truth=True), other]]
    reading = read_tasks(tmp_path, *tasks, [annotation(BOX), other])
    lefts = [
        sample.objects.boxes_xyxy[:, 0].tolist() if sample.is_labelled else None for sample in by_name(reading).values()
    ]
    assert lefts == [None, None, [], [10]]
    assert "2 annotations that differ" in rejections(reading)[0][2]


@pytest.mark.parametrize(
    "content",
    [
        [{"image": "a.jpg", "id": 1, "label": [BOX | SIZE], "annotation_id": 1}],
        {"data": {"photo": "http://server/a.jpg", "camera": "3"}, "completions": [annotation(BOX)]},
        annotation(BOX) | {"task": {"data": {"image": "s3://bucket/a.jpg"}}},
    ],
)
@pytest.mark.parametrize("scale", [1, 2])
def test_the_other_exports_and_resized_images(tmp_path, content, scale):
    (
        write_image(tmp_path / "a.jpg", size=(200 * scale, 100 * scale)),
        write_text(tmp_path / "1.json", json.dumps(content)),
    )
    assert only(read("label-studio", tmp_path)).objects.boxes_xyxy[0] / scale == pytest.approx([10, 20, 50, 50])


def test_labels_on_the_stored_pixels_are_turned(tmp_path):
    read_tasks(tmp_path, [annotation(BOX)])
    write_image(tmp_path / "images/photo 0.jpg", size=(200, 100), exif=exif(6))
    assert only(read("label-studio", tmp_path)).objects.boxes_xyxy[0] == pytest.approx([50, 10, 80, 50])


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (BOX | {"rectanglelabels": ["rock", "nut"]}, "2 labels"),
        (BOX | {"x": 640}, "not percentages"),
        ({"rle": [0, 1, 56, 128, 57, 27, 255], "brushlabels": ["rock"]}, "cut off"),
        ({"sequence": [], "labels": ["rock"]}, "does not read"),
    ],
)
def test_a_bad_region_takes_out_only_its_image(tmp_path, value, cause):
    reading = read_tasks(tmp_path, [annotation(value)], [annotation(BOX)])
    assert cause in rejections(reading)[0][2]
    assert list(by_name(reading)) == ["images/photo 1.jpg"]
