"""Every labelled folder of the real data, against counts made from its raw files."""

import json
from collections import Counter
from xml.etree import ElementTree

import cv2
import pytest

from making import rejections
from mdata.converters import formats
from mdata.converters.reading import ReadOptions
from mdata.core.geometry import areas_px2

NO_AREA = {"line", "linestrip", "point", "points", "cuboid"}


def raw_count(format_name, folder):
    if format_name == "yolo":
        return sum(len(file.read_bytes().strip().splitlines()) for file in folder.glob("**/labels/**/*.txt"))
    contents = [json.loads(file.read_bytes()) for file in folder.rglob("*.json")]
    if format_name == "coco":
        return sum(len(content["annotations"]) for content in contents)
    return sum(
        len(
            {
                number if shape.get("group_id") is None else (shape["label"], shape["group_id"])
                for number, shape in enumerate(content["shapes"])
                if shape.get("shape_type") not in NO_AREA
            }
        )
        for content in contents
    )


@pytest.mark.parametrize(
    ("format_name", "name", "images"),
    [
        ("labelme", "ore-labelme", 205),
        ("yolo", "belt-yolo", 921),
        ("yolo", "bolts-yolo", 90),
        ("yolo", "night-yolo", 500),
        ("coco", "ore-coco", 41),
        ("labelme", "labelme-wild", 38),
        ("labelme", "labelme-wild/balls", 5),
        ("labelme", "labelme-wild/chinese", 3),
        ("labelme", "labelme-wild/labelme-examples", 18),
        ("labelme", "labelme-wild/x-anylabeling", 12),
    ],
)
def test_every_shape_is_accounted_for(samples, tmp_path, format_name, name, images):
    reading = formats.read(format_name, samples / name, ReadOptions(tmp_path))
    repairs = Counter("dropped" in problem.message for problem in reading.problems)
    assert (rejections(reading), len(reading.entries)) == ([], images)
    assert sum(len(entry.sample.objects) for entry in reading.entries) + repairs[True] == raw_count(
        format_name, samples / name
    )


def test_every_patch_and_pixel_of_the_masks_is_kept(samples, tmp_path):
    reading = formats.read("masks", samples / "coal-masks", ReadOptions(tmp_path))
    assert (reading.problems, len(reading.entries), reading.classes) == ([], 48, ["1", "2"])
    for _, label_file, sample in reading.entries:
        colours = cv2.imread(str(label_file))
        for label, channel in (("1", 2), ("2", 1)):  # dark red and dark green
            *_, statistics, _ = cv2.connectedComponentsWithStats(colours[..., channel].copy())
            areas = [
                area
                for name, area in zip(sample.objects.labels, areas_px2(sample.objects), strict=True)
                if name == label
            ]
            assert sorted(areas) == sorted(statistics[1:, cv2.CC_STAT_AREA])


@pytest.mark.parametrize(
    ("name", "images"), [("for_images/export_task", 2), ("for_images/export_project", 6), ("for_video", 3)]
)
def test_every_shape_of_cvat_is_kept(samples, tmp_path, name, images):
    (file,) = (samples / "cvat-xml" / name).glob("*.xml")
    raw = Counter(element.tag for element in ElementTree.parse(file).iter() if element.get("outside") != "1")
    reading = formats.read("cvat", file.parent, ReadOptions(tmp_path))
    assert (rejections(reading), len(reading.entries)) == ([], images)
    assert sum(len(entry.sample.objects) for entry in reading.entries) == raw["box"] + raw["polygon"]
    assert sum(len(entry.sample.marks) for entry in reading.entries) == raw["points"] + raw["polyline"]
