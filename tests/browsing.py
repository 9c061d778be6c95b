"""Uses the App as a person does. Places on an image are shares of its width and height."""

import re
import time

from playwright.sync_api import expect


class Visitor:
    def __init__(self, page):
        self.page = page

    def find(self, name):
        return self.page.locator(f"[data-cy='{name}']")

    def wait_until(self, condition):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline, "it never came true"
            self.page.wait_for_timeout(50)

    def expect_count(self, text):
        expect(self.find("entry-counts")).to_have_text(re.compile(rf"^{text}\b"))

    def choose_view(self, name):
        self.find("saved-views-selection").click()
        with self.new_grid():
            self.page.get_by_role("option").get_by_text(name, exact=True).click()
        expect(self.page.get_by_role("listbox")).to_be_hidden()

    def new_grid(self):
        return self.page.expect_response(lambda response: "paginateSamples" in (response.request.post_data or ""))

    def open_image(self, place=0):
        """Returns its id."""
        self.wait_until(lambda: self._try_to_open(place))
        expect(self.find("mdata-buttons")).to_be_attached()
        return self.open_id()

    def _try_to_open(self, place):
        """A click is lost if the grid replaces the tile at that moment."""
        if not self.find("modal").count() and (tile := self._tiles()[place : place + 1]):
            self.page.mouse.click(tile[0]["x"] + tile[0]["width"] / 2, tile[0]["y"] + tile[0]["height"] / 2)
        return self.open_id()

    def _tiles(self):
        boxes = self.find("fo-grid").locator("canvas[canvas-loaded]")
        boxes = boxes.evaluate_all("tiles => tiles.map(tile => tile.getBoundingClientRect().toJSON())")
        return sorted((box for box in boxes if box["width"]), key=lambda box: (round(box["y"]), box["x"]))

    def select_image(self, place):
        self.wait_until(lambda: len(self._tiles()) > place)
        tile = self._tiles()[place]
        self.page.mouse.move(tile["x"] + 40, tile["y"] + 40)
        self.page.mouse.click(tile["x"] + 14, tile["y"] + 14)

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
        self.wait_until(lambda: self._shapes_in_editor() == set(shape_ids))
        expect(self.page.locator("[data-cy^=annotate-label-]")).to_have_count(len(shape_ids))

    def _shapes_in_editor(self):
        shapes = self.page.evaluate("window.__FO_PLAYWRIGHT_SCENE_OVERLAY_GEOMETRY?.() ?? []")
        return {shape["id"] for shape in shapes if shape["field"] in ("ground_truth", "drafts")}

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

    def let_go(self):
        self.find("annotate-edit-back").click()
        self.find("select-action").click()

    def move(self, start, end):
        self.select(start)
        self.drag(start, end)
        self.let_go()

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
        expect(self.find("annotation-save-state")).to_have_attribute("data-settled", "true")
