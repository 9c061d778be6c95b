"""The whole job on synthetic muck piles."""

from pathlib import Path

from mdata.core.errors import MdataError
from mdata.core.files import PROJECT_FILE
from mdata.core.progress import Reporter
from mdata.demo.muck_pile import write_piles
from mdata.project import Project
from mdata.scoring.evaluation import Evaluation
from mdata.workflow.project_file import ProjectFile

PHOTOS = "synthetic-photos"
_PILES = 36
_FOLDS = 3


def run_demo(folder: Path, minutes: float, reporter: Reporter) -> Evaluation:
    folder = folder.expanduser().resolve()
    if folder.is_dir() and any(folder.iterdir()) and not (folder / PHOTOS).is_dir():
        raise MdataError(f"{folder} is not empty. Give the demo a new folder.")
    if not (folder / PROJECT_FILE).exists():
        reporter.say(f"Drawing {_PILES} synthetic muck piles, labelled for labelme, in {folder / PHOTOS}.")
        write_piles(folder / PHOTOS, _PILES)
        ProjectFile.new(folder).write(folder)  # else a project further up would take the images
    project = Project(folder, reporter)
    reporter.say(f"> mdata import labelme {PHOTOS}")
    project.import_("labelme", folder / PHOTOS)
    reporter.say("> mdata augment --dust --low-light --rotate --mirror")
    project.augment(["dust", "low-light", "rotate", "mirror"])
    reporter.say(f"> mdata kfold --k {_FOLDS}")
    project.kfold(_FOLDS)
    reporter.say(f"> mdata train --minutes {minutes:g}")
    scored = project.train(minutes=minutes)
    assert isinstance(scored, Evaluation)
    return scored
