"""The commands of the README and of the four walk-throughs, taken from the pages themselves."""

import json
import re
import shlex
import shutil
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import cv2
import pytest
from typer.testing import CliRunner

from making import scene, write_image, write_scenes, write_text
from mdata.cli.commands import app
from mdata.demo.job import write_photos

ROOT = Path(__file__).parents[1]
WALK_THROUGHS = ["docs/label-photos.md", "docs/check-a-delivery.md", "docs/train-a-model.md", "docs/size-a-blast.md"]
# In labelme's place: gives each image of the working copy its true shapes.
LABELLER = """#!{python}
import json, pathlib, sys
for file in pathlib.Path(sys.argv[1]).glob("*.json"):
    content, truth = (json.loads(path.read_bytes()) for path in (file, pathlib.Path({truth!r}, file.name)))
    file.write_text(json.dumps(content | dict(shapes=truth["shapes"])))
"""

needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="uses a signal or a script with #!")


def commands(page):
    """Those of its code blocks that start with `mdata`. The rest install it and run the demo, as .ci/run does."""
    lines = re.findall(
        r"^mdata .*", "".join((ROOT / page).read_text(encoding="utf-8").split("```")[1::2]), re.MULTILINE
    )
    return [shlex.split(line, comments=True)[1:] for line in lines if not line.startswith("mdata demo")]


def open_and_stop_the_app():
    command = [sys.executable, "-m", "mdata", "app", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            with urllib.request.urlopen(re.search(r"http://[\d.:]+\d", server.stdout.readline())[0]) as answer:
                assert answer.status == 200
            server.send_signal(signal.SIGINT)
            server.wait(60)
        finally:
            server.kill()
    assert server.returncode == 0


@pytest.fixture
def follow(project, monkeypatch):
    """Runs a page's commands in the project's folder, with a short training, and returns what each printed as JSON."""
    monkeypatch.chdir(project.root)

    def run(words, steps):
        if words == ["app"]:
            return open_and_stop_the_app()
        budget = ["--steps", str(steps)] if words[0] == "train" else []
        ended = CliRunner().invoke(app, [*words, *budget, "--json"], catch_exceptions=False)
        assert ended.exit_code == 0, ended.output
        return json.loads(ended.stdout)

    return lambda page, steps=1: [run(words, steps) for words in commands(page)]


@pytest.mark.slow
@needs_posix
def test_the_readmes_commands_run_as_typed(project, follow):
    write_scenes(project.root / "path/to/photos", 10)
    *_, trained, _ = follow("README.md")
    assert (trained["images"], len(trained["folds"])) == (10, 10)


@pytest.mark.slow
@needs_posix
def test_labelling_a_folder_of_photos(project, follow, tmp_path, monkeypatch):
    truth = write_scenes(tmp_path / "truth", 64)
    shutil.copytree(truth, project.root / "path/to/photos", ignore=shutil.ignore_patterns("*.json"))
    labeller = write_text(tmp_path / "labeller", LABELLER.format(python=sys.executable, truth=str(truth)))
    labeller.chmod(0o755)
    monkeypatch.setenv("MDATA_LABELME", str(labeller))
    monkeypatch.setattr("mdata.review.labelme_program.has_desktop", lambda: True)

    _, first, drawn, model, second, drafted, _, stats, _ = follow("docs/label-photos.md", steps=40)
    assert (drawn["added"], second["run"]) == (90, model["run"]) and drafted["objects"] > 30
    assert (stats["images"], stats["unlabelled"], stats["drafts"]) == (64, 4, 0)
    exported = json.loads((project.root / "labelled/annotations.json").read_bytes())
    assert {image["file_name"] for image in exported["images"]} == {*first["selected"], *second["selected"]}
    assert len(exported["annotations"]) == 180


def test_checking_and_releasing_a_delivery(project, follow):
    pictures = {f"{'train' if seed < 16 else 'val'}/{400 + seed:04}": scene(seed)[0] for seed in range(21)}
    pictures["val/again"] = pictures["train/0400"]
    pictures["val/mirrored"] = pictures["train/0401"][:, ::-1].copy()
    pictures["train/0402"] = cv2.GaussianBlur(pictures["train/0402"], (0, 0), 4)
    delivery = project.root / "path/to/delivery"
    for name, pixels in pictures.items():
        write_image(delivery / f"images/{name}.jpg", pixels)
        write_text(delivery / f"labels/{name}.txt", "0 0.5 0.5 0.4 0.4")
    write_text(delivery / "data.yaml", "train: images/train\nval: images/val\nnames: [rock]")

    _, audit, *_, diff = follow("docs/check-a-delivery.md")
    assert {finding["kind"] for finding in audit["findings"]} >= {"leaks", "duplicates", "blurred images"}
    export = project.root / "v1-yolo"
    split_of = {file.stem: file.parent.name for file in export.glob("images/*/*.jpg")}
    assert {Path(name).name for name in pictures} - split_of.keys() == {"again", "0402", "0412"}
    assert split_of["0401"] == split_of["mirrored"]
    assert [list(split_of.values()).count(split) for split in ("train", "val", "test")] == [14, 3, 3]
    assert (export / "card.html").exists() and (export / "SHA256SUMS").exists() and diff["changed"] == []


@pytest.mark.slow
@needs_posix
def test_training_and_judging_a_model(project, follow):
    write_scenes(project.root / "path/to/photos", 12)
    write_image(project.root / "new-photos/new.jpg", scene(20)[0])
    *_, scored, in_dust, _, final, predicted = follow("docs/train-a-model.md", steps=40)
    assert scored["images"] == 12 and scored["mask"]["ap50"] > 0.5 and scored["mask"]["ap50_interval"]
    assert in_dust["mask"] == scored["mask"] and (Path(in_dust["report"]).parent / "tables/simulated.csv").exists()
    assert final["run"] != scored["run"] and predicted["classes"]["rock"] > 0
    assert (project.root / "mdata-work/predictions/1/drawn/new.jpg").exists()


@pytest.mark.slow
def test_sizing_a_blast(project, follow, tmp_path):
    pytest.importorskip("transformers")
    write_photos(tmp_path / "truth", "rocks", 1)
    shutil.copytree(tmp_path / "truth", project.root / "path/to/blast", ignore=shutil.ignore_patterns("*.json"))
    truth = project.measure_rocks(tmp_path / "truth", marker_diameter_mm=200, fines=0.5, out=tmp_path / "true")
    write_text(project.root / "sieves.csv", "size mm,passing %\n50,25\n100,45\n200,70\n400,98")

    first, corrected, calibrated = follow("docs/size-a-blast.md")
    assert (first["markers"], first["d80_mm"]) == (2, pytest.approx(truth.d80_mm, rel=0.15))
    assert (corrected["rocks"], corrected["d50_mm"]) == (first["rocks"], pytest.approx(first["d50_mm"], rel=0.01))
    assert calibrated["fines"] > 0.5 and calibrated["d50_mm"] < first["d50_mm"]
    assert (project.root / "first/report.html").exists()


def test_the_chinese_quick_start_has_the_commands_of_the_walk_throughs():
    assert commands("docs/quickstart-zh.md") == [words for page in WALK_THROUGHS for words in commands(page)]


def test_every_link_in_the_manual_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            file = page.parent / target if target else page
            assert file.exists(), (page, target)
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE) if anchor else []
            assert anchor in [
                "",
                *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings),
            ], (
                page,
                anchor,
            )


def test_no_command_of_the_manual_needs_more_than_windows_powershell_has():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        assert "&&" not in page.read_text(encoding="utf-8"), page
