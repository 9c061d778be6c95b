"""Runs FiftyOne's service wrapper: `python -m mdata.store.wrapper FIFTYONE_FOLDER ARGUMENTS...`.

It needs nothing of FiftyOne but one small module, so it runs under an empty stand-in for the package, which saves
seconds.
"""

import ctypes
import runpy
import sys
import types

import psutil

_EVENT_MODIFY_STATE = 2


def shut_down(process: psutil.Process) -> None:
    """Ask a process to end. On Windows `terminate` kills, and mongod waits for a named event instead of a signal."""
    if sys.platform == "win32":
        kernel = ctypes.windll.kernel32
        if event := kernel.OpenEventW(_EVENT_MODIFY_STATE, False, f"Global\\Mongo_{process.pid}"):
            kernel.SetEvent(event)
            kernel.CloseHandle(event)
            return
    psutil.Process.terminate(process)


def main() -> None:
    folder = sys.argv.pop(1)
    sys.modules["fiftyone"] = types.ModuleType("fiftyone")
    sys.modules["fiftyone"].__path__ = [folder]
    psutil.Popen.terminate = shut_down  # which is how the wrapper ends its command
    runpy.run_path(f"{folder}/service/main.py", run_name="__main__")


if __name__ == "__main__":
    main()
