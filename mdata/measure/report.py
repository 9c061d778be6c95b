"""A survey as a printable report, as tables, and as photos with each rock's size."""

import base64
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple
from pathlib import Path

import cv2
import numpy as np

from mdata.core.drawing import GREY, drawn
from mdata.core.files import write_atomically
from mdata.core.images import ImageError, encode_image, load_image
from mdata.core.objects import Objects
from mdata.core.parallel import map_threads
from mdata.measure.curves import sizes_passed
from mdata.measure.rocks import BINS, Figures, Survey
from mdata.pages import charts
from mdata.pages.page import write_page
from mdata.pages.table import Cell, Table

_WHOLE, _OVERSIZE, _MARKER = "#00e5ff", "#ff4081", "#ffea00"
_DRAWN_SIDE_PX = 1280
_SHOWN_PHOTOS, _SHOWN_BOULDERS, _SHOWN_ROWS = 8, 10, 200
_CURVE_SHARES = np.linspace(0.01, 0.99, 99)
_ROOM_PX = 22  # a rock that is drawn smaller than this has no room for its size


def figures_table(title: str, figures: Sequence[Figures], survey: Survey, *, full: bool = False) -> Table:
    """`full` adds the intervals and the fits."""
    method = survey.method
    header = [title, "photos", "rocks", "cut", "D10 mm", "D50 mm", "D80 mm", "longest mm", "not outlined %"]
    header += ["oversize", "oversize %"] * bool(method.oversize_mm) + [*BINS] * bool(method.bin_limits_mm)
    header += [f"{name} {end} mm" for name in ("D10", "D50", "D80") for end in ("low", "high")] * full
    header += ["RR x50 mm", "RR n", "Swebrec xmax mm", "Swebrec x50 mm", "Swebrec b"] * full

    def rounded(value: float | None, factor: float = 1) -> Cell:
        return None if value is None else factor * value if full else round(factor * value)

    rows = []
    for own in figures:
        row: list[Cell] = [own.name, own.photos, own.rocks, own.cut]
        row += [*map(rounded, (own.d10_mm, own.d50_mm, own.d80_mm, own.largest_mm)), rounded(own.unoutlined_share, 100)]
        row += [own.oversize_count, rounded(own.oversize_share, 100)] * bool(method.oversize_mm)
        row += [(own.bins or {}).get(name) for name in BINS] * bool(method.bin_limits_mm)
        if full and own.intervals_mm and own.rosin_rammler and own.swebrec:
            row += [end for bounds in own.intervals_mm.values() for end in bounds]
            row += [*astuple(own.rosin_rammler), *astuple(own.swebrec)]
        rows.append(row + [None] * (len(header) - len(row)))
    return Table(header, rows)


def write_report(
    folder: Path,
    survey: Survey,
    blasts: dict[str, list[int]],
    figures: tuple[Figures, list[Figures], list[Figures]],  # of all, of each blast, of each photo
    notes: Sequence[str],
    origin: str,
    drawings: int,
) -> Path:
    total, by_blast, by_photo = figures
    curves = {
        name: sizes_passed(survey.sizes_mm[whole], survey.weights[whole], _CURVE_SHARES)
        for name, photos in {total.name: range(len(survey.photos)), **(blasts if len(blasts) > 1 else {})}.items()
        if len(whole := survey.whole_rocks(photos))
    }
    coarsest = sorted(range(len(by_photo)), key=lambda photo: -(by_photo[photo].largest_mm or 0))[:drawings]
    with ThreadPoolExecutor(1) as pool:  # photos are decoded while the tables are written
        pictures = pool.submit(
            lambda: [own for n, own in enumerate(_draw(folder, survey, coarsest)) if n < _SHOWN_PHOTOS]
        )
        columns = np.column_stack([100 * _CURVE_SHARES, *curves.values()]).tolist()
        tables = {
            "rocks": _rocks_table(survey),
            "photos": figures_table("photo", by_photo, survey, full=True),
            "blasts": figures_table("blast", [*by_blast, total], survey, full=True),
            "curves": Table(["passing %", *(f"{name} mm" for name in curves)], columns),
        }
        for name, table in tables.items():
            write_atomically(folder / f"{name}.csv", table.csv())
    write_page(
        folder / "report.html",
        "blast",
        "Rock sizes",
        total=total,
        method=survey.method,
        origin=origin,
        notes=notes,
        charts=list(_charts(total, curves)),
        blasts=figures_table("blast", by_blast, survey) if len(by_blast) > 1 else None,
        photos=figures_table("photo", by_photo[:_SHOWN_ROWS], survey),
        more_photos=len(by_photo) > _SHOWN_ROWS,
        boulders=_boulders(survey),
        pictures=list(filter(None, pictures.result())),
    )
    return folder / "report.html"


def _rocks_table(survey: Survey) -> Table:
    columns = {
        "photo": [survey.photos[photo].name for photo in survey.photo_of.tolist()],
        "class": survey.rocks.labels,
        "x px": survey.rocks.boxes_xyxy[:, ::2].mean(axis=1).round().astype(int).tolist(),
        "y px": survey.rocks.boxes_xyxy[:, 1::2].mean(axis=1).round().astype(int).tolist(),
        "area mm2": survey.areas_mm2.round(1).tolist(),
        **{f"{name} mm": sizes.round(1).tolist() for name, sizes in survey.measures_mm.items()},
        "cut by the frame": np.where(survey.is_cut, "yes", "no").tolist(),
        **({"bin": np.array(BINS)[survey.bins].tolist()} if survey.method.bin_limits_mm else {}),
    }
    sized = np.isfinite(survey.sizes_mm).tolist()
    return Table(list(columns), [list(row) for *row, has in zip(*columns.values(), sized, strict=True) if has])


def _boulders(survey: Survey) -> Table:
    lengths, rows = np.nan_to_num(survey.measures_mm["length"]), []
    for row in np.argsort(-lengths)[: min(_SHOWN_BOULDERS, np.count_nonzero(lengths))].tolist():
        sizes = (
            f"{'at least ' * survey.is_cut[row].item()}{survey.measures_mm[n][row]:,.0f}" for n in ("length", "width")
        )
        rows.append([survey.photos[survey.photo_of[row]].name, *sizes])
    return Table(["photo", "length mm", "width mm"], rows)


def _charts(total: Figures, curves: dict[str, np.ndarray]) -> Iterator[charts.Chart]:
    def points(sizes: np.ndarray) -> charts.Points:
        return list(zip(sizes, 100 * _CURVE_SHARES, strict=True))

    if curves:
        fits = {"Rosin-Rammler": total.rosin_rammler, "Swebrec": total.swebrec}
        fitted = {name: points(fit.size_mm(_CURVE_SHARES)) for name, fit in fits.items() if fit}
        yield charts.chart("Passing, %", "size, mm", {"measured": points(curves[total.name]), **fitted})
    if blasts := list(curves.items())[1 : 1 + len(charts.COLOURS)]:
        yield charts.chart("Passing in each blast, %", "size, mm", {name: points(sizes) for name, sizes in blasts})


def _draw(folder: Path, survey: Survey, photos: Sequence[int]) -> Iterator[tuple[str, str] | None]:
    """Writes each drawing, and yields its name and its JPEG in base64."""

    def draw(number: int) -> tuple[str, str] | None:
        photo, rows = survey.photos[number], survey.rows_of[number]
        try:
            pixels = load_image(photo.path, _DRAWN_SIDE_PX)
        except ImageError:  # the figures come from the labels, and need no pixels
            return None
        if (zoom := _DRAWN_SIDE_PX // 2 // max(pixels.shape) + 1) > 1:
            pixels = np.asarray(cv2.resize(pixels, None, fx=zoom, fy=zoom), dtype=np.uint8)
        scale, markers = pixels.shape[1] / photo.width, survey.markers[survey.marker_rows_of[number]]
        colours = np.where(survey.is_oversize[rows], _OVERSIZE, np.where(survey.is_cut[rows], GREY, _WHOLE)).tolist()
        roomy = scale * np.ptp(survey.rocks.boxes_xyxy[rows, ::2], axis=1) > _ROOM_PX
        captions = [
            f"{'>' * cut}{size:.0f}" if room and size == size else ""
            for size, cut, room in zip(survey.sizes_mm[rows], survey.is_cut[rows].tolist(), roomy, strict=True)
        ]
        shown = Objects.joined([survey.rocks[rows], markers])
        jpeg = encode_image(
            drawn(pixels, shown, scale, colours + [_MARKER] * len(markers), captions + [""] * len(markers)), ".jpg"
        )
        write_atomically(folder / "photos" / f"{number + 1}-{photo.file_name.rpartition('.')[0]}.jpg", jpeg)
        return photo.name, base64.b64encode(jpeg).decode()

    return map_threads(draw, photos)
