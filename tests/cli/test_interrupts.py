"""Ctrl-C at the moments that a real key hits only now and then."""

import subprocess
import sys

import pytest

# The program, with `work` in place of opening the project.
PROGRAM = """
import signal, time, mdata.cli.terminal
from mdata.cli.main import main
class Finalized:
    def __init__(self, action): self.action = action
    def __del__(self): self.action()
def press(number=signal.SIGINT): signal.raise_signal(number)
def load_compiled_library():
    try: press()
    except KeyboardInterrupt: pass
    raise ImportError("initialization failed")
def work():
    {}
    for _ in range(200): time.sleep(0.01)
    raise SystemExit("went on")
mdata.cli.terminal.open_project = work
{}
main()
"""
WHILE_LOADING = "import sys; sys.addaudithook(lambda event, on: on[:1] == ('mdata.cli.commands',) and press())"
IN_BACKGROUND = "signal.signal(signal.SIGINT, signal.SIG_IGN)"


def run(work, before=""):
    command = [sys.executable, "-c", PROGRAM.format(work, before), "stats"]
    ended = subprocess.run(command, capture_output=True, text=True, encoding="utf-8")
    return ended.returncode, ended.stderr.strip()


@pytest.mark.parametrize(
    ("work", "before"),
    [
        ("press()", ""),
        ("press(signal.SIGTERM)", ""),
        ("Finalized(press)", ""),
        ("Finalized(lambda: press(signal.SIGTERM))", IN_BACKGROUND),
        ("pass", WHILE_LOADING),
    ],
)
def test_it_stops_the_command_quietly(work, before):
    assert run(work, before) == (130, "")


def test_an_error_that_a_library_makes_of_it_is_one_line():
    assert run("load_compiled_library()") == (130, "Stopped. ImportError: initialization failed")


def test_a_background_job_ignores_it():
    assert run("press()", IN_BACKGROUND) == (1, "went on")


@pytest.mark.parametrize("work", ["1 / 0", "Finalized(lambda: 1 / 0)"])
def test_other_faults_are_still_shown(work):
    status, errors = run(work)
    assert status == 1 and "Traceback" in errors and "ZeroDivisionError" in errors
