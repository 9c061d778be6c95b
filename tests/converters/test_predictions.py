"""What the ids of a COCO results list stand for."""

import json
from dataclasses import replace

import pytest

from making import numbered, read, write_image, write_text
from mdata.converters.predictions import read_predictions
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError

STEMS = range(1, 13)


def imported(folder, box_of, rock_id=2):
    """1.jpg to 12.jpg. Their stems, their ids in the file and their numbers in the project all differ in order."""
    stems = sorted(STEMS, key=str)
    content = {
        "images": [{"id": 13 - stem, "file_name": write_image(folder / f"{stem}.jpg").name} for stem in stems],
        "categories": [{"id": rock_id, "name": "rock"}, {"id": 1, "name": "nut"}],
        "annotations": [{"image_id": 13 - stem, "category_id": rock_id, "bbox": box_of(stem)} for stem in stems],
    }
    write_text(folder / "set.json", json.dumps(content))
    return Dataset(classes={"rock": 1, "nut": 2}).updated(numbered(read("coco", folder)))


def results_file(folder, dataset, id_of, category_id, box_of):
    results = [
        {"image_id": id_of(sample), "category_id": category_id, "bbox": box_of(int(sample.path.stem)), "score": 1}
        for sample in dataset.samples
    ]
    return write_text(folder / "results.json", json.dumps(results))


@pytest.mark.parametrize(
    ("id_of", "category_id"),
    [
        (lambda sample: sample.number, 1),
        (lambda sample: int(sample.path.stem), 1),
        (lambda sample: sample.path.stem, 0),
        (lambda sample: 13 - int(sample.path.stem), 2),
    ],
)
def test_each_result_reaches_its_image_and_class(tmp_path, id_of, category_id):
    box_of = lambda stem: [7 * stem, 10, 6, 20]  # noqa: E731
    dataset = imported(tmp_path / "set", box_of)
    predictions = read_predictions(results_file(tmp_path, dataset, id_of, category_id, box_of), dataset)
    for sample in dataset.samples:
        assert predictions[sample.id].digest() == replace(sample.objects, attributes=({},)).digest()


def test_ids_that_fit_two_numberings_equally_are_refused(tmp_path):
    box_of = lambda stem: [10, 10, 6, 20]  # noqa: E731
    dataset = imported(tmp_path / "set", box_of)
    with pytest.raises(MdataError, match="may be those of `mdata export coco`, or the images' file names"):
        read_predictions(results_file(tmp_path, dataset, lambda sample: sample.number, 1, box_of), dataset)


def spread_box(stem):
    return [30 + 5 * stem, 40, 6, 20]


def test_file_names_go_with_the_imported_category_ids_and_a_whole_coco_file_with_its_own(tmp_path):
    dataset = imported(tmp_path / "set", spread_box, rock_id=7)
    whole = json.loads((tmp_path / "set/set.json").read_text())
    whole["annotations"] = [annotation | {"score": 1} for annotation in whole["annotations"]]
    by_stem = results_file(tmp_path, dataset, lambda sample: sample.path.stem, 7, spread_box)
    for file in (by_stem, write_text(tmp_path / "whole.json", json.dumps(whole))):
        predictions = read_predictions(file, dataset)
        for sample in dataset.samples:
            assert predictions[sample.id].digest() == replace(sample.objects, attributes=({},)).digest()


@pytest.mark.parametrize(
    ("box_of", "cause"),
    [
        (lambda stem: [30 + 5 * stem, 40, 36 + 5 * stem, 60], r"as \[x1, y1, x2, y2\]"),
        (lambda stem: [0.3 + 0.05 * stem, 0.5, 0.06, 0.25], "fractions of the image"),
    ],
)
def test_boxes_in_another_convention_are_refused_and_not_scored_as_misses(tmp_path, box_of, cause):
    dataset = imported(tmp_path / "set", spread_box, rock_id=7)
    with pytest.raises(MdataError, match=cause):
        read_predictions(results_file(tmp_path, dataset, lambda sample: 13 - int(sample.path.stem), 7, box_of), dataset)
