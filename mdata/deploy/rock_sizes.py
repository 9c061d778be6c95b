"""Sizes the rocks of some photos, and writes the results."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mdata.converters.reading import Problem
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError
from mdata.core.objects import Objects
from mdata.core.sample import Sample
from mdata.curate.keys import key_reader
from mdata.deploy.pictures import pictures_to_measure
from mdata.deploy.sources import output_folder
from mdata.editing.classes import require_classes
from mdata.history.repository import Repository
from mdata.measure.report import write_report
from mdata.measure.rocks import Figures, Method, Survey
from mdata.measure.scale import Scale
from mdata.store.derived import write_derived

_MOSTLY_UNOUTLINED = 0.5
_NAMED = 5


@dataclass(frozen=True, kw_only=True)
class RockSizes(Figures):
    """The figures are those of all rocks pooled."""

    size: str
    weighting: str
    blasts: list[Figures]
    each_photo: list[Figures]
    no_scale: list[str]  # the photos that are left out
    notes: list[str]
    report: Path
    problems: list[Problem]


def measure_rocks(
    repository: Repository,
    photos: str | Path | None = None,
    *,
    marker_diameter_mm: float | None = None,
    marker_area_mm2: float | None = None,
    mm_per_pixel: float | None = None,
    run: str | Path | None = None,
    rocks: Sequence[str] = ("rock",),
    marker: str = "marker",
    size: Literal["width", "length", "diameter"] = "width",
    weighting: Literal["count", "area", "volume"] = "area",
    oversize_mm: float | None = None,
    bins_mm: Sequence[float] = (),
    by: str = "folder",
    drawings: int = 8,
    side: int | None = None,
    out: str | Path | None = None,
) -> RockSizes:
    scale = Scale(marker_diameter_mm, marker_area_mm2, mm_per_pixel)
    method = Method(scale, tuple(rocks), marker, size, weighting, oversize_mm, tuple(sorted(bins_mm)))
    folder = output_folder(repository.root, out, "measurements")
    pictures = pictures_to_measure(repository, photos, run, side, videos=False)
    require_classes(rocks, pictures.classes, "Name the rocks with --rock.")
    require_classes(
        [] if mm_per_pixel else [marker], pictures.classes, "Name it with --marker, or give --mm-per-pixel."
    )
    blast_of, survey = key_reader(pictures.dataset or Dataset(), by), Survey(list(pictures.samples), method)
    result = rock_sizes(survey, blast_of, pictures.origin, folder, drawings, pictures.problems)
    if pictures.dataset:
        figures = dict(zip((photo.id for photo in survey.photos), result.each_photo, strict=True))
        numbers = {
            f"rocks_{name}": {id_: getattr(photo, name) for id_, photo in figures.items()}
            for name in ("d50_mm", "d80_mm", "largest_mm")
        }
        with repository.store() as stored:
            write_derived(stored, pictures.dataset, {"rock_sizes": size_labels(survey)}, numbers)
    return result


def rock_sizes(
    survey: Survey, blast_of: Callable[[Sample], Any], origin: str, folder: Path, drawings: int, problems: list[Problem]
) -> RockSizes:
    if survey.only_boxes and not len(survey.rocks):
        raise MdataError("The rocks have only boxes, and sizes need outlines. `mdata prelabel --sam` drafts them.")
    values = ["none" if (value := blast_of(photo)) is None else str(value) for photo in survey.photos]
    one_drive = values and all(map(os.path.isabs, values)) and len({Path(value).drive for value in set(values)}) == 1
    shared = os.path.commonpath([os.path.dirname(value) for value in set(values)]) if one_drive else ""
    blasts = defaultdict(list)
    for number, value in enumerate(values):
        blasts[value.removeprefix(shared).lstrip(os.sep)].append(number)
    total = survey.figures("all photos", range(len(survey.photos)))
    by_blast = [
        replace(total, name=name) if len(blasts) == 1 else survey.figures(name, photos)
        for name, photos in blasts.items()
    ]
    by_photo = [survey.figures(photo.name, [number]) for number, photo in enumerate(survey.photos)]
    no_scale = [photo.name for photo, has in zip(survey.photos, survey.has_scale, strict=True) if not has]
    notes = _notes(survey, total, no_scale)
    report = write_report(folder, survey, blasts, (total, by_blast, by_photo), notes, origin, drawings)
    return RockSizes(
        **vars(total),
        size=survey.method.size,
        weighting=survey.method.weighting,
        blasts=by_blast,
        each_photo=by_photo,
        no_scale=no_scale,
        notes=notes,
        report=report,
        problems=problems,
    )


def _notes(survey: Survey, total: Figures, no_scale: Sequence[str]) -> list[str]:
    notes = []
    if no_scale:
        more = f" and {len(no_scale) - _NAMED:,} more (photos.csv lists all)" if no_scale[_NAMED:] else ""
        notes.append(
            f"Left out as they have no whole marker, or markers that disagree: {', '.join(no_scale[:_NAMED])}{more}."
        )
    if (total.unoutlined_share or 0) > _MOSTLY_UNOUTLINED:
        notes.append(
            f"{total.unoutlined_share:.0%} of the pictures is not outlined as rock. "
            "The curve describes the outlined rocks, and not the pile with its fines."
        )
    if far := int((np.isnan(survey.sizes_mm) & survey.has_scale[survey.photo_of]).sum()):
        notes.append(f"Rocks left out as too far beyond the markers: {far:,}.")
    if survey.only_boxes:
        notes.append(f"Rocks left out as they have only a box: {survey.only_boxes:,}.")
    return notes


def size_labels(survey: Survey) -> dict[str, Objects]:
    """For the App: a box for each sized rock, captioned with its size."""
    columns = {f"{name}_mm": sizes.round(1).tolist() for name, sizes in survey.measures_mm.items()}
    columns |= {"area_mm2": survey.areas_mm2.round().tolist(), "cut": survey.is_cut.tolist()}
    count = len(survey.rocks)
    boxes = replace(
        survey.rocks,
        labels=tuple(f"{size:.0f} mm" for size in survey.sizes_mm.tolist()),
        outlines=((),) * count,
        ids=("",) * count,
        scores=np.full(count, np.nan),
        attributes=tuple(dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)),
    )
    sized = np.isfinite(survey.sizes_mm)
    return {photo.id: boxes[rows[sized[rows]]] for photo, rows in zip(survey.photos, survey.rows_of, strict=True)}
