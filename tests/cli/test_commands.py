import json
import os
import socket
import subprocess
import sys

import pytest

from making import run_mdata, shape, write_labelme, write_text


def as_json(folder, *arguments):
    done = run_mdata(folder, *arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_main_job_in_json_from_a_subfolder(project, photos):
    result = as_json(project.root, "import", "labelme", photos)
    assert [result[key] for key in ("images", "objects", "ignored", "problems")] == [6, 18, 0, []]
    below = project.root / "mdata-work"
    assert (
        as_json(below, "augment", "--dust", "--mirror", "--severity", "0.2", "--severity", "noise=0.1:0.3")["images"]
        == 12
    )
    assert project.dataset().samples[-1].lineage.parameters["severities"].items() >= {"dust": 0.2, "mirror": 1}.items()
    folds = as_json(below, "kfold", "--k", "2")
    assert (folds["k"], folds["families"], folds["folds"][0]["images"], folds["folds"][0]["classes"]) == (
        2,
        6,
        6,
        {"rock": 12, "marker": 6},
    )
    trained = as_json(below, "train", "--fold", "1", "--steps", "1")
    assert trained["run"] == "mask-rcnn-1" and {"ap", "ap50"} <= trained["box"].keys() & trained["mask"].keys()


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("stats", "6 images and 18 objects"),
        ("audit", "rare classes"),
        ("augment --preset underground", "Copies added: 6"),
        ("augment --preview", "preview.jpg"),
        ("augment --clear", "Copies removed: 0"),
        ("kfold --k 2 --allow-leaks", "LEAKS ALLOWED"),
        ("classes merge marker rock", "rock 18"),
        ("export voc out", "Wrote 6 images"),
        ("history", "import labelme"),
        ("restore", "To undo this: mdata restore 1"),
        ("doctor", "MongoDB"),
    ],
)
def test_each_command_sums_up_in_words(imported, command, words):
    done = run_mdata(imported.root, *command.split())
    assert done.returncode == 0 and words in done.stdout, done.stderr


@pytest.mark.parametrize(
    ("command", "code", "words"),
    [
        ("train", 1, "Run `mdata kfold --k 10` first"),
        ("export coco out --fold 0", 1, "mdata kfold"),
        ("import labelme nowhere", 1, "nowhere does not exist"),
        ("app --run x", 1, "no scored run"),
        ("augment", 2, "such as --dust"),
        ("augment --dust --severity high", 2, "dust=0.9"),
        ("train --fold 0 --final", 2, "at most one of"),
        ("import labelme . --encoding klingon", 2, "no encoding"),
    ],
)
def test_mistakes_get_one_plain_message(imported, command, code, words):
    done = run_mdata(imported.root, *command.split())
    assert (done.returncode, done.stdout) == (code, "")
    assert words in done.stderr and "Traceback" not in done.stderr


def test_no_project_here_says_what_to_run_and_leaves_nothing(project):
    done = run_mdata(project.root, "stats", "--json")
    assert done.returncode == 1 and "mdata import" in json.loads(done.stdout)["error"]
    assert not list(project.root.iterdir())


def test_a_rejected_file_exits_with_one_in_any_code_page(project, tmp_path):
    write_labelme(tmp_path / "set/a.json", [shape("锚杆\x1b[2J")])
    write_text(tmp_path / "set/b.json", '{\n"shapes": [')
    done = run_mdata(
        project.root, "import", "labelme", tmp_path / "set", env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert done.returncode == 1 and "b.json, line 2" in done.stdout and "\x1b" not in done.stdout


def test_help_imports_nothing_heavy_and_stats_neither_torch_nor_the_sdk(imported):
    def loaded(code):
        return set(
            subprocess.check_output(
                [sys.executable, "-c", f"import sys; {code}; print(*sys.modules)"], cwd=imported.root, text=True
            ).split()
        )

    assert loaded("import mdata.cli.main, mdata.cli.commands").isdisjoint({"numpy", "pymongo", "rich"})
    assert loaded("import mdata; mdata.Project().stats()").isdisjoint({"torch", "fiftyone", "scipy"})


def test_the_demo_ends_with_a_score_and_the_way_to_the_app(database, tmp_path):
    done = run_mdata(tmp_path, "demo", "--minutes", "0.02")
    assert done.returncode == 0, done.stderr
    assert all(words in done.stdout for words in ("mask AP50", "synthetic", "mdata app"))
    write_text(tmp_path / "mine/notes.txt", "")
    assert "not empty" in run_mdata(tmp_path, "demo", "mine").stderr


def test_doctor_names_the_cure_for_a_server_that_is_down(tmp_path):
    with socket.socket() as unanswered:  # bound, so that nothing else can be listening there
        unanswered.bind(("127.0.0.1", 0))
        uri = f"mongodb://me:secret@127.0.0.1:{unanswered.getsockname()[1]}"
        done = run_mdata(tmp_path, "doctor", env=os.environ | {"FIFTYONE_DATABASE_URI": uri})
    assert done.returncode == 1 and "FIFTYONE_DATABASE_URI" in done.stdout and "secret" not in done.stdout
