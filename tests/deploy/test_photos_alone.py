"""`measure rocks PHOTOS`, with no project."""

import json
import shutil

import pytest

import mdata
from making import edit_json, run_mdata, write_scenes, write_text


def test_labelme_files_are_measured_with_no_project_and_the_report_names_what_is_missing(tmp_path):
    photos = write_scenes(tmp_path / "blast 7", 3)
    (photos / "2.jpg").write_bytes(b"no picture")
    edit_json(photos / "1.json", lambda file: file.update(shapes=[s for s in file["shapes"] if s["label"] == "rock"]))
    for out in ("first", "second"):  # the first results must not be taken for photos
        options = "--marker-diameter-mm", 200, "--out", photos / out, "--lang", "en", "--json"
        ended = run_mdata(tmp_path, "measure", "rocks", photos, *options)
        result = json.loads(ended.stdout)
        assert (ended.returncode, result["rocks"], result["no_scale"], result["fines"]) == (1, 2, ["1.jpg"], 0)
    page = (photos / "second/report.html").read_text(encoding="utf-8")
    for words in ("Rock sizes: blast 7", "From 1 of 3 photos", "1.jpg: it has no marker", "could not be read", "px at"):
        assert words in page
    assert not (tmp_path / "mdata-work").exists()


def test_what_a_stopped_measurement_left_among_the_photos_is_not_measured(tmp_path):
    photos = write_scenes(tmp_path / "blast", 3)
    write_scenes(photos / "out/labelme", 2), write_text(photos / "out/MDATA-UNFINISHED.txt", "")
    assert mdata.Project(tmp_path).measure_rocks(photos, mm_per_pixel=1, out=photos / "out").photos == 3


def test_a_chinese_report_says_in_chinese_why_a_file_is_missing(project, tmp_path):
    photos = write_scenes(tmp_path / "blast", 3)
    (photos / "1.json").write_text("{")
    (photos / "2.jpg").write_bytes(b"no picture")
    page = project.measure_rocks(photos, mm_per_pixel=1, lang="zh").report.read_text(encoding="utf-8")
    assert "1.json: JSON 文件已损坏" in page and "2.jpg: 图像已损坏" in page


def test_a_muck_pile_is_outlined_and_can_be_corrected_and_measured_again(samples, project, tmp_path, fo):
    pytest.importorskip("transformers")
    (tmp_path / "photos/north").mkdir(parents=True)
    shutil.copy(samples / "muck-piles/18.JPG", tmp_path / "photos/north")
    alone = mdata.Project(tmp_path / "photos")
    first = alone.measure_rocks(tmp_path / "photos", marker_diameter_mm=200)
    assert (first.markers, first.photos, first.fines) == (2, 1, 0.5)
    assert first.unoutlined_share < 0.2  # it is 0.23 without the rocks that others partly hide
    assert "hard hat" in first.notes[-1]
    assert first.rocks > 40 and 100 < first.d50_mm < 200
    again = alone.measure_rocks(first.outlines, marker_diameter_mm=200)
    assert (again.outlines, again.fines, again.d50_mm) == (None, 0.5, pytest.approx(first.d50_mm, rel=1e-3))
    assert "hard hat" not in "".join(again.notes)
    edit_json(first.outlines / "north/18.json", lambda file: file["shapes"].pop())
    project.import_("labelme", first.outlines)
    corrected = project.measure_rocks(marker_diameter_mm=200)
    assert (corrected.rocks, corrected.fines) == (first.rocks - 1, 0.5)
    photo = fo.load_dataset(project.dataset_name, reload=True).first()
    photo.ground_truth.polylines.pop()  # as the App's editor would
    photo.save()
    edited = project.measure_rocks(marker_diameter_mm=200, lang="en")
    assert edited.rocks == first.rocks - 2 and "drafted by SAM" in edited.report.read_text(encoding="utf-8")


def test_a_project_with_no_labels_has_nothing_to_measure(project, photos):
    project.import_("images", photos)
    with pytest.raises(mdata.MdataError, match="No image is labelled"):
        project.measure_rocks(mm_per_pixel=1)
    with pytest.raises(mdata.MdataError, match="No image is labelled"):
        project.measure_clearance("tamper", "conveyor")
