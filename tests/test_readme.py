import re
import shlex
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from making import run_mdata, write_scenes

ROOT = Path(__file__).parents[1]


def commands(page):
    """Those of its code blocks that start with `mdata`. The rest install it and run the demo, as .ci/run does."""
    lines = re.findall(
        r"^mdata .*", "".join((ROOT / page).read_text(encoding="utf-8").split("```")[1::2]), re.MULTILINE
    )
    return [shlex.split(line, comments=True)[1:] for line in lines if not line.startswith("mdata demo")]


@pytest.mark.skipif(sys.platform == "win32", reason="stops the App with a signal")
def test_the_readmes_commands_run_as_typed_with_a_token_training(project):
    write_scenes(project.root / "path/to/photos", 10), write_scenes(project.root / "new-photos", 1, first=20)
    for words in commands("README.md"):
        if words == ["app"]:
            command = [sys.executable, "-m", "mdata", "app", "--no-browser"]
            with subprocess.Popen(command, cwd=project.root, stdout=subprocess.PIPE, text=True) as app:
                try:
                    with urllib.request.urlopen(re.search(r"http://[\d.:]+\d", app.stdout.readline())[0]) as answer:
                        assert answer.status == 200
                    app.send_signal(signal.SIGINT)
                    app.wait(60)
                finally:
                    app.kill()
            assert app.returncode == 0
        else:
            ended = run_mdata(project.root, *words, *["--steps", 1] * (words[0] == "train"))
            assert ended.returncode == 0, ended.stderr


def test_the_chinese_quick_start_has_the_same_commands():
    assert commands("docs/quickstart-zh.md")[: len(commands("README.md"))] == commands("README.md")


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
