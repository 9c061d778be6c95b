"""Uses the App as a person does. Places on an image are shares of its width and height."""

import re
import time
from contextlib import suppress

from playwright.sync_api import TimeoutError as PlaywrightTimeoutError
from playwright.sync_api import expect

from mdata.store.schema import slug

PATIENCE_S = 90


class Visitor:
    def __init__(self, page):
        self.page = page

    def find(self, name):
        return self.page.locator(f"[data-cy='{name}']")

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline, "it never came true"
            self.page.wait_for_timeout(50)

    def expect_count(self, text):
        expect(self.find("entry-counts")).to_have_text(re.compile(rf"^{text}\b"))

    def visit(self, address, project, view):
        """The server forgets first which image and panels the last visitor had open."""
        event = {"event": "state_update", "subscription": "test", "data": {"state": {"dataset": project.dataset_name}}}
        assert self.page.request.post(f"{address}/event", data=event).ok
        self.page.goto(f"{address}/datasets/{project.dataset_name}?view={slug(view)}")
        expect(self.find("saved-views-selection")).to_contain_text(view)

    def choose_view(self, name):
        self.find("saved-views-selection").click()
        with self.new_grid():
            self.page.get_by_role("option").get_by_text(name, exact=True).click()
        expect(self.page.get_by_role("listbox")).to_be_hidden()

    def clear_view(self):
        with self.new_grid():
            self.find("saved-views-btn-selection-clear").click()

    def new_grid(self):
        return self.page.expect_response(lambda response: "paginateSamples" in (response.request.post_data or ""))

    def filter_by_class(self, name):
        self.find("sidebar-field-arrow-enabled-ground_truth").click()
        with self.new_grid():
            self.find(f"checkbox-{name}").click()

    def open_image(self, place=0):
        """Returns its id."""
        self.wait_until(lambda: self._try_to_open(place))
        expect(self.find("mdata-buttons")).to_be_attached()
        return self.open_id()

    def _try_to_open(self, place):
        """A click is lost if the grid replaces the tile at that moment."""
        if not self.find("modal").count() and (tile := self._tiles()[place : place + 1]):
            self.page.mouse.click(tile[0]["x"] + tile[0]["width"] / 2, tile[0]["y"] + tile[0]["height"] * 0.8)
        return self.open_id()

    def _tiles(self):
        boxes = self.find("fo-grid").locator("canvas[canvas-loaded]")
        boxes = boxes.evaluate_all("tiles => tiles.map(tile => tile.getBoundingClientRect().toJSON())")
        return sorted((box for box in boxes if box["width"]), key=lambda box: (round(box["y"]), box["x"]))

    def wait_for_tiles(self, count):
        """Tiles load in any order, so a place in the grid is certain only once all are there."""
        self.wait_until(lambda: len(self._tiles()) == count)

    def select_image(self, place):
        self.wait_until(lambda: len(self._tiles()) > place)
        tile = self._tiles()[place]
        self.page.mouse.move(tile["x"] + 40, tile["y"] + 40)
        self.page.mouse.click(tile["x"] + 14, tile["y"] + 14)

    def confirm(self, button, announced):
        """Presses a button above the grid, and agrees to what it announces."""
        self.page.get_by_text(button, exact=True).click()
        expect(notice := self.page.get_by_text(announced)).to_be_visible()

        def try_to_agree():
            """A click is lost while FiftyOne checks the form."""
            with suppress(PlaywrightTimeoutError):
                self.page.get_by_role("button", name=button).last.click(timeout=3000)
            self.page.wait_for_timeout(500)
            return not notice.count()

        self.wait_until(try_to_agree)

    def open_evaluation(self, key):
        self.find("new-panel-btn").click()
        self.page.get_by_text("Model Evaluation").click()
        self.page.get_by_text(key, exact=True).last.click()

    def tag_open_image(self, tag):
        self.find("explore").click()
        self.find("modal").locator("[data-cy=action-tag-sample-labels]").click()
        self.find("tagger-switch-sample").click()
        self.find("sample-tag-input").fill(tag)
        self.find("sample-tag-input").press("Enter")
        with self.page.expect_response("**/tag") as tagging:
            self.page.get_by_text("Apply", exact=True).click()
        assert tagging.value.ok
        self.page.mouse.click(400, 48)  # beside the menu, which closes it
        expect(self.find("tagger-switch-sample")).to_be_hidden()

    def open_id(self):
        return self.page.url.partition("id=")[2][:24]

    def close_image(self):
        self.page.mouse.click(8, 400)
        expect(self.find("modal")).to_be_hidden()
        self.wait_until(lambda: not self.open_id())

    def annotate(self, shape_ids):
        """Turns to the editor, and waits until it shows just these."""
        self.find("annotate").click()
        expect(self.find("lighter-sample-image")).to_be_visible()
        listed = self.page.locator("[data-cy^=annotate-label-]")
        wanted = {f"annotate-label-{id_}" for id_ in shape_ids}
        self.wait_until(lambda: set(listed.evaluate_all("rows => rows.map(row => row.dataset.cy)")) == wanted)

    def _on_screen(self, place):
        image = self.find("lighter-sample-image").bounding_box()
        return image["x"] + place[0] * image["width"], image["y"] + place[1] * image["height"]

    def click(self, place, **options):
        self.page.mouse.click(*self._on_screen(place), **options)

    def drag(self, start, end):
        self.page.mouse.move(*self._on_screen(start))
        self.page.mouse.down()
        self.page.mouse.move(*self._on_screen(end), steps=2)
        self.page.mouse.up()

    def select(self, place):
        self.click(place)
        expect(self.find("annotate-edit-back")).to_be_visible()

    def select_in_explore(self, place):
        """In an image whose sides are as 3 to 2."""
        canvas = self.find("modal").locator("canvas[canvas-loaded]").bounding_box()
        width = min(canvas["width"], canvas["height"] * 1.5)
        x = canvas["x"] + canvas["width"] / 2 + (place[0] - 0.5) * width
        y = canvas["y"] + canvas["height"] / 2 + (place[1] - 0.5) * width / 1.5
        self.page.mouse.move(x, y, steps=2)
        self.page.mouse.click(x, y)

    def let_go(self):
        self.find("annotate-edit-back").click()
        self.find("select-action").click()

    def move(self, start, end):
        self.select(start)
        self.drag(start, end)
        self.let_go()

    def relabel(self, place, name):
        self.select(place)
        self.choose_class(name)
        self.let_go()

    def choose_class(self, name):
        expect(self.find("annotate-edit-back")).to_be_visible()
        self.find("modal").get_by_role("combobox").last.click()
        self.page.get_by_role("option", name=name).click()

    def delete(self, place):
        self.select(place)
        self.page.keyboard.press("Delete")
        expect(self.find("annotate-edit-back")).to_be_hidden()

    def draw(self, corners, as_box):
        self.find("detection-mode" if as_box else "polyline-mode").click()
        if as_box:
            self.drag(corners[0], corners[2])
        else:
            self.select(corners[0])
            for corner in corners[1:]:
                self.click(corner)
        self.let_go()

    def wait_until_saved(self):
        self.find("select-action").click()  # a click beside the image saves at once
        expect(self.find("annotation-save-state")).to_have_attribute("data-settled", "true")
