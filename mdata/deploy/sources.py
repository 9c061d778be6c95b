"""New photos and video, run through a detector one picture at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mdata.converters.folder import Folder
from mdata.converters.reading import Problem
from mdata.converters.video import VIDEO_SUFFIXES, VideoError, read_frames
from mdata.core.errors import MdataError
from mdata.core.ids import stable_id
from mdata.core.images import ImageError, Pixels, read_header
from mdata.core.parallel import map_threads
from mdata.core.progress import Reporter
from mdata.core.sample import Sample
from mdata.inference.tiling import Predictor

_CLEAR_LEAD = 10  # frames


class Sources:
    """A file or a folder. What cannot be read is noted in `problems`, and the rest goes on."""

    def __init__(self, path: str | Path, reporter: Reporter) -> None:
        self.path, self.reporter = Path(path).expanduser().resolve(), reporter
        if not self.path.exists():
            raise MdataError(f"{path} does not exist.")
        self._folder = Folder(self.path)
        self.images = [Path(file) for file in self._folder.images]
        self.videos = [Path(file) for file in self._folder.with_suffix(*VIDEO_SUFFIXES)]
        self.problems: list[Problem] = []
        self._told_of_tiles = False
        if not self.images and not self.videos:
            raise MdataError(f"There is no photo or video in {path}.")

    def name_of(self, file: Path) -> str:
        return self._folder.name_of(str(file))

    def photos(self, predictor: Predictor) -> Iterator[tuple[Sample, Pixels]]:
        """Each with what was found in it, and its pixels at the size at which it was searched."""

        def load(path: Path) -> tuple[Sample, Pixels] | Problem:
            try:
                header = read_header(path)
                width, height = header.width, header.height
                sample = Sample(
                    path, self.name_of(path), width, height, id=stable_id(str(path)), content=header.content
                )
                return sample, predictor.load(path, width, height)
            except ImageError as error:
                return Problem(path, None, error.cause, rejected=True)

        for loaded in self.reporter.track(map_threads(load, self.images), "Predicting", len(self.images)):
            if isinstance(loaded, Problem):
                self.problems.append(loaded)
            else:
                yield self._searched(predictor, *loaded, Counter())

    def frames(self, video: Path, predictor: Predictor, per_second: float | None) -> Iterator[tuple[Sample, Pixels]]:
        name, wins = self.name_of(video), Counter[int]()
        try:
            for time_s, pixels in self.reporter.track(read_frames(video, per_second), name):
                frame = Sample(video, name, pixels.shape[1], len(pixels), clip=name, time_s=time_s)
                yield self._searched(predictor, frame, pixels, wins)
        except VideoError as error:
            self.problems.append(Problem(video, None, str(error), rejected=True))

    def everything(self, predictor: Predictor, per_second: float | None = None) -> Iterator[Sample]:
        for stream in [self.photos(predictor), *(self.frames(video, predictor, per_second) for video in self.videos)]:
            yield from (sample for sample, _ in stream)

    def _searched(
        self, predictor: Predictor, sample: Sample, pixels: Pixels, wins: Counter[int]
    ) -> tuple[Sample, Pixels]:
        """`wins` counts the frames of a video that each side has suited best. Once that is clear, only it is tried."""
        sides = predictor.sides_for(sample.width, sample.height)
        if len(sides) > 1 and abs(wins[sides[0]] - wins[sides[1]]) >= _CLEAR_LEAD:
            sides = (max(sides, key=wins.__getitem__),)
        objects, side = predictor.search(pixels, sample.width, sample.height, sides)
        wins[side] += bool(objects)
        if not self._told_of_tiles and len(sides) > 1 and side > predictor.network.card.longest_side_px:
            self._told_of_tiles = True
            self.reporter.say(
                f"{sample.name} looks like a wider view than the model learned from, so it is searched in tiles. "
                f"`--side {sides[0]}` treats every photo as the usual view, and `--side {side}` for such a wide one."
            )
        return replace(sample, objects=objects), pixels
