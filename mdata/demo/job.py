"""Each paper's job, from import to score, on synthetic photos."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mdata.converters import labelme
from mdata.converters.writing import Item
from mdata.core.errors import MdataError
from mdata.core.files import PROJECT_FILE, write_atomically
from mdata.core.images import Pixels, save_image
from mdata.core.limits import check_numbers
from mdata.core.objects import Objects
from mdata.core.parallel import map_threads
from mdata.core.progress import Reporter
from mdata.core.sample import Sample
from mdata.demo import scenes
from mdata.demo.muck_pile import MARKER_DIAMETER_MM, draw_pile
from mdata.history.project_file import ProjectFile
from mdata.project import Project
from mdata.scoring.evaluation import Evaluation

PHOTOS = "synthetic-photos"
_FOLDS = 3


class Job(NamedTuple):
    draw: Callable[[np.random.Generator], tuple[Pixels, Objects]]
    photos: int
    effects: tuple[str, ...]
    model: str
    then: str  # the command that puts the model to its use


_PREDICT = f"mdata predict {PHOTOS}"
_CLEARANCE = f"mdata measure clearance tamper conveyor --mm-per-pixel {scenes.MM_PER_PIXEL} --min 150 --max 500"
JOBS = {
    "rocks": Job(
        draw_pile,
        36,
        ("dust", "low-light", "rotate", "mirror"),
        "mask-rcnn",
        f"mdata measure rocks --marker-diameter-mm {MARKER_DIAMETER_MM} --oversize-mm 400",
    ),
    "foreign-objects": Job(scenes.foreign_objects, 90, ("dust", "brightness", "mirror"), "yolov3-focal", _PREDICT),
    "belt-defects": Job(scenes.belt_defects, 90, ("motion-blur", "mirror"), "yolov3-dense", _PREDICT),
    "backfill": Job(scenes.backfill, 60, ("dust", "low-light"), "yolov3-pso", _CLEARANCE),
    "people": Job(scenes.people, 90, ("low-light", "glare", "mirror"), "retinanet", _PREDICT),
}


def write_photos(folder: Path, job: str, count: int) -> None:
    """A labelme folder."""

    def write(number: int) -> None:
        pixels, objects = JOBS[job].draw(np.random.default_rng([0, number]))
        stem = f"synthetic-{job}-{number:03d}"
        sample = Sample(folder / f"{stem}.jpg", f"{stem}.jpg", pixels.shape[1], len(pixels), objects)
        save_image(sample.path, pixels)
        write_atomically(folder / f"{stem}.json", labelme.encode(Item(sample, None, stem)))

    list(map_threads(write, range(count)))


def run_demo(folder: Path, name: str, minutes: float, reporter: Reporter, lang: str | None = None) -> Evaluation:
    check_numbers({"minutes": minutes})
    folder, job = folder.expanduser().resolve(), JOBS[name]
    if folder.is_dir() and os.listdir(folder) and not any((folder / PHOTOS).glob(f"synthetic-{name}-*")):
        raise MdataError(f"{folder} is not empty. Give the demo a new folder.")
    if not (folder / PROJECT_FILE).exists():
        reporter.say(f"Drawing {job.photos} synthetic photos, labelled for labelme, in {folder / PHOTOS}.")
        write_photos(folder / PHOTOS, name, job.photos)
        ProjectFile.new(folder).write(folder)  # else a project further up would take the images
    project = Project(folder, reporter)
    reporter.say(f"> mdata import labelme {PHOTOS}")
    project.import_("labelme", folder / PHOTOS)
    reporter.say(f"> mdata augment --{' --'.join(job.effects)}")
    project.augment(job.effects)
    reporter.say(f"> mdata kfold --k {_FOLDS}")
    project.kfold(_FOLDS)
    reporter.say(f"> mdata train --model {job.model} --minutes {minutes:g}")
    scored = project.train(model=job.model, minutes=minutes, lang=lang)
    assert isinstance(scored, Evaluation)
    return scored
