"""Writing and then reading gives the same objects, to each format's precision."""

import os
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from making import by_name, exif, only, read, sample, shape, write_image, write_labelme, write_text
from mdata.converters.formats import FORMATS
from mdata.converters.writing import Export, save
from mdata.core.errors import MdataError
from mdata.core.geometry import box_ring, outline_iou, regions_of
from mdata.core.images import read_header
from mdata.core.objects import Shape
from mdata.core.sample import Mark

WRITTEN = [name for name, candidate in FORMATS.items() if candidate.write]
CLASSES = {name: n for n, name in enumerate(["rock", "锚杆", "no", "010", 'a "b": <c> & d', "=1+1", "$ne", "😀"], 1)}


@st.composite
def objects(draw):
    """Each in a different column, so that none is another's duplicate."""
    shapes = []
    for column in range(draw(st.integers(0, 4))):
        rng = np.random.default_rng(draw(st.integers(0, 10_000)))
        rings = []
        for part in range(draw(st.integers(0, 2))):
            bearings = np.linspace(0, 2 * np.pi, rng.integers(3, 9), endpoint=False)[:: rng.choice([-1, 1])]
            offsets = rng.uniform(4, 11, (len(bearings), 1)) * np.column_stack([np.cos(bearings), np.sin(bearings)])
            rings.append(offsets + np.array([25 * column + 12, 20 + 35 * part]))
        x, y = rng.uniform((25 * column, 0), (25 * column + 10, 50))
        label = draw(st.sampled_from([*CLASSES, "__ignore__"]))
        shapes.append(
            Shape(
                label,
                (x, y, x + rng.uniform(1, 14), y + 20),
                tuple(rings),
                label == "__ignore__" or draw(st.booleans()),
            )
        )
    return shapes


def written(folder, format_name, samples, **options):
    export = Export([(s, s.split) for s in samples], CLASSES, **options)
    save(folder, FORMATS[format_name].write(export))
    return folder


@pytest.mark.parametrize("format_name", [name for name in WRITTEN if name != "masks"])
@given(shapes=objects(), split=st.sampled_from(["train", "val", "test"]))
def test_objects_survive(tmp_path_factory, format_name, shapes, split):
    folder = tmp_path_factory.mktemp("trip")
    original = sample("a.png", shapes, path=write_image(folder / "in/a.png"), tags=(split,), number=1)
    reading = read(format_name, written(folder / "out", format_name, [original]))
    (loaded,) = by_name(reading).values()
    wanted = original.objects.targets if format_name == "yolo" else original.objects
    assert (reading.problems, loaded.tags, loaded.objects.labels) == ([], (split,), wanted.labels)
    assert loaded.objects.ignore.tolist() == wanted.ignore.tolist()
    assert loaded.objects.boxes_xyxy == pytest.approx(wanted.boxes_xyxy, abs=2e-4)
    for got, expected in zip(loaded.objects, wanted, strict=True):
        if format_name in ("yolo", "label-studio"):  # one row kind, and parts joined by a line
            assert (
                outline_iou(
                    got.outline or (box_ring(got.box_xyxy),), expected.outline or (box_ring(expected.box_xyxy),)
                )
                > 0.999
            )
        elif format_name != "voc":
            assert len(got.outline) == len(expected.outline)
            assert all(np.allclose(a, b, atol=1e-4) for a, b in zip(got.outline, expected.outline, strict=True))
    assert format_name in ("labelme", "voc", "label-studio") or reading.classes == list(CLASSES)


@given(shapes=objects())
def test_masks_keep_objects_to_the_pixel(tmp_path_factory, shapes):
    folder = tmp_path_factory.mktemp("trip")
    original = sample("a.png", shapes, path=write_image(folder / "in/a.png"), tags=("val",), number=1)
    reading = read("masks", written(folder / "out", "masks", [original]))
    first = only(reading)
    assert (first.tags, first.objects.targets.labels) == (("val",), original.objects.targets.labels)
    assert reading.classes == list(CLASSES)
    for got, expected in zip(regions_of(first.objects.targets), regions_of(original.objects.targets), strict=True):
        assert got.symmetric_difference(expected).area < 0.5 * expected.length
    second = only(read("masks", written(folder / "again", "masks", [first])))
    assert second.objects.digest() == first.objects.digest()


@pytest.mark.parametrize("format_name", WRITTEN)
def test_equal_names_stay_apart(tmp_path, format_name):
    names = ["day/a.jpg", "night/A.jpg", "a.png", "a_1.jpg", "classes.jpg"]
    samples = [
        sample(name, [Shape("rock", (0, 0, 10 + n, 10))], path=write_image(tmp_path / "in" / name), number=n)
        for n, name in enumerate(names, 1)
    ]
    loaded = by_name(read(format_name, written(tmp_path / "out", format_name, samples))).values()
    assert sorted(round(s.objects.boxes_xyxy[0, 2]) for s in loaded) == [11, 12, 13, 14, 15]


@pytest.mark.parametrize(("suffix", "written_as"), [(".jfif", "JPEG"), (".avif", "AVIF")])
def test_images_get_a_suffix_that_trainers_know(tmp_path, suffix, written_as):
    photo = sample("a" + suffix, path=write_image(tmp_path / f"a{suffix}", format=written_as))
    assert read_header(written(tmp_path / "out", "yolo", [photo]) / "images/train/a.jpg").suffix == ".jpg"


def test_an_unlabelled_image_with_marks_stays_unlabelled(tmp_path):
    marks = (Mark("edge", "line", np.array([(1.0, 2), (9, 9)])),)
    photo = sample("a.jpg", None, path=write_image(tmp_path / "a.jpg"), marks=marks)
    back = only(read("labelme", written(tmp_path / "out", "labelme", [photo])))
    assert (back.is_labelled, len(back.marks), back.fields) == (False, 1, {})


def test_a_difficult_shape_is_ignored_until_it_is_made_a_target(tmp_path):
    write_labelme(tmp_path / "in/a.json", [shape(difficult=True)])
    photo = only(read("labelme", tmp_path / "in"))
    for ignore in (True, False):
        photo = replace(photo, objects=replace(photo.objects, ignore=photo.objects.ignore & ignore))
        (back,) = only(read("labelme", written(tmp_path / "out", "labelme", [photo]))).objects
        assert (back.label, back.ignore) == ("rock", ignore)


def test_images_that_exif_turns_are_written_upright(tmp_path):
    turned = sample("a.jpg", size=(80, 100), path=write_image(tmp_path / "a.jpg", exif=exif(6)))
    assert read_header(written(tmp_path / "out", "coco", [turned]) / "images/a.jpg")[:3] == (80, 100, 1)


def test_an_export_replaces_its_files_and_no_others(tmp_path):
    first = sample("a.jpg", path=write_image(tmp_path / "a.jpg"), tags=("val",))
    out = written(tmp_path / "out", "yolo", [first])
    notes = write_text(out / "notes.txt", "mine")
    written(out, "yolo", [replace(first, tags=("train",))])
    assert notes.exists() and not (out / "images/val/a.jpg").exists()
    edited = write_text(out / "labels/train/a.txt", "0 0.5 0.5 0.1 0.1")
    os.utime(edited, (2e9, 2e9))
    with pytest.raises(MdataError, match="changed after the last export"):
        written(out, "yolo", [first])
    write_text(tmp_path / "other/data.yaml", "mine")
    with pytest.raises(MdataError, match="mdata did not write it"):
        written(tmp_path / "other", "yolo", [first])
