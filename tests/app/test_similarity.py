import pytest

from making import scene, write_image
from mdata.app.opening import _Contents
from mdata.curate.embeddings import open_embeddings


def test_the_app_gets_maps_searches_and_views_without_a_run(imported, fo, tmp_path):
    write_image(tmp_path / "new/again.jpg", scene(2)[0][:, 3:].copy())
    imported.import_("images", tmp_path / "new")
    imported.select(1), imported.suspects()

    def prepared():
        contents = _Contents(imported._repository, None)
        contents.prepare(), contents.arrange()
        return fo.load_dataset(imported.dataset_name, reload=True)

    dataset = prepared()
    maps = [dataset.load_brain_results(f"mdata_{name}_map").points.shape for name in ("images", "objects")]
    assert maps == [(7, 2), (18, 2)]
    batch = dataset.load_saved_view("review: batch-1")
    alike = dataset.sort_by_similarity(batch.first().id, k=2, brain_key="mdata_images_similar")
    assert alike.values("original_path") == ["again.jpg", "2.jpg"]
    with open_embeddings(imported._repository) as embeddings:
        vectors = embeddings.images(samples := list(imported.dataset().samples))
    for sample, cosines in zip(samples, vectors @ vectors.T, strict=True):
        in_order = dataset.sort_by_similarity(sample.id, brain_key="mdata_images_similar").values("id")
        by_id = {other.id: cosine for other, cosine in zip(samples, cosines.tolist(), strict=True)}
        assert [by_id[id_] for id_ in in_order] == pytest.approx(sorted(cosines, reverse=True), abs=1e-3)
    patches = dataset.to_patches("ground_truth")
    marker = patches.match({"ground_truth.label": "marker"}).first()
    alike = patches.sort_by_similarity(marker.id, k=4, brain_key="mdata_objects_similar")
    assert alike.values("ground_truth.label") == ["marker"] * 4
    assert dataset.get_saved_view_info("review: batch-1")["description"].startswith("0 of 1")
    assert dataset.has_saved_view("review: suspect labels")

    made, states = dataset.get_brain_info("mdata_objects_map").timestamp, len(imported.history())
    assert prepared().get_brain_info("mdata_objects_map").timestamp == made and len(imported.history()) == states
    imported.drop_classes(["marker"])
    assert len(prepared().load_brain_results("mdata_objects_map").points) == 12
