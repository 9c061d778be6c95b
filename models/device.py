"""The device to train on and its fastest safe precision."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any, NamedTuple

import torch

from mdata.core.devices import chosen_device, nvidia_card
from mdata.core.errors import MdataError
from mdata.core.words import many

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # of glibc's malloc.h
_REINSTALL = "Run `pip uninstall torch torchvision`, then the command that https://pytorch.org/get-started gives for"


class Device(NamedTuple):
    device: torch.device
    bfloat16: bool

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)

    def __str__(self) -> str:
        on_gpu = self.device.type == "cuda"
        name = torch.cuda.get_device_name() if on_gpu else f"CPU, {many(torch.get_num_threads(), 'thread')}"
        return f"{name}, {'bfloat16' if self.bfloat16 else 'float32'}"


def best_device() -> Device:
    """The one that the user chose; else the GPU if it works, else the CPU."""
    return _device(chosen_device())


@cache
def _device(choice: str) -> Device:
    if choice != "cpu" and not _gpu_fault():
        return Device(torch.device("cuda"), torch.cuda.is_bf16_supported(including_emulation=False))
    if choice == "cuda":
        raise MdataError(f"The GPU cannot be used: {_gpu_fault()} Or give --device cpu.")
    # Without the instructions, bfloat16 is emulated and several times slower than float32.
    return Device(torch.device("cpu"), torch.cpu._is_avx512_bf16_supported())


def unused_card() -> str:
    """Why this computer's NVIDIA card is not used, with the cure. Empty if it is, or if the user does not want it."""
    is_wanted = chosen_device() == "auto" and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")
    card = nvidia_card() if is_wanted and _gpu_fault() else None
    return f"The {card} is not used: {_gpu_fault()}" if card else ""


@cache
def _gpu_fault() -> str:
    """Empty if the GPU works."""
    if not torch.backends.cuda.is_built():
        return f"this PyTorch ({torch.__version__}) has no CUDA, as is usual on Windows. {_REINSTALL} a CUDA build."
    if not torch.cuda.is_available():
        return f"PyTorch finds no NVIDIA card with a driver for CUDA {torch.version.cuda}. Update the card's driver."
    try:  # a card that this build has no code for counts as available, and fails at its first work
        pixels = torch.ones(1, 1, 8, 8, device="cuda")
        torch.conv2d(pixels, pixels).item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        if "out of memory" in cause or "busy" in cause:
            return f"another program is using it ({cause}). Close that program."
        return (
            f"this PyTorch ({torch.__version__}) does not run on it ({cause}). "
            f"{_REINSTALL} a build for the card: an old card needs an older CUDA."
        )
    return ""


def keep_freed_memory() -> None:
    """glibc gives large blocks back to the system, and a step would spend a tenth of its time on getting them again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 512 << 20)


@contextmanager
def enough_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # The CPU's allocator has no error class of its own.
        if not isinstance(error, MemoryError | torch.OutOfMemoryError) and "DefaultCPUAllocator" not in str(error):
            raise
        raise MdataError(
            f"The memory is full ({best_device()}). Close other programs, or use `--size small`, "
            "a lower `--set batch_size=` or a lower `--set longest_side_px=`."
        ) from error
