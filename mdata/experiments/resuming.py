"""Work that was cut off: the same command goes on with it, or says why it cannot."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from mdata.core.errors import MdataError
from mdata.core.files import held_alone, remove
from mdata.core.progress import Reporter
from mdata.runs import Run, list_runs

_UNREPORTED = ".unreported"  # in the folder of a run whose `train` has yet to give its result


@contextmanager
def resumable(folder: Path, what: str, reporter: Reporter) -> Iterator[None]:
    """Holds the folder of a run or a study, and after Ctrl-C says how to go on."""
    with held_alone(folder, what):
        try:
            yield
        except KeyboardInterrupt:
            reporter.say(f"{what} is stopped. To go on with it, repeat the same command.")
            raise


@contextmanager
def finishing(root: Path, runs: Sequence[Run], reporter: Reporter) -> Iterator[list[Run]]:
    """The trained runs as finished ones. Unless the block ends well, the same command only scores them again."""
    marks = [run.folder(root) / _UNREPORTED for run in runs]
    for mark in marks:
        mark.touch()
    try:
        yield [run.finish(root) for run in runs]
    except KeyboardInterrupt:
        reporter.say("The training is done. To score it, repeat the same command.")
        raise
    for mark in marks:
        remove(mark)


def unfinished_run(root: Path, wanted: Run, name: str | None, reporter: Reporter) -> Run | None:
    """The one that began just as `wanted` would, and has the `name` if that is given."""
    runs = [run for run in list_runs(root) if (run.name == name if name else run.model == wanted.model)]
    for run in runs:
        same = replace(wanted, name=run.name, started=run.started, release=run.release)
        if run == same or (run == replace(same, finished=True) and (run.folder(root) / _UNREPORTED).exists()):
            return same
    if not runs or (last := runs[-1]).finished:
        return None
    has_changed = last.snapshot != wanted.snapshot
    why = "the project has changed since it began" if has_changed else "it began with other options or versions"
    stuck = f"The unfinished run {last.name} cannot go on, as {why}."
    if name:
        raise MdataError(f"{stuck} Choose another --name, or delete {last.folder(root)}.")
    if has_changed:
        reporter.say(f"{stuck} A new run begins. You may delete {last.folder(root)}.")
    return None
