"""mdata writes FiftyOne's documents itself, so these tests hold them against the SDK."""

import datetime
import json
import socket
import urllib.request

import numpy as np
import pytest

import mdata
from making import exif, labels_of, shape, write_image, write_labelme
from mdata.core.geometry import areas_px2
from mdata.store import schema


def declared(fields):
    keys = ("ftype", "embedded_doc_type", "subfield", "db_field", "read_only")
    return {f["name"]: ([f.get(key) for key in keys], declared(f.get("fields", []))) for f in fields}


@pytest.mark.parametrize("kind", ["Polyline", "Detection"])
def test_the_schema_is_what_the_sdk_writes(fo, database, kind):
    dataset = fo.Dataset()
    dataset.media_type = "image"
    dataset.add_sample_field("truth", fo.EmbeddedDocumentField, embedded_doc_type=getattr(fo, f"{kind}s"))
    for name, field_type in {"ignore": fo.BooleanField}.items() | (
        {("shape", fo.StringField)} if kind == "Polyline" else set()
    ):
        dataset.add_sample_field(f"truth.{kind.lower()}s.{name}", field_type)
    theirs = declared(database.datasets.find_one({"name": dataset.name})["sample_fields"])
    assert theirs.items() <= declared([*schema.standard_fields(), schema.labels_field("truth", kind)]).items()


@pytest.mark.parametrize("name", ["Ore 2027_a.b", "矿石 set+1", "-x--y-"])
def test_slugs_are_the_sdks(fo, name):
    assert schema.slug(name) == fo.core.utils.to_slug(name)


def test_the_sdk_sees_the_dataset_and_saving_it_there_is_no_edit(imported, fo):
    imported.augment(["dust"])
    dataset = fo.load_dataset(imported.dataset_name)
    assert (len(dataset), dataset.count_values("ground_truth.polylines.label")) == (12, {"rock": 24, "marker": 12})
    assert dataset.classes["ground_truth"] == list(imported.stats().classes)
    dataset.set_label_schemas(dataset.label_schemas)  # which validates them
    states = len(imported.history())
    for sample in dataset:
        sample.ground_truth = fo.Polylines.from_dict(sample.ground_truth.to_dict())
        sample.save()
    assert len(imported.history()) == states


def test_edits_are_what_the_next_command_reads(imported, fo):
    dataset = fo.load_dataset(imported.dataset_name)
    sample = dataset.first()
    first, second, _ = sample.ground_truth.polylines
    first.points, first.label, second["ignore"] = [[(0, 0), (0.5, 0), (0, 0.5)]], "boulder", True
    sample.ground_truth.polylines[2] = fo.Polyline(label="crack", points=[[(0, 0), (1, 1)]])
    sample.save()
    dataset.delete_samples(dataset.last())
    edited = imported.dataset().samples[0]
    assert (edited.objects.labels[0], areas_px2(edited.objects)[0], edited.objects.ids[0]) == (
        "boulder",
        2400,
        first.id,
    )
    assert [mark.label for mark in edited.marks] == ["crack"]
    stats = imported.stats()
    assert (stats.images, stats.objects, stats.ignored, stats.classes["boulder"]) == (5, 14, 1, 1)


def test_boxes_are_detections_until_an_outline_arrives(project, tmp_path, fo):
    write_labelme(tmp_path / "boxes/a.json", [shape(points=[(10, 20), (30, 60)], kind="rectangle")])
    write_labelme(tmp_path / "outlines/b.json", [shape()])
    project.import_("labelme", tmp_path / "boxes")
    sample = fo.load_dataset(project.dataset_name).first()
    assert sample.ground_truth.detections[0].bounding_box == pytest.approx([0.1, 0.25, 0.2, 0.5])
    sample.ground_truth.detections[0].bounding_box[2] = 0.4
    sample.save()
    project.import_("labelme", tmp_path / "outlines")
    box = project.dataset().samples[0].objects
    assert (box.boxes_xyxy.tolist(), box.outlines) == ([[10, 20, 50, 60]], ((),))
    dataset = fo.load_dataset(project.dataset_name, reload=True)
    assert dataset.values("ground_truth.polylines.shape") == [["box"], [None]]
    dataset.limit(1).set_values(
        "ground_truth.polylines.points", [[[[(0.1, 0.25), (0.5, 0.25), (0.7, 0.9), (0.1, 0.75)]]]]
    )
    assert len(project.dataset().samples[0].objects.outlines[0]) == 1  # no rectangle any more


def test_a_sample_added_through_the_sdk_joins_the_project(imported, tmp_path, fo):
    triangle = fo.Polylines(polylines=[fo.Polyline(label="rock", points=[[(0, 0), (1, 0), (0, 1)]])])
    path = write_image(tmp_path / "added.jpg", exif=exif(6))
    fo.load_dataset(imported.dataset_name).add_sample(fo.Sample(str(path), ground_truth=triangle))
    for _ in range(2):
        added = imported.dataset().samples[-1]
        assert (added.name, added.number, added.objects.boxes_xyxy.tolist()) == ("added.jpg", 7, [[0, 0, 80, 100]])


def test_users_fields_come_back_from_a_snapshot(imported, fo):
    name = imported.dataset_name
    sample = fo.load_dataset(name).first()
    sample["shot"], sample["weather"], sample["embedding"] = (
        datetime.datetime(2027, 1, 2),
        fo.Classification(label="wet"),
        np.arange(3),
    )
    sample.tags.append("checked")
    sample.ground_truth.polylines[0]["hardness"] = 7
    sample.save()
    imported.record()
    fo.delete_dataset(name)
    assert imported.stats().images == 6
    rebuilt = fo.load_dataset(name).first()
    assert (rebuilt.shot.year, rebuilt.weather.label, rebuilt.embedding.tolist(), rebuilt.tags) == (
        2027,
        "wet",
        [0, 1, 2],
        ["checked"],
    )
    assert rebuilt.ground_truth.polylines[0].hardness == 7


def test_a_dataset_of_the_same_name_is_not_touched(project, photos, fo):
    foreign = fo.Dataset(project.root.name, persistent=True)
    project.import_("labelme", photos)
    foreign.reload()
    assert (project.dataset_name, len(foreign), len(labels_of(project))) == (f"{project.root.name}-2", 0, 6)


def test_the_app_is_served_on_loopback(imported, fo):
    with imported.app() as address, urllib.request.urlopen(f"{address}/fiftyone") as answer:
        assert address.startswith("http://127.0.0.1:") and json.load(answer)["version"] == fo.__version__
    with (
        socket.create_server(("127.0.0.1", 0)) as busy,
        pytest.raises(mdata.MdataError, match="in use"),
        imported.app(port=busy.getsockname()[1]),
    ):
        pass
