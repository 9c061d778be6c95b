"""What differs on Windows. Elsewhere, its path rules and its refusal to change an open file are simulated."""

import json
import locale
import ntpath
import os
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import psutil
import pytest

import mdata
from making import Listener, all_gone, on_folder, run_mdata, write_scenes, write_text
from mdata.cli.terminal import listed
from mdata.core import files
from mdata.editing import relinking
from mdata.history import paths
from mdata.inference.alarms import parse_rules
from mdata.store import service
from mdata.store.start_failure import start_failure

ON_WINDOWS = sys.platform == "win32"


@pytest.fixture
def windows_paths(monkeypatch):
    for module in (paths, relinking):
        monkeypatch.setattr(module, "os", SimpleNamespace(path=ntpath, sep="\\"))


@pytest.fixture
def held(monkeypatch):
    """`with held(file)` is another program that has the file open."""
    monkeypatch.setattr(files, "PATIENCE_S", 0.5)
    open_files = set()

    def refusing(function):
        def refuse(*names, **options):
            if not open_files.isdisjoint(map(str, names)):
                raise PermissionError(13, "Access is denied", str(names[0]))
            return function(*names, **options)

        return refuse

    if not ON_WINDOWS:
        for name in ("replace", "rename", "unlink"):
            monkeypatch.setattr(os, name, refusing(getattr(os, name)))

    @contextmanager
    def hold(file):
        with file.open("rb"):
            open_files.add(str(file))
            yield
            open_files.clear()

    return hold


@pytest.mark.parametrize("root", ["C:\\", r"C:\矿山\项目", "E:\\", r"\\server\share\mine"])
@pytest.mark.parametrize("file", [r"E:\a0.png", r"C:\a0.png", r"E:\照片\a.png", r"\\server\share\a.png", "E:\\"])
def test_a_snapshot_gives_back_the_path_that_it_was_given(windows_paths, root, file):
    translator = paths.Paths(PureWindowsPath(root), PureWindowsPath(root))
    assert translator.absolute(translator.relative(file)) == file


@pytest.fixture
def drive(monkeypatch):
    """The top of an empty drive, whose current folder is another one."""
    if not (name := os.environ.get("MDATA_EMPTY_DRIVE")):
        pytest.skip("MDATA_EMPTY_DRIVE names no drive, such as E:")
    top = Path(name, "/")
    assert not os.listdir(top)  # `iterdir` fails at the top of an empty drive
    (top / "elsewhere").mkdir()
    with monkeypatch.context() as patch:
        patch.chdir(top / "elsewhere")
        yield top
    for made in top.iterdir():
        shutil.rmtree(made) if made.is_dir() else made.unlink()


@pytest.mark.parametrize("format_name", ["labelme", "yolo", "coco", "voc"])
def test_the_top_of_a_drive_is_a_folder_like_any_other(imported, tmp_path, drive, format_name):
    imported.export(format_name, drive)
    project = mdata.Project(tmp_path / f"{tmp_path.name}-again")
    project.root.mkdir()
    assert not project.import_(format_name, drive).problems
    states = len(project.history())
    assert not project.import_(format_name, drive).problems
    assert len(project.history()) == states
    found = [sample.path for sample in project.dataset().labelled_originals]
    assert len(found) == 6 and all(path.is_relative_to(drive) and path.is_file() for path in found)


def test_relink_ignores_case_and_takes_several_drives(windows_paths):
    assert relinking.moved_path(r"D:\Photos\Cam1\A.jpg", r"d:\photos", "E:\\") == r"E:\Cam1\A.jpg"
    assert relinking.moved_path(r"D:\A.jpg", "d:\\", r"E:\New") == r"E:\New\A.jpg"
    assert relinking.moved_path(r"D:\Photos2\A.jpg", r"d:\photos", "E:\\") == r"D:\Photos2\A.jpg"
    folders = [r"D:\Photos\a", r"d:\photos\b", "E:\\", r"\\server\share\c"]
    assert relinking.shared_folders(folders) == [r"D:\Photos", "E:\\", r"\\server\share\c"]


def test_a_table_that_is_open_stops_no_evaluation(imported, tmp_path, held):
    dataset = imported.dataset()
    results = [
        {"image_id": sample.number, "category_id": dataset.classes[shape.label], "score": 0.9, "bbox": [x, y, 30, 30]}
        for sample in dataset.samples
        for shape in sample.objects
        for x, y in [shape.box_xyxy[:2]]
    ]
    folder = imported.evaluate(predictions=write_text(tmp_path / "r.json", json.dumps(results))).report.parent
    tables = set((folder / "tables").iterdir())
    listener = Listener()
    with held(folder / "tables/classes.csv"):
        mdata.Project(imported.root, listener).evaluate(false_alarms=2)
    (beside,) = set((folder / "tables").iterdir()) - tables
    assert all(file.exists() for file in tables)
    assert "classes.csv is open" in listener.heard[-1] and beside.name in listener.heard[-1]
    fresh = beside.read_bytes()
    assert imported.evaluate().operating_point.false_alarm_budget == 2
    assert set((folder / "tables").iterdir()) == tables and (folder / "tables/classes.csv").read_bytes() == fresh


def test_a_command_waits_for_a_brief_reader_and_names_the_file_of_one_that_stays(imported, held, monkeypatch):
    history = imported.root / "mdata-work/history.json"
    with held(history), pytest.raises(mdata.MdataError, match=r"history\.json is open in another program"):
        imported.tag("first", "0.jpg")
    monkeypatch.setattr(files, "PATIENCE_S", 60)
    reader = held(history)
    reader.__enter__()
    threading.Timer(1, reader.__exit__, [None] * 3).start()
    imported.tag("second", "1.jpg")
    assert imported.history()[-1].event.startswith("tag second")
    assert not list(imported.root.rglob("*.partial"))


def test_a_process_that_cannot_be_asked_hides_no_mongod(database, tmp_path_factory, monkeypatch):
    mongod = next(child for child in psutil.Process().children() if "--dbpath" in child.cmdline())
    command, ask = mongod.cmdline(), psutil.Process.cmdline

    def cmdline(process):
        if process != mongod:
            raise OSError(22, "The parameter is incorrect")
        return ask(process)

    monkeypatch.setattr(psutil.Process, "cmdline", cmdline)
    assert service._running_mongod(Path(command[command.index("--dbpath") + 1])) == mongod


def test_mongod_is_shut_down_after_the_last_command(tmp_path):
    folder = tmp_path / "数据库"
    run_mdata(tmp_path, "import", "labelme", write_scenes(tmp_path / "photos", 1), env=on_folder(folder), check=True)
    assert all_gone(folder)
    assert (folder / "mongod.lock").read_bytes() == b""  # a kill leaves its process id there


@pytest.mark.parametrize(
    ("wrapper_log", "mongod_log", "cause"),
    [
        ("Subprocess ['mongod.exe'] exited with error 3221225781:\n", "", "Visual C++"),
        ("Subprocess ['mongod'] exited with error -4:\n", "", "AVX"),
        ("Subprocess ['mongod'] exited with error 127:\nmongod: no libssl.so.3\n", "", "no libssl.so.3"),
        ("Subprocess ['mongod'] exited with error 62:\n", "", "exit code 62"),
        ("Subprocess ['mongod'] exited with error 14:\n", '{"error":28}', "disk full"),
        ("", "", "disk full"),
    ],
)
def test_a_mongod_that_does_not_start_is_explained_by_its_own_cause(tmp_path, wrapper_log, mongod_log, cause):
    write_text(tmp_path / "log/service.log", wrapper_log)
    write_text(tmp_path / "log/mongo.log", mongod_log)
    message = start_failure(tmp_path)
    assert cause in message and ("disk full" in message) == (cause == "disk full")


def test_what_a_chinese_keyboard_types_is_understood():
    assert listed("300，600") == listed("３００、６００") == listed("300； 600") == ["300", "600"]
    assert parse_rules(["人（１）＝５／８", "3/5"], ["人（１）", "b"]) == {"人（１）": (5, 8), "b": (3, 5)}


@pytest.mark.skipif(not ON_WINDOWS, reason="the README's commands cover it")
def test_the_main_job_runs_in_a_folder_and_with_classes_of_chinese_names(tmp_path):
    root = tmp_path / "矿山 项目"
    photos = write_scenes(root / "爆堆照片", 6)
    for words in [
        f"import labelme {photos.name}",
        "classes rename rock 矿石",
        "augment --dust --severity 0.2：0.5",
        "kfold --k 2",
        "train --fold 0 --steps 2 --set pretrained=false --device cpu --lang zh",
        f"predict {photos.name} --out 结果",
        "measure rocks --rock 矿石 --marker-diameter-mm 200 --bins 300，600",
        "export yolo 导出",
        "stats",
    ]:
        command = [sys.executable, "-m", "mdata", *words.split()]
        ended = subprocess.run(command, cwd=root, env=on_folder(tmp_path / "数据库"), capture_output=True)
        assert ended.returncode == 0, (words, ended.stderr.decode(locale.getencoding(), "replace"))
    assert "矿石".encode(locale.getencoding(), "backslashreplace") in ended.stdout
    assert len(list((root / "结果/drawn").iterdir())) == 6
    assert "矿石" in next((root / "导出").glob("*.yaml")).read_text(encoding="utf-8")
    assert all_gone(tmp_path / "数据库")
