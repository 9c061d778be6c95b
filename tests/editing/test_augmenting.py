import shutil
from collections import namedtuple

import numpy as np
import pytest

import mdata
from making import edit_json, run_mdata, shape, write_image, write_labelme
from mdata.augment import copies
from mdata.augment.catalog import EFFECTS, GEOMETRY
from mdata.core.images import load_image

ALL = ["dust", "low-light", "rotate", "mirror"]


def pixels_of_copies(project):
    return {s.name: s.path.read_bytes() for s in project.dataset().samples if s.lineage}


def test_the_same_seed_gives_the_same_pixels_for_any_number_of_workers(imported, photos, tmp_path):
    other = mdata.Project(tmp_path / "other")
    other.import_("labelme", photos)
    imported.augment(ALL, copies=2, workers=1), other.augment(ALL, copies=2, workers=5)
    assert pixels_of_copies(imported) == pixels_of_copies(other)
    assert len(set(pixels_of_copies(imported).values())) == 12


def test_again_adds_nothing_and_copies_are_never_copied(imported):
    added = [imported.augment(ALL, **options).added for options in ({}, {}, {"copies": 3}, {"seed": 1})]
    dataset = imported.dataset()
    assert added == [6, 0, 12, 6]
    assert all(dataset.source_of(sample).is_original for sample in dataset.samples)
    assert set(dataset.samples[-1].lineage.parameters["severities"]) == set(ALL)


def test_an_interrupted_run_is_finished_without_doing_its_work_again(imported):
    class Impatient(mdata.Reporter):
        def track(self, items, description, total=None):
            yield next(iter(items))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        mdata.Project(imported.root, Impatient()).augment(ALL, copies=3, workers=1)
    done = {file: file.stat().st_mtime_ns for file in imported.root.glob("mdata-work/copies/*/*.jpg")}
    assert imported.stats().images == 6 and 0 < len(done) < 18
    assert imported.augment(ALL, copies=3).added == 18
    assert done == {file: file.stat().st_mtime_ns for file in done}


def test_cleared_copies_come_back_from_their_seeds(imported):
    imported.augment(ALL)
    before = pixels_of_copies(imported)
    assert imported.clear_copies().images == 6 and not (imported.root / "mdata-work/copies").exists()
    imported.restore()
    assert pixels_of_copies(imported) == before


def test_copies_follow_their_source(imported, photos, fo):
    imported.augment({"mirror": 1, "dust": 0.2})
    edit_json(photos / "0.json", lambda content: content.update(shapes=[shape("rod", [(10, 20), (50, 20), (50, 60)])]))
    imported.import_("labelme", photos)
    dataset = fo.load_dataset(imported.dataset_name)
    dataset.delete_samples(dataset.skip(1).first())
    first_copy, *others = (sample for sample in imported.dataset().samples if sample.lineage)
    assert (first_copy.objects.labels, first_copy.objects.boxes_xyxy.tolist()) == (("rod",), [[110, 20, 150, 60]])
    assert len(others) == 4


def test_only_labelled_or_empty_originals_of_the_chosen_kind_are_copied(imported, tmp_path):
    write_labelme(tmp_path / "more/val/rare.json", [shape("rod")])
    write_labelme(tmp_path / "more/val/empty.json", [])
    write_image(tmp_path / "more/val/unlabelled.jpg")
    imported.import_("labelme", tmp_path / "more")
    assert (
        imported.augment(["noise"], classes=["rod"], copies=4).added,
        imported.augment(["mist"], tags=["val"]).added,
    ) == (4, 2)
    with pytest.raises(mdata.MdataError, match="no class 'rods'"):
        imported.augment(["noise"], classes=["rods"])


def test_a_hidden_object_is_stored_as_an_ignore_region(project, tmp_path):
    pixels = np.full((80, 100, 3), 50, np.uint8)
    pixels[20:40, 20:40] = 54
    write_image(tmp_path / "set/a.jpg", pixels, quality=100)
    write_labelme(tmp_path / "set/a.json", [shape(points=[(20, 20), (40, 40)], kind="rectangle")], image=False)
    project.import_("labelme", tmp_path / "set")
    result = project.augment({"coal-dust": 1, "low-light": 1})
    assert (result.hidden, result.ignored, result.objects) == (1, 1, 2)


def test_a_preview_stores_nothing(imported):
    assert load_image(imported.preview(["dust", "rotate"])).shape[1] > 1000
    assert (imported.stats().images, len(imported.history())) == (6, 2)


def test_too_little_disk_stops_before_anything_is_written(imported, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(copies._SPARE_BYTES))
    with pytest.raises(mdata.MdataError, match="6 copies need about 1 MB"):
        imported.augment(ALL)
    assert not list(imported.root.glob("mdata-work/copies/*"))


def test_a_namesake_never_gets_the_copies_of_another_image(project, tmp_path):
    for folder, level in (("dark", 20), ("light", 220)):
        write_image(tmp_path / folder / "a.png", np.full((80, 100, 3), level, np.uint8))
        write_labelme(tmp_path / folder / "a.json", [], image=False)
        project.import_("labelme", tmp_path / folder), project.augment(["mirror"])
        assert load_image(project.dataset().samples[-1].path).mean() == pytest.approx(level, abs=2)
        project.restore(0)


def test_more_copies_than_fit_in_memory_are_refused_before_any_is_planned(imported, monkeypatch):
    monkeypatch.setattr("mdata.editing.copies.MAX_COPIES", 100)
    with pytest.raises(mdata.MdataError, match="That is 120 copies"):
        imported.augment("dust", copies=20)


def test_each_effect_of_the_catalog_is_a_flag(imported):
    names = [*EFFECTS, *GEOMETRY]
    done = run_mdata(imported.root, "augment", *(f"--{name}" for name in names), "--severity", "coal-dust=0.3")
    assert done.returncode == 0, done.stderr
    severities = imported.dataset().samples[-1].lineage.parameters["severities"]
    assert (sorted(severities), severities["coal-dust"]) == (sorted(names), 0.3)
