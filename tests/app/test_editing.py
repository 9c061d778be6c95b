"""Edits in the App, through a browser. Every image has the same shapes, in the cells of a grid."""

import json
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from playwright.sync_api import expect

from making import shape, texture, write_image, write_labelme, write_text
from mdata import Project
from mdata.app.views import save_audit_views, save_drafts_view
from mdata.core.objects import Objects, Shape
from mdata.store.schema import now

pytestmark = pytest.mark.slow

SIZE = np.array([240, 160])
CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (0.08, 0.12)
# The run hits the first two, misses the next two, takes the marker for a rock, and sees a rock in cell 5.
LABELS = {0: "rock", 1: "rock", 2: "rock", 3: "rock", 4: "marker"}
PREDICTED = (0, 1, 4, 5)
DRAFTED = (0, 1, 2, 3)
FREE_CELL = 7
NUDGE = np.array([0.03, 0.05])
LEAVE_ONCE_UNSAVED = """() => {
  new MutationObserver(() => {
    if (!document.querySelector("[data-settled=false]")) return;
    window.wasHeldBack ??= !window.dispatchEvent(new Event("beforeunload", { cancelable: true }));
  }).observe(document.body, { subtree: true, childList: true, attributeFilter: ["data-settled"] });
}"""


def centre(cell):
    return np.array([(cell % 4 + 0.5) / 4, (cell // 4 + 0.5) / 2])


def corners(cell):
    return centre(cell) + CORNERS


def ring_px(cell):
    return (corners(cell) * SIZE).round(1)


def box_px(cell):
    return ring_px(cell)[[0, 2]].ravel()


def fill(project, folder, boxes):
    """Four labelled images with a run, one dark and one excluded, their copies, and three drafted images."""
    shapes = [
        shape(label, ring_px(cell)[[0, 2]], "rectangle") if boxes else shape(label, ring_px(cell))
        for cell, label in LABELS.items()
    ]
    for number in range(4):
        write_image(folder / f"photos/{number}.jpg", texture(number, *SIZE) // (6 if number == 3 else 1))
        write_labelme(folder / f"photos/{number}.json", shapes, image=False)
    project.import_("labelme", folder / "photos"), project.kfold(2)
    dataset = project.dataset()
    results = [
        {"image_id": sample.number, "file_name": sample.path.name, "category_id": dataset.classes["rock"], "score": 0.9}
        | {"bbox": [*ring_px(cell)[0], *(ring_px(cell)[2] - ring_px(cell)[0])]}
        | ({} if boxes else {"segmentation": [ring_px(cell).ravel().tolist()]})
        for sample in dataset.samples
        for cell in PREDICTED
    ]
    project.evaluate(predictions=write_text(folder / "results.json", json.dumps(results)), name="run")
    project.augment(["dust"]), project.audit(), project.exclude(["2.jpg"])
    for number in range(3):
        write_image(folder / f"new/new{number}.jpg", texture(10 + number, *SIZE))
    project.import_("images", folder / "new")
    return project


def add_drafts(project, boxes):
    drafts = Objects.of(
        Shape("rock", tuple(box_px(cell)), () if boxes else (ring_px(cell),), score=0.8) for cell in DRAFTED
    )
    with project._repository.change("prelabel") as change:
        change.dataset = change.dataset.updated(
            replace(sample, drafts=drafts.with_ids("draft" + sample.id), fields={"draft_priority": 1 / sample.number})
            for sample in change.dataset.samples
            if sample.path.stem.startswith("new")
        )
    save_drafts_view(project._repository)


class App(NamedTuple):
    project: Project
    address: str
    boxes: bool


def serve(folder, boxes):
    (folder / folder.name).mkdir()
    project = fill(Project(folder / folder.name), folder, boxes)
    with project.app() as address:
        add_drafts(project, boxes)
        yield App(project, address, boxes)


@pytest.fixture(scope="module")
def outlines(database, tmp_path_factory):
    yield from serve(tmp_path_factory.mktemp("outlines"), boxes=False)


@pytest.fixture(scope="module")
def boxes(database, tmp_path_factory):
    yield from serve(tmp_path_factory.mktemp("boxes"), boxes=True)


@pytest.fixture(params=["outlines", "boxes"])
def app(request):
    """An App takes long to start, so the tests share two, and undo their changes."""
    app = request.getfixturevalue(request.param)
    state = app.project.history()[-1].id
    yield app
    app.project.restore(state)


def with_app(kind):
    return pytest.mark.parametrize("app", [kind], indirect=True)


def shapes_of(project, image_id):
    sample = project.dataset().by_id[image_id]
    return {shape.id: shape for shape in (*(sample.objects or ()), *(sample.drafts or ()))}


def id_in(shapes, cell):
    (id_,) = (id_ for id_, shape in shapes.items() if np.allclose(shape.box_xyxy, box_px(cell), atol=2))
    return id_


def geometry(shape):
    return shape.outline[0] if shape.outline else np.reshape(shape.box_xyxy, (2, 2))


def assert_same(before, after, but=()):
    assert after.keys() - set(but) == before.keys() - set(but)
    for id_ in before.keys() - set(but):
        assert after[id_].label == before[id_].label
        assert geometry(after[id_]) == pytest.approx(geometry(before[id_]), abs=0.01)


def draw_move_and_delete(visitor, project, boxes):
    """In the open image, or the grid's first. The shapes in cells 2 and 3 are those that the filters leave."""
    image_id = visitor.open_image()
    before = shapes_of(project, image_id)
    moved, deleted = id_in(before, 2), id_in(before, 3)
    visitor.annotate(before)
    visitor.draw(corners(FREE_CELL), as_box=boxes)
    visitor.move(centre(2), centre(2) + NUDGE)
    visitor.delete(centre(3))
    visitor.wait_until_saved()
    visitor.close_image()

    after = shapes_of(project, image_id)
    drawn = id_in(after, FREE_CELL)
    assert_same(before, after, but=(drawn, moved, deleted))
    assert deleted not in after and bool(after[drawn].outline) != boxes
    assert geometry(after[moved]) == pytest.approx(geometry(before[moved]) + NUDGE * SIZE, abs=1)
    return image_id


def test_an_edit_changes_only_its_label_in_every_view(app, visitor, fo):
    project, address, boxes = app
    dataset = fo.load_dataset(project.dataset_name, reload=True)
    left_edge = fo.ViewField("bounding_box")[0] if boxes else fo.ViewField("points")[0][0][0]
    dataset.save_view("right half", dataset.filter_labels("ground_truth", left_edge > 0.5))
    names = dataset.list_saved_views()
    assert {name.partition(":")[0] for name in names} == {"audit", "review", "right half"} and len(names) >= 12
    documents = {str(document["_id"]): document for document in dataset._sample_collection.find()}

    def edit_and_put_back():
        document = documents[draw_move_and_delete(visitor, project, boxes)]
        dataset._sample_collection.replace_one({"_id": document["_id"]}, document | {"last_modified_at": now()})

    dataset.save_view("labelled", dataset.exists("ground_truth"))
    visitor.visit(address, project, "labelled")
    visitor.filter_by_class("rock")
    edit_and_put_back()
    for name in names:
        visitor.choose_view(name)
        edit_and_put_back()


@with_app("outlines")
def test_an_edit_changes_only_its_label_from_the_panel_and_in_patches(app, visitor):
    project, page = app.project, visitor.page
    visitor.visit(app.address, project, "review: missed objects")
    with visitor.new_grid():
        visitor.find("action-clips-patches").click()
        page.get_by_text("ground_truth", exact=True).last.click()
    expect(visitor.find("entry-counts")).to_contain_text("patches")
    label_id = visitor.open_image(1)
    (image_id,) = (image.id for image in project.dataset().labelled_originals if label_id in image.objects.ids)
    before = shapes_of(project, image_id)
    visitor.find("annotate").click()
    with page.expect_response(lambda response: response.request.method == "PATCH"):
        visitor.choose_class("marker")
    visitor.close_image()
    assert_same(before | {label_id: before[label_id]._replace(label="marker")}, shapes_of(project, image_id))

    visitor.choose_view("review: fold 0")
    visitor.open_evaluation("mdata_run")
    with visitor.new_grid():
        page.get_by_role("row", name="False Negatives").get_by_role("button").click()
    page.locator("[data-cy^=panel-tab-model] button").click()
    visitor.open_image()
    visitor.tag_open_image("seen")  # after which FiftyOne loads it again, by another route
    image_id = draw_move_and_delete(visitor, project, boxes=False)
    assert [image.id for image in project.dataset().samples if image.is_original and "seen" in image.tags] == [image_id]


@with_app("outlines")
def test_drafts_are_corrected_and_done_opens_the_next_image(app, visitor):
    project, address, boxes = app
    first, second, third = (sample.id for sample in project.dataset().samples if sample.drafts)
    visitor.visit(address, project, "review: drafts")
    visitor.wait_for_tiles(3)
    assert visitor.open_image() == first
    drafts = shapes_of(project, first)
    visitor.annotate(drafts)
    visitor.relabel(centre(1), "marker")
    visitor.delete(centre(3))
    visitor.draw(corners(FREE_CELL), as_box=boxes)
    visitor.select(centre(2))
    visitor.drag(corners(2)[2], corners(2)[2] + NUDGE)
    visitor.find("mdata-done").dblclick()  # with the last edit still unsaved
    visitor.wait_until(lambda: visitor.open_id() == second)

    finished = project.dataset().by_id[first]
    assert finished.is_labelled and finished.drafts is None
    labels = sorted(finished.objects, key=lambda shape: (shape.box_xyxy[1] > SIZE[1] / 2, shape.box_xyxy[0]))
    assert [shape.label for shape in labels[:3]] == ["rock", "marker", "rock"]
    wanted = [box_px(0), box_px(1), box_px(2) + np.array([0, 0, *(NUDGE * SIZE)]), box_px(FREE_CELL)]
    assert np.array([shape.box_xyxy for shape in labels]) == pytest.approx(np.array(wanted), abs=1.5)
    assert not project.dataset().by_id[second].is_labelled

    visitor.annotate(shapes_of(project, second))
    for cell in DRAFTED:
        visitor.delete(centre(cell))
    visitor.find("mdata-done").click()
    visitor.wait_until(lambda: visitor.open_id() == third)
    empty = project.dataset().by_id[second]
    assert empty.is_labelled and len(empty.objects) == 0

    visitor.annotate(shapes_of(project, third))
    visitor.find("mdata-done").click()
    expect(visitor.find("modal")).to_be_hidden()
    assert len(project.dataset().by_id[third].objects) == len(DRAFTED)


@with_app("boxes")
def test_a_shape_drawn_after_work_on_drafts_is_a_label(app, visitor):
    visitor.visit(app.address, app.project, "review: drafts")
    visitor.annotate(shapes_of(app.project, visitor.open_image()))
    expect(visitor.find("segmentation-mode")).to_be_hidden()  # a mask would not stay as it was painted
    visitor.move(centre(2), centre(2) + NUDGE)
    visitor.close_image()
    visitor.clear_view()
    image_id = draw_move_and_delete(visitor, app.project, boxes=True)
    assert app.project.dataset().by_id[image_id].drafts is None


@with_app("boxes")
def test_an_unlabelled_image_is_complete_only_after_done(app, visitor, fo):
    project = app.project
    first, second, _ = (sample.id for sample in project.dataset().samples if sample.drafts)
    project.dismiss(["drafts"])
    dataset = fo.load_dataset(project.dataset_name, reload=True)
    dataset.save_view("new images", dataset.match({"original_path": {"$regex": "^new"}}).sort_by("original_path"))
    visitor.visit(app.address, project, "new images")
    visitor.wait_for_tiles(3)
    assert visitor.open_image() == first
    visitor.annotate([])
    visitor.draw(corners(0), as_box=True)
    visitor.wait_until(lambda: shapes_of(project, first))
    assert not project.dataset().by_id[first].is_labelled
    visitor.delete(centre(0))
    visitor.wait_until(lambda: not shapes_of(project, first))
    assert not project.dataset().by_id[first].is_labelled  # and so not confirmed empty

    visitor.draw(corners(1), as_box=True)
    visitor.find("mdata-done").click()
    visitor.wait_until(lambda: visitor.open_id() == second)
    assert project.dataset().by_id[first].is_labelled and id_in(shapes_of(project, first), 1)

    visitor.annotate([])
    visitor.page.evaluate(LEAVE_ONCE_UNSAVED)
    visitor.draw(corners(0), as_box=True)
    visitor.wait_until(lambda: shapes_of(project, second))
    assert visitor.page.evaluate("window.wasHeldBack")
    dataset.delete_saved_view("new images")


@with_app("outlines")
def test_a_save_that_would_do_harm_is_refused(app, visitor):
    project, address, _ = app
    visitor.visit(address, project, "review: sources beside their copies")
    visitor.wait_for_tiles(8)
    copy_id = visitor.open_image(1)
    dataset, before = project.dataset(), shapes_of(project, copy_id)
    assert not dataset.by_id[copy_id].is_original
    visitor.annotate(before)
    visitor.delete(centre(3))
    expect(visitor.page.get_by_text(f"copy of {dataset.source_of(dataset.by_id[copy_id]).name}")).to_be_visible()
    visitor.annotate(before)
    assert_same(before, shapes_of(project, copy_id))
    visitor.close_image()

    visitor.wait_for_tiles(8)
    image_id = visitor.open_image()
    visitor.annotate(shapes_of(project, image_id))
    project.rename_class("rock", "stone")
    before = shapes_of(project, image_id)
    visitor.delete(centre(3))
    expect(visitor.page.get_by_text("changed elsewhere")).to_be_visible()
    expect(visitor.page.locator("[data-cy^=annotate-label-]", has_text="stone")).to_have_count(4)
    visitor.annotate(before)
    assert_same(before, shapes_of(project, image_id))

    project.tag("night", [image_id])  # which changes the image, but not its labels
    visitor.select(centre(0))
    visitor.select(centre(2))  # and draws no spike from the one to the other
    visitor.drag(centre(2), centre(2) + NUDGE)
    visitor.close_image()  # before the editor's own time to save
    moved = id_in(before, 2)
    visitor.wait_until(lambda: shapes_of(project, image_id)[moved].box_xyxy[0] > before[moved].box_xyxy[0] + 1)
    assert_same(before, shapes_of(project, image_id), but=[moved])


@with_app("boxes")
def test_the_buttons_act_only_on_what_is_shown(app, visitor):
    project, address, _ = app
    page, accept = visitor.page, visitor.find("mdata-accept")
    suspects = project.suspects().suspects
    visitor.visit(address, project, "review: suspect labels")
    image_id = visitor.open_image()
    in_image = sum(suspect.image == project.dataset().by_id[image_id].name for suspect in suspects)
    expect(accept).to_have_text(f"Accept {in_image} shown")
    tick = visitor.find("modal").locator("[data-cy=checkbox-suspects]")
    tick.click(), expect(accept).to_be_hidden()
    tick.click(), expect(accept).to_be_visible()
    visitor.annotate(shapes_of(project, image_id)), expect(accept).to_be_hidden()
    visitor.find("explore").click()

    visitor.select_in_explore(centre(5))
    expect(accept).to_have_text("Accept 1 selected")
    state = project.history()[-1].id
    accept.dblclick()
    expect(accept).to_have_text(f"Accept {in_image - 1} shown")
    assert id_in(shapes_of(project, image_id), 5) and len(project.suspects().suspects) == len(suspects) - 1

    project.restore(state)
    page.reload()
    expect(accept).to_have_text(f"Accept {in_image} shown")
    visitor.close_image()

    visitor.select_image(0)
    visitor.confirm("Dismiss", "1 in suspects: rock: missing")
    expect(page.get_by_text(f"Dismissed suspects: {in_image}")).to_be_visible()
    assert len(project.suspects().suspects) == len(suspects) - in_image


@with_app("boxes")
def test_selected_images_are_excluded_and_included(app, visitor):
    def excluded():
        return {sample.name for sample in app.project.dataset().samples if sample.is_original and sample.is_excluded}

    visitor.visit(app.address, app.project, "review: drafts")
    visitor.wait_for_tiles(3)
    visitor.select_image(1)
    visitor.confirm("Exclude", "Images to exclude: 1")
    visitor.expect_count(2)
    assert excluded() == {"2.jpg", "new1.jpg"}

    visitor.choose_view("review: excluded images")
    visitor.wait_for_tiles(2)
    visitor.select_image(0)
    visitor.confirm("Include", "Images to include: 1")
    expect(visitor.page.get_by_text("Included 1 image")).to_be_visible()
    assert excluded() == {"new1.jpg"}


@with_app("boxes")
def test_the_app_outlives_the_view_that_is_open(app, visitor):
    visitor.visit(app.address, app.project, "review: fold 0")
    visitor.choose_view("audit: rare classes")
    save_audit_views(app.project._repository, [])
    for address in (visitor.page.url, app.address):
        visitor.page.goto(address)
        visitor.expect_count(len(app.project.dataset().samples))
    app.project.audit()
