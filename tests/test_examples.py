import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from mdata.demo.job import write_photos

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize(
    ("job", "arguments", "words"),
    [
        ("rocks", ["photos", "200", "0.001"], "D80"),
        ("foreign-objects", ["photos", "0.001"], "nut"),
        ("belt-defects", ["photos", "0.001"], "yolov3-dense against yolov3"),
        ("backfill", ["photos", "10", "0.001"], "called safe"),
        ("people", ["photos", "photos/synthetic-people-000.jpg", "0.001"], "Drawn"),
    ],
)
def test_the_example_of_each_job_runs(database, tmp_path, monkeypatch, capsys, job, arguments, words):
    write_photos(tmp_path / "photos", job, 12)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["example", *arguments])
    runpy.run_path(str(EXAMPLES / f"{job.replace('-', '_')}.py"))
    assert words in capsys.readouterr().out


def test_the_effects_work_in_a_pipeline_of_the_users(photos):
    command = [sys.executable, EXAMPLES / "own_pipeline.py", "0.jpg"]
    assert "Wrote" in subprocess.check_output(command, cwd=photos, text=True)
