import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

import mdata
from making import Listener, read, run_mdata, scene, texture, write_image, write_scenes, write_video
from mdata.converters.video import read_frames


def lines_of(result):
    return [json.loads(line) for line in (result.folder / "predictions.jsonl").read_bytes().splitlines()]


def test_photos_become_lines_drawings_and_label_files(trained, tmp_path):
    photos = write_scenes(tmp_path / "new", 2, first=50)
    (photos / "broken.jpg").write_bytes(b"no picture")
    result = mdata.Project(trained.root, listener := Listener()).predict(photos, format="labelme")
    assert "the model of fold-0 of outlines" in listener.heard[0]
    assert (result.images, result.classes, len(result.problems)) == (2, {"rock": 4, "marker": 2}, 1)
    assert [(line["image"], len(line["objects"])) for line in lines_of(result)] == [("50.jpg", 3), ("51.jpg", 3)]
    assert sorted(file.name for file in (result.folder / "drawn").iterdir()) == ["50.jpg", "51.jpg"]
    assert [len(entry.sample.objects) for entry in read("labelme", result.folder / "labelme").entries] == [3, 3]
    for name in ("yolo", "coco"):
        assert len(read(name, trained.predict(photos, format=name, out=tmp_path / name).folder / name).entries) == 2
    with pytest.raises(mdata.MdataError, match="not an empty folder"):
        trained.predict(photos, out=photos)


def test_video_gives_events_and_a_cut_off_one_what_could_be_read(trained, tmp_path):
    frames = [texture(3)] * 10 + [scene(3)[0]] * 10 + [texture(3)] * 40
    result = trained.predict(video := write_video(tmp_path / "belt.mp4", frames), alarms=["marker=3/5"])
    ((clip,), drawn) = result.clips, list(read_frames(result.folder / "drawn/belt.mp4", None))
    assert [(event.label, event.start_s, event.end_s) for event in clip.events] == [("marker", 1.0, 1.9)]
    assert (clip.frames, len(drawn), drawn[-1][0], clip.alarms_per_hour) == (
        60,
        60,
        5.9,
        {"marker": pytest.approx(600)},
    )
    assert len(list((result.folder / "events").iterdir())) == 1
    remux(video, whole := tmp_path / "whole.mp4")
    (tmp_path / "cut.mp4").write_bytes(whole.read_bytes()[: whole.stat().st_size * 3 // 4])
    ended = run_mdata(trained.root, "predict", tmp_path / "cut.mp4", "--json")
    result = json.loads(ended.stdout)
    assert ended.returncode == 1 and 0 < result["clips"][0]["frames"] < 60
    assert "the frames before that were read" in result["problems"][0]["message"]


def remux(source, target):
    """With the index first, as cameras and streams write it, so that a beginning can be played."""
    import av

    with av.open(source) as read_from, av.open(target, "w", options={"movflags": "faststart"}) as written:
        stream = written.add_stream_from_template(read_from.streams.video[0])
        for packet in (packet for packet in read_from.demux() if packet.size):
            packet.stream = stream
            written.mux(packet)


def test_an_exported_model_runs_with_no_project_no_store_and_no_torch(trained, tmp_path):
    exported, photo = (
        trained.export_onnx(tmp_path / "model.onnx"),
        write_scenes(tmp_path / "new", 1, first=50) / "50.jpg",
    )
    code = "import sys, mdata; found = mdata.Project().predict(sys.argv[1], run='model.onnx'); "
    code += "print(found.objects, 'torch' in sys.modules)"
    no_store = {"FIFTYONE_DATABASE_URI": "mongodb://127.0.0.1:1"}
    assert subprocess.check_output([sys.executable, "-c", code, photo], cwd=tmp_path, env=no_store).split() == [
        b"3",
        b"False",
    ]
    example = Path(__file__).parents[2] / "examples/edge_device.py"
    printed = subprocess.check_output([sys.executable, example, exported.file, photo], text=True)
    assert sorted(line.split()[0] for line in printed.splitlines()) == ["marker", "rock", "rock"]


def test_rocks_from_labels_held_out_predictions_and_new_photos(trained, fo):
    states = len(trained.history())
    labelled = trained.measure_rocks(marker_diameter_mm=200, oversize_mm=220, bins_mm=(150, 180))
    assert (labelled.rocks, sum(labelled.bins.values()), len(labelled.each_photo)) == (48, 48, 24)
    assert len((labelled.report.parent / "rocks.csv").read_text(encoding="utf-8").splitlines()) == 49
    stored = fo.load_dataset(trained.dataset_name, reload=True)
    assert stored.count("rock_sizes.detections.width_mm") == 48 and stored.count("rocks_d50_mm") == 24
    assert len(trained.history()) == states
    for predicted in (
        trained.measure_rocks(photos, marker_diameter_mm=200, run="outlines")
        for photos in (None, trained.root / "photos")
    ):
        assert predicted.d50_mm == pytest.approx(labelled.d50_mm, rel=0.15)
    with pytest.raises(mdata.MdataError, match="no class 'ball'"):
        trained.measure_rocks(marker_diameter_mm=200, marker="ball")


def test_clearance_from_predictions_is_held_against_the_labels(trained):
    labelled, predicted = (
        trained.measure_clearance("marker", "rock", least=-20, run=run) for run in (None, "outlines")
    )
    assert (labelled.pictures, labelled.unsafe_called_safe, predicted.pictures) == (24, None, 8)
    assert predicted.mean_error < 4 and predicted.unsafe_called_safe <= 1


def test_people_are_found_with_no_training(samples, tmp_path):
    pytest.importorskip("transformers")
    frames = dict(read_frames(next((samples / "people-video").glob("*.mp4")), 0.1))
    video = write_video(tmp_path / "door.mp4", [frames[0], frames[10]])
    result = mdata.Project(tmp_path).predict(video, pretrained=True, alarms=["1/1"])
    assert [len(line["objects"]) for line in lines_of(result)] == [0, 1]
    assert np.isclose(result.clips[0].events[0].start_s, 0.1)


def test_the_same_view_at_any_size_gives_the_same_objects_and_a_wider_one_all_of_its_own(trained, tmp_path):
    pixels = scene(50)[0]
    for times in (0.5, 1, 1.5, 2, 3, 6):
        write_image(tmp_path / f"new/{times}.png", cv2.resize(pixels, None, fx=times, fy=times))
    wide = np.vstack([np.hstack([scene(50 + 3 * row + column)[0] for column in range(3)]) for row in range(3)])
    write_image(tmp_path / "new/wide.png", wide)
    *same, wider = lines_of(trained.predict(tmp_path / "new", draw=False))
    boxes = [np.array(sorted(row["box_xyxy"] for row in line["objects"])) * 160 / line["width"] for line in same]
    assert [len(found) for found in boxes] == [3] * 6
    assert np.ptp(boxes, axis=0).max() < 3
    assert len(wider["objects"]) == pytest.approx(27, abs=2)
