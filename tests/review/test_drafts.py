"""Only a person or a label file says that an image is complete."""

from dataclasses import replace

import pytest

from making import edit_json, run_mdata, shape, write_image, write_labelme
from mdata.core.objects import Objects, Shape

BOXES = [(10, 10, 30, 30), (40, 10, 60, 30), (70, 10, 90, 30)]


@pytest.fixture
def drafted(imported, tmp_path):
    """Six labelled images, then one with three drafts and one in which the model found nothing."""
    write_image(tmp_path / "new/found.jpg"), write_image(tmp_path / "new/silent.jpg")
    imported.import_("images", tmp_path / "new")
    drafts = Objects.of(Shape("rock", box, score=0.9, attributes={"model_labelled": "a model"}) for box in BOXES)
    with imported._repository.change("prelabel") as change:
        found, silent = change.dataset.samples[-2:]
        samples = replace(found, drafts=drafts.with_ids("drafts")), replace(silent, drafts=Objects.of([]))
        change.dataset = change.dataset.updated(samples)
    return imported


def image(project, name):
    return next(sample for sample in project.dataset().samples if sample.name == name)


def draw(project, fo, name):
    sample = fo.load_dataset(project.dataset_name, reload=True).match({"original_path": name}).first()
    sample.ground_truth = fo.Polylines(polylines=[fo.Polyline(label="rock", points=[[(0, 0.6), (0.2, 0.6), (0, 0.9)]])])
    sample.save()
    return sample


def test_a_models_silence_confirms_nothing_until_someone_says_done(drafted):
    decided = drafted.accept(["drafts"])
    assert (decided.drafts, decided.completed, decided.waiting) == (3, 1, 1)
    drafted.accept([image(drafted, "silent.jpg").id])
    assert (drafted.stats().empty, drafted.stats().unlabelled, drafted.stats().drafted) == (0, 1, 1)
    assert run_mdata(drafted.root, "review", "--done", "silent.jpg").returncode == 0
    assert (drafted.stats().empty, drafted.stats().unlabelled, drafted.stats().drafted) == (1, 0, 0)


def test_a_half_corrected_image_is_in_no_fold_copy_or_export(drafted, tmp_path, fo):
    draw(drafted, fo, "found.jpg")
    for _ in range(2):
        assert sum(fold.originals for fold in drafted.kfold(2).folds) == 6
        assert drafted.export("coco", tmp_path / "out").images == 6
        drafted.dismiss(["drafts"])
    assert (drafted.augment(["mirror"]).added, len(image(drafted, "found.jpg").objects)) == (6, 1)


def test_done_makes_labels_of_the_drafts_as_they_were_corrected(drafted, fo):
    sample = draw(drafted, fo, "found.jpg")
    sample.drafts.polylines[0].label = "marker"
    del sample.drafts.polylines[1]
    sample.save()
    assert [drafted.finish([sample.id]).completed for _ in range(2)] == [1, 0]
    found = image(drafted, "found.jpg")
    assert (found.objects.labels, found.drafts, found.is_labelled) == (("rock", "marker", "rock"), None, True)
    assert found.objects.boxes_xyxy[1:].tolist() == [list(BOXES[0]), list(BOXES[2])]


def test_an_accepted_draft_is_a_label_that_dismissing_the_rest_leaves(drafted):
    found = image(drafted, "found.jpg")
    assert [drafted.accept(found.drafts.ids[:1]).drafts for _ in range(2)] == [1, 0]
    half = image(drafted, "found.jpg")
    assert (len(half.objects), len(half.drafts), half.is_labelled) == (1, 2, False)
    assert drafted.dismiss([found.id]).completed == 1
    assert image(drafted, "found.jpg").objects.ids == found.drafts.ids[:1]


def test_drafts_are_corrected_in_labelme_and_an_untouched_image_stays_drafted(drafted, tmp_path):
    folder = drafted.annotate(out=tmp_path / "lent").folder
    edit_json(folder / "found.json", lambda content: content["shapes"][0].update(label="marker"))
    assert drafted.merge_annotations(folder).added == 3
    assert image(drafted, "found.jpg").objects.labels == ("marker", "rock", "rock")
    assert not image(drafted, "silent.jpg").is_labelled


def test_a_label_file_completes_a_drafted_image(drafted, tmp_path):
    write_labelme(tmp_path / "new/found.json", [shape()], image=False)
    drafted.import_("labelme", tmp_path / "new")
    assert (image(drafted, "found.jpg").is_labelled, drafted.stats().drafts) == (True, 0)
