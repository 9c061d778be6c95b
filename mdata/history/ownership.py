"""Which dataset in FiftyOne is this project's. Another project's, or nobody's, is never touched."""

import socket
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

from mdata.core.errors import MdataError
from mdata.core.files import PROJECT_FILE
from mdata.core.progress import Reporter
from mdata.history.project_file import ProjectFile
from mdata.store.connection import connect
from mdata.store.dataset import Owner, StoredDataset, refuse_later_fiftyone
from mdata.store.schema import slug
from mdata.store.settings import database_settings


class Claim(NamedTuple):
    stored: StoredDataset
    owner: Owner  # for a project that has moved or was copied, with the root that the dataset's paths go by


def claim(root: Path, latest: str | None, reporter: Reporter) -> Claim:
    """The project's dataset, which is new for a new project, a copied one, or one on a new computer.

    `latest` is the latest snapshot in the project's folder.
    """
    database, project = connect(reporter), ProjectFile.read(root)
    refuse_later_fiftyone((database.config.find_one() or {}).get("version"), "FiftyOne's database")
    known = [
        Claim(stored, owner) for stored in StoredDataset.of_project(database, project.id) if (owner := stored.owner())
    ]
    named = _named(known, project, latest)
    if named and _is_from_here(named.owner, root):
        return _kept_up(named, root, project, reporter)
    parent = named or next((other for other in known if other.owner.snapshot == latest), None)
    if named:
        project = ProjectFile.new(root)
        place = named.owner.root if _is_this_computer(named.owner) else f"{named.owner.root} on {named.owner.host}"
        reporter.say(f"This is a copy of the project at {place}, so it gets a dataset of its own.")
    owner = Owner(project.id, socket.gethostname(), str(root))
    if parent and latest in (None, parent.owner.snapshot) and not parent.owner.pending:
        owner = replace(owner, root=parent.owner.root, snapshot=parent.owner.snapshot)  # with its unrecorded edits
    elif parent:
        reporter.say(
            "That project has changed since this folder's last state. Its later edits and changes are not here."
        )
        parent = None
    for number in count(1):
        owner = replace(owner, name=project.dataset if number == 1 else f"{project.dataset}-{number}")
        if stored := StoredDataset.create(database, owner, like=parent.stored if parent else None):
            if (project := replace(project, dataset=owner.name)) != ProjectFile.read(root):
                project.write(root)
            return Claim(stored, owner)
    raise AssertionError("unreachable")


def _named(known: list[Claim], project: ProjectFile, latest: str | None) -> Claim | None:
    """The one that the project file names, also if it has been renamed in FiftyOne since."""

    def was_named(owner: Owner) -> bool:
        return owner.name == project.dataset if owner.name else owner.snapshot == latest  # format 1 kept no name

    by_name = [other for other in known if slug(other.stored.name) == slug(project.dataset)]
    return next(iter(by_name or [other for other in known if was_named(other.owner)]), None)


def _kept_up(claimed: Claim, root: Path, project: ProjectFile, reporter: Reporter) -> Claim:
    """With the dataset's and the computer's present names."""
    stored = claimed.stored
    if stored.name != project.dataset:
        reporter.say(f"The dataset {project.dataset} is now called {stored.name} in FiftyOne. The project follows it.")
        replace(project, dataset=stored.name).write(root)
    owner = replace(claimed.owner, name=stored.name, host=socket.gethostname())
    if owner != claimed.owner:
        stored.set_owner(owner)
    return Claim(stored, owner)


def _is_this_computer(owner: Owner) -> bool:
    """A computer's name can change, but a database in a folder is no other's."""
    return owner.host == socket.gethostname() or not database_settings().uri


def _is_from_here(owner: Owner, root: Path) -> bool:
    """Whether the owner is this folder, or was until it moved."""
    if not _is_this_computer(owner):
        return False
    if owner.root == str(root) or not (Path(owner.root) / PROJECT_FILE).is_file():
        return True
    try:
        return ProjectFile.read(Path(owner.root)).id != owner.project_id
    except MdataError:
        return False
