"""Judges the clearance in each picture, and writes the table."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mdata.converters.reading import Problem
from mdata.core.files import write_atomically
from mdata.core.objects import NO_OBJECTS
from mdata.core.sample import Sample
from mdata.deploy.output import output_folder
from mdata.deploy.pictures import pictures_to_measure
from mdata.editing.classes import require_classes
from mdata.history.repository import Repository
from mdata.measure.clearance import SAFE, UNKNOWN, VERDICTS, Clearance
from mdata.pages.table import Cell, Table


@dataclass(frozen=True)
class Clearances:
    pictures: int
    unit: str
    verdicts: dict[str, int]
    least: float | None
    median: float | None
    most: float | None
    # Against the labels, for a run's held-out predictions:
    mean_error: float | None  # without its sign
    worst_error: float | None
    unsafe_called_safe: int | None
    table: Path
    problems: list[Problem]


def measure_clearance(
    repository: Repository,
    moving: str,
    fixed: str,
    source: str | Path | None = None,
    *,
    least: float = 0,
    most: float | None = None,
    mm_per_pixel: float | None = None,
    above: bool = False,
    run: str | Path | None = None,
    side: int | None = None,
    out: str | Path | None = None,
) -> Clearances:
    rule = Clearance(moving, fixed, least, most, mm_per_pixel, above)
    with output_folder(repository, out, "measurements", source) as folder:
        pictures = pictures_to_measure(repository, source, run, side, videos=True)
        require_classes([moving, fixed], pictures.classes)
        for note in pictures.notes:
            repository.reporter.say(note)
        return clearances(
            pictures.samples,
            rule,
            pictures.dataset.by_id if run and pictures.dataset else None,
            folder,
            pictures.problems,
        )


def clearances(
    pictures: Iterable[Sample],
    rule: Clearance,
    labels: Mapping[str, Sample] | None,
    folder: Path,
    problems: list[Problem],
) -> Clearances:
    rows: list[list[Cell]] = []
    gaps, errors, verdicts, missed = [], [], Counter[str](), 0
    for picture in pictures:
        gap = rule.judge(picture.objects or NO_OBJECTS)
        rows.append([picture.name, picture.time_s, *gap])
        verdicts[gap.verdict] += 1
        gaps += [] if gap.size is None else [gap.size]
        if labels is not None:
            true = rule.judge(labels[picture.id].objects or NO_OBJECTS)
            rows[-1] += true
            missed += gap.verdict == SAFE and true.verdict not in (SAFE, UNKNOWN)
            errors += [] if gap.size is None or true.size is None else [abs(gap.size - true.size)]
    header = ["picture", "time s", f"gap {rule.unit}", "verdict"]
    header += [] if labels is None else [f"labelled gap {rule.unit}", "labelled verdict"]
    write_atomically(folder / "clearance.csv", Table(header, rows).csv())
    least, median, most = np.quantile(gaps, [0, 0.5, 1]).tolist() if gaps else [None] * 3
    return Clearances(
        len(rows),
        rule.unit,
        {verdict: verdicts[verdict] for verdict in VERDICTS},
        least,
        median,
        most,
        float(np.mean(errors)) if errors else None,
        max(errors, default=None),
        None if labels is None else missed,
        folder / "clearance.csv",
        problems,
    )
