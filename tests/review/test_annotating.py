import json
import os
import shutil
import subprocess
import sys
import time

import pytest

import mdata
from making import Listener, edit_json, labels_of, run_mdata, shape


def objects_of(project, name):
    return next(sample.objects for sample in project.dataset().samples if sample.name == name)


def test_edits_come_back_with_their_ids_and_the_rest_is_untouched(imported, tmp_path):
    before, states = objects_of(imported, "0.jpg"), len(imported.history())
    folder = imported.annotate(out=tmp_path / "lent").folder
    assert (imported.merge_annotations(folder).images, len(imported.history())) == (0, states)

    def edit(content):
        first, second, _ = content["shapes"]
        first["label"], second["points"][0] = "boulder", [second["points"][0][0] + 2, second["points"][0][1]]
        del second["mdata_id"]  # as some other editors would
        content["shapes"][2:] = [shape("rock", [(1, 1), (9, 1), (5, 8)]) | {"mdata_id": first["mdata_id"]}]

    edit_json(folder / "0.json", edit)
    merged = imported.merge_annotations(shutil.move(folder, tmp_path / "returned"))
    assert (merged.images, merged.added, merged.removed, merged.redrawn, merged.relabelled) == (1, 1, 1, 1, 1)
    assert merged.new_classes == ["boulder"]
    after = objects_of(imported, "0.jpg")
    assert after.ids[:2] == before.ids[:2] and after.ids[2] not in before.ids and not any(after.attributes)
    assert imported.merge_annotations(tmp_path / "returned").images == 0


def test_a_used_folder_is_merged_with_a_word_before_it_is_written_again(imported, tmp_path):
    folder = imported.annotate(out=tmp_path / "lent").folder
    edit_json(folder / "0.json", lambda content: content["shapes"].pop())
    mdata.Project(imported.root, listener := Listener()).annotate("1.jpg", out=folder)
    assert len(objects_of(imported, "0.jpg")) == 2 and not (folder / "0.json").exists()
    assert any(message.startswith(f"Merged the earlier edits in {folder}: 1 image.") for message in listener.heard)


@pytest.mark.parametrize(("prefer", "winner"), [("file", "theirs"), ("store", "ours")])
def test_an_image_changed_on_both_sides_is_a_conflict(imported, tmp_path, fo, prefer, winner):
    folder = imported.annotate(out=tmp_path / "lent").folder
    for name in ("0.json", "1.json"):
        edit_json(folder / name, lambda content: content["shapes"][0].update(label="theirs"))
    sample = fo.load_dataset(imported.dataset_name, reload=True).first()
    sample.ground_truth.polylines[0].label = "ours"
    sample.save()
    ended = run_mdata(imported.root, "annotate", "--out", folder)
    assert ended.returncode == 1 and "0.json: its labels changed both" in ended.stdout
    assert (labels_of(imported)["0.jpg"][0], labels_of(imported)["1.jpg"][0]) == ("ours", "theirs")
    assert not imported.merge_annotations(folder, prefer=prefer).problems
    assert not imported.merge_annotations(folder).problems and labels_of(imported)["0.jpg"][0] == winner


def test_a_tag_or_a_view_chooses_and_a_tick_confirms_an_empty_image(project, photos, tmp_path, fo):
    (photos / "0.json").unlink()
    project.import_("labelme", photos)
    dataset = fo.load_dataset(project.dataset_name, reload=True)
    dataset.exists("ground_truth", False).tag_samples("new")
    dataset.save_view("mine: two", dataset.limit(2))
    assert [project.annotate(name, out=tmp_path / name).lent for name in ("new", "two")] == [1, 2]
    project.merge_annotations(tmp_path / "new")
    assert labels_of(project)["0.jpg"] is None
    edit_json(tmp_path / "new/0.json", lambda content: content["flags"].update(checked=True))
    project.merge_annotations(tmp_path / "new")
    assert project.stats().empty == 1
    for selection, out, words in (("old", "other", "no tag and no saved view"), (None, "photos", "not empty")):
        with pytest.raises(mdata.MdataError, match=words):
            project.annotate(selection, out=tmp_path / out)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return result


@pytest.mark.skipif(not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool")
def test_one_edit_in_the_real_labelme_and_back(imported, tmp_path):
    before = objects_of(imported, "0.jpg")
    with subprocess.Popen(["Xvfb", "-displayfd", "1", "-screen", "0", "1200x800x24"], stdout=subprocess.PIPE) as screen:
        (home := tmp_path / "home").mkdir()
        environment = os.environ | {"DISPLAY": f":{int(screen.stdout.readline())}", "HOME": str(home)}

        def xdotool(*words):
            return subprocess.run(["xdotool", *map(str, words)], env=environment, capture_output=True, text=True).stdout

        def move_all():
            """Select every shape and nudge it. labelme saves by itself."""
            xdotool("windowfocus", window, "mousemove", "--window", window, 300, 300, "key", "ctrl+a", "Right")
            time.sleep(1)
            return file.read_bytes() != written

        command = [sys.executable, "-m", "mdata", "annotate", "--json"]
        with subprocess.Popen(command, cwd=imported.root, env=environment, stdout=subprocess.PIPE) as annotate:
            try:
                window = wait_for(lambda: xdotool("search", "--onlyvisible", "--name", r"0\.jpg")).split()[0]
                file = imported.root / "mdata-work/annotate/all/0.json"
                written = file.read_bytes()
                wait_for(move_all, 20)
                xdotool("key", "ctrl+q")
                merged = json.loads(annotate.communicate(timeout=60)[0])
            finally:
                screen.terminate()
    assert (merged["images"], merged["added"], merged["redrawn"]) == (1, 0, 3)
    assert objects_of(imported, "0.jpg").ids == before.ids


def test_class_changes_are_applied_to_a_working_copy_once(imported, tmp_path):
    imported.drop_classes(["marker"]), imported.rename_class("rock", "marker")
    folder = imported.annotate(out=tmp_path / "lent").folder
    edit_json(folder / "0.json", lambda content: content["shapes"][0]["points"].pop())
    assert (imported.merge_annotations(folder).redrawn, imported.stats().classes) == (1, {"marker": 12})
    imported.rename_class("marker", "ore")
    edit_json(folder / "1.json", lambda content: content["shapes"][0]["points"].pop())
    assert (imported.merge_annotations(folder).redrawn, imported.stats().classes) == (1, {"ore": 12})
