import av
import numpy as np
import pytest

from making import read, rejections, texture, write_text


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
