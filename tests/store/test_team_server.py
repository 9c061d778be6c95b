"""A MongoDB with passwords, on which the user may read and write and do nothing else."""

import json
import os
import subprocess
import sys

import pymongo
import pytest

from making import own_mongod, run_mdata

COLLEAGUE = "import fiftyone; s = fiftyone.load_dataset('mine').first(); s.ground_truth.polylines.pop(); s.save()"


def test_a_colleague_edits_and_the_server_crashes(tmp_path, photos):
    root, folder = tmp_path / "mine", tmp_path / "server"
    root.mkdir(), folder.mkdir()

    def as_user(address, password="p%40ss"):
        return os.environ | {
            "FIFTYONE_DATABASE_URI": f"mongodb://user:{password}@{address}",
            "FIFTYONE_DO_NOT_TRACK": "1",
        }

    with own_mongod(folder, "--auth") as (mongod, address):
        with pymongo.MongoClient(address) as client:
            client.admin.command("createUser", "root", pwd="root", roles=["root"])
        with pymongo.MongoClient(f"mongodb://root:root@{address}") as client:
            client.admin.command("createUser", "user", pwd="p@ss", roles=[{"role": "readWrite", "db": "fiftyone"}])
        assert "password" in run_mdata(root, "import", "labelme", photos, env=as_user(address, "wrong")).stderr
        run_mdata(root, "import", "labelme", photos, env=as_user(address), check=True)
        subprocess.run([sys.executable, "-c", COLLEAGUE], env=as_user(address), check=True)
        run_mdata(root, "augment", "--mirror", env=as_user(address), check=True)
        mongod.kill()  # which leaves its estimate of the number of images wrong
    with own_mongod(folder, "--auth") as (_, address):
        counts = json.loads(run_mdata(root, "stats", "--json", env=as_user(address)).stdout)
        assert (counts["images"], counts["objects"]) == (12, 34)


@pytest.mark.parametrize("uri", ["mongodb://user:secret@127.0.0.1:port", "mongodb://user:secret@x@127.0.0.1"])
def test_a_mistyped_address_is_explained_without_its_password(tmp_path, photos, uri):
    ended = run_mdata(tmp_path, "import", "labelme", photos, env=os.environ | {"FIFTYONE_DATABASE_URI": uri})
    assert ended.returncode == 1 and "%40" in ended.stderr and "secret" not in ended.stderr
