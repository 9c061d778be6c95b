"""Video, as unlabelled frames that remember their clip and time."""

import math
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

import cv2
import numpy as np

from mdata.converters.folder import Folder
from mdata.converters.reading import Entry, Problem, Reading, ReadOptions
from mdata.core.errors import MdataError
from mdata.core.images import Pixels, read_header, save_image
from mdata.core.sample import Sample

VIDEO_SUFFIXES = (
    ".asf",
    ".avi",
    ".dav",
    ".flv",
    ".m4v",
    ".mkv",
    ".mov",
    ".mp4",
    ".mpeg",
    ".mpg",
    ".mts",
    ".ts",
    ".webm",
    ".wmv",
)

# A frame is still when, against the last one kept, fewer than this many cells of a 192x108 grid changed by
# this many grey levels. Averaging into cells hides sensor noise, and a nut on a belt still covers a few.
_GRID = (192, 108)
_CHANGED_CELLS = 4
_CHANGE_LEVELS = 12


class VideoError(MdataError):
    """The rest of a video cannot be read."""


def read(folder: Folder, options: ReadOptions) -> Reading:
    reading = Reading([])
    still = 0
    for file in folder.with_suffix(*VIDEO_SUFFIXES):
        video, clip = Path(file), folder.name_of(file)
        last_kept = None
        try:
            frames_folder = options.work_folder / "frames" / _fingerprint(video)
            for time_s, pixels in options.reporter.track(read_frames(video, options.frames_per_second), clip):
                grid = cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), _GRID, interpolation=cv2.INTER_AREA)
                changed = _CHANGED_CELLS if last_kept is None else (cv2.absdiff(grid, last_kept) > _CHANGE_LEVELS).sum()
                if changed < _CHANGED_CELLS and not options.keep_still_frames:
                    still += 1
                    continue
                last_kept = grid
                ending = f"_{round(time_s * 1000):08d}ms.jpg"
                path = frames_folder / (video.stem + ending)
                if not path.exists():
                    save_image(path, pixels)
                name = clip.rpartition(".")[0] + ending
                header = read_header(path)
                sample = Sample(
                    path, name, header.width, header.height, clip=clip, time_s=time_s, content=header.content
                )
                reading.entries.append(Entry(video.with_name(video.name + ending), None, sample))
        except VideoError as error:
            reading.problems.append(Problem(video, None, str(error), rejected=True))
    if still:
        reading.notes.append(f"Still frames skipped: {still} (--keep-still-frames takes them).")
    return reading


def _fingerprint(video: Path) -> str:
    with video.open("rb") as file:
        return sha256(file.read(1 << 20)).hexdigest()[:16]


def read_frames(video: Path, per_second: float | None) -> Iterator[tuple[float, Pixels]]:
    """The first frame of each 1/`per_second` of the clip, or else every frame, upright, with its time."""
    import av  # a tenth of a second that the other formats need not pay

    time_s, slot, per_second = 0.0, -1, per_second or 1000
    try:
        with (
            video.open("rb") as file,
            av.open(file, "r", options={"protocol_whitelist": "none"}) as container,
        ):
            if not container.streams.video:
                raise VideoError("the file holds no video")
            stream = container.streams.video[0]
            stream.codec_context.thread_type = "AUTO"
            start_s = None
            for index, frame in enumerate(container.decode(stream)):
                clock_s = index / float(stream.average_rate or 25) if frame.time is None else frame.time
                start_s = clock_s if start_s is None else start_s
                time_s = round(clock_s - start_s, 3)
                if math.floor(time_s * per_second + 1e-6) > slot:
                    slot = math.floor(time_s * per_second + 1e-6)
                    upright = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
                    yield time_s, np.ascontiguousarray(upright, dtype=np.uint8)
            declared_s = float(stream.duration * stream.time_base) if stream.duration and stream.time_base else 0
    except av.FFmpegError as error:
        place = f"after {time_s:g} s; the frames before that were read" if slot >= 0 else "from its start"
        raise VideoError(f"the video cannot be read ({error.strerror}) {place}") from error
    if time_s < declared_s - 2:
        raise VideoError(f"the video is cut off after {time_s:g} of {declared_s:g} s; the frames before that were read")
