import json
import re
import shutil

import cv2
import numpy as np
import pytest

from making import edit_json, run_mdata, scene, shape, texture, write_image, write_labelme, write_scenes, write_text
from mdata import MdataError
from mdata.curate.label_checks import is_variant


def stems(project, ids):
    return [project.dataset().by_id[id_].name.rpartition(".")[0] for id_ in ids]


def groups(project, findings):
    return {finding.kind: [stems(project, ids) for ids in finding.groups] for finding in findings if finding.groups}


def excluded(project):
    return sorted(sample.name for sample in project.dataset().samples if sample.is_excluded)


def write_scene(path, pixels, shapes, **options):
    write_image(path.with_suffix(".jpg"), np.ascontiguousarray(pixels), **options)
    write_labelme(path.with_suffix(".json"), shapes, image=False)


def test_a_clean_dark_set_has_no_findings(project, tmp_path):
    folder = write_scenes(tmp_path / "set", 12)
    for seed in range(12):
        write_image(folder / f"{seed}.jpg", scene(seed)[0] // 8, quality=95)
    project.import_("labelme", folder)
    assert project.audit() == []


def test_each_fault_is_found_saved_as_a_view_and_cured(project, tmp_path, fo):
    train = write_scenes(tmp_path / "set/train", 20)
    (tmp_path / "set/val").mkdir()
    for name in ("0.jpg", "0.json", "1.jpg", "1.json"):
        shutil.copy(train / name, tmp_path / "set/val")
    edit_json(train / "1.json", lambda content: content["shapes"].pop())
    write_image(train / "2.jpg", cv2.GaussianBlur(scene(2)[0], (0, 0), 4))
    write_image(train / "3.jpg", np.full((120, 160, 3), 9, np.uint8))
    first = scene(4)[1][0]
    edit_json(
        train / "4.json", lambda content: content["shapes"].append(shape(first["label"], np.add(first["points"], 0.2)))
    )
    edit_json(train / "5.json", lambda content: content["shapes"].append(shape(points=[(5, 5), (50, 5), (50, 6)])))
    edit_json(train / "6.json", lambda content: content["shapes"].append(shape("Rocks")))
    write_image(train / "wide.jpg", size=(4000, 100))
    write_labelme(train / "wide.json", [shape(points=[(9, 9), (19, 19)], kind="rectangle")], image=False)
    project.import_("labelme", tmp_path / "set")
    (train / "7.jpg").write_bytes(b"overwritten")

    findings = {finding.kind: finding for finding in project.audit()}
    names = {
        kind: {project.dataset().by_id[id_].name.removesuffix(".jpg") for id_ in f.sample_ids}
        for kind, f in findings.items()
    }
    assert names == {
        "leaks": {"train/0", "val/0", "train/1", "val/1"},
        "duplicates": {"train/0", "val/0", "train/1", "val/1"},
        "duplicates that disagree": {"train/1", "val/1"},
        "blurred images": {"train/2"},
        "blank images": {"train/3"},
        "doubled labels": {"train/4"},
        "degenerate labels": {"train/5"},
        "similar class names": {"train/6"},
        "rare classes": {"train/6"},
        "unreadable images": {"train/7"},
        "vanishing objects": {"train/5", "train/wide"},
    }
    dataset = fo.load_dataset(project.dataset_name, reload=True)
    assert dataset.load_saved_view("audit: leaks").values("id") == findings["leaks"].sample_ids

    before, states = project.stats(), len(project.history())
    left = project.audit([finding.command.split()[-1] for finding in findings.values() if finding.command])
    assert {finding.kind for finding in left} == {"degenerate labels", "vanishing objects"}
    assert excluded(project) == ["train/1.jpg", "train/2.jpg", "train/3.jpg", "train/7.jpg", "val/0.jpg"]
    assert list(project.dataset().classes) == [name for name in before.classes if name != "Rocks"]
    assert len(project.history()) == states + 1
    dataset.reload()
    assert len(dataset.list_saved_views()) == 2
    project.restore()
    assert {finding.kind: finding.sample_ids for finding in project.audit()} == {
        kind: finding.sample_ids for kind, finding in findings.items()
    }


def test_copies_are_told_apart_and_their_cure_loses_no_label_unsaid(project, tmp_path):
    folder = write_scenes(tmp_path / "set", 12)
    write_scene(folder / "0 - Copy", *scene(0), quality=92)
    write_scene(folder / "1-compressed", *scene(1), quality=70)
    pixels, shapes = scene(2)
    write_scene(folder / "2-other-class", pixels, [shapes[0] | {"label": "wood"}, *shapes[1:]], quality=70)
    write_scene(folder / "3-left", scene(3)[0][:, :100], [], quality=92)
    project.import_("labelme", folder)
    assert groups(project, project.audit()) == {
        "duplicates": [["0", "0 - Copy"]],
        "re-encoded copies": [["1", "1-compressed"], ["2", "2-other-class"]],
        "duplicates that disagree": [["2", "2-other-class"]],
        "overlapping views": [["3-left", "3"]],
        "overlaps that disagree": [["3-left", "3"]],
    }
    left = project.audit(["re-encoded copies", "duplicates"])
    exact, re_encoded = left.fixes
    assert [finding.command for finding in left if finding.command] == ["mdata audit --fix duplicates-that-disagree"]
    assert (exact.excluded, re_encoded.excluded) == (["0 - Copy.jpg"], ["1-compressed.jpg"])
    assert excluded(project) == ["0 - Copy.jpg", "1-compressed.jpg"]
    assert "2-other-class.jpg" in re_encoded.message
    (fix,) = project.audit("duplicates-that-disagree").fixes
    assert fix.excluded == fix.with_own_labels == ["2-other-class.jpg"] and "2-other-class.jpg" in fix.message
    assert not project.audit("duplicates").is_changed
    with pytest.raises(MdataError, match="cannot fix 'rare classes'"):
        project.audit("rare classes")


def test_of_doubled_labels_the_outline_stays_and_two_classes_are_left_to_a_person(project, tmp_path):
    box = shape(points=[(10, 10), (40, 40)], kind="rectangle")
    write_labelme(tmp_path / "set/a.json", [box, shape(), shape()])
    write_labelme(tmp_path / "set/b.json", [box, box | {"label": "wood"}])
    project.import_("labelme", tmp_path / "set")
    doubled = next(finding for finding in project.audit("doubled") if finding.kind == "doubled labels")
    assert stems(project, doubled.sample_ids) == ["b"] and "a person must choose: 1" in doubled.message
    assert [list(map(bool, sample.objects.outlines)) for sample in project.dataset().samples] == [[True], [False] * 2]


def test_one_folder_listed_as_train_and_val_is_a_leak_with_a_cure(project, tmp_path):
    for seed in range(8):
        write_image(tmp_path / f"set/images/{seed}.jpg", texture(seed))
        write_text(tmp_path / f"set/labels/{seed}.txt", "0 0.5 0.5 0.2 0.2")
    write_text(tmp_path / "set/data.yaml", "train: images\nval: images\nnames: [tear]")
    project.import_("yolo", tmp_path / "set")
    leaks = project.audit()[0]
    assert "8 of 8 val images" in leaks.message and "more than one split: 8" in leaks.message
    assert "leaks" not in [finding.kind for finding in project.audit("leaks")]
    assert {sample.tags for sample in project.dataset().samples} == {("train",), ("val",)}


def test_a_leak_through_an_excluded_image_is_found_as_an_export_finds_it(project, tmp_path):
    wide = texture(99, 400, 160)
    for name, left in (("train/left", 0), ("train/middle", 110), ("val/right", 220)):
        write_scene(tmp_path / "set" / name, wide[:, left : left + 180], [], quality=95)
    write_scenes(tmp_path / "set/train", 3), write_scenes(tmp_path / "set/val", 2, 3)
    project.import_("labelme", tmp_path / "set")
    project.exclude("middle.jpg")
    assert groups(project, project.audit()) == {"leaks": [["train/left", "val/right"]]}
    project.audit("leaks")
    assert project.export("yolo", tmp_path / "out").images == 7


@pytest.mark.parametrize(
    ("name", "commoner", "is_rare", "expected"),
    [
        ("Scratch", "scratches", False, True),
        ("Belt_Tear", "belt tear", False, True),
        ("people", "person", False, True),
        ("ｒｏｃｋ", "rock", False, True),
        ("rcok", "rock", True, True),
        ("scrach", "scratch", True, True),
        ("srock", "mrock", False, False),
        ("bolt M8", "bolt M6", True, False),
        ("10", "01", True, False),
        ("<50mm", ">50mm", False, False),
        ("unbroken", "broken", True, False),
        ("no helmet", "helmet", True, False),
        ("大块矸石", "小块矸石", True, False),
    ],
)
def test_which_class_names_are_taken_for_one(name, commoner, is_rare, expected):
    assert is_variant(name, commoner, is_rare) == expected


def test_blurred_images_are_found_and_a_smooth_class_is_not_accused(project, tmp_path):
    streak = np.full((1, 9), 1 / 9)
    for seed in range(24):
        pixels = scene(seed)[0]
        pixels = {0: cv2.GaussianBlur(pixels, (0, 0), 1.5), 1: cv2.filter2D(pixels, -1, streak)}.get(seed, pixels)
        write_scene(tmp_path / f"set/rough-{seed}", pixels, [shape("rough")], quality=95)
    for seed in range(24, 30):
        write_scene(tmp_path / f"set/smooth-{seed}", cv2.GaussianBlur(texture(seed), (0, 0), 2), [shape("smooth")])
    project.import_("labelme", tmp_path / "set")
    blurred = next(finding for finding in project.audit() if finding.kind == "blurred images")
    assert stems(project, blurred.sample_ids) == ["rough-0", "rough-1"]


def test_the_page_names_every_file_shows_pictures_and_stands_alone(project, tmp_path):
    ring = np.array(shape()["points"])
    for seed in range(14):
        write_scene(
            tmp_path / f"set/{seed} & more", texture(seed), [shape("<b>rock</b>", ring + shift) for shift in (0, 0.2)]
        )
    project.import_("labelme", tmp_path / "set")
    printed = run_mdata(project.root, "audit", "--lang", "zh", "--json")
    result = json.loads(printed.stdout)
    assert [finding["command"] for finding in result["findings"]] == ["mdata audit --fix doubled-labels"]
    with open(result["report"], encoding="utf-8") as file:
        page = file.read()
    assert all(f"{seed} &amp; more.jpg" in page for seed in range(14))
    assert "重复标注" in page and "&lt;b&gt;rock" in page and "<b>rock" not in page and str(tmp_path) not in page
    assert set(re.findall(r'(?:href|src)="(#|\w+)', page)) == {"#", "data"}
