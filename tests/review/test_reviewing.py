import json

import cv2
import numpy as np
import pytest

import mdata
from making import labels_of, run_mdata, scene, texture, write_image, write_labelme, write_scenes
from mdata.core.geometry import box_ious, outline_iou
from mdata.core.objects import outline_box


def kinds(project, run=None):
    return {item.image: item.kind for item in project.suspects(run).suspects}


def test_each_kind_of_fault_is_found_and_accepting_mends_it(faulty):
    faults = ["missing", "wrong class", "loose", "spurious", "two as one", "one as two"]
    assert kinds(faulty) == {f"{number}.jpg": kind for number, kind in enumerate(faults)}
    before = {sample.name: sample.objects.ids for sample in faulty.dataset().samples}
    assert faulty.accept([item.id for item in faulty.suspects().suspects]).suspects == 6
    assert faulty.evaluate("right").mask.ap == pytest.approx(1)
    after = {sample.name: sample.objects.ids for sample in faulty.dataset().samples}
    assert (after["1.jpg"], after["2.jpg"], kinds(faulty)) == (before["1.jpg"], before["2.jpg"], {})
    faulty.restore()
    assert len(kinds(faulty)) == 6


def test_a_dismissal_lasts_across_runs_until_it_is_restored(faulty, tmp_path):
    first = json.loads(run_mdata(faulty.root, "review", "--json").stdout)["suspects"][0]
    assert "Dismissed suspects: 1" in run_mdata(faulty.root, "review", "--dismiss", first["id"]).stdout
    faulty.evaluate(predictions=tmp_path / "results.json", name="later")
    assert first["image"] not in kinds(faulty, "later")
    with pytest.raises(mdata.MdataError, match="not an open suspect"):
        faulty.accept([first["id"]])
    faulty.restore()
    assert first["image"] in kinds(faulty, "later")


def test_a_fix_never_overwrites_an_edit_made_since(faulty, fo):
    suspect = next(item for item in faulty.suspects().suspects if item.kind == "loose")
    sample = fo.load_dataset(faulty.dataset_name, reload=True).match({"original_path": suspect.image}).first()
    sample.ground_truth.polylines[-1].label = "boulder"
    sample.save()
    assert (faulty.accept([suspect.id]).outdated, labels_of(faulty)[suspect.image][-1]) == (1, "boulder")


def test_drafts_count_only_once_all_of_an_image_are_decided(project, trained, tmp_path):
    for seed in (60, 61, 62):
        write_image(tmp_path / f"new/{seed}.jpg", scene(seed)[0])
    project.import_("images", tmp_path / "new")
    drafted = project.prelabel(run=trained.export_onnx(tmp_path / "model.onnx").file, limit=2)
    assert (drafted.images, drafted.objects, project.stats().drafts, project.stats().objects) == (2, 6, 6, 0)
    first, second = (sample for sample in project.dataset().samples if sample.drafts)
    project.accept(first.drafts.ids[:2])
    assert project.dataset().labelled_originals == ()
    project.dismiss([first.drafts.ids[2], second.id])
    (labelled,) = project.dataset().labelled_originals
    assert labelled.objects.attributes == ({"model_labelled": "mask-rcnn"},) * 2
    assert (project.stats().drafts, project.stats().unlabelled) == (0, 2)
    project.restore()
    assert project.stats().drafts == 4
    assert (project.accept(["drafts"]).drafts, project.stats().objects, project.stats().drafts) == (4, 6, 0)


def test_sam_turns_boxes_into_outlines(project, tmp_path):
    pytest.importorskip("transformers")

    shapes, photos = scene(0)[1], write_scenes(tmp_path / "photos", 1)
    boxes = [
        s | {"shape_type": "rectangle", "points": np.reshape(outline_box((np.array(s["points"]),)), (2, 2)).tolist()}
        for s in shapes
    ]
    write_labelme(photos / "0.json", boxes, image=False)
    project.import_("labelme", photos)
    (before,) = project.dataset().samples
    assert project.prelabel(sam=True).objects == 3
    project.accept([before.id])
    (after,) = project.dataset().samples
    assert after.objects.ids == before.objects.ids
    assert all(
        outline_iou(outline, (np.array(s["points"]),)) > 0.85
        for outline, s in zip(after.objects.outlines, shapes, strict=True)
    )


@pytest.mark.slow
def test_sam_drafts_a_scale_ball_as_a_marker(project, tmp_path):
    pytest.importorskip("transformers")
    pixels = cv2.circle(texture(0, 160, 120), (40, 60), 14, (220, 30, 30), -1)
    cv2.fillPoly(pixels, [np.array([(90, 40), (130, 35), (135, 80), (100, 85)])], (225, 220, 200))
    project.import_("images", write_image(tmp_path / "photos/0.jpg", pixels))
    project.prelabel(sam=True)
    (image,) = project.dataset().samples
    at_ball = box_ious(image.drafts.boxes_xyxy, np.array([[26.0, 46, 55, 75]]))[:, 0] > 0.7
    assert image.drafts[at_ball].labels == ("marker",) and "rock" in image.drafts.labels


def test_a_renamed_class_does_not_come_back_through_a_suspect_or_a_draft(faulty, trained, tmp_path):
    missing = next(item for item in faulty.suspects().suspects if item.kind == "missing")
    faulty.import_("images", write_image(tmp_path / "new/a.jpg", scene(60)[0]))
    faulty.prelabel(run=trained.export_onnx(tmp_path / "model.onnx").file)
    assert faulty.annotate("review: drafts", out=tmp_path / "lent").lent == 1
    faulty.rename_class("rock", "stone")
    rocks = faulty.stats().classes["stone"]
    decided = faulty.accept([missing.id, faulty.dataset().samples[-1].id])
    assert (decided.suspects, decided.drafts) == (1, 3)
    assert faulty.stats().classes.keys() == {"marker", "stone"} and faulty.stats().classes["stone"] == rocks + 3


def test_a_double_click_is_one_click_and_a_restore_shows_the_suspect_again(faulty, fo):
    suspect = faulty.suspects().suspects[0]
    dataset = fo.load_dataset(faulty.dataset_name, reload=True)
    assert [faulty.accept([suspect.id]).suspects for _ in range(2)] == [1, 0]
    assert dataset.count("suspects.polylines") == len(dataset.exists("suspicion")) == 5
    assert len(faulty.suspects().suspects) == 5  # found anew, for the mended labels
    faulty.restore()
    assert suspect.id in dataset.values("suspects.polylines.id", unwind=True)
