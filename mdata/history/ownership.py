"""Which dataset in FiftyOne is this project's. Another project's, or nobody's, is never touched."""

import socket
from dataclasses import replace
from itertools import count
from pathlib import Path

from mdata.core.errors import MdataError
from mdata.core.files import PROJECT_FILE
from mdata.core.progress import Reporter
from mdata.history.project_file import ProjectFile
from mdata.store.connection import connect
from mdata.store.dataset import Owner, StoredDataset


def claim(root: Path, reporter: Reporter) -> tuple[StoredDataset, Owner]:
    """The project's dataset, which is new and empty for a new project, a copied one, or one on a new computer.

    For a project that has moved, the owner still has the old root.
    """
    database, project = connect(reporter), ProjectFile.read(root)
    stored = StoredDataset.find(database, project.dataset)
    owner = stored.owner() if stored else None
    if stored and owner and owner.project_id == project.id:
        if owner.root == str(root) or not _still_there(owner):
            return stored, owner
        project = ProjectFile.new(root)
        reporter.say(f"This is a copy of the project at {owner.root}, so it gets a dataset of its own.")
    owner = Owner(project.id, socket.gethostname(), str(root))
    for number in count(1):
        named = project if number == 1 else replace(project, dataset=f"{project.dataset}-{number}")
        if stored := StoredDataset.create(database, named.dataset, owner):
            if named != ProjectFile.read(root):
                named.write(root)
            return stored, owner
    raise AssertionError("unreachable")


def _still_there(owner: Owner) -> bool:
    if owner.host != socket.gethostname():
        return True  # it cannot be seen from here, and to fork is the safe guess
    try:
        return (Path(owner.root) / PROJECT_FILE).is_file() and ProjectFile.read(Path(owner.root)).id == owner.project_id
    except MdataError:
        return True
