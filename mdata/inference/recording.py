"""Writes a video frame by frame."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

from mdata.core.errors import MdataError
from mdata.core.images import Pixels

_TICK_S = Fraction(1, 1000)


@contextmanager
def recording(file: Path) -> Iterator[Callable[[float, Pixels], None]]:
    """Yields a function of a frame's time and pixels. The file is H.264, which plays wherever MP4 does."""
    import av

    def add(time_s: float, pixels: Pixels) -> None:
        if not container.streams.video:
            stream: Any = container.add_stream("libx264", options={"preset": "ultrafast", "crf": "27"})
            codec = stream.codec_context
            codec.height, codec.width = (max(2, side - side % 2) for side in pixels.shape[:2])
            codec.time_base = stream.time_base = _TICK_S
        frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
        frame.pts, frame.time_base = round(time_s / _TICK_S), _TICK_S
        container.mux(container.streams.video[0].encode(frame))

    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with file.open("wb") as output, av.open(output, "w", format="mp4") as container:
            try:
                yield add
            finally:
                for video in container.streams.video:
                    container.mux(video.encode())
    except av.FFmpegError as error:
        raise MdataError(f"{file} cannot be written ({error.strerror}).") from error
