import json
from collections import defaultdict
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mdata
from making import (
    Listener,
    edit_json,
    sample,
    shape,
    texture,
    write_image,
    write_labelme,
    write_mirrored,
    write_scenes,
)
from mdata.core.dataset import Dataset
from mdata.core.folding import Folding
from mdata.curate.splits import fold_splits, holdout_split
from mdata.runs import Run


def folds_of(project):
    return {s.name: s.fold for s in project.dataset().samples}


@settings(max_examples=14)
@given(st.permutations(["import more", "import mirrors", "augment", "augment again", "kfold"]))
def test_no_family_crosses_a_fold_in_any_order(database, tmp_path_factory, order):
    folder = tmp_path_factory.mktemp("order")
    project = mdata.Project(folder)
    steps = {
        "import more": lambda: project.import_("labelme", write_scenes(folder / "more", 3, first=5)),
        "import mirrors": lambda: project.import_("labelme", write_mirrored(folder / "mirrors", [0, 1, 6, 7])),
        "augment": lambda: project.augment(["dust"]),
        "augment again": lambda: project.augment(["rotate"]),
        "kfold": lambda: project.kfold(3),
    }
    project.import_("labelme", write_scenes(folder / "first", 5))
    for step in order:
        steps[step]()
    project.export("coco", folder / "out", fold=1)
    by_scene = defaultdict(set)
    for name, fold in folds_of(project).items():
        by_scene[name[0]].add(fold)
    assert all(len(folds) == 1 and None not in folds for folds in by_scene.values())
    train, val = (
        json.loads((folder / f"out/{side}/annotations.json").read_bytes())["images"] for side in ("train", "val")
    )
    assert {image["original_name"][0] for image in train}.isdisjoint(image["original_name"][0] for image in val)
    assert not any(image["augmented_from"] for image in val) and any(image["augmented_from"] for image in train)


def test_the_same_data_and_seed_give_the_same_folds(imported, photos, tmp_path):
    other = mdata.Project(tmp_path / "other")
    other.import_("labelme", photos)
    other.augment(["mirror"])
    imported.kfold(3, seed=4), other.kfold(3, seed=4)
    assert folds_of(imported).items() <= folds_of(other).items()


def test_new_images_move_no_old_one(imported, tmp_path):
    imported.kfold(3)
    before = folds_of(imported)
    imported.import_("labelme", write_scenes(tmp_path / "more", 6, first=6))
    imported.export("yolo", tmp_path / "out", fold=0)
    assert before.items() <= folds_of(imported).items()
    assert [fold.images for fold in imported.stats().folds] == [4, 4, 4]


def test_a_bridge_moves_the_smaller_family_and_makes_runs_stale(project, tmp_path):
    wide = texture(0, 460, 160)
    for name, left in (("a/left", 0), ("a/left-again", 4), ("a/right", 240), ("b/middle", 120)):
        write_image(tmp_path / f"{name}.jpg", wide[:, left : left + 220].copy(), quality=95)
        write_labelme(tmp_path / f"{name}.json", [shape()], image=False)
    project.import_("labelme", tmp_path / "a")
    project.kfold(2)
    before = folds_of(project)
    dataset = project.dataset()
    Run.begin("earlier", "mask-rcnn", "", dataset, 0, "", fold_splits(dataset)).finish(project.root)
    assert project.stats().runs == {"earlier": "finished"}
    project.import_("labelme", tmp_path / "b")
    project.import_("labelme", write_scenes(tmp_path / "c", 2))
    project = mdata.Project(project.root, Listener())
    project.export("coco", tmp_path / "out", fold=0)
    assert {folds_of(project)[f"{name}.jpg"] for name in ("left", "right", "middle")} == {before["left.jpg"]}
    assert project.stats().runs["earlier"].startswith("stale: it trained on near-duplicates")
    assert any("stale" in message for message in project.reporter.heard)


@pytest.fixture
def shifts(project, tmp_path):
    for shift, first in (("shift9", 0), ("shift10", 3), ("shift11", 6)):
        for file in sorted(write_scenes(tmp_path / "set" / shift, 3, first).iterdir()):
            file.rename(file.with_name(f"cam{int(file.stem) % 3}-{file.name}"))
    project.import_("labelme", tmp_path / "set")
    return project


@pytest.mark.parametrize(("key", "part"), [("folder", slice(0, 7)), (r"cam(\d)", slice(-10, -6))])
def test_leave_one_group_out(shifts, key, part):
    assert shifts.kfold(group_by=key, leave_one_out=True).k == 3
    assert len({(name[part], fold) for name, fold in folds_of(shifts).items()}) == 3


def test_group_by_a_users_field(shifts, fo):
    dataset = fo.load_dataset(shifts.dataset_name)
    dataset.set_values("blast", [n // 5 for n in range(9)])
    assert sorted(fold.images for fold in shifts.kfold(2, group_by="blast").folds) == [4, 5]
    for key, cause in (
        ("blats", "no field 'blats'"),
        ("clip", "9 of 9 images have no value"),
        ("cam(", "regular expression"),
    ):
        with pytest.raises(mdata.MdataError, match=cause):
            shifts.kfold(2, group_by=key)


def test_past_then_future(shifts):
    shifts.kfold(3, order_by=r"shift(\d+)")
    dataset = shifts.dataset()
    sides = [
        [{dataset.by_id[id_].name.split("/")[0] for id_ in ids} for ids in (s.train_ids, s.test_ids)]
        for s in fold_splits(dataset)
    ]
    assert sides == [[{"shift9"}, {"shift10"}], [{"shift9", "shift10"}, {"shift11"}]]


def test_what_cannot_be_balanced_is_explained_with_numbers(imported, photos, tmp_path):
    edit_json(photos / "0.json", lambda content: content["shapes"][0].update(label="rod"))
    imported.import_("labelme", photos)
    imported.import_("labelme", write_mirrored(tmp_path / "mirrors", [1]))
    with pytest.raises(mdata.MdataError, match=r"7 labelled originals form only 6 families.*--k 6"):
        imported.kfold(7)
    assert "rod is absent from 2 of 3 folds: it has only one object" in imported.kfold(3).notes[0]
    assert imported.kfold(7, allow_leaks=True).allow_leaks and imported.stats().allow_leaks
    assert "LEAKS ALLOWED" in imported.export("coco", tmp_path / "out", fold=0).notes[0]


def test_holdout_leaves_out_family_neighbours_and_other_held_out_splits():
    rows = [
        ("a", "val", "f"),
        ("twin", "train", "f"),
        ("next frame", "train", "g"),
        ("other", "train", "h"),
        ("exam", "test", "i"),
    ]
    samples = (sample(name, id=name, tags=(tag,), family=family) for name, tag, family in rows)
    dataset = Dataset(neighbours=(("a", "next frame"),)).updated(samples)
    split, leaky = holdout_split(dataset, "valid", False), holdout_split(dataset, "val", True)
    assert (split.train_ids, split.test_ids, split.left_out) == (("other",), ("a",), 2)
    assert (len(leaky.train_ids), leaky.allows_leaks) == (3, True)
    folded = dataset.updated(replace(s, fold=int(s.family != "f")) for s in dataset.samples)
    assert fold_splits(replace(folded, folding=Folding(2)), 0)[0].train_ids == ("other", "exam")
