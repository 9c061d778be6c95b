"""Writes what a detector finds in new photos and video: JSON lines, drawings, label files and events."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import msgspec
import numpy as np

from mdata.converters.formats import FORMATS
from mdata.converters.predictions import LINES_FILE, RUN_KEY
from mdata.converters.reading import Problem
from mdata.converters.source_keys import MODEL_LABELLED_FLAG, keep
from mdata.converters.writing import Export, save
from mdata.core.drawing import class_colour, drawn
from mdata.core.errors import UsageError
from mdata.core.files import write_atomically
from mdata.core.geometry import areas_px2
from mdata.core.images import Pixels, load_image, save_image
from mdata.core.objects import NO_OBJECTS, Objects
from mdata.core.parallel import map_threads
from mdata.core.sample import Sample
from mdata.deploy.choosing import default_run, is_onnx, open_predictor
from mdata.deploy.output import output_folder
from mdata.deploy.sources import Sources
from mdata.history.repository import Repository
from mdata.inference.alarms import Alarms, Event, Sighting, parse_rules
from mdata.inference.recording import recording
from mdata.inference.tiling import Predictor
from mdata.pages.table import Table

LABEL_FORMATS = [name for name in FORMATS if FORMATS[name].write]
_DRAWN_SIDE_PX = 1600


@dataclass(frozen=True)
class Clip:
    name: str
    frames: int
    seconds: float
    events: list[Event]
    alarms_per_hour: dict[str, float]


@dataclass(frozen=True)
class Predicted:
    folder: Path
    images: int
    objects: int  # in photos and frames
    classes: dict[str, int]
    clips: list[Clip]
    per_second: float  # photos and frames, with reading and writing
    problems: list[Problem]


class PredictionWriter:
    def __init__(self, sources: Sources, predictor: Predictor, folder: Path, draw: bool, run_id: str | None) -> None:
        self.sources, self.predictor, self.folder, self.draw = sources, predictor, folder, draw
        self.card = predictor.network.card
        self._run_id = run_id
        self._counts: Counter[str] = Counter()
        self._taken: set[str] = set()

    def run(self, labels: str | None, alarms: Sequence[str], zone: Sequence[float], fps: float | None) -> Predicted:
        if labels not in (None, *LABEL_FORMATS) or (fps is not None and not fps > 0):
            raise UsageError(f"--format is one of {', '.join(LABEL_FORMATS)}, and --fps is above 0.")
        if labels and not self.sources.images:
            raise UsageError("--format is for photos. For frames, use `mdata import video` and `mdata prelabel`.")
        rules, started = parse_rules(alarms, self.card.classes), time.perf_counter()
        watchers = [Alarms(rules, zone) for _ in self.sources.videos]
        with (self.folder / LINES_FILE).open("wb") as lines:
            photos = [sample if labels else None for sample in self._photos(lines)]
            clips = [self._clip(*pair, fps, lines) for pair in zip(self.sources.videos, watchers, strict=True)]
        if labels and photos:
            self._write_labels(labels, [sample for sample in photos if sample])
        if clips:
            header = ["video", "class", "start_s", "end_s", "best_s", "best_frame", "score"]
            rows = [[clip.name, *astuple(event)] for clip in clips for event in clip.events]
            write_atomically(self.folder / "events.csv", Table(header, rows).csv())
        pace = (len(photos) + sum(clip.frames for clip in clips)) / (time.perf_counter() - started)
        counts = {name: self._counts[name] for name in self.card.classes}
        return Predicted(self.folder, len(photos), self._counts.total(), counts, clips, pace, self.sources.problems)

    def _photos(self, lines: BinaryIO) -> Iterator[Sample]:
        def noted() -> Iterator[tuple[Sample, Pixels, Path]]:
            for sample, pixels in self.sources.photos(self.predictor):
                self._note(sample, {"image": sample.name, "content": sample.content, RUN_KEY: self._run_id}, lines)
                yield sample, pixels, self._new_file("drawn", sample.name, ".jpg")

        def draw(photo: tuple[Sample, Pixels, Path]) -> Sample:
            sample, pixels, file = photo
            if self.draw:
                if max(pixels.shape) < min(_DRAWN_SIDE_PX, max(sample.width, sample.height)):
                    pixels = load_image(sample.path, _DRAWN_SIDE_PX)
                save_image(file, self._drawn(pixels, sample.objects or NO_OBJECTS, pixels.shape[1] / sample.width))
            return sample

        return map_threads(draw, noted())

    def _clip(self, video: Path, alarms: Alarms, fps: float | None, lines: BinaryIO) -> Clip:
        name, events, frames, time_s = self.sources.name_of(video), [], 0, 0.0
        file = self._new_file("drawn", name, ".mp4")

        def picture(pixels: Pixels, objects: Objects) -> Pixels:
            drawing = self._drawn(pixels, objects, 1)
            if alarms.zone is not None:
                cv2.polylines(drawing, [np.rint(alarms.zone).astype(np.int32)], True, (255, 255, 255), 2, cv2.LINE_AA)
            return drawing

        def keep_event(event: Event, best: Sighting) -> None:
            events.append(event)
            still = self.folder / "events" / f"{file.stem}-{event.best_frame:06d}.jpg"
            save_image(still, picture(best.pixels, best.objects))

        with ExitStack() as stack:
            add_frame = None
            for sample, pixels in self.sources.frames(video, self.predictor, fps):
                objects, time_s = sample.objects or NO_OBJECTS, sample.time_s or 0.0
                self._note(sample, {"video": name, "frame": frames, "time_s": time_s}, lines)
                for ended in alarms.see(frames, time_s, pixels, objects):
                    keep_event(*ended)
                if self.draw:
                    add_frame = add_frame or stack.enter_context(recording(file))
                    add_frame(time_s, picture(pixels, objects))
                frames += 1
        for ended in alarms.close():
            keep_event(*ended)
        seconds, counts = time_s * frames / max(frames - 1, 1), Counter(event.label for event in events)
        hourly = {label: 3600 * count / seconds for label, count in counts.items() if seconds}
        return Clip(name, frames, seconds, sorted(events, key=lambda event: event.start_s), hourly)

    def _new_file(self, part: str, name: str, suffix: str) -> Path:
        """Named as its source is, but flat, and never as another: `a.png` and `a.jpg` both have the stem `a`."""
        stem = name.rpartition(".")[0].replace("/", "-")
        while (stem + suffix).casefold() in self._taken:
            stem += "_"
        self._taken.add((stem + suffix).casefold())
        return self.folder / part / (stem + suffix)

    def _note(self, sample: Sample, place: dict[str, Any], lines: BinaryIO) -> None:
        objects = sample.objects or NO_OBJECTS
        self._counts.update(objects.labels)
        rows = [
            {
                "class": shape.label,
                "score": round(shape.score or 0, 4),
                "box_xyxy": np.round(shape.box_xyxy, 1).tolist(),
            }
            | (
                {"outline": [ring.round(1).tolist() for ring in shape.outline], "area_px2": area}
                if shape.outline
                else {}
            )
            for shape, area in zip(objects, areas_px2(objects).round(1).tolist(), strict=True)
        ]
        lines.write(
            msgspec.json.encode(place | {"width": sample.width, "height": sample.height, "objects": rows}) + b"\n"
        )

    def _drawn(self, pixels: Pixels, objects: Objects, scale: float) -> Pixels:
        colours = [class_colour(self.card.classes, label) for label in objects.labels]
        return drawn(pixels, objects, scale, colours, [f"{shape.label} {shape.score:.2f}" for shape in objects])

    def _write_labels(self, format_name: str, photos: list[Sample]) -> None:
        flagged = keep("labelme", {"flags": {MODEL_LABELLED_FLAG: True}})
        samples = [(replace(sample, number=number, fields=flagged), None) for number, sample in enumerate(photos, 1)]
        classes = {name: number for number, name in enumerate(dict.fromkeys(self.card.classes), 1)}
        write = FORMATS[format_name].write
        assert write is not None
        save(self.folder / format_name, write(Export(samples, classes)), reporter=self.sources.reporter)


def predict(
    repository: Repository,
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
) -> Predicted:

    sources = Sources(source, repository.reporter)
    with output_folder(repository, out, "predictions", source) as folder:
        predictor = open_predictor(repository.root, run, pretrained, threshold, side, repository.reporter)
        run_id = None if pretrained or is_onnx(run) else default_run(repository.root, str(run) if run else None).id
        return PredictionWriter(sources, predictor, folder, draw, run_id).run(format, alarms, zone, fps)
