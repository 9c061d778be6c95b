"""Every labelled folder of the real data, against counts made from its raw files."""

import json
from collections import Counter

import pytest

from making import rejections
from mdata.converters import formats
from mdata.converters.reading import ReadOptions

NO_AREA = {"line", "linestrip", "point", "points", "cuboid"}


def raw_count(format_name, folder):
    if format_name == "yolo":
        return sum(len(file.read_bytes().strip().splitlines()) for file in folder.glob("**/labels/*.txt"))
    contents = [json.loads(file.read_bytes()) for file in folder.rglob("*.json")]
    if format_name == "coco":
        return sum(len(content["annotations"]) for content in contents)
    return sum(
        len(
            {
                n if s.get("group_id") is None else (s["label"], s["group_id"])
                for n, s in enumerate(c["shapes"])
                if s.get("shape_type") not in NO_AREA
            }
        )
        for c in contents
    )


@pytest.mark.parametrize(
    ("format_name", "name", "images"),
    [
        ("labelme", "ore-labelme", 205),
        ("yolo", "belt-yolo", 921),
        ("yolo", "bolts-yolo", 90),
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
