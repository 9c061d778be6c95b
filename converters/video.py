"""Video, as unlabelled frames that remember their clip and time."""

import math
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mdata.converters.folder import Folder
from mdata.converters.reading import Entry, Problem, Reading, ReadOptions
from mdata.core.errors import MdataError
from mdata.core.images import Pixels, read_header, save_image
from mdata.core.sample import Sample

_CONTAINERS = ".3gp .asf .avi .dav .flv .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .mxf .ogv .ts .vob .webm .wmv"
_RAW_STREAMS = ".264 .265 .h264 .h265 .hevc .mjpeg .mjpg"
VIDEO_SUFFIXES = tuple(f"{_CONTAINERS} {_RAW_STREAMS}".split())
MAX_FRAMES_PER_SECOND = 1000  # times are kept in milliseconds

# These formats may be joined end to end, so that their clock jumps. In others, a gap is a pause in the recording.
_JOINABLE_FORMATS = ("mpegts", "mpeg", "dhav")
_LONGEST_PAUSE_S = 10
_REORDERED_FRAMES = 4  # a time this few frames too early is a wrong stamp, and no new clock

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
        damage_s: list[float] = []
        try:
            stored_in = frames_folder(video, options)
            frames = read_frames(video, options.frames_per_second or 1, damage_s)
            for time_s, pixels in options.reporter.track(frames, clip):
                grid = cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), _GRID, interpolation=cv2.INTER_AREA)
                if not options.keep_still_frames and last_kept is not None and _is_still(grid, last_kept):
                    still += 1
                    continue
                last_kept = grid
                reading.entries.append(frame_entry(video, clip, time_s, pixels, stored_in))
        except VideoError as error:
            reading.problems.append(Problem(video, None, str(error), rejected=True))
        if damage_s and last_kept is not None:
            message = f"{len(damage_s)} from {damage_s[0]:g} s on: damaged packets were skipped"
            reading.problems.append(Problem(video, None, message))
    if still:
        reading.notes.append(f"Still frames skipped: {still} (--keep-still-frames takes them).")
    return reading


def _is_still(grid: NDArray, earlier_grid: NDArray) -> bool:
    changed_cells = np.count_nonzero(cv2.absdiff(grid, earlier_grid) > _CHANGE_LEVELS)
    return bool(changed_cells < _CHANGED_CELLS)


def frames_folder(video: Path, options: ReadOptions) -> Path:
    try:
        with video.open("rb") as file:
            return options.work_folder / "frames" / sha256(file.read(1 << 20)).hexdigest()[:16]
    except OSError as error:
        raise VideoError(f"the video cannot be opened ({error.strerror})") from error


def frame_entry(video: Path, clip: str, time_s: float, pixels: Pixels, stored_in: Path) -> Entry:
    """Saves the frame, unless an earlier import has."""
    ending = f"_{round(time_s * 1000):08d}ms.jpg"
    path = stored_in / (video.stem + ending)
    if not path.exists():
        save_image(path, pixels)
    header = read_header(path)
    name = clip.rpartition(".")[0] + ending
    sample = Sample(path, name, header.width, header.height, clip=clip, time_s=time_s, content=header.content)
    return Entry(video.with_name(video.name + ending), None, sample)


class _Clock:
    """Seconds from the first frame, which rise whatever the frames' time stamps do."""

    def __init__(self, frame_s: float, is_joinable: bool) -> None:
        self.frame_s = frame_s
        self.longest_gap_s = max(_LONGEST_PAUSE_S, 10 * frame_s) if is_joinable else math.inf
        self.time_s = -frame_s
        self.has_restarted = False
        self._offset_s: float | None = None

    def tick(self, stamp_s: float | None) -> float:
        expected_s = self.time_s + self.frame_s
        if stamp_s is None:
            self.time_s = expected_s
            return round(self.time_s, 3)
        if self._offset_s is None:
            self._offset_s = expected_s - stamp_s
        gap_s = stamp_s + self._offset_s - self.time_s
        if not -_REORDERED_FRAMES * self.frame_s < gap_s < self.longest_gap_s:
            self._offset_s, self.has_restarted = expected_s - stamp_s, True
        self.time_s = max(stamp_s + self._offset_s, self.time_s + 1 / MAX_FRAMES_PER_SECOND)
        return round(self.time_s, 3)


def read_frames(
    video: Path, per_second: float | None, damage_s: list[float] | None = None
) -> Iterator[tuple[float, Pixels]]:
    """The first frame of each 1/`per_second` of the clip, or else every frame, as a player shows it, with its time.

    A damaged packet is skipped, and its time added to `damage_s`.
    """
    import av  # a tenth of a second that the other formats need not pay

    damage_s = [] if damage_s is None else damage_s
    time_s, last_slot = 0.0, -1
    try:
        with (
            video.open("rb") as file,
            av.open(file, "r", options={"protocol_whitelist": "none"}) as container,
        ):
            if not container.streams.video:
                raise VideoError("the file holds no video")
            stream = container.streams.video[0]
            stream.codec_context.thread_type = "AUTO"
            clock = _Clock(1 / float(stream.guessed_rate or 25), container.format.name in _JOINABLE_FORMATS)
            for packet in container.demux(stream):
                try:
                    frames = packet.decode()
                except av.FFmpegError:
                    damage_s.append(time_s)
                    continue
                for frame in frames:
                    time_s = clock.tick(frame.time)
                    slot = math.floor(time_s * (per_second or MAX_FRAMES_PER_SECOND) + 1e-6)
                    if slot > last_slot:
                        last_slot = slot
                        yield time_s, _as_shown(frame, float(stream.sample_aspect_ratio or 1))
            declared_s = float(stream.duration * stream.time_base) if stream.duration and stream.time_base else 0
    except (av.FFmpegError, OSError) as error:
        place = f"after {time_s:g} s; the frames before that were read" if last_slot >= 0 else "from its start"
        raise VideoError(f"the video cannot be read ({error.strerror}) {place}") from error
    if last_slot < 0:
        raise VideoError("no frame of the video can be read")
    if time_s + clock.frame_s < declared_s - 2 and not clock.has_restarted:
        raise VideoError(f"the video is cut off after {time_s:g} of {declared_s:g} s; the frames before that were read")


def _as_shown(frame: Any, pixel_aspect: float) -> Pixels:
    """With square pixels, and upright."""
    width = round(frame.width * pixel_aspect) if 1 / 8 <= pixel_aspect <= 8 else frame.width
    pixels = frame.to_ndarray(format="rgb24", width=width, height=frame.height)
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)), dtype=np.uint8)
