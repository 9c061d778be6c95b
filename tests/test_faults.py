"""After any fault, nothing is lost or doubled, no process is left, and the same command finishes the job."""

import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

import mdata
from making import all_gone, edit_json, on_folder, run_mdata, servers, texture, write_image, write_scenes
from mdata.history.log import History

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")

# Says when the command's imports are over, so that a fault hits its work.
ANNOUNCED = "from mdata.cli.main import main; import mdata.cli.commands, mdata.project, {}; print(flush=True); main()"
JOB = [
    (["import", "labelme", "photos"], "mdata.editing.importing"),
    (["augment", "--dust", "--mirror"], "mdata.editing.copies"),
    (["kfold", "--k", "2"], "mdata.curate.folding"),
    (["train", "--model", "yolov3", "--steps", "2"], "mdata.experiments.training"),
    (["annotate", "--out", "lent"], "mdata.review.annotating"),
    (["annotate", "--merge", "lent"], "mdata.review.annotating"),
]


def start(folder, step, environment):
    command = [sys.executable, "-c", ANNOUNCED.format(step[1]), *step[0]]
    process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdout.readline()
    return process


def do_the_job(folder, environment, before_each=lambda number: None):
    """Returns the final snapshot, the files that were made, and how long each step worked."""
    write_scenes(folder / "photos", 30)
    seconds = []
    for number, step in enumerate(JOB):
        if "--merge" in step[0]:
            edit_json(folder / "lent/0.json", lambda content: content["shapes"].pop())
        before_each(number)
        process, started = start(folder, step, environment), time.monotonic()
        errors = process.communicate()[1]
        assert process.returncode == 0, errors
        seconds.append(time.monotonic() - started)
    made = {
        file.relative_to(folder).as_posix()
        for kind in ("mdata-work/copies", "lent")
        for file in (folder / kind).iterdir()
    }
    return History(folder).latest, made, seconds


@pytest.fixture(scope="module")
def undisturbed(database, tmp_path_factory):
    return do_the_job(tmp_path_factory.mktemp("undisturbed"), os.environ)


@pytest.mark.parametrize("fault", ["kill mdata", "kill mongod", "Ctrl-C"])
@pytest.mark.slow
def test_a_fault_at_a_random_moment_of_each_command(undisturbed, tmp_path, fault):
    rng, folder = random.Random(f"{fault} {os.environ.get('MDATA_FAULT_SEED')}"), tmp_path / "project"
    database = tmp_path / "database"
    environment = on_folder(database) if fault == "kill mongod" else os.environ

    def strike(number):
        process = start(folder, JOB[number], environment)
        while fault == "kill mongod" and not (database / "mongod.lock").exists():
            time.sleep(0.01)
        time.sleep(rng.uniform(0, undisturbed[2][number] + (fault == "kill mongod")))
        children = psutil.Process(process.pid).children(recursive=True)
        if fault == "kill mongod":
            [server.kill() for server in servers(database) if server.name() == "mongod"]
        else:
            process.send_signal(signal.SIGKILL if fault == "kill mdata" else signal.SIGINT)
        errors = process.communicate(timeout=90)[1]
        assert b"Traceback" not in errors, errors.decode()
        assert fault == "kill mongod" or not psutil.wait_procs(children, timeout=20)[1]

    assert do_the_job(folder, environment, strike)[:2] == undisturbed[:2]
    assert all_gone(database)
    assert "unfinished" not in run_mdata(folder, "stats", env=environment).stdout


def test_two_commands_at_once_both_count(imported):
    steps = [(["augment", effect], "mdata.editing.copies") for effect in ("--dust", "--mirror")]
    processes = [start(imported.root, step, os.environ) for step in [*steps, JOB[2]]]
    assert [(process.communicate(), process.returncode)[1] for process in processes] == [0, 0, 0]
    assert sorted(fold.images for fold in imported.stats().folds) == [9, 9]


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=900m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("needs the right to mount a file system")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def on_full_disk(disk, number, environment, room_bytes=0):
    """Runs a step of the job, and returns its exit status."""
    with (ballast := disk / "ballast").open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(disk).free - room_bytes)
    ended = run_mdata(disk / "project", *JOB[number][0], env=environment)
    ballast.unlink()
    assert "Traceback" not in ended.stderr, ended.stderr
    assert not ended.returncode or re.search("is full|disk full|MB free|check the disk", ended.stderr), ended.stderr
    return ended.returncode


@pytest.mark.slow
def test_the_disk_of_the_project_is_full_before_each_command(undisturbed, small_disk):
    def fill(number):
        assert on_full_disk(small_disk, number, os.environ) == 1

    assert do_the_job(small_disk / "project", os.environ, fill)[:2] == undisturbed[:2]


@pytest.mark.slow
def test_the_disk_of_the_database_too_is_full_before_each_command(undisturbed, small_disk):
    environment = on_folder(database := small_disk / "database")

    def fill(number):
        assert all_gone(database)
        # Half the commands find no room at all, and the others enough for mongod to start.
        status = on_full_disk(small_disk, number, environment, number % 2 * (110 << 20))
        assert status == 1 or number  # a restarting mongod frees up to 200 MB of its journal, which may be enough

    assert do_the_job(small_disk / "project", environment, fill)[:2] == undisturbed[:2]
    assert all_gone(database)


def test_a_write_that_fails_midway_gives_a_message_and_loses_nothing(imported):
    import resource

    def with_room_for(size_bytes, *arguments):
        return run_mdata(
            imported.root, *arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes,) * 2)
        )

    for size_bytes, arguments in [(2000, ["augment", "--dust"]), (300, ["kfold", "--k", 2]), (10**6, JOB[3][0])]:
        before = imported.stats()
        full = with_room_for(size_bytes, *arguments)
        assert full.returncode == 1 and "Error: " in full.stderr and "Traceback" not in full.stderr, full.stderr
        assert (imported.stats().images, imported.stats().folds) == (before.images, before.folds)
        assert run_mdata(imported.root, *arguments).returncode == 0
    assert (imported.stats().images, imported.stats().runs) == (12, {"yolov3-1": "finished"})
    assert not list(imported.root.rglob("*.partial"))


def test_a_read_only_source_is_enough(project, photos):
    def listing():
        return {file: (file.stat().st_mtime_ns, file.stat().st_size) for file in [photos, *photos.iterdir()]}

    for file in (before := listing()):
        file.chmod(0o555)
    project.import_("labelme", photos), project.augment(["dust"]), project.audit(), project.kfold(2)
    project.export("yolo", project.root / "out"), project.annotate(out=project.root / "lent")
    assert project.train(model="yolov3", steps=1).images == 6
    assert listing() == before  # which also holds the administrator to it
    photos.chmod(0o755)


def test_an_image_that_moved_or_changed_is_named_with_the_cure(imported, photos, tmp_path):
    imported.kfold(2)
    shutil.move(photos, moved := tmp_path / "moved")
    for command in (lambda: imported.train(steps=1), lambda: imported.augment(["dust"])):
        with pytest.raises(mdata.MdataError, match="relink"):
            command()
    imported.relink(photos, moved)
    write_image(moved / "0.jpg", texture(0, 120, 160))
    for command in (
        lambda: imported.train(steps=1),
        lambda: imported.augment(["dust"]),
        lambda: imported.export("yolo", tmp_path / "out"),
        lambda: imported.annotate(out=tmp_path / "lent"),
    ):
        with pytest.raises(mdata.MdataError, match=r"0\.jpg.* 120x160.*[Ii]mport"):
            command()
    imported.import_("labelme", moved)
    assert imported.augment(["dust"]).images == 12
