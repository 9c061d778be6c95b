"""Whatever is wrong with a file, the answer is a message."""

import contextlib
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from making import read, shape, write_image, write_text
from mdata.core.errors import MdataError

LABELME = {
    "shapes": [shape(group_id=1), shape(points=[(1, 1), (9, 9)], kind="circle"), shape(kind="points", flags={})],
    "imagePath": "a.jpg",
    "imageData": None,
    "imageWidth": 100,
    "imageHeight": 80,
}
COCO = {
    "images": [{"id": 1, "file_name": "a.jpg", "width": 100, "height": 80}],
    "categories": [{"id": 1, "name": "rock", "supercategory": "set"}],
    "annotations": [
        {"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4], "segmentation": [[1, 2, 9, 2, 9, 9]], "iscrowd": 0},
        {"image_id": 1, "category_id": 1, "segmentation": {"size": [80, 100], "counts": [85, 5, 7910]}, "score": 1},
    ],
}
REGION = {"id": "a", "original_width": 100, "original_height": 80, "type": "rectanglelabels"}
LABEL_STUDIO = [
    {
        "data": {"image": "a.jpg"},
        "annotations": [
            {
                "was_cancelled": False,
                "result": [
                    REGION | {"value": {"x": 1, "y": 2, "width": 30, "height": 9, "rotation": 5, "labels": ["a"]}},
                    REGION | {"id": "b", "value": {"points": [[1, 2], [9, 2], [9, 9]], "polygonlabels": ["a"]}},
                    REGION | {"id": "c", "value": {"x": 9, "y": 9, "radiusX": 3, "radiusY": 4, "choices": ["wet"]}},
                    REGION | {"id": "d", "value": {"rle": [0, 0, 125, 0, 57, 27, 255, 190, 127, 255], "labels": ["a"]}},
                ],
            }
        ],
    }
]
YAML = {"names": ["a", "b"], "nc": 2, "path": ".", "train": ["."], "val": "."}
TEXTS = {
    "a.txt": "0 0.5 0.5 0.2 0.2\n1 0.1 0.1 0.5 0.1 0.3 0.5\n",
    "a.xml": "<annotation><size><width>100</width><height>80</height></size><object><name>a</name>"
    "<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>30</xmax><ymax>40</ymax></bndbox></object></annotation>",
    "cvat.xml": '<annotations><image name="a.jpg" width="100" height="80"><box label="a" xtl="1" ytl="2" xbr="30" '
    'ybr="40" rotation="5"/><mask label="a" rle="1, 3" left="5" top="6" width="2" height="2"/><polygon label="a" '
    'points="1,2;9,2;9,9"/></image><track id="0" label="a"><box frame="1" xtl="1" ytl="2" xbr="3" ybr="4"/></track>'
    "</annotations>",
    "classes.txt": "# label:color_rgb:parts:actions\nbackground:0,0,0::\ncoal:128,0,0::\n",
}
STRANGE = [None, True, -1, 0.5, 1e300, 10**30, "", "x", "nan", "\0", "x" * 5000, [], [[]], [None], {}, {"a": 1}]


def places(value):
    """Each container with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def is_read_or_refused(format_name, folder):
    with contextlib.suppress(MdataError):
        reading = read(format_name, folder)
        for entry in reading.entries:
            boxes = entry.sample.objects.boxes_xyxy if entry.sample.objects else ()
            assert all(0 <= x0 < x1 <= 100 and 0 <= y0 < y1 <= 80 for x0, y0, x1, y1 in boxes)


@pytest.mark.parametrize(
    ("format_name", "name", "content"),
    [
        ("labelme", "a.json", LABELME),
        ("coco", "set.json", COCO),
        ("yolo", "data.yaml", YAML),
        ("label-studio", "tasks.json", LABEL_STUDIO),
    ],
)
def test_any_value_in_any_place(tmp_path, format_name, name, content):
    write_image(tmp_path / "set/a.jpg"), write_text(tmp_path / "set/a.txt", TEXTS["a.txt"])
    for container, key in list(places(content)):
        kept = container[key]
        for container[key] in STRANGE:
            write_text(tmp_path / "set" / name, json.dumps(content))
            is_read_or_refused(format_name, tmp_path / "set")
        container[key] = kept


@settings(max_examples=150)
@pytest.mark.parametrize(
    ("format_name", "name"), [("yolo", "a.txt"), ("voc", "a.xml"), ("cvat", "cvat.xml"), ("masks", "classes.txt")]
)
@given(
    start=st.integers(0, 400),
    length=st.integers(0, 9),
    new=st.sampled_from(["", " ", "\n", "-", "e999", "inf", "9" * 400, "&"]),
)
def test_any_change_to_the_text(tmp_path_factory, format_name, name, start, length, new):
    folder, start = tmp_path_factory.mktemp("damaged"), start % len(TEXTS[name])
    write_image(folder / "a.jpg"), write_text(folder / name, TEXTS[name][:start] + new + TEXTS[name][start + length :])
    write_image(folder / "masks/a.png", np.pad(np.ones((9, 9), np.uint8), ((0, 71), (0, 91))))
    is_read_or_refused(format_name, folder)
