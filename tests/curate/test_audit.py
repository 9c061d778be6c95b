import shutil

import cv2
import numpy as np

from making import edit_json, scene, shape, write_image, write_labelme, write_scenes


def test_a_clean_dark_set_has_no_findings(project, tmp_path):
    folder = write_scenes(tmp_path / "set", 12)
    for seed in range(12):
        write_image(folder / f"{seed}.jpg", scene(seed)[0] // 8, quality=95)
    project.import_("labelme", folder)
    assert project.audit() == []


def test_each_fault_is_found_and_saved_as_a_view(project, tmp_path, fo):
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
    assert 'merge "Rocks" --into "rock"' in findings["similar class names"].cure
    project.merge_classes(["Rocks"], "rock")
    project.audit()
    dataset = fo.load_dataset(project.dataset_name, reload=True)
    assert len(dataset.list_saved_views()) == len(findings) - 2
    assert dataset.load_saved_view("audit: leaks").values("id") == findings["leaks"].sample_ids
