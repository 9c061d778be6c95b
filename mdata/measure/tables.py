"""A survey's tables: in full for CSV files, and rounded for the report."""

from collections.abc import Sequence
from dataclasses import astuple

import numpy as np

from mdata.measure.figures import REPORTED, Figures
from mdata.measure.rocks import BINS, Method, Survey
from mdata.measure.wording import mm_text, size_cell
from mdata.pages.language import listing, tr
from mdata.pages.table import Cell, Table

_LONGEST_ROCKS = 10


def figures_table(title: str, rows: Sequence[Figures], method: Method, *, full: bool = False) -> Table:
    """`full` keeps the sizes as numbers, and adds the intervals and the fits."""
    header = [title, tr("photos"), tr("rocks"), tr("cut"), "D10 mm", "D50 mm", "D80 mm", tr("longest mm")]
    header += [tr("not outlined %")]
    header += [tr("oversize"), tr("oversize %")] * bool(method.oversize_mm) + [*BINS] * bool(method.bin_limits_mm)
    if full:
        header += [f"{name.upper()} {end} mm" for name in REPORTED for end in ("low", "high")]
        header += ["RR x50 mm", "RR n", "Swebrec xmax mm", "Swebrec x50 mm", "Swebrec b"]
        header += ["resolved mm", "extrapolated", "at least"]

    def percent(share: float | None) -> Cell:
        return None if share is None else 100 * share if full else round(100 * share)

    def cells(figures: Figures) -> list[Cell]:
        row: list[Cell] = [figures.name, figures.photos, figures.rocks, figures.cut]
        row += [figures.size_mm(name) if full else size_cell(figures, name) for name in REPORTED]
        row += [mm_text(figures.largest_mm) if figures.largest_mm and not full else figures.largest_mm]
        row += [percent(figures.unoutlined_share)]
        row += [figures.oversize_count, percent(figures.oversize_share)] * bool(method.oversize_mm)
        row += [(figures.bins or {}).get(name) for name in BINS] * bool(method.bin_limits_mm)
        if full:
            row += [end for name in REPORTED for end in (figures.intervals_mm or {}).get(name, (None, None))]
            row += astuple(figures.rosin_rammler) if figures.rosin_rammler else [None] * 2
            row += astuple(figures.swebrec) if figures.swebrec else [None] * 3
            row += [figures.resolved_mm, " ".join(figures.extrapolated).upper(), " ".join(figures.at_least).upper()]
        return row

    return Table(header, list(map(cells, rows)))


def photos_table(survey: Survey, by_photo: Sequence[Figures]) -> Table:
    """In full, with each photo's scale."""
    header, rows = figures_table("photo", by_photo, survey.method, full=True)
    scales = scales_table(survey, len(rows))
    for row, scale_row, scale in zip(rows, scales.rows, survey.scales, strict=True):
        row += [*scale_row[1:], scale.refusal]
    return Table([*header, *scales.header[1:], "left out because"], rows)


def scales_table(survey: Survey, count: int) -> Table:
    """For the first `count` photos."""
    rows: list[list[Cell]] = []
    for photo, markers, scale in zip(survey.photos[:count], survey.markers, survey.scales, strict=False):
        texts = []
        for marker in sorted(markers, key=lambda marker: marker.nearness):
            text = tr("{size:.0f} px at ({x:.0f}, {y:.0f})", size=marker.length_px, x=marker.x_px, y=marker.y_px)
            texts.append(tr("{marker} not used", marker=text) if marker.fault else text)
        edges = (1 / scale.pixels_per_mm(np.array([0.0, 1.0]))).tolist()
        mm_per_pixel = [size if size > 0 else None for size in edges]  # NaN is not
        rows.append([photo.name, listing(texts) if texts else None, *mm_per_pixel])
    return Table([tr("photo"), tr("markers"), tr("far edge mm/px"), tr("near edge mm/px")], rows)


def rocks_table(survey: Survey) -> Table:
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


def longest_rocks_table(survey: Survey) -> Table:
    lengths = np.nan_to_num(survey.measures_mm["length"])
    rows: list[list[Cell]] = []
    for row in np.argsort(-lengths)[: min(_LONGEST_ROCKS, np.count_nonzero(lengths))].tolist():
        sizes = [mm_text(survey.measures_mm[name][row].item()) for name in ("length", "width")]
        if survey.is_cut[row]:
            sizes = [tr("at least {size}", size=size) for size in sizes]
        rows.append([survey.photos[survey.photo_of[row]].name, *sizes])
    return Table([tr("photo"), tr("length mm"), tr("width mm")], rows)
