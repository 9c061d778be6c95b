"""A pasted copy is related to both its sources, through whatever happens to either."""

import json
import shutil

import albumentations as A
import numpy as np
import pytest

import mdata
from making import edit_json, run_mdata, scene, shape, write_image, write_labelme, write_scenes
from mdata.core.images import load_image
from mdata.curate.seen import contents
from mdata.curate.splits import final_split, fold_splits, search_split
from mdata.experiments.curve import share_of


def pastes(project):
    """Each as the copy, its source and its donor."""
    dataset = project.dataset()
    return [(sample, *dataset.sources_of(sample)) for sample in dataset.samples if sample.is_pasted]


def files(project):
    return {copy.name: copy.path.read_bytes() for copy, _, _ in pastes(project)}


def labels(project, copy):
    present = project.dataset().by_id.get(copy.id)
    return present and present.objects.labels


def edit_shapes(project, sample, change):
    edit_json(sample.path.with_suffix(".json"), lambda content: change(content["shapes"]))
    project.import_("labelme", sample.path.parent)


def marker_of(shapes):
    return next(shape for shape in shapes if shape["label"] == "marker")


@pytest.fixture
def pasted(imported):
    assert imported.augment(paste="marker", copies=1).added == 6
    return imported


def test_the_seed_fixes_the_copies_and_again_adds_none(pasted, photos, tmp_path):
    other = mdata.Project(tmp_path / "other")
    other.import_("labelme", photos)
    other.augment(paste=["marker"], copies=1, workers=5)
    assert files(other) == files(pasted)
    pasted.import_("labelme", write_scenes(tmp_path / "more", 1, first=6))
    options = ({"copies": 1}, {"copies": 2}, {"copies": 1, "seed": 1})
    assert [pasted.augment(paste="marker", **given).added for given in options] == [1, 7, 7]


def test_by_default_each_of_few_objects_is_pasted_thirty_times_into_complete_images(project, tmp_path):
    folder = write_scenes(tmp_path / "set", 1)
    write_image(folder / "unlabelled.jpg", size=(160, 120))
    write_image(folder / "empty.jpg", size=(160, 120))
    write_labelme(folder / "empty.json", [], image=False)
    project.import_("labelme", folder)
    assert project.augment(paste="marker").added == 30
    assert {(source.name, copy.objects.labels) for copy, source, _ in pastes(project)} == {("empty.jpg", ("marker",))}
    assert project.augment("noise", classes="marker").added == 1  # the empty photo has not become one of the class


@pytest.mark.parametrize("is_pipeline", [False, True])
def test_effects_act_on_the_object_and_its_label_too(imported, tmp_path, is_pipeline):
    A.save(A.Compose([A.VerticalFlip(p=1)]), str(tmp_path / "flip.json"))
    effects = {"pipeline": tmp_path / "flip.json"} if is_pipeline else {"effects": {"flip": 1, "noise": 0.1}}
    imported.augment(paste="marker", copies=1, **effects)
    for copy, source, _ in pastes(imported):
        assert copy.objects.labels == (*source.objects.labels, "marker")
        assert copy.objects.boxes_xyxy[0, 1] == pytest.approx(120 - source.objects.boxes_xyxy[0, 3])
        x, y = copy.objects.outlines[-1][0].mean(axis=0).astype(int)
        red, green, _ = load_image(copy.path)[y, x]
        assert red > 150 and green < 80
    before = files(imported)
    imported.clear_copies(), imported.restore()
    assert files(imported) == before and len(before) == 6


def test_copies_of_parted_photos_never_leak_and_the_same_command_replaces_them(pasted, tmp_path):
    pasted.kfold(3)
    parted = [copy for copy, source, donor in pastes(pasted) if source.fold != donor.fold]
    dataset = pasted.dataset()
    assert parted and {copy.fold for copy in parted} == {None}
    assert len({sample.family for sample in dataset.labelled_originals}) == 6
    for number, split in enumerate(fold_splits(dataset)):
        for copy, source, donor in pastes(pasted):
            assert (copy.id in split.train_ids) == (number not in (source.fold, donor.fold))
    assert contents(dataset, [parted[0].id]) == {source.content for source in dataset.sources_of(parted[0])}
    assert pasted.release("v1").images == pasted.export("coco", tmp_path / "all").images == 12 - len(parted)
    assert pasted.export("yolo", tmp_path / "fold", fold=0, release="v1").splits["val"] == 2
    again = pasted.augment(paste="marker", copies=1)
    assert again.added == again.removed == len(parted)
    assert all(copy.fold == source.fold == donor.fold for copy, source, donor in pastes(pasted))


def test_a_search_and_a_curve_train_on_a_copy_only_with_both_its_sources(imported):
    imported.augment(paste="marker", copies=5)
    assert "two photos are in different folds" in imported.kfold(2).notes[0]
    dataset = imported.dataset()
    whole = final_split(dataset)
    for part in (search_split(dataset, whole, 0), share_of(dataset, whole, 50, 0)):
        trains = [[sample.id in part.train_ids for sample in samples] for samples in pastes(imported)]
        assert all(copy == (source and donor) for copy, source, donor in trains)
        assert [False, True, False] in trains and [True, True, True] in trains


def test_held_out_images_neither_give_nor_receive(imported):
    imported.tag("val", ["0.jpg"]), imported.tag("test", ["1.jpg"])
    assert imported.augment(paste="marker", copies=3).added == 12
    assert {sample.name for _, *sources in pastes(imported) for sample in sources}.isdisjoint({"0.jpg", "1.jpg"})
    with pytest.raises(mdata.MdataError, match="all held out"):
        imported.augment(paste="marker", tags="val")


def test_a_copy_leaves_with_a_donor_that_is_excluded_held_out_away_or_not_chosen(pasted, tmp_path):
    copy, source, donor = pastes(pasted)[0]

    def is_exported(**choice):
        out = pasted.export("yolo", tmp_path / "out", **choice).folder
        return bool(list(out.rglob(copy.name)))

    assert is_exported() and is_exported(images=[source.name, donor.name]) and not is_exported(images=source.name)
    pasted.exclude(donor.name)
    assert not is_exported()
    with pytest.raises(mdata.MdataError, match=f"Choose {donor.name} instead"):
        pasted.include(copy.name)
    pasted.include(donor.name), pasted.tag("val", donor.name)
    assert not is_exported()
    pasted.tag("train", donor.name)
    donor.path.rename(tmp_path / "away.jpg")
    assert not is_exported()


def test_labels_follow_both_sources(pasted):
    copy, source, donor = pastes(pasted)[0]
    edit_shapes(pasted, donor, lambda shapes: marker_of(shapes).update(label="ball"))
    assert labels(pasted, copy) == (*source.objects.labels, "ball")
    edit_shapes(pasted, source, list.clear)
    pasted.rename_class("ball", "sphere")
    assert labels(pasted, copy) == ("sphere",)
    pasted.merge_classes(["sphere"], "rock")
    assert labels(pasted, copy) == ("rock",)
    pasted.drop_classes(["rock"])
    assert labels(pasted, copy) is None


def test_a_copy_goes_when_its_labels_could_not_be_exact_and_restore_brings_it_back(pasted, fo):
    copy, source, donor = pastes(pasted)[0]
    state, before = len(pasted.history()) - 1, files(pasted)
    stored = fo.load_dataset(pasted.dataset_name)

    def in_store(sample, change):
        stored.reload()
        document = stored[sample.id]
        document.reload()
        change(document.ground_truth.polylines)
        document.save()

    def redraw(polylines):
        marker = next(line for line in polylines if line.label == "marker")
        marker.points = (np.array(marker.points) + 0.02).tolist()

    def cover(polylines):
        ring = (copy.objects.outlines[-1][0] / (160, 120)).tolist()
        polylines.append(fo.Polyline(label="rock", points=[ring], closed=True, filled=True))

    def replace_picture(sample):
        kept = sample.path.read_bytes()
        write_image(sample.path, scene(99)[0])
        pasted.import_("labelme", sample.path.parent)
        sample.path.write_bytes(kept)

    for change in (
        lambda: in_store(donor, redraw),
        lambda: in_store(source, cover),
        lambda: stored.delete_samples(donor.id),
        lambda: replace_picture(donor),
        lambda: replace_picture(source),
    ):
        change()
        assert labels(pasted, copy) is None
        copy.path.unlink()
        pasted.restore(state)
        assert files(pasted) == before


def test_a_release_is_made_again_after_its_photos_have_moved(pasted, photos, tmp_path):
    before = files(pasted)
    pasted.release("v1")
    pasted.clear_copies()
    pasted.relink(photos, shutil.move(photos, tmp_path / "moved"))
    name = next(iter(before))
    out = pasted.export("yolo", tmp_path / "out", release="v1", images=name).folder
    assert next(out.rglob(name)).read_bytes() == before[name]


def test_what_cannot_be_pasted_is_refused_with_the_cause(project, tmp_path):
    rod = shape("rod", [(10, 10), (90, 70)], "rectangle")
    write_labelme(tmp_path / "set/a.json", [rod, shape("bolt", [(20, 20), (30, 30)], "rectangle")])
    project.import_("labelme", tmp_path / "set")
    for label, cause in (("rods", "no class 'rods'"), ("rod", "overlaps another"), ("bolt", "No object found a place")):
        with pytest.raises(mdata.MdataError, match=cause):
            project.augment(paste=label)


def test_the_command_previews_and_pastes(imported):
    assert load_image(imported.preview(paste="marker")).shape[0] > 1500
    assert len(imported.history()) == 2
    done = run_mdata(imported.root, "augment", "--paste", "marker", "--copies", 2, "--json")
    assert json.loads(done.stdout)["classes"] == {"rock": 36, "marker": 30}
