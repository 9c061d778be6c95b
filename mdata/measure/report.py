"""A survey as a printable report, with its tables and drawings beside it."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from mdata.core.files import write_atomically
from mdata.core.images import ImageError
from mdata.core.objects import Floats
from mdata.core.parallel import map_threads
from mdata.measure import tables
from mdata.measure.curves import sizes_passed
from mdata.measure.drawings import Drawing, draw_photo
from mdata.measure.figures import Figures
from mdata.measure.rocks import Survey
from mdata.measure.sieving import Sieving
from mdata.measure.wording import SIZE_NAMES, mm_text
from mdata.pages import charts
from mdata.pages.language import tr
from mdata.pages.page import write_page
from mdata.pages.table import Table

_SHOWN_PHOTOS, _SHOWN_ROWS = 8, 200
_CURVE_SHARES = np.linspace(0.01, 0.99, 99)


@dataclass(frozen=True, kw_only=True)
class BlastReport:
    name: str
    survey: Survey
    blasts: Mapping[str, Sequence[int]]  # the photos of each
    total: Figures
    by_blast: list[Figures]
    by_photo: list[Figures]
    headline: Sequence[str]
    notes: Sequence[str]
    unread: Sequence[tuple[str, str]]  # each file that is missing from the survey, and why
    facts: Mapping[str, str]
    sieving: Sieving | None

    def write(self, folder: Path, drawings: int, lang: str | None) -> Path:
        survey, method = self.survey, self.survey.method
        curves = self._curves()
        with ThreadPoolExecutor(1) as pool:  # photos are decoded while the tables are written
            drawing = pool.submit(self._draw, folder / "photos", drawings)
            columns = np.column_stack([100 * _CURVE_SHARES, *(sizes for _, sizes in curves)]).tolist()
            files = {
                "rocks": tables.rocks_table(survey),
                "photos": tables.photos_table(survey, self.by_photo),
                "blasts": tables.figures_table("blast", [*self.by_blast, self.total], method, full=True),
                "curves": Table(["passing %", *(f"{name} mm" for name, _ in curves)], columns),
            }
            for name, table in files.items():
                write_atomically(folder / f"{name}.csv", table.csv())
        shown, undrawn = drawing.result()
        write_page(
            folder / "report.html",
            "blast",
            tr("Rock sizes: {name}", name=self.name),
            lang,
            report=self,
            size_name=SIZE_NAMES[method.size],
            mm=mm_text,
            charts=list(self._charts(curves)),
            blasts=tables.figures_table(tr("blast"), self.by_blast, method),
            photos=tables.figures_table(tr("photo"), self.by_photo[:_SHOWN_ROWS], method).without(tr("photos")),
            scales=tables.scales_table(survey, _SHOWN_ROWS),
            longest=tables.longest_rocks_table(survey),
            drawings=shown,
            undrawn=undrawn,
        )
        return folder / "report.html"

    def _curves(self) -> list[tuple[str, Floats]]:
        """That of all the photos, then those of the blasts that have one."""
        groups: list[tuple[Figures, Sequence[int]]] = [(self.total, range(len(self.survey.photos)))]
        if len(self.blasts) > 1:
            groups += zip(self.by_blast, self.blasts.values(), strict=True)
        curves = [(figures.name, self.survey.curve(photos)) for figures, photos in groups if figures.d50_mm]
        return [(name, sizes_passed(curve.sizes_mm, curve.weights, _CURVE_SHARES)) for name, curve in curves]

    def _charts(self, curves: list[tuple[str, Floats]]) -> Iterator[charts.Chart]:
        def points(sizes: Floats) -> charts.Points:
            return list(zip(sizes.tolist(), 100 * _CURVE_SHARES, strict=True))

        if not curves:
            return
        (_, pooled), *blasts = curves
        first_measured = int(np.searchsorted(pooled, self.total.resolved_mm or 0))
        series: dict[str, charts.Points] = {tr("measured"): points(pooled)[first_measured:]}
        if first_measured:
            series[tr("extrapolated")] = points(pooled)[: first_measured + 1]
        if self.sieving:
            series[tr("sieve analysis")] = list(zip(self.sieving.sizes_mm, 100 * self.sieving.passing, strict=True))
        fits = {"Rosin-Rammler": self.total.rosin_rammler, "Swebrec": self.total.swebrec}
        series |= {name: points(fit.size_mm(_CURVE_SHARES)) for name, fit in fits.items() if fit}
        yield charts.chart(tr("Passing, %"), tr("size, mm"), series, dashed=[tr("extrapolated")])
        if blasts:
            series = {name: points(sizes) for name, sizes in blasts}
            yield charts.chart(tr("Passing in each blast, %"), tr("size, mm"), series)

    def _draw(self, folder: Path, count: int) -> tuple[list[Drawing], list[ImageError]]:
        """The coarsest photos, and then those without a scale. Returns the few for the page, and the failures."""
        coarsest = sorted(range(len(self.by_photo)), key=lambda photo: -(self.by_photo[photo].largest_mm or 0))
        shown: list[Drawing] = []
        failures = []
        for drawing in map_threads(partial(draw_photo, folder, self.survey), coarsest[:count]):
            if isinstance(drawing, ImageError):
                failures.append(drawing)
            elif len(shown) < _SHOWN_PHOTOS:
                shown.append(drawing)
        return shown, failures
