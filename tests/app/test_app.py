import json
import time

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from making import run_mdata, texture, write_image
from mdata import Project
from mdata.app.preparing import prepare_runs
from mdata.core.images import load_image
from mdata.core.progress import Reporter
from mdata.store.derived import derived_label_fields


def stats(project):
    return json.loads(run_mdata(project.root, "stats", "--json").stdout)


def test_a_day_of_review_in_the_app(faulty, visitor, tmp_path, fo):
    write_image(tmp_path / "night/dark.jpg", texture(99) // 8)
    faulty.import_("images", tmp_path / "night"), faulty.augment(["dust"]), faulty.kfold(2)
    scored, states, classes = faulty.evaluate("right"), len(faulty.history()), stats(faulty)["classes"]
    with faulty.app() as address:
        dataset = fo.load_dataset(faulty.dataset_name, reload=True)
        counts = {
            name.removeprefix("review: "): len(dataset.load_saved_view(name)) for name in dataset.list_saved_views()
        }
        assert counts == {
            **{"missed objects": 2, "false alarms": 4, "wrong class": 1, "suspect labels": 6},
            **{"sources beside their copies": 40, "dark images": 1, "fold 0": 10, "fold 1": 10, "excluded images": 0},
        }
        paired = dataset.load_saved_view("review: sources beside their copies").exists("fold").limit(2)
        assert paired.values("augmented_from") == [None, paired.first().id]
        assert np.median(load_image(dataset.exists("brightened").first().brightened)) > 80
        panel, measures = dataset.load_evaluation_results("mdata_right", cache=False), scored.operating_point.measures
        assert panel.mAP() == pytest.approx(scored.mask.ap)
        assert [panel.metrics()[name] for name in ("precision", "recall")] == pytest.approx(
            [measures.precision, measures.recall]
        )
        assert len(faulty.history()) == states

        page = visitor.page
        visitor.visit(address, faulty, "review: suspect labels")
        visitor.expect_count(6)
        visitor.open_image()
        visitor.find("mdata-accept").dblclick()
        expect(page.get_by_text("Accepted suspects: 1")).to_be_visible()
        expect(visitor.find("modal")).to_be_hidden()
        visitor.expect_count(5)
        assert faulty.history()[-1].event == "accept 1 in review"
        assert stats(faulty)["classes"] != classes

        visitor.open_evaluation("mdata_right")
        expect(page.get_by_role("row", name="mAP")).to_contain_text(f"{scored.mask.ap:.3f}".rstrip("0"))
        missed = scored.operating_point.errors["missed"]
        expect(page.get_by_text(f"{missed} that mdata evaluate calls missed")).to_be_visible()


def test_the_app_opens_before_all_dark_images_are_found(project, tmp_path, fo, monkeypatch):
    write_image(tmp_path / "shift/scan.tif", texture(20))
    monkeypatch.setattr("mdata.app.brightening.FIRST_TURN_S", 1e-7)
    for number in range(12):
        write_image(tmp_path / f"shift/{number}.jpg", texture(number) // (8 if number > 8 else 1))
    project.import_("images", tmp_path / "shift")
    states, said = len(project.history()), []
    fo.load_dataset(project.dataset_name).limit(1).tag_samples("seen")
    monkeypatch.setattr(reporter := Reporter(), "say", said.append)
    with Project(project.root, reporter).app():
        assert said[0].startswith("Edited in the App or through FiftyOne")
        dataset, ends = fo.load_dataset(project.dataset_name, reload=True), time.monotonic() + 60
        dark = dataset.load_saved_view("review: dark images")
        while len(dataset.exists("brightened").values("id")) < 4 and time.monotonic() < ends:
            time.sleep(0.1)
        assert sorted(dark.values("original_path")) == ["10.jpg", "11.jpg", "9.jpg"]
        (picture,) = dataset.match({"original_path": "scan.tif"}).values("brightened")
        assert Image.open(picture).format == "JPEG"
        assert np.abs(load_image(picture).astype(int) - texture(20)).mean() < 4
        assert dataset.app_config.grid_media_field == "brightened"
    assert len(project.history()) == states + 1


def test_a_run_is_scored_for_the_app_only_when_something_has_changed(faulty):
    def prepared():
        assert prepare_runs(faulty._repository, None, lambda: False) == "right"
        with faulty._repository.store() as stored:
            return derived_label_fields(stored.record())

    first = prepared()
    assert first.keys() == {"predictions_right", "suspects"} and prepared() == first
    faulty.rename_class("rock", "stone")
    assert prepared() != first
