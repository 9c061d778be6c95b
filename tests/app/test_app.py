import json
import shutil
import time

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from making import run_mdata, texture, write_image
from mdata.core.images import load_image

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update", "--no-first-run"]


@pytest.fixture
def page():
    if not CHROMIUM:
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        page = browser.new_page(viewport={"width": 1500, "height": 900})
        page.route(lambda url: not url.startswith(("http://127.0.0.1", "blob:", "data:")), lambda route: route.abort())
        page.set_default_timeout(60_000), expect.set_options(timeout=60_000)
        yield page
        browser.close()


def stats(project):
    return json.loads(run_mdata(project.root, "stats", "--json").stdout)


def test_a_day_of_review_in_the_app(faulty, page, tmp_path, fo):
    write_image(tmp_path / "night/dark.jpg", texture(99) // 8)
    faulty.import_("images", tmp_path / "night"), faulty.augment(["dust"]), faulty.kfold(2)
    scored, states, objects = faulty.evaluate("right"), len(faulty.history()), stats(faulty)["objects"]
    with faulty.app() as address:
        dataset = fo.load_dataset(faulty.dataset_name, reload=True)
        counts = {
            name.removeprefix("review: "): len(dataset.load_saved_view(name)) for name in dataset.list_saved_views()
        }
        assert counts == {
            **{"missed objects": 2, "false alarms": 4, "wrong class": 1, "suspect labels": 6},
            **{"sources beside their copies": 41, "dark images": 1, "fold 0": 10, "fold 1": 10},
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

        page.goto(address)
        page.locator("button.MuiButton-root", has_text="Dismiss").click()  # FiftyOne's greeting
        page.locator("[data-cy=saved-views-selection]").click()
        page.get_by_text("review: suspect labels").click()
        expect(page.locator("[data-cy=entry-counts]")).to_contain_text("6 samples")
        page.locator("[data-cy=looker]").first.click()
        page.locator("[data-cy=modal]").get_by_text("Accept").click()
        expect(page.get_by_text("Accepted suspects: 1")).to_be_visible()
        expect(page.locator("[data-cy=modal]")).to_be_hidden()
        expect(page.locator("[data-cy=entry-counts]")).to_contain_text("5 samples")
        assert faulty.history()[-1].event == "accept 1 in review"
        assert stats(faulty)["objects"] != objects

        page.goto(address)
        page.locator("[data-cy=new-panel-btn]").click()
        page.get_by_text("Model Evaluation").click()
        page.get_by_text("mdata_right", exact=True).last.click()
        expect(page.get_by_role("row", name="mAP")).to_contain_text(f"{scored.mask.ap:.3f}".rstrip("0"))
        page.get_by_role("row", name="False Positives").get_by_role("button").click()
        expect(page.locator("[data-cy=entry-counts]")).to_contain_text("4 samples")


def test_the_app_opens_before_all_dark_images_are_found(project, tmp_path, fo, monkeypatch):
    monkeypatch.setattr("mdata.app.brightening.FIRST_TURN_S", 1e-7)
    for number in range(12):
        write_image(tmp_path / f"shift/{number}.jpg", texture(number) // (8 if number > 8 else 1))
    project.import_("images", tmp_path / "shift")
    states = len(project.history())
    with project.app():
        dataset, ends = fo.load_dataset(project.dataset_name, reload=True), time.monotonic() + 60
        dark = dataset.load_saved_view("review: dark images")
        while len(names := dark.values("original_path")) < 3 and time.monotonic() < ends:
            time.sleep(0.1)
        assert sorted(names) == ["10.jpg", "11.jpg", "9.jpg"]
        assert dataset.app_config.grid_media_field == "brightened"
    assert len(project.history()) == states
