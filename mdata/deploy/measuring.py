"""Measures labelled or predicted photos, and writes the results."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from mdata.converters.reading import Problem
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError, UsageError
from mdata.core.files import write_atomically
from mdata.core.objects import NO_OBJECTS, Objects
from mdata.core.sample import Sample
from mdata.curate.keys import key_reader
from mdata.deploy.sources import output_folder
from mdata.editing.classes import require_classes
from mdata.history.repository import Repository
from mdata.measure.clearance import SAFE, UNKNOWN, VERDICTS, Clearance
from mdata.measure.report import write_report
from mdata.measure.rocks import Figures, Method, Survey
from mdata.measure.scale import Scale
from mdata.pages.table import Cell, Table
from mdata.runs import scored_run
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
        replace(total, name=name) if len(blasts) == 1 else survey.figures(name, own) for name, own in blasts.items()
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


class _Seen(NamedTuple):
    pictures: Iterable[Sample]
    classes: Sequence[str]
    origin: str
    dataset: Dataset | None  # where the pictures are the project's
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
    folder, seen = (
        output_folder(repository.root, out, "measurements"),
        _seen(repository, photos, run, side, videos=False),
    )
    require_classes(rocks, seen.classes, "Name the rocks with --rock.")
    require_classes([] if mm_per_pixel else [marker], seen.classes, "Name it with --marker, or give --mm-per-pixel.")
    blast_of, survey = key_reader(seen.dataset or Dataset(), by), Survey(list(seen.pictures), method)
    result = rock_sizes(survey, blast_of, seen.origin, folder, drawings, seen.problems)
    if seen.dataset:
        figures = dict(zip((photo.id for photo in survey.photos), result.each_photo, strict=True))
        numbers = {
            f"rocks_{name}": {id_: getattr(own, name) for id_, own in figures.items()}
            for name in ("d50_mm", "d80_mm", "largest_mm")
        }
        with repository.store() as stored:
            write_derived(stored, seen.dataset, {"rock_sizes": size_labels(survey)}, numbers)
    return result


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
    folder, seen = (
        output_folder(repository.root, out, "measurements"),
        _seen(repository, source, run, side, videos=True),
    )
    require_classes([moving, fixed], seen.classes)
    return clearances(seen.pictures, rule, seen.dataset.by_id if run and seen.dataset else None, folder, seen.problems)


def _seen(
    repository: Repository, source: str | Path | None, run: str | Path | None, side: int | None, *, videos: bool
) -> _Seen:
    if source is not None:
        from mdata.deploy.choosing import open_predictor
        from mdata.deploy.sources import Sources

        sources = Sources(source, repository.reporter)
        if not videos and not sources.images:
            raise UsageError("Rocks are measured in photos: in a video, each would count once for every frame.")
        predictor = open_predictor(repository.root, run, False, None, side, repository.reporter)
        pictures = sources.everything(predictor) if videos else (photo for photo, _ in sources.photos(predictor))
        card = predictor.network.card
        return _Seen(pictures, card.classes, f"model-labelled, by {run or card.model}", None, sources.problems)
    dataset = repository.read()
    if run is None:
        return _Seen(dataset.labelled_originals, list(dataset.classes), "the project's labels", dataset, [])

    from mdata.experiments.evaluating import saved_scorer

    scorer = saved_scorer(repository.root, scored_run(repository.root, str(run)), dataset)
    pictures = (replace(sample, objects=found) for sample, found in zip(scorer.samples, scorer.sure, strict=True))
    return _Seen(pictures, list(dataset.classes), f"model-labelled: the held-out predictions of {run}", dataset, [])
