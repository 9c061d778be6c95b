"""The `mdata` program."""

import errno
import gc
import io
import json
import sys

from mdata.cli.interrupts import stopped_by_ctrl_c
from mdata.core.errors import RUNTIME_CURE, MdataError, UsageError

_DISK_FULL = "The disk of the project, the output or the database is full. Make room, and run the command again."
_DLL_ERRORS = (126, 127, 1114)  # Windows' codes, as torch passes them on: not found, too old, would not start


@stopped_by_ctrl_c()
def main() -> None:
    from mdata.cli.commands import app, with_usual_values  # slow enough for Ctrl-C to come meanwhile

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a Chinese class name in a Western code page
    gc.set_threshold(200_000)  # imports and labels make millions of objects, and next to no garbage
    # albumentations would load torch, which takes seconds, only for transforms that a pipeline file may not have.
    sys.modules.setdefault("albumentations.pytorch", None)  # type: ignore[arg-type]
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
        if "triton" not in sys.modules:  # torch's compiler, which would print its frozen objects as leaks
            gc.freeze()  # the exit need not search what is about to go


def _fail(message: str, exit_code: int) -> None:
    from mdata.cli.terminal import TerminalReporter

    TerminalReporter().say(f"Error: {message}")
    if "--json" in sys.argv:
        print(json.dumps({"error": message}))
    sys.exit(exit_code)
