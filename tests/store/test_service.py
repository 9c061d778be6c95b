"""The database service on a folder, as users have it, rather than the tests' own server."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from making import all_gone, on_folder, run_mdata, servers, write_scenes
from mdata.core.errors import MdataError
from mdata.store import mongod

HOLD = "import mdata; mdata.Project().stats(); print(flush=True); input()"


def holder(root, database):
    process = subprocess.Popen(
        [sys.executable, "-c", HOLD], cwd=root, env=on_folder(database), stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    process.stdout.readline()
    return process


def images(root, database):
    done = run_mdata(root, "stats", "--json", env=on_folder(database))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["images"]


def test_projects_started_at_once_share_a_folder_or_stay_apart(tmp_path):
    jobs = [
        (tmp_path / str(n) / "mine", tmp_path / database, n) for n, database in enumerate(["db-a", "db-a", "db-b"], 1)
    ]

    def start(job):
        root, database, count = job
        return run_mdata(
            root, "import", "labelme", write_scenes(root / "photos", count), env=on_folder(database)
        ).returncode

    for root, *_ in jobs:
        root.mkdir(parents=True)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(start, jobs)) == [0, 0, 0]
    assert [images(root, database) for root, database, _ in jobs] == [1, 2, 3]
    assert 'dataset = "mine"' in (jobs[2][0] / "mdata.toml").read_text(encoding="utf-8")
    assert all_gone(tmp_path / "db-a") and all_gone(tmp_path / "db-b")


def test_plain_fiftyone_joins_and_kills_lose_nothing(tmp_path, photos):
    root, database = tmp_path / "mine", tmp_path / "db"
    root.mkdir()
    run_mdata(root, "import", "labelme", photos, env=on_folder(database), check=True)
    with holder(root, database) as client:
        if (
            len({p.pid for p in psutil.process_iter(["cmdline"]) if "--multi" in (p.info["cmdline"] or ())}) == 1
        ):  # it would join any
            plain = [sys.executable, "-c", "import fiftyone; print(len(fiftyone.load_dataset('mine')))"]
            assert subprocess.check_output(plain, env=on_folder(database), text=True).split()[-1] == "6"
        min(servers(database), key=lambda process: process.create_time()).kill()  # the wrapper
        client.kill()
    with holder(root, database) as client:
        next(process for process in servers(database) if process.name().startswith("mongod")).kill()
        client.kill()
    assert images(root, database) == 6
    assert all_gone(database)


def test_a_folder_keeps_the_series_that_made_it(tmp_path):
    assert mongod._series(tmp_path) == "7.0"
    (tmp_path / "WiredTiger.turtle").write_bytes(b"WiredTiger version string\nWiredTiger 11.3.0: (November 16, 2023)\n")
    assert mongod._series(tmp_path) == "8.0"


def test_a_named_mongod_that_is_not_there(tmp_path, monkeypatch):
    monkeypatch.setenv(mongod.MONGOD_VARIABLE, str(tmp_path / "nothing"))
    monkeypatch.setattr(mongod, "fiftyone_mongod", lambda: tmp_path / "bin/mongod")
    with pytest.raises(MdataError, match="not a mongod"):
        mongod.find_mongod(tmp_path)
