"""Sizes the rocks of some photos, and writes the results."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from mdata.converters.reading import Problem
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError, UsageError
from mdata.core.objects import Objects
from mdata.core.sample import Sample
from mdata.curate.keys import key_reader
from mdata.deploy.outlining import is_by_sam, photos_to_size
from mdata.deploy.output import output_folder
from mdata.deploy.pictures import Pictures, pictures_to_measure
from mdata.editing.classes import require_classes
from mdata.history.repository import Repository
from mdata.measure import wording
from mdata.measure.figures import Figures, calibrate, figures_of
from mdata.measure.fines import USUAL_FACTOR
from mdata.measure.report import BlastReport
from mdata.measure.rocks import Method, Size, Survey, Weighting
from mdata.measure.scale import Scale, read_far
from mdata.measure.sieving import Sieving
from mdata.pages.language import choose_language, tr
from mdata.store.derived import write_derived


@dataclass(frozen=True, kw_only=True)
class RockSizes(Figures):
    """The figures are those of all rocks pooled."""

    size: str
    weighting: str
    fines: float  # the share of the unoutlined area that was counted as fines
    blasts: list[Figures]
    each_photo: list[Figures]
    markers: int
    no_scale: list[str]  # the photos that are left out
    headline: list[str]
    notes: list[str]
    report: Path
    outlines: Path | None  # the labelme folder of what SAM outlined
    problems: list[Problem]


def measure_rocks(
    repository: Repository,
    photos: str | Path | None = None,
    *,
    marker_diameter_mm: float | None = None,
    marker_area_mm2: float | None = None,
    marker_aspect: float | None = None,
    mm_per_pixel: float | None = None,
    far: str | Sequence[str] = (),
    run: str | Path | None = None,
    sam: bool = False,
    fines: float | None = None,
    sieve: str | Path | None = None,
    rocks: Sequence[str] = ("rock",),
    marker: str = "marker",
    size: Size = "width",
    weighting: Weighting = "area",
    oversize_mm: float | None = None,
    bins_mm: Sequence[float] = (),
    by: str = "folder",
    drawings: int = 8,
    name: str | None = None,
    lang: str | None = None,
    side: int | None = None,
    out: str | Path | None = None,
) -> RockSizes:
    if (sam and (run or photos is None)) or (sieve and fines is not None):
        raise UsageError("--sam goes with photos and no --run. Give --fines or --sieve, not both.")
    far_edge, far_of_photos = read_far(far)
    scale = Scale(
        marker_diameter_mm,
        marker_area_mm2,
        mm_per_pixel,
        far=far_edge or "top",
        marker_aspect=marker_aspect,
        far_of_photos=far_of_photos,
        is_far_given=far_edge is not None,
    )
    factor = USUAL_FACTOR if sieve else fines or 0
    method = Method(scale, tuple(rocks), marker, size, weighting, oversize_mm, tuple(sorted(bins_mm)), factor)
    language = choose_language(lang)
    sieving = Sieving.read(Path(sieve).expanduser()) if sieve else None
    with output_folder(repository, out, "measurements", photos) as folder:
        if photos is None:
            pictures = pictures_to_measure(repository, None, run, side, videos=False)
        else:
            key_reader(Dataset(), by)  # a mistake in it must not wait for the outlines
            pictures = photos_to_size(repository, photos, run, side, sam, [rocks[0], marker], folder)
        blast_of = key_reader(pictures.dataset or Dataset(), by)
        survey = _survey(pictures, method, fines_by_origin=fines is None and not sieve and run is None)
        calibration = calibrate(survey, sieving) if sieving else None
        if calibration:
            survey.method = replace(survey.method, fines=calibration.fines)
        blasts = _blasts(survey.photos, blast_of)
        total = figures_of(survey, tr("all photos"), range(len(survey.photos)))
        source = Path(photos).expanduser().resolve() if photos else repository.root
        origin = pictures.origin
        if not run and not pictures.saved_outlines and any(map(is_by_sam, survey.photos)):
            origin = tr("{origin}; drafted by SAM 2.1, and model-labelled unless corrected", origin=origin)
        marker_notes = wording.unchecked_markers(survey) if pictures.is_predicted else ()
        report = BlastReport(
            name=name or source.name,
            survey=survey,
            blasts=blasts,
            total=total,
            by_blast=[
                replace(total, name=blast) if len(blasts) == 1 else figures_of(survey, blast, numbers)
                for blast, numbers in blasts.items()
            ],
            by_photo=[figures_of(survey, photo.name, [number]) for number, photo in enumerate(survey.photos)],
            headline=list(wording.headline(total, survey.method, calibration)),
            notes=[*pictures.notes, *wording.notes(survey, total, calibration), *marker_notes],
            unread=[(problem.file.name, problem.message) for problem in pictures.problems],
            facts={
                tr("date"): f"{datetime.now():%Y-%m-%d %H:%M}",
                tr("from"): str(source),
                tr("outlines"): origin,
                tr("scale"): scale.in_words(),
                tr("sized"): tr("{rocks:,} rocks; photos: {photos:,}", rocks=total.rocks, photos=total.photos),
                tr("versions"): f"mdata {version('mdata')}",
            },
            sieving=sieving,
        )
        file = report.write(folder, drawings, language)
    if pictures.dataset:
        _store(repository, pictures.dataset, survey, report.by_photo)
    return RockSizes(
        **vars(total),
        size=size,
        weighting=weighting,
        fines=survey.method.fines,
        blasts=report.by_blast,
        each_photo=report.by_photo,
        markers=len(survey.marker_objects),
        no_scale=[photo.name for photo, has in zip(survey.photos, survey.has_scale, strict=True) if not has],
        headline=list(report.headline),
        notes=list(report.notes),
        report=file,
        outlines=pictures.saved_outlines,
        problems=pictures.problems,
    )


def _survey(pictures: Pictures, method: Method, *, fines_by_origin: bool) -> Survey:
    """Labels may leave out rocks of any size, so by default only what SAM left out is taken for fines."""
    require_classes(method.rock_classes, pictures.classes, "Name the rocks with --rock, or give photos with --sam.")
    if not method.scale.mm_per_pixel:
        require_classes([method.marker_class], pictures.classes, "Name it with --marker, or give --mm-per-pixel.")
    photos = list(pictures.samples)
    if fines_by_origin and method.weighting == "area" and 2 * sum(map(is_by_sam, photos)) > len(photos):
        method = replace(method, fines=USUAL_FACTOR)
    survey = Survey(photos, method)
    if survey.only_boxes and not len(survey.rocks):
        raise MdataError(
            "The rocks have only boxes, and sizes need outlines. "
            "`mdata prelabel --sam` drafts them, and --sam outlines new photos."
        )
    return survey


def _blasts(photos: Sequence[Sample], blast_of: Callable[[Sample], Any]) -> dict[str, list[int]]:
    """The photos of each. Where blasts are folders, their names lose what all of them share."""
    values = ["none" if value is None else str(value) for value in map(blast_of, photos)]
    one_drive = values and all(map(os.path.isabs, values)) and len({Path(value).drive for value in set(values)}) == 1
    shared = os.path.commonpath([os.path.dirname(value) for value in set(values)]) if one_drive else ""
    blasts = defaultdict(list)
    for number, value in enumerate(values):
        blasts[value.removeprefix(shared).lstrip(os.sep)].append(number)
    return blasts


def _store(repository: Repository, dataset: Dataset, survey: Survey, by_photo: Sequence[Figures]) -> None:
    numbers = {
        f"rocks_{name}": {
            photo.id: getattr(figures, name) for photo, figures in zip(survey.photos, by_photo, strict=True)
        }
        for name in ("d50_mm", "d80_mm", "largest_mm")
    }
    with repository.store() as stored:
        write_derived(stored, dataset, {"rock_sizes": _size_labels(survey)}, numbers)


def _size_labels(survey: Survey) -> dict[str, Objects]:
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
