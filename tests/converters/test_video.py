from fractions import Fraction

import av
import numpy as np
import pytest

from making import read, rejections, texture, write_text
from mdata.converters.video import read_frames


def write_video(path, options=None):
    """Six seconds at ten frames a second: a block moves for three, then all is still."""
    path.parent.mkdir(exist_ok=True)
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("mpeg4", rate=10, width=320, height=240, bit_rate=2_000_000)
        for index in range(60):
            pixels = texture(0, 320, 240)
            pixels[100:120, 8 * min(index, 30) :][:, :20] = 255
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("options", "times"),
    [
        ({}, [0, 1, 2, 3]),
        ({"keep_still_frames": True}, [0, 1, 2, 3, 4, 5]),
        ({"frames_per_second": 2}, np.arange(7) / 2),
    ],
)
def test_frames_come_at_the_chosen_rate_unless_still(tmp_path, options, times):
    reading = read("video", write_video(tmp_path / "clips/皮带.mp4").parent, **options)
    frames = [entry.sample for entry in reading.entries]
    assert [frame.time_s for frame in frames] == list(times)
    assert {(f.clip, f.width, f.height, f.is_labelled, f.path.exists()) for f in frames} == {
        ("皮带.mp4", 320, 240, False, True)
    }


def test_a_cut_off_video_gives_its_first_frames_and_says_so(tmp_path):
    path = write_video(tmp_path / "clips/a.mp4", {"movflags": "faststart"})
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 3])
    write_text(tmp_path / "clips/b.mp4", "no video")
    reading = read("video", path.parent)
    assert 0 < len(reading.entries) < 4
    assert [file for file, *_ in rejections(reading)] == ["a.mp4", "b.mp4"]


def encoded(path, container_format, frames=50, first_s=0, codec="libx264", pixel_aspect=1, rate=25):
    path.parent.mkdir(exist_ok=True)
    with av.open(str(path), "w", format=container_format) as container:
        stream = container.add_stream(codec, rate=rate, width=160, height=120)
        stream.codec_context.sample_aspect_ratio = Fraction(pixel_aspect)
        scene = texture(0, 160 + frames, 120)
        for index in range(frames):
            frame = av.VideoFrame.from_ndarray(scene[:, index : index + 160].copy(), "rgb24")
            frame.pts = first_s * rate + index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def times_of(path):
    return [time_s for time_s, _ in read_frames(path, None)]


@pytest.mark.parametrize("starts_s", [(0, 0), (100, 0), (0, 5000), (100, 101)])
def test_joined_clips_run_on_one_clock(tmp_path, starts_s):
    clips = [encoded(tmp_path / "part.ts", "mpegts", first_s=start_s).read_bytes() for start_s in starts_s]
    (tmp_path / "joined.ts").write_bytes(b"".join(clips))
    assert times_of(tmp_path / "joined.ts") == pytest.approx(np.arange(100) / 25, abs=0.002)


def test_wide_pixels_are_made_square(tmp_path):
    assert next(read_frames(encoded(tmp_path / "a.mp4", "mp4", pixel_aspect=2), 1))[1].shape == (120, 320, 3)


@pytest.mark.parametrize("rate", [10, 25])
def test_a_raw_stream_is_read_at_its_rate(tmp_path, rate):
    path = encoded(tmp_path / "clips/a.h264", "h264", rate=rate)
    assert times_of(path) == pytest.approx(np.arange(50) / rate)
    assert len(read("video", path.parent, keep_still_frames=True).entries) == 50 / rate


def test_a_damaged_packet_costs_one_frame(tmp_path):
    path = encoded(tmp_path / "clips/a.mp4", "mp4", frames=250)
    with av.open(str(path)) as container:
        start = [packet.pos for packet in container.demux()][30]
    data = bytearray(path.read_bytes())
    data[start : start + 8] = b"\xff" * 8
    path.write_bytes(data)
    assert len(times_of(path)) == 249
    (problem,) = read("video", path).problems
    assert not problem.rejected and "damaged" in problem.message
