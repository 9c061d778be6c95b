"""What `evaluate` says in words must be true of every object, and of the threshold that was really used."""

import csv
import json

import numpy as np
import pytest

import mdata
from making import shape, texture, write_image, write_labelme, write_text

ROCK = [[10, 10], [40, 10], [40, 40], [10, 40]]
PERSON = [[60, 10], [80, 60]]


@pytest.fixture
def score(project, tmp_path):
    """Six photos of an outlined rock and a boxed person, and a function that scores predictions on them."""
    for number in range(6):
        write_image(tmp_path / f"set/photo {number}.jpg", texture(number))
        shapes = [shape("rock", ROCK), shape("person", PERSON, "rectangle")]
        write_labelme(tmp_path / f"set/photo {number}.json", shapes, image=False)
    project.import_("labelme", tmp_path / "set")
    classes = project.dataset().classes
    geometry = {
        "rock": {"category_id": classes["rock"], "segmentation": [[value for point in ROCK for value in point]]},
        "person": {"category_id": classes["person"], "bbox": [60, 10, 20, 50]},
        "nothing": {"category_id": classes["rock"], "bbox": [100, 90, 10, 10]},
    }

    def score(confidences, images=range(1, 7), **options):
        results = [
            {"image_id": image, "score": confidence, **geometry[name]}
            for image in images
            for name, confidence in confidences.items()
        ]
        return project.evaluate(predictions=write_text(tmp_path / "results.json", json.dumps(results)), **options)

    return score


def test_boxed_objects_count_beside_outlined_ones(score, project):
    rocks = score({"rock": 0.9}, name="rocks")
    assert (rocks.judged_by, rocks.mask.ap, rocks.overall.ap) == ("mixed", 1, 0.5)
    assert "is 0.500" in rocks.verdict()[0] and "it finds 50% of the objects" in rocks.verdict()[1]
    assert {row.name: (row.objects, row.measures.recall) for row in rocks.classes} == {"rock": (6, 1), "person": (6, 0)}
    both = score({"rock": 0.9, "person": 0.9}, name="both")
    assert (both.overall.ap, both.operating_point.measures.f1) == (1, 1)
    (difference,) = project.compare("rocks", "both").differences
    assert (difference.ap, difference.verdict) == (0.5, "both is better")


def test_the_error_of_d50_has_its_unit(project, tmp_path):
    corners = np.array([(x, y) for x in range(5, 150, 30) for y in range(5, 110, 28)])
    square = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    write_image(tmp_path / "set/pile.jpg", texture(0))
    write_labelme(tmp_path / "set/pile.json", [shape("rock", corner + 20 * square) for corner in corners], image=False)
    project.import_("labelme", tmp_path / "set")
    rings = [(corner + 22 * square).ravel().tolist() for corner in corners]
    results = [{"image_id": 1, "category_id": 1, "score": 0.9, "segmentation": [ring]} for ring in rings]
    result = project.evaluate(predictions=write_text(tmp_path / "results.json", json.dumps(results)))
    table = result.report.with_name("tables") / "size-errors.csv"
    (row,) = csv.DictReader(table.read_text(encoding="utf-8-sig").splitlines())
    assert (float(row["D50 px"]), float(row["D50 error %"])) == (20, 10)


def test_with_nothing_else_to_choose_on_the_threshold_is_the_one_that_is_printed(score):
    result = score({"rock": 0.4, "person": 0.4}, images=[1])
    assert "At a confidence of 0.20 (best F1) it finds 17% of the objects" in result.verdict()[1]
    assert result.operating_point.self_chosen and "may be too high" in result.verdict()[2]


def test_no_threshold_is_announced_where_none_is_of_any_use(score, project):
    wrong = score({"nothing": 0.9})
    assert (wrong.operating_point.threshold, wrong.operating_point.errors["background"]) == (None, 6)
    assert "no usable threshold" in wrong.verdict()[1] and "F1" not in " ".join(wrong.verdict())
    noisy = score({"nothing": 0.9, "rock": 0.8}, false_alarms=0.5)
    assert (noisy.operating_point.threshold, noisy.operating_point.images.false_alarms_per_image) == (None, 0)
    assert "no usable threshold: with at most 0.5 false alarms an image" in noisy.verdict()[1]
    sizes = project.measure_rocks(mm_per_pixel=1, run=noisy.run)
    assert (sizes.rocks, sizes.d50_mm) == (0, None) and "no usable threshold" in sizes.notes[0]


def test_a_run_keeps_its_budget_until_it_is_told_otherwise(score, project):
    budgeted = score({"rock": 0.9, "nothing": 0.7, "person": 0.5}, false_alarms=0)
    assert budgeted.operating_point.threshold == project.evaluate().operating_point.threshold == pytest.approx(0.8)
    assert project.evaluate(best_f1=True).operating_point.threshold == 0.25
    assert project.evaluate().operating_point.rule == "best F1"


@pytest.mark.parametrize("wrong", [{"by": ["("]}, {"under": ["dust"]}, {"false_alarms": -1}, {"lang": "fr"}])
def test_a_refused_evaluation_leaves_its_name_free(score, project, wrong):
    with pytest.raises(mdata.MdataError):
        score({"rock": 0.9}, name="theirs", **wrong)
    assert project.stats().runs == {}
    assert score({"rock": 0.9}, name="theirs").run == "theirs"


def test_the_report_is_in_chinese_when_asked_and_the_result_stays_in_english(score):
    result = score({"rock": 0.9, "nothing": 0.95}, lang="zh")
    page = result.report.read_text(encoding="utf-8")
    assert "检出 50% 的目标" in page and "混淆矩阵" in page and "<td>person</td>" in page
    assert "it finds 50%" in result.verdict()[1] and "Confusion" not in page
