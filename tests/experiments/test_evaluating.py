import json
import re

import pytest
from pycocotools.coco import COCO

import mdata
from making import edit_json, run_mdata, write_scenes, write_text


@pytest.fixture
def perfect(imported, tmp_path):
    """A COCO results list that is the truth."""
    imported.export("coco", tmp_path / "coco")
    annotations = json.loads((tmp_path / "coco/annotations.json").read_bytes())["annotations"]
    return [
        {key: a[key] for key in ("image_id", "category_id", "bbox", "segmentation")} | {"score": 0.9}
        for a in annotations
    ]


def saved(folder, results, name="theirs"):
    return write_text(folder / f"{name}.json", json.dumps(results))


def test_coco_results_need_no_folds_and_say_what_they_cover(imported, perfect, tmp_path):
    imported.augment(["mirror"])
    done = run_mdata(imported.root, "evaluate", "--predictions", saved(tmp_path, perfect[:9]), "--json")
    result = json.loads(done.stdout)
    assert [result[key] for key in ("run", "images", "covered")] == ["theirs-1", 6, 3]
    assert [result["box"]["ap"], result["mask"]["ap50"]] == pytest.approx([51 / 101] * 2)
    assert "cover 3 of the 6" in run_mdata(imported.root, "evaluate").stdout


def test_no_predictions_score_zero(imported, tmp_path):
    result = imported.evaluate(predictions=saved(tmp_path, []))
    assert (result.box.ap, result.mask, result.operating_point.errors["missed"]) == (0, None, 18)


def test_rle_masks_keep_their_own_boxes(imported, perfect, tmp_path):
    coco = COCO(tmp_path / "coco/annotations.json")
    for result in perfect:
        mask = coco.annToRLE(result)
        result.update(segmentation=mask | {"counts": mask["counts"].decode()}, bbox=[0, 0, 2, 2])
    result = imported.evaluate(predictions=saved(tmp_path, perfect))
    assert (result.box.ap, result.mask.ap) == (0, 1)


@pytest.mark.parametrize("boxes", [True, False])
def test_yolo_txt_for_one_fold(imported, tmp_path, boxes):
    imported.kfold(2)
    imported.export("yolo", tmp_path / "yolo", fold=1, boxes=boxes)
    with pytest.raises(mdata.MdataError, match="save_conf"):
        imported.evaluate(predictions=tmp_path / "yolo/labels/val", fold=1)
    for file in (tmp_path / "yolo/labels/val").iterdir():
        file.write_bytes(file.read_bytes().replace(b"\n", b" 0.8\r\n"))
    result = imported.evaluate(predictions=tmp_path / "yolo/labels/val", fold=1)
    assert (result.images, result.box.ap, result.mask is None) == (3, 1, boxes)
    with pytest.raises(mdata.MdataError, match="none of which"):
        imported.evaluate(predictions=tmp_path / "yolo/labels/val", fold=0)


def test_ultralytics_json_goes_by_file_name(imported, perfect, tmp_path):
    results = [r | {"file_name": f"{r['image_id'] - 1}.jpg", "image_id": r["image_id"] - 1} for r in perfect]
    assert imported.evaluate(predictions=saved(tmp_path, results)).box.ap == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"image_id": 99}, "image id 99"),
        ({"category_id": 0}, "category 0"),
        ({"score": None}, "confidence"),
        ({"bbox": [1]}, ""),
    ],
)
def test_one_bad_result_scores_nothing(imported, perfect, tmp_path, change, cause):
    perfect[4] |= change
    with pytest.raises(mdata.MdataError, match=f"result 5: .*{cause}"):
        imported.evaluate(predictions=saved(tmp_path, perfect))
    assert imported.stats().runs == {}


def test_corrected_labels_make_a_score_stale_until_it_is_scored_again(imported, perfect, photos, tmp_path, fo):
    assert imported.evaluate(predictions=saved(tmp_path, perfect[1:])).box.ap < 1
    dataset = fo.load_dataset(imported.dataset_name)
    assert (
        dataset.sum("mdata_theirs_1_fn"),
        dataset.count_values("predictions_theirs_1.polylines.outcome"),
    ) == (1, {"hit": 17})
    assert (imported.stats().runs, len(imported.history())) == ({"theirs-1": "finished"}, 2)
    edit_json(photos / "0.json", lambda content: content["shapes"].pop(0))
    imported.import_("labelme", photos), imported.rename_class("rock", "ore")
    assert "stale: labels have changed" in imported.stats().runs["theirs-1"]
    assert imported.evaluate().box.ap == 1
    assert (imported.stats().runs, dataset.sum("mdata_theirs_1_fn")) == ({"theirs-1": "finished"}, 0)


def test_by_fold_tag_and_field(imported, perfect, tmp_path, fo):
    imported.kfold(3)
    dataset = fo.load_dataset(imported.dataset_name)
    dataset.set_values("camera", ["north"] * 2 + ["south"] * 3 + [None])
    dataset.limit(2).tag_samples("dark")
    result = imported.evaluate(predictions=saved(tmp_path, perfect[6:]), by=["camera"])
    assert [(row.name, row.images, row.box.ap, row.measures.recall) for row in result.groups] == [
        ("tag dark", 2, 0, 0), ("camera none", 1, 1, 1), ("camera north", 2, 0, 0), ("camera south", 3, 1, 1),
    ]  # fmt: skip
    assert len(result.folds) == 3 and result.over_folds.ap[0] == pytest.approx(2 / 3, abs=0.01)


def test_the_report_stands_alone_and_keeps_text_as_text(imported, perfect, tmp_path):
    imported.rename_class("rock", "<script>锚杆"), imported.rename_class("marker", "=1+1")
    perfect[0]["bbox"], perfect[0]["segmentation"] = [0, 0, 9, 9], [[0, 0, 9, 0, 9, 9]]
    result = imported.evaluate(predictions=saved(tmp_path, perfect))
    page = result.report.read_text(encoding="utf-8")
    assert "&lt;script&gt;锚杆" in page and "<script" not in page
    assert [link[:10] for link in re.findall(r'(?:href|src)="([^"]*)"', page)] == ["data:image"] * 2
    assert "'=1+1" in (result.report.parent / "tables/classes.csv").read_text(encoding="utf-8-sig")


def test_a_trial_on_one_fold_is_compared_with_a_whole_run_on_that_fold(project, tmp_path):
    project.import_("labelme", write_scenes(tmp_path / "scenes", 10))
    project.kfold(2)
    project.train(steps=1, name="whole"), project.train(steps=1, fold=1, name="trial")
    compared = project.compare("whole", "trial")
    assert (compared.images, compared.differences[0].verdict) == (5, "no evidence of a difference")
    assert compared.notes == ["whole: 5 of its 10 images are left out, as not every run has them."]


def test_compare_pairs_only_runs_of_the_same_images(imported, perfect, tmp_path):
    imported.evaluate(predictions=saved(tmp_path, perfect), name="all")
    imported.evaluate(predictions=saved(tmp_path, perfect[::3]), name="few")
    assert "all is better" in run_mdata(imported.root, "compare", "few", "all").stdout
    imported.kfold(2)
    imported.evaluate(predictions=saved(tmp_path, perfect), name="half", fold=0)
    with pytest.raises(mdata.MdataError, match=r"cannot be paired.*6 and 3 images"):
        imported.compare("all", "half")
