"""`evaluate RUN --on CHOICE`, and scoring what `predict` wrote."""

import json
import re
import shutil

import pytest

import mdata
from making import run_mdata, write_mirrored, write_scenes, write_text
from mdata.deploy.choosing import default_run
from mdata.runs import scored_run


@pytest.fixture
def next_week(trained, project):
    """The trained project's images and run, with six new images and a mirrored one of those that trained."""
    project.import_("labelme", shutil.copytree(trained.root / "photos", project.root / "photos"))
    shutil.copytree(trained.root / "mdata-work/runs/outlines", project.root / "mdata-work/runs/outlines")
    seen = trained.dataset().by_id[scored_run(trained.root, "outlines").splits[0].train_ids[0]]
    project.import_("labelme", write_mirrored(write_scenes(project.root / "new", 6, first=60), [int(seen.path.stem)]))
    project.tag("week-2", project.root / "new")
    return project


def test_a_model_is_scored_on_new_images_but_not_on_what_it_saw_or_its_kin(next_week):
    ended = run_mdata(next_week.root, "evaluate", "outlines", "--on", "--tag", "week-2", "--name", "old", "--json")
    result = json.loads(ended.stdout)
    assert (result["run"], result["images"]) == ("old", 6) and result["mask"]["ap50"] > 0.9
    assert "near-duplicates: 1." in result["notes"][0]
    assert re.search(r"Not scored, as outlines saw them or their near-duplicates: \d+-again.jpg\.", ended.stderr)
    assert next_week.evaluate("old").mask.ap == result["mask"]["ap"]
    assert next_week.evaluate("old", on=["60.jpg", "61.jpg"]).images == 2
    assert next_week.evaluate(on=[], name="all").images == 6 + 8
    compared = next_week.compare("old", "all")
    assert (compared.images, compared.differences[0].ap) == (6, 0) and "8 of its 14" in compared.notes[0]
    assert default_run(next_week.root).name == "outlines"
    with pytest.raises(mdata.MdataError, match="has seen all"):
        next_week.evaluate("outlines", on="*-again.jpg")
    with pytest.raises(mdata.MdataError, match="'typo' is none"):
        next_week.evaluate("typo", on="week-2")


def test_a_training_image_that_was_deleted_still_keeps_its_near_duplicates_from_being_scored(imported, photos, fo):
    final = imported.train(final=True, model="retinanet", steps=1).run
    dataset = fo.load_dataset(imported.dataset_name, reload=True)
    dataset.delete_samples(dataset.match(fo.ViewField("filepath").ends_with("0.jpg")))
    (photos / "0.jpg").unlink()
    imported.import_("labelme", write_mirrored(write_scenes(imported.root / "new", 2, first=60), [0]))
    scored = imported.evaluate(final, on=imported.root / "new")
    assert scored.images == 2 and "near-duplicates: 1." in scored.notes[0]


def test_a_final_model_is_scored_on_the_locked_test_set_only_when_that_is_named(project, tmp_path):
    project.import_("labelme", write_scenes(tmp_path / "photos", 10))
    project.split(val=0.2, test=0.3)
    final = project.train(final=True, model="retinanet", steps=1).run
    scored = project.evaluate(final, on="test")
    assert set(scored_run(project.root, scored.run).splits[0].test_ids) == project.dataset().locked_ids
    with pytest.raises(mdata.MdataError, match="has seen all"):
        project.evaluate(final, on=[])


def test_what_predict_wrote_is_scored_by_content(next_week, trained, tmp_path):
    (tmp_path / "renamed").mkdir()
    for number in range(60, 66):
        shutil.copy(next_week.root / f"new/{number}.jpg", tmp_path / f"renamed/{number - 60}.jpg")
    folder = trained.predict(tmp_path / "renamed", format="coco", draw=False, out=tmp_path / "out").folder
    for path in (folder, folder / "predictions.jsonl", next((folder / "coco").rglob("[a-z]*.json"))):
        result = next_week.evaluate(predictions=path, split="week-2")
        assert (result.images, result.covered) == (6, 6) and result.mask.ap50 > 0.8
        assert any("cut at a threshold" in note for note in result.notes)
    line = {"image": "60.jpg", "width": 99, "height": 120, "objects": []}
    for text, words in [(json.dumps(line), "not the picture"), ('{"video": "a.mp4"}', "video"), ("{", "line 1")]:
        with pytest.raises(mdata.MdataError, match=words):
            next_week.evaluate(predictions=write_text(tmp_path / "bad.jsonl", text))


def test_what_predict_found_in_its_own_training_photos_is_not_scored(next_week, tmp_path):
    def predicted(folder):
        return next_week.predict(folder, run="outlines", draw=False, out=tmp_path / f"of-{folder.name}").folder

    new = next_week.evaluate(predictions=predicted(next_week.root / "new"), name="new")
    assert (new.images, new.covered) == (6, 6) and new.mask.ap50 > 0.9
    assert any("near-duplicates: 1." in note for note in new.notes)
    assert not any("cannot tell" in note for note in new.notes)
    old = next_week.evaluate(predictions=predicted(next_week.root / "photos"), name="old")
    held_out = scored_run(next_week.root, "outlines").splits[0].test_ids
    assert set(scored_run(next_week.root, old.run).splits[0].test_ids) == set(held_out)
    with pytest.raises(mdata.MdataError, match="no scored image in common"):
        next_week.compare("old", "new")
    with pytest.raises(mdata.MdataError, match="has seen all"):
        next_week.evaluate(predictions=predicted(next((next_week.root / "new").glob("*-again.jpg"))))
