"""What works on this computer, and the cure for what does not."""

import re
from dataclasses import dataclass
from pathlib import Path

from mdata.core.errors import MdataError
from mdata.core.progress import Reporter
from mdata.history.project_file import ProjectFile, find_root
from mdata.history.repository import Repository
from mdata.models.catalog import CONVNEXT, SLIM_RESNET
from mdata.models.device import best_device, unused_card
from mdata.models.weights import DINOV2, MIRROR_CURE, Pretrained
from mdata.store import mongod
from mdata.store.connection import connect, database_errors, fiftyone_version
from mdata.store.settings import database_settings


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str
    cure: str = ""  # also given for what is not broken, but is slow or will need a network


def diagnose(folder: Path, reporter: Reporter) -> list[Check]:
    database = _database(reporter)
    root = find_root(folder)
    project = [_project(root, reporter)] if root and database.ok else []
    weights = [
        _weights("weights", Pretrained.backbone(SLIM_RESNET["backbone"]), "`mdata train` on outlines"),
        _weights("box weights", Pretrained.backbone(CONVNEXT["backbone"]), "`mdata train` on boxes"),
        _weights("embeddings", DINOV2, "`mdata select` or `mdata review`"),
    ]
    return [database, _plain_fiftyone(), _device(), *weights, *project]


def _database(reporter: Reporter) -> Check:
    try:
        settings = database_settings()
        with database_errors():
            server = connect(reporter).client.server_info()["version"]
    except MdataError as error:
        return Check("database", False, "does not answer", str(error))
    place = re.sub(r"//.*@", "//", settings.uri) if settings.uri else settings.folder  # without the password
    return Check("database", True, f"MongoDB {server} at {place}")


def _plain_fiftyone() -> Check:
    name = f"FiftyOne {fiftyone_version()}"
    if database_settings().uri or mongod.fiftyone_mongod().exists():
        return Check("fiftyone", True, f"{name} can start the database by itself")
    cure = f"Link a mongod at {mongod.fiftyone_mongod()}, or keep `mdata app` running while your scripts do."
    return Check("fiftyone", True, f"{name} works through mdata, but cannot start the database by itself", cure)


def _device() -> Check:
    try:
        return Check("device", True, str(best_device()), unused_card())
    except MdataError as error:
        return Check("device", False, "the chosen one does not work", str(error))


def _weights(name: str, weights: Pretrained, commands: str) -> Check:
    if found := weights.find():
        return Check(name, True, f"{weights.repository} at {found}")
    cure = f"The first {commands} downloads it. {MIRROR_CURE} {weights.offline_cure}"
    return Check(name, True, f"{weights.repository} is not on this computer yet", cure)


def _project(root: Path, reporter: Reporter) -> Check:
    try:
        dataset = (repository := Repository(root, reporter)).record(thorough=True)
    except MdataError as error:
        return Check("project", False, f"{root} does not open", str(error))
    detail = f"{root}: {len(dataset.samples)} images in the dataset {ProjectFile.read(root).dataset}"
    if unreadable := repository.unreadable:
        detail += f"; {len(unreadable)} more cannot be read, such as {unreadable[0]}"
        return Check("project", False, detail, "Fix or delete them in FiftyOne, or `mdata restore` an earlier state.")
    if missing := [sample.path for sample in dataset.samples if sample.is_original and not sample.path.exists()]:
        return Check(
            "project",
            False,
            f"{detail}; {len(missing)} are missing, such as {missing[0]}",
            "Run `mdata relink OLD NEW`.",
        )
    return Check("project", True, detail)
