"""Using a detector in the field, and measuring what it or the labels show."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from mdata.converters.reading import Problem
from mdata.core.collector import collector_paused
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError, UsageError
from mdata.core.files import write_atomically
from mdata.core.sample import Sample
from mdata.project.base import ProjectBase
from mdata.runs import scored_run
from mdata.workflow import results
from mdata.workflow.classes import require_classes

if TYPE_CHECKING:
    from mdata.workflow.measuring import Clearances, RockSizes
    from mdata.workflow.predicting import Predicted


class _Seen(NamedTuple):
    pictures: Iterable[Sample]
    classes: Sequence[str]
    origin: str
    dataset: Dataset | None  # where the pictures are the project's
    problems: list[Problem]


class Field(ProjectBase):
    def predict(
        self,
        source: str | Path,
        *,
        run: str | Path | None = None,
        pretrained: bool = False,
        out: str | Path | None = None,
        format: str | None = None,
        draw: bool = True,
        threshold: float | None = None,
        side: int | None = None,
        alarms: Sequence[str] = (),
        zone: Sequence[float] = (),
        fps: float | None = None,
    ) -> "Predicted":
        """Find objects in a photo, a video or a folder of them. It starts no store.

        `run` is a run's name or an ONNX file; with such a file or with `pretrained`, no project is needed.
        `alarms` are rules such as "3/5" or "person=5/8", and `zone` is a box or a polygon in pixels.
        """
        from mdata.workflow.choosing import open_finder
        from mdata.workflow.predicting import Prediction
        from mdata.workflow.sources import Sources, output_folder

        sources, folder = Sources(source, self.reporter), output_folder(self.root, out, "predictions")
        finder = open_finder(self.root, run, pretrained, threshold, side, self.reporter)
        return Prediction(sources, finder, folder, draw).run(format, alarms, zone, fps)

    def export_onnx(self, out: str | Path, *, run: str | None = None, threshold: float | None = None) -> results.Onnx:
        """Write a model as one file, with its classes, threshold and preprocessing inside."""
        from mdata.workflow.choosing import check_threshold, choose, onnx_of

        check_threshold(threshold)
        chosen, file = choose(self.root, run, threshold, self.reporter), Path(out).expanduser().resolve()
        if (file := file if file.suffix.lower() == ".onnx" else file / f"{chosen.run.name}.onnx").exists():
            raise MdataError(f"{file} exists. Export to a new name.")
        write_atomically(file, onnx_of(chosen))
        return results.Onnx(file, chosen.run.name, **chosen.card)

    @collector_paused()
    def measure_rocks(
        self,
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
    ) -> "RockSizes":
        """Size the rocks of the labels; or of a `run`'s held-out predictions; or of new `photos`, through a run.

        `by` says what makes a blast. `drawings` is how many photos are drawn with their sizes, coarsest first.
        """
        from mdata.curate.keys import key_reader
        from mdata.measure.rocks import Method, Survey
        from mdata.measure.scale import Scale
        from mdata.workflow.measuring import rock_sizes, size_labels
        from mdata.workflow.sources import output_folder

        scale = Scale(marker_diameter_mm, marker_area_mm2, mm_per_pixel)
        method = Method(scale, tuple(rocks), marker, size, weighting, oversize_mm, tuple(sorted(bins_mm)))
        folder, seen = output_folder(self.root, out, "measurements"), self._seen(photos, run, side, videos=False)
        require_classes(rocks, seen.classes, "Name the rocks with --rock.")
        require_classes(
            [] if mm_per_pixel else [marker], seen.classes, "Name it with --marker, or give --mm-per-pixel."
        )
        blast_of, survey = key_reader(seen.dataset or Dataset(), by), Survey(list(seen.pictures), method)
        result = rock_sizes(survey, blast_of, seen.origin, folder, drawings, seen.problems)
        if seen.dataset:
            figures = dict(zip((photo.id for photo in survey.photos), result.each_photo, strict=True))
            numbers = {
                f"rocks_{name}": {id_: getattr(own, name) for id_, own in figures.items()}
                for name in ("d50_mm", "d80_mm", "largest_mm")
            }
            self._store_derived(seen.dataset, {"rock_sizes": size_labels(survey)}, numbers)
        return result

    def measure_clearance(
        self,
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
    ) -> "Clearances":
        """The vertical gap from `moving` up to `fixed` (or down, if it works `above`), judged against the limits.

        As for rocks, it goes by the labels, by a `run`'s held-out predictions, or by new photos and video.
        """
        from mdata.measure.clearance import Clearance
        from mdata.workflow.measuring import clearances
        from mdata.workflow.sources import output_folder

        rule = Clearance(moving, fixed, least, most, mm_per_pixel, above)
        folder, seen = output_folder(self.root, out, "measurements"), self._seen(source, run, side, videos=True)
        require_classes([moving, fixed], seen.classes)
        return clearances(
            seen.pictures, rule, seen.dataset.by_id if run and seen.dataset else None, folder, seen.problems
        )

    def _seen(self, source: str | Path | None, run: str | Path | None, side: int | None, *, videos: bool) -> _Seen:
        if source is not None:
            from mdata.workflow.choosing import open_finder
            from mdata.workflow.sources import Sources

            sources = Sources(source, self.reporter)
            if not videos and not sources.images:
                raise UsageError("Rocks are measured in photos: in a video, each would count once for every frame.")
            finder = open_finder(self.root, run, False, None, side, self.reporter)
            pictures = sources.everything(finder) if videos else (photo for photo, _ in sources.photos(finder))
            card = finder.network.card
            return _Seen(pictures, card.classes, f"model-labelled, by {run or card.model}", None, sources.problems)
        dataset = self.dataset()
        if run is None:
            return _Seen(dataset.labelled_originals, list(dataset.classes), "the project's labels", dataset, [])
        from mdata.workflow.evaluating import saved_scorer

        scorer = saved_scorer(self.root, scored_run(self.root, str(run)), dataset)
        pictures = (replace(sample, objects=found) for sample, found in zip(scorer.samples, scorer.sure, strict=True))
        return _Seen(pictures, list(dataset.classes), f"model-labelled: the held-out predictions of {run}", dataset, [])
