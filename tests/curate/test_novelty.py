import numpy as np

from making import scene, write_image, write_scenes
from mdata.curate.embeddings import unit
from mdata.curate.novelty_checks import unusual_rows


def test_strangers_are_unusual_also_in_a_small_group_and_a_second_camera_is_not():
    kinds = np.repeat([0, 1, 2, 3], [60, 10, 3, 1])
    vectors = unit((np.eye(40)[kinds] + np.random.default_rng(0).normal(0, 0.04, (len(kinds), 40))).astype(np.float32))
    assert sorted(unusual_rows(vectors, np.arange(len(kinds)))) == [70, 71, 72, 73]
    assert len(unusual_rows(vectors[-15:], np.arange(15))) == 0


def test_a_dark_batch_is_unlike_the_training_with_no_embedding(project, tmp_path, monkeypatch):
    project.import_("labelme", write_scenes(tmp_path / "photos", 8))
    project.train(final=True, steps=1, model="yolov3", name="day", settings={"pretrained": False})
    assert "unlike the training" not in [finding.kind for finding in project.audit()]
    for seed in range(20, 26):
        write_image(tmp_path / f"new/night/{seed}.jpg", (scene(seed)[0] * 0.4).astype(np.uint8))
        write_image(tmp_path / f"new/noon/{seed}.jpg", scene(seed + 10)[0])
    project.import_("images", tmp_path / "new")
    monkeypatch.setenv("MDATA_WEIGHTS", str(tmp_path))
    (finding,) = (finding for finding in project.audit() if finding.kind == "unlike the training")
    assert finding.message == "6 new images in night are darker or hazier than the training images of day."
    assert {project.dataset().by_id[id_].path.parent.name for id_ in finding.sample_ids} == {"night"}
