"""The user's choice of device, and the NVIDIA card of this computer. Neither needs torch, which is slow to import."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any, cast

from mdata.core.errors import UsageError

DEVICE_VARIABLE = "MDATA_DEVICE"
_CHOICES = ("auto", "cpu", "cuda")


def chosen_device() -> str:
    choice = os.environ.get(DEVICE_VARIABLE) or "auto"
    if choice not in _CHOICES:
        raise UsageError(f"--device and {DEVICE_VARIABLE} take auto, cpu or cuda; not {choice!r}.")
    return choice


@contextmanager
def using_device(choice: str | None) -> Iterator[None]:
    """None leaves the choice to the environment."""
    before = os.environ.get(DEVICE_VARIABLE, "")
    os.environ[DEVICE_VARIABLE] = choice or before
    try:
        chosen_device()
        yield
    finally:
        os.environ[DEVICE_VARIABLE] = before


def on_chosen_device[Function: Callable[..., Any]](function: Function) -> Function:
    """Gives a function that takes `**options` one more: `device`."""

    @wraps(function)
    def on_device(*arguments: Any, device: str | None = None, **options: Any) -> Any:
        with using_device(device):
            return function(*arguments, **options)

    return cast(Function, on_device)


def may_use_gpu() -> bool:
    return bool(shutil.which("nvidia-smi")) if chosen_device() == "auto" else chosen_device() == "cuda"


def nvidia_card() -> str | None:
    """Its name, from the program that comes with its driver."""
    if program := shutil.which("nvidia-smi"):
        with suppress(OSError, subprocess.SubprocessError):
            names = subprocess.check_output([program, "--query-gpu=name", "--format=csv,noheader"], timeout=20)
            return next(iter(names.decode(errors="replace").strip().splitlines()), None)
    return None
