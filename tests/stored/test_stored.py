"""What each release stored opens whole today."""

import json
import shutil
import socket
from pathlib import Path

import bson
import pytest
import torch
from safetensors.torch import save_file

import mdata
from making import edit_json
from mdata.models.building import load_model


@pytest.mark.parametrize("with_store", [True, False])
@pytest.mark.parametrize("archive", sorted(Path(__file__).parent.glob("*.zip")), ids=lambda archive: archive.stem)
def test_a_stored_project_opens(database, tmp_path, archive, with_store):
    shutil.unpack_archive(archive, root := tmp_path / "project")
    expected, store = json.loads((root / "expected.json").read_bytes()), bson.decode((root / "store.bson").read_bytes())
    database.datasets.delete_many({"name": store["dataset"]["name"]})
    if with_store:
        database.datasets.insert_one(store["dataset"])
        database.mdata_owners.insert_one(store["owner"] | {"host": socket.gethostname()})
        database[store["dataset"]["sample_collection_name"]].insert_many(store["samples"])
    for file in root.rglob("*.shapes"):
        kept, weights = json.loads(file.read_bytes()), file.with_suffix(".safetensors")
        save_file({name: torch.zeros(shape) for name, shape in kept["shapes"].items()}, weights, kept["metadata"])
        assert not any(tensor.any() for tensor in load_model(weights).state_dict().values())  # all were taken

    project = mdata.Project(root)
    assert {key: getattr(project.stats(), key) for key in expected["stats"]} == expected["stats"]
    assert (project.evaluate().mask.ap, len(project.history())) == (pytest.approx(expected["ap"]), expected["states"])
    assert project.import_("labelme", root / "photos").updated == 0
    (study,) = (root / "mdata-work/studies").glob("[!.]*")
    assert project.train(final=True, steps=1, tuned=study.name).model == "yolov3"
    edit_json(root / "lent/2.json", lambda content: content["shapes"].pop())
    assert project.merge_annotations(root / "lent").removed == 1
    for state in project.history():
        assert project.restore(state.id).objects == state.objects
