import os
import socket
import subprocess
import sys
from pathlib import Path

import pymongo
import pytest
from hypothesis import HealthCheck, settings

import mdata
from making import write_scenes
from mdata.core.progress import SILENT
from mdata.store.mongod import provide_mongod

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def samples():
    """The folder of real datasets, which is not part of the repository."""
    folder = os.environ.get("MDATA_SAMPLES")
    if not folder or not Path(folder).is_dir():
        pytest.skip("MDATA_SAMPLES does not name the folder of real datasets")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def database(tmp_path_factory):
    """A mongod of the tests' own, so that they never meet the user's datasets."""
    folder = tmp_path_factory.mktemp("database")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [provide_mongod(folder, SILENT), "--dbpath", folder, "--port", str(port), "--logpath", folder / "log"]
    with subprocess.Popen(command) as mongod, pytest.MonkeyPatch.context() as patch:
        uri = f"mongodb://127.0.0.1:{port}"
        patch.setenv("FIFTYONE_DATABASE_URI", uri)
        patch.setenv("FIFTYONE_DO_NOT_TRACK", "true")
        with pymongo.MongoClient(uri) as client:
            client.server_info()
            yield client.fiftyone
        if "fiftyone" in sys.modules:  # else its exit hook waits half a minute for the server
            sys.modules["fiftyone"].core.odm.database._disconnect()
        mongod.terminate()


@pytest.fixture(scope="session")
def fo(database):
    import fiftyone

    fiftyone.config.show_progress_bars = False
    return fiftyone


@pytest.fixture
def project(database, tmp_path):
    """A folder that the first import will make a project."""
    (tmp_path / tmp_path.name).mkdir()
    return mdata.Project(tmp_path / tmp_path.name)


@pytest.fixture
def photos(tmp_path):
    """Six unrelated labelme images, each with two rocks and a marker."""
    return write_scenes(tmp_path / "photos", 6)


@pytest.fixture
def imported(project, photos):
    project.import_("labelme", photos)
    return project
