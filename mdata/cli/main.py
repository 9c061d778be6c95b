"""The `mdata` program."""

import errno
import gc
import io
import json
import signal
import sys

import typer

from mdata.cli import augmenting, choosing, curating, data, deploying, releasing, reviewing, scoring, starting, training
from mdata.cli.terminal import TerminalReporter
from mdata.core.errors import RUNTIME_CURE, MdataError, UsageError

_DISK_FULL = "The disk of the project, the output or the database is full. Make room, and run the command again."
_DLL_ERRORS = (126, 127, 1114)  # Windows' codes, as torch passes them on: not found, too old, would not start
_USUAL_VALUES = {"--ray": "local", "--on": ""}

app = typer.Typer(
    help="Label, check and split image datasets for mines, train detectors and size rocks. Try `mdata demo`.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
classes = typer.Typer(help="Rename, merge, drop or reorder classes, now and in later imports.", no_args_is_help=True)
measure = typer.Typer(help="Measure rock sizes, or the clearance between two machines.", no_args_is_help=True)


app.command("import")(data.import_)
for command in (
    *(data.stats, curating.audit, choosing.exclude, choosing.include, choosing.tag),
    *(augmenting.augment, curating.split, curating.kfold, releasing.release, releasing.diff),
    *(training.train, training.tune),
    *(scoring.evaluate, scoring.compare),
    *(reviewing.app, reviewing.review, reviewing.select, reviewing.annotate, reviewing.prelabel),
    *(deploying.predict, data.export, data.history, data.restore, data.relink, starting.demo, starting.doctor),
):
    app.command()(command)
for change in (data.rename, data.merge, data.drop, data.reorder):
    classes.command()(change)
for measurement in (deploying.rocks, deploying.clearance):
    measure.command()(measurement)
app.add_typer(measure, name="measure")
app.add_typer(classes, name="classes")


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a Chinese class name in a Western code page
    gc.set_threshold(200_000)  # imports and labels make millions of objects, and next to no garbage
    # albumentations would load torch, which takes seconds, only for transforms that a pipeline file may not have.
    sys.modules.setdefault("albumentations.pytorch", None)  # type: ignore[arg-type]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as orderly an end as Ctrl-C
    try:
        app(with_usual_values(sys.argv[1:]))
    except MdataError as error:
        _fail(str(error), 2 if isinstance(error, UsageError) else 1)
    except ImportError as error:
        if "DLL load failed" not in str(error):
            raise
        _fail(f"{error} {RUNTIME_CURE}", 1)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}."
        if error.errno == errno.ENOSPC:
            cause += f" {_DISK_FULL}"
        if getattr(error, "winerror", None) in _DLL_ERRORS:
            cause += f" {RUNTIME_CURE}"
        _fail(cause, 1)
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the work is over, and only the orderly exit is left
        if "triton" not in sys.modules:  # torch's compiler, which would print its frozen objects as leaks
            gc.freeze()  # the exit need not search what is about to go


def with_usual_values(arguments: list[str]) -> list[str]:
    """typer has no option whose value may be left out."""
    following = [*arguments[1:], "-"]
    return [
        f"{argument}={_USUAL_VALUES[argument]}" if argument in _USUAL_VALUES and after.startswith("-") else argument
        for argument, after in zip(arguments, following, strict=False)
    ]


def _fail(message: str, exit_code: int) -> None:
    TerminalReporter().say(f"Error: {message}")
    if "--json" in sys.argv:
        print(json.dumps({"error": message}))
    sys.exit(exit_code)
