import json
import os
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pymongo
import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

import mdata.models  # before any test imports torch
from making import own_mongod, scene, shape, write_labelme, write_scenes, write_text

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the test processes share the cores

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and so would every command that a test starts and interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)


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
    with own_mongod(tmp_path_factory.mktemp("database")) as (_, address), pytest.MonkeyPatch.context() as patch:
        uri = f"mongodb://{address}"
        patch.setenv("FIFTYONE_DATABASE_URI", uri)
        patch.setenv("FIFTYONE_PLUGINS_DIR", str(tmp_path_factory.mktemp("plugins")))
        patch.setenv("FIFTYONE_DO_NOT_TRACK", "true")
        with pymongo.MongoClient(uri) as client:
            yield client.fiftyone
        if "fiftyone" in sys.modules:  # else its exit hook waits half a minute for the server
            sys.modules["fiftyone"].core.odm.database._disconnect()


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


@pytest.fixture(scope="session")
def model_folder(database, tmp_path_factory, worker_id):
    """A project with a run that has learned the scenes of `making`. Tests change nothing in its labels."""
    own = tmp_path_factory.getbasetemp()
    first = (own if worker_id == "master" else own.parent) / "trained"  # all test processes copy one training
    with FileLock(first.with_suffix(".lock")):
        if not first.exists():
            project = mdata.Project(write_scenes(first / "photos", 24).parent)
            project.import_("labelme", first / "photos")
            project.kfold(3)
            project.train(fold=0, steps=110, name="outlines")
        return shutil.copytree(first, tmp_path_factory.mktemp("copy") / "trained")


@pytest.fixture
def trained(model_folder):
    return mdata.Project(model_folder)


@pytest.fixture
def faulty(project, tmp_path):
    """Twenty images, six of which have one fault in their labels, and a run that predicts what is really there."""
    photos = write_scenes(tmp_path / "photos", 20)
    truth = {name: scene(int(name))[1] for name in map(str, range(20))}
    rocks = {name: [shape for shape in shapes if shape["label"] == "rock"] for name, shapes in truth.items()}
    rest = {name: [shape for shape in shapes if shape is not rocks[name][0]] for name, shapes in truth.items()}
    halves = [shape("rock", [(x, 2), (x + 12, 2), (x + 12, 12), (x, 12)]) for x in (2, 14)]
    whole = shape("rock", [(2, 2), (26, 2), (26, 12), (2, 12)])
    labels = {
        "0": rest["0"],
        "1": [*rest["1"], rocks["1"][0] | {"label": "marker"}],
        "2": [*rest["2"], shape("rock", np.add(rocks["2"][0]["points"], (0, 9)))],
        "3": [*truth["3"], whole],
        "4": [*truth["4"], whole],
        "5": [*truth["5"], *halves],
    }
    for name, shapes in labels.items():
        write_labelme(photos / f"{name}.json", shapes, image=False)
    truth["4"], truth["5"] = [*truth["4"], *halves], [*truth["5"], whole]
    project.import_("labelme", photos)
    dataset = project.dataset()
    results = [
        {"image_id": sample.number, "category_id": dataset.classes[true_shape["label"]], "score": 0.95}
        | {"segmentation": [np.ravel(true_shape["points"]).tolist()]}
        for sample in dataset.samples
        for true_shape in truth[sample.path.stem]
    ]
    project.evaluate(predictions=write_text(tmp_path / "results.json", json.dumps(results)), name="right")
    return project
