import shutil

import pytest

import mdata
from making import labels_of, write_scenes
from mdata.history import log as history
from mdata.store import dataset as stored_dataset
from mdata.store.writing import SampleWriter


def delete_first(project, fo):
    dataset = fo.load_dataset(project.dataset_name, reload=True)
    dataset.delete_samples(dataset.first())


def test_restore_undoes_the_last_change_and_itself(imported):
    before = labels_of(imported)
    imported.drop_classes(["rock"])
    imported.stats(), imported.audit()
    assert (imported.restore().objects, labels_of(imported)) == (18, before)
    assert imported.restore().objects == 6
    with pytest.raises(mdata.MdataError, match="no state 99"):
        imported.restore(99)


def test_edits_in_the_app_can_be_undone_and_are_never_lost(imported, fo):
    delete_first(imported, fo)
    restored = imported.restore(1)
    assert restored.images == 6
    assert imported.restore(restored.previous_state).images == 5


def test_image_ids_are_not_used_again_after_a_restore(imported, tmp_path):
    imported.restore()
    imported.import_("labelme", write_scenes(tmp_path / "more", 1, first=9))
    assert [sample.number for sample in imported.dataset().samples] == [7]


def test_a_snapshot_is_named_by_its_content_wherever_the_project_lies(imported, photos, tmp_path):
    other = mdata.Project(tmp_path / "sibling")
    other.import_("labelme", photos)
    for project in (imported, other):
        project.augment(["rotate"]), project.kfold(2)
    assert imported.history()[-1].snapshot == other.history()[-1].snapshot


@pytest.fixture
def self_contained(project):
    project.import_("labelme", write_scenes(project.root / "photos", 4))
    project.augment(["dust"]), project.kfold(2), project.rename_class("rock", "ore")
    return project


def contents(project):
    return [
        (s.id, s.number, s.fold, s.labels_digest(), s.path.relative_to(project.root)) for s in project.dataset().samples
    ]


def test_a_copied_project_comes_back_whole_and_forks(self_contained, tmp_path):
    copy = mdata.Project(
        shutil.copytree(self_contained.root, tmp_path / "copy", ignore=shutil.ignore_patterns("copies"))
    )
    assert contents(copy) == contents(self_contained)
    assert all(sample.path.exists() for sample in copy.dataset().samples)
    assert copy.import_("labelme", copy.root / "photos").unchanged == 4
    assert (copy.restore().classes["rock"], self_contained.stats().classes["ore"]) == (16, 16)


def test_a_moved_project_keeps_its_dataset_and_unrecorded_edits(self_contained, tmp_path, fo):
    name, before = self_contained.dataset_name, contents(self_contained)
    delete_first(self_contained, fo)
    moved = mdata.Project(self_contained.root.rename(tmp_path / "moved"))
    assert (moved.dataset_name, contents(moved)) == (name, before[1:4] + before[5:])


def test_a_project_moved_away_from_its_images_still_finds_them(imported, tmp_path):
    (tmp_path / "deeper").mkdir()
    moved = mdata.Project(imported.root.rename(tmp_path / "deeper/moved"))
    assert all(sample.path.exists() for sample in moved.dataset().samples)


def test_relink_follows_images_and_their_ledger(imported, photos, tmp_path):
    new = photos.rename(tmp_path / "archive")
    with pytest.raises(mdata.MdataError, match=r"missing images were in .*photos"):
        imported.relink(tmp_path / "typo", new)
    with pytest.raises(mdata.MdataError, match="None of the 6"):
        imported.relink(photos, tmp_path)
    assert vars(imported.relink(photos, new)) == {"relinked": 6, "missing": 0}
    assert imported.import_("labelme", new).unchanged == 6


def test_importing_a_moved_folder_relinks_it_and_keeps_the_edits(imported, photos, tmp_path, fo):
    fo.load_dataset(imported.dataset_name).limit(1).set_values("ground_truth.polylines.label", [["a", "b", "c"]])
    result = imported.import_("labelme", photos.rename(tmp_path / "archive"))
    assert (result.images, result.updated, result.classes["a"]) == (6, 6, 1)
    assert all(sample.path.exists() for sample in imported.dataset().samples)


def test_an_old_backup_of_the_folder_is_refused_with_the_cure(imported, tmp_path):
    backup = shutil.copytree(imported.root, tmp_path / "backup")
    imported.drop_classes(["rock"])
    shutil.rmtree(imported.root)
    backup.rename(imported.root)
    with pytest.raises(mdata.MdataError, match="new name in"):
        imported.stats()
    toml = imported.root / "mdata.toml"
    toml.write_text(toml.read_text(encoding="utf-8").replace('dataset = "', 'dataset = "again-'), encoding="utf-8")
    assert imported.stats().objects == 18


def test_a_deleted_work_folder_loses_no_labels(imported, photos):
    imported.augment(["dust"])
    shutil.rmtree(imported.root / "mdata-work")
    assert imported.stats().objects == 36
    assert imported.import_("labelme", photos).images == 12


@pytest.mark.parametrize("moment", ["midway", "before the history", "before clearing the mark"])
def test_a_change_that_is_cut_off_happens_wholly_or_not_at_all(imported, fo, monkeypatch, moment):
    def cut(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        if moment == "midway":
            real, calls = SampleWriter._update, iter(range(3))
            patch.setattr(stored_dataset, "_OBJECTS_PER_WRITE", 1)
            patch.setattr(SampleWriter, "_update", lambda *a: real(*a) if next(calls, None) is not None else cut())
        else:
            real = history.History.add
            patch.setattr(
                history.History, "add", cut if moment == "before the history" else lambda *a, **k: cut(real(*a, **k))
            )
        imported.merge_classes(["rock", "marker"], "ore")
    classes = {"ore": 18} if moment == "before clearing the mark" else {"marker": 6, "rock": 12}
    assert imported.stats().classes == classes
    assert fo.load_dataset(imported.dataset_name).count_values("ground_truth.polylines.label") == classes
    assert all(state.by_command for state in imported.history()[1:])


def test_an_edit_made_while_a_command_works_survives(imported, fo):
    class Editor(mdata.Reporter):
        def track(self, items, description, total=None):
            if description == "Looking at images":
                fo.load_dataset(name, reload=True).limit(1).set_values(
                    "ground_truth.polylines.label", [["a", "b", "c"]]
                )
            return iter(items)

    name = imported.dataset_name
    mdata.Project(imported.root, Editor()).kfold(2)
    first = imported.dataset().samples[0]
    assert first.objects.labels == ("a", "b", "c") and first.fold is not None


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [("mdata.toml", "format = 1", "format = 2"), ("mdata-work/history.json", '"format": 2', '"format": 3')],
)
def test_a_later_format_is_refused(imported, file, old, new):
    path = imported.root / file
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    with pytest.raises(mdata.MdataError, match="Upgrade mdata"):
        imported.stats()
