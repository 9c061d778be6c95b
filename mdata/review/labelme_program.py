"""labelme, which is a program of its own and is never imported."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

from mdata.core.desktop import has_desktop

PROGRAM_VARIABLE = "MDATA_LABELME"


def can_open_labelme() -> bool:
    return has_desktop() and _program() is not None


def open_labelme(folder: Path, class_list: Path) -> None:
    """Returns when it is closed."""
    # OpenCV may have pointed Qt at its own plugins; labelme reads its list of classes in Python's default encoding.
    environment = {name: value for name, value in os.environ.items() if name != "QT_QPA_PLATFORM_PLUGIN_PATH"}
    command = [str(_program()), str(folder), "--labels", str(class_list)]
    with subprocess.Popen(command, env=environment | {"PYTHONUTF8": "1"}, stdout=subprocess.DEVNULL) as program:
        try:
            program.wait()
        except KeyboardInterrupt:
            program.terminate()
            raise


def _program() -> str | None:
    beside_mdata = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    return shutil.which(os.environ.get(PROGRAM_VARIABLE) or "labelme", path=beside_mdata)
