import json
import shutil

import cv2
import numpy as np
import pytest

import mdata
from making import Listener, run_mdata, scene, shape, texture, write_image, write_labelme, write_scenes


def striped(seed):
    rows, columns = np.mgrid[:120, :160]
    stripes = 60 * np.sin((rows + columns * (0.1 * seed)) / (2 + 0.1 * seed))[..., None]
    return (texture(100 + seed) * (0.3, 0.5, 1.0) + stripes).clip(0, 255).astype(np.uint8)


@pytest.fixture
def heap(project, tmp_path):
    """Four scenes, a mirrored and an exact copy of the first, and two pictures of another kind."""
    for seed in range(4):
        write_image(tmp_path / f"heap/scene-{seed}.jpg", scene(seed)[0])
    write_image(tmp_path / "heap/scene-0-mirrored.jpg", scene(0)[0][:, ::-1].copy())
    shutil.copy(tmp_path / "heap/scene-0.jpg", tmp_path / "heap/scene-0-twin.jpg")
    for seed in range(2):
        write_image(tmp_path / f"heap/stripes-{seed}.jpg", striped(9 * seed))
    project.import_("images", tmp_path / "heap")
    return project


def test_batches_are_varied_and_need_the_network_only_once(heap, tmp_path, monkeypatch):
    heap.exclude("scene-3.jpg")
    first = heap.select(2)
    assert sorted(name.partition("-")[0] for name in first.selected) == ["scene", "stripes"]

    monkeypatch.setenv("MDATA_WEIGHTS", str(tmp_path))
    heap.relink(tmp_path / "heap", (tmp_path / "heap").rename(tmp_path / "moved"))
    second = json.loads(run_mdata(heap.root, "select", 3, "--json").stdout)
    sources = sorted(name.removesuffix(".jpg").split("-")[:2] for name in first.selected + second["selected"])
    assert sources == [["scene", "0"], ["scene", "1"], ["scene", "2"], ["stripes", "0"], ["stripes", "1"]]
    assert (first.tag, second["tag"], second["left"]) == ("batch-1", "batch-2", 1)
    assert heap.select(9).selected[0].startswith("scene-0")
    with pytest.raises(mdata.MdataError, match="No unlabelled image is left"):
        heap.select(1)
    heap.restore()
    assert [batch.tag for batch in heap.stats().batches] == ["batch-1", "batch-2"]

    lent = heap.annotate("batch-1", out=tmp_path / "lent")
    file = next(lent.folder.glob("scene*.json"))
    file.write_text(json.dumps(json.loads(file.read_bytes()) | {"shapes": [shape()]}), encoding="utf-8")
    assert (lent.lent, str(heap.merge_annotations(lent.folder).batches[0])) == (2, "batch-1: 1 of 2 images labelled")
    assert "batch-1: 1 of 2 images labelled" in run_mdata(heap.root, "stats").stdout


def test_in_a_large_project_each_batch_embeds_only_some_more_images(heap, monkeypatch):
    monkeypatch.setattr("mdata.review.selecting._NEW_CANDIDATES", 3)
    monkeypatch.setattr("mdata.review.selecting._CANDIDATES_EACH", 1)
    heap = mdata.Project(heap.root, listener := Listener())
    batches = [heap.select(count).selected for count in (2, 2, 3)]
    assert [len(batch) for batch in batches] == [2, 2, 3]
    assert [message.split()[8] for message in listener.heard if "unseen" in message] == ["4", "1"]


def test_like_finds_an_images_kind_and_a_small_thing_in_other_scenery(heap, tmp_path):
    assert heap.select(1, like="stripes-0.jpg").selected == ["stripes-1.jpg"]
    for name, pixels, corner in (("known", scene(7)[0], (20, 5)), ("other", scene(8)[0], (120, 90))):
        cv2.putText(pixels, "8", (corner[0], corner[1] + 24), cv2.FONT_HERSHEY_SIMPLEX, 1.1, (0, 200, 0), 3)
        write_image(tmp_path / f"more/{name}.jpg", pixels)
    write_labelme(tmp_path / "more/known.json", [shape("bolt", [(20, 5), (43, 31)], "rectangle")], image=False)
    heap.import_("labelme", tmp_path / "more")
    assert heap.select(1, like="bolt").selected == ["other.jpg"]
    with pytest.raises(mdata.MdataError, match=r"no class and no image 'nut'.*bolt"):
        heap.select(1, like="nut")


def test_a_missing_image_is_named_and_passed_over_and_missing_weights_get_their_cure(heap, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("MDATA_WEIGHTS", str(tmp_path))
        with pytest.raises(mdata.MdataError, match=r"save it as vit_small_patch14_reg4_dinov2\.lvd142m\.safetensors"):
            heap.select(1)
        (tmp_path / "vit_small_patch14_reg4_dinov2.lvd142m.safetensors").write_bytes(b"half a download")
        with pytest.raises(mdata.MdataError, match="is damaged"):
            heap.select(1)
    (tmp_path / "heap/stripes-0.jpg").unlink()
    listener = Listener()
    assert mdata.Project(heap.root, listener).select(5, images="stripes*").selected == ["stripes-1.jpg"]
    assert "stripes-0.jpg: the image is missing" in "".join(listener.heard)


def test_a_model_is_asked_once_there_is_one(project, tmp_path):
    project.import_("labelme", write_scenes(tmp_path / "photos", 1))
    write_image(tmp_path / "new/bare.jpg", texture(50))
    write_image(tmp_path / "new/rocks.jpg", scene(51)[0])
    project.import_("images", tmp_path / "new")
    project.train(final=True, steps=1, model="yolov3", name="first")
    batch = project.select(1)
    assert batch.run == "first"
    drafted = project.prelabel(tags=batch.tag)
    assert (drafted.images, drafted.batches[0].labelled) == (1, 0)
    assert project.finish(batch.selected).completed == project.stats().batches[0].labelled == 1
