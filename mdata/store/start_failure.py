"""Why a mongod did not start, from its exit code and its log."""

import re
from pathlib import Path

from mdata.core.errors import RUNTIME_CURE

MONGOD_LOG, WRAPPER_LOG = "log/mongo.log", "log/service.log"  # below the database folder

_NO_RUNTIME = f"it needs a DLL, such as MSVCP140.dll, that is missing or too old. {RUNTIME_CURE}"
_NO_AVX = (
    "this processor lacks instructions that it needs (AVX). Set FIFTYONE_DATABASE_URI to a MongoDB on another computer."
)
# With these it ends before it can write a log. The last is SIGILL; the others are Windows' status codes.
_CAUSES_BY_EXIT_CODE = {0xC0000135: _NO_RUNTIME, 0xC0000139: _NO_RUNTIME, 0xC000001D: _NO_AVX, -4: _NO_AVX}
# By number, as the words are in the system's language: ENOSPC, and Windows' ERROR_DISK_FULL.
_DISK_FULL = re.compile(r'No space left|not enough space|"(error|errno|code)":(28|112)\b')


def start_failure(folder: Path) -> str:
    wrapper_log, mongod_log = (_text(folder / name) for name in (WRAPPER_LOG, MONGOD_LOG))
    exited = re.search(r"exited with error (-?\d+):\s*(.*)", wrapper_log)
    logs = f"Its reasons are in {(folder / MONGOD_LOG).parent}."
    if exited and int(exited[1]) in _CAUSES_BY_EXIT_CODE:
        cause = _CAUSES_BY_EXIT_CODE[int(exited[1])]
    elif _DISK_FULL.search(mongod_log + wrapper_log) or not wrapper_log:  # a full disk has no room for a log either
        cause = f"it could not write there. Is that disk full? {logs}"
    else:
        last_words = (exited[2] or f"exit code {exited[1]}") if exited else wrapper_log.strip().rpartition("\n")[2]
        cause = f"{last_words.strip()[:300].rstrip('.')}. {logs}"
    return f"mongod would not start on {folder}: {cause}"


def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace") if file.is_file() else ""
