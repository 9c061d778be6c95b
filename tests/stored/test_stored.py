"""What each release stored opens whole today."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import bson
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import mdata
from making import edit_json, write_scenes
from mdata.augment.copies import render
from mdata.core.images import load_image
from mdata.models.building import load_model

ARCHIVES = sorted(Path(__file__).parent.glob("*.zip"))

# Kills itself just before its Nth write to a file or to the database, and prints how many it made if it gets through.
KILLED_AT_A_WRITE = """
import os, sys
from pymongo import monitoring
import mdata

writes = 0
def count():
    global writes
    writes += 1
    if writes == int(sys.argv[1]):
        os._exit(9)

class Listener(monitoring.CommandListener):
    started = lambda self, event: event.command_name in ("insert", "update", "delete", "createIndexes") and count()
    succeeded = failed = lambda self, event: None

monitoring.register(Listener())
sys.addaudithook(lambda event, arguments: event == "os.rename" and count())
mdata.Project().stats()
print(writes)
"""


def unpack(archive, root, database, with_store=True):
    """Returns what the project is expected to hold."""
    shutil.unpack_archive(archive, root)
    store = bson.decode((root / "store.bson").read_bytes())
    for record in database.datasets.find({"name": {"$regex": f"^{store['dataset']['name']}"}}):
        database.drop_collection(record["sample_collection_name"])
        database.mdata_chunks.delete_many({"_id": {"$regex": f"^{record['_id']}/"}})
        database.mdata_owners.delete_one({"_id": record["_id"]})
        database.datasets.delete_one({"_id": record["_id"]})
    if with_store:
        database.datasets.insert_one(store["dataset"])
        database.mdata_owners.insert_one(store["owner"] | {"host": socket.gethostname()})
        database[store["dataset"]["sample_collection_name"]].insert_many(store["samples"])
        for chunk in store.get("chunks", ()):
            database.mdata_chunks.insert_one(chunk)
    return json.loads((root / "expected.json").read_bytes())


def test_a_kill_at_any_write_of_the_migration_loses_nothing(database, tmp_path):
    def first_command(root, killed_at):
        expected = unpack(ARCHIVES[0], root, database)
        command = [sys.executable, "-c", KILLED_AT_A_WRITE, str(killed_at)]
        return expected, subprocess.run(command, cwd=root, capture_output=True, text=True)

    writes = int(first_command(tmp_path / "whole", 0)[1].stdout)
    step = 1 if os.environ.get("MDATA_FAULT_SEED") else 3
    for killed_at in range(writes, 0, -step):
        expected, ended = first_command(root := tmp_path / str(killed_at), killed_at)
        assert ended.returncode == 9, ended.stderr
        project = mdata.Project(root)
        assert {key: getattr(project.stats(), key) for key in expected["stats"]} == expected["stats"]
        assert len(project.history()) == expected["states"]
        assert project.restore(1).objects == project.history()[1].objects


def test_photos_that_moved_or_were_replaced_just_before_the_upgrade(database, tmp_path):
    expected = unpack(ARCHIVES[0], root := tmp_path / "project", database)
    (root / "photos/val").mkdir()
    for file in root.glob("photos/3.*"):
        file.rename(root / "photos/val" / file.name)
    for file in write_scenes(tmp_path / "other", 1, first=40).iterdir():
        shutil.copyfile(file, root / f"photos/4{file.suffix}")
    project = mdata.Project(root)
    assert project.import_("labelme", root / "photos").images == expected["stats"]["images"]
    dataset = project.dataset()
    (copy,) = (sample for sample in dataset.samples if sample.name.startswith("4_aug"))
    source = dataset.source_of(copy)
    assert np.abs(render(copy, source, load_image(source.path))[1] - load_image(copy.path).astype(int)).mean() < 4


@pytest.mark.parametrize("with_store", [True, False])
@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda archive: archive.stem)
def test_a_stored_project_opens(database, tmp_path, archive, with_store):
    expected = unpack(archive, root := tmp_path / "project", database, with_store)
    for file in root.rglob("*.shapes"):
        kept, weights = json.loads(file.read_bytes()), file.with_suffix(".safetensors")
        save_file({name: torch.zeros(shape) for name, shape in kept["shapes"].items()}, weights, kept["metadata"])
        assert not any(tensor.any() for tensor in load_model(weights).state_dict().values())  # all were taken

    project = mdata.Project(root)
    assert {key: getattr(project.stats(), key) for key in expected["stats"]} == expected["stats"]
    assert (project.evaluate().mask.ap, len(project.history())) == (pytest.approx(expected["ap"]), expected["states"])
    assert project.import_("labelme", root / "photos").updated == 0
    for name, checksums in expected.get("releases", {}).items():
        exported = project.export("yolo", tmp_path / name, release=name).folder
        assert (exported / "SHA256SUMS").read_text(encoding="utf-8") == checksums
    (study,) = (root / "mdata-work/studies").glob("[!.]*")
    assert project.train(final=True, steps=1, tuned=study.name).model == "yolov3"
    edit_json(root / "lent/2.json", lambda content: content["shapes"].pop())
    assert project.merge_annotations(root / "lent").removed == 1
    for state in project.history():
        assert project.restore(state.id).objects == state.objects
