import json

import numpy as np

from making import write_text
from mdata.core.progress import SILENT
from mdata.store.connection import connect
from mdata.store.dataset import StoredDataset
from mdata.store.derived import write_truth_outcomes


def stored_of(project):
    return StoredDataset.find(connect(SILENT), project.dataset_name)


def test_runs_on_a_crowded_image_never_fill_its_document(imported, tmp_path):
    bearings = np.linspace(0, 2 * np.pi, 1000, endpoint=False)
    ring = (50 + 9 * np.column_stack([np.cos(bearings), np.sin(bearings)])).round(2).ravel().tolist()
    results = [{"file_name": "0.jpg", "category_id": 1, "score": n / 200, "segmentation": [ring]} for n in range(200)]
    file = write_text(tmp_path / "theirs.json", json.dumps([*results, results[0] | {"file_name": "1.jpg"}]))
    for name in "abcde":  # 6 MB each
        imported.evaluate(predictions=file, name=name)
    crowded, other = (stored_of(imported).samples.find_one({"image_id": number}) for number in (1, 2))
    assert [name for name in "abcde" if f"predictions_{name}" in other] == list("abcde")
    scores = [label["confidence"] for label in crowded["predictions_e"]["polylines"]]
    assert "predictions_a" not in crowded and scores == [n / 200 for n in range(199, 0, -1)][: len(scores)]
    assert (
        len(scores) > 100
        and imported.evaluate("a").operating_point.errors == imported.evaluate("e").operating_point.errors
    )
    assert imported.rename_class("rock", "stone").classes["stone"] == 12


def test_marks_replace_earlier_ones_and_leave_edits_alone(imported, fo):
    dataset, stored = imported.dataset(), stored_of(imported)
    sample = dataset.samples[0]
    first, second, third = sample.objects.ids
    write_truth_outcomes(stored, [{sample.id: {first: {"mdata_old": "tp"}, third: {"mdata_old": "tp"}}}])
    edited = fo.load_dataset(imported.dataset_name, reload=True)[sample.id]
    del edited.ground_truth.polylines[1]
    edited.ground_truth.polylines[0]["note"] = "$chipped"
    edited.save()
    runs = [
        {sample.id: {first: {"mdata_a": "$fn"}, second: {"mdata_a": "tp"}}},
        {sample.id: {first: {"mdata_b": "tp"}}},
    ]
    write_truth_outcomes(stored, runs)
    labels = stored.samples.find_one({"image_id": sample.number})["ground_truth"]["polylines"]
    extras = [{key: value for key, value in label.items() if key.startswith(("mdata", "note"))} for label in labels]
    assert extras == [{"note": "$chipped", "mdata_a": "$fn", "mdata_b": "tp"}, {}]
