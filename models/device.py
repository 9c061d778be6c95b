"""The device to train on and its fastest safe precision."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any, NamedTuple

import torch

from mdata.core.errors import MdataError


class Device(NamedTuple):
    device: torch.device
    bfloat16: bool

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)

    def __str__(self) -> str:
        on_gpu = self.device.type == "cuda"
        name = torch.cuda.get_device_name() if on_gpu else f"CPU, {torch.get_num_threads()} threads"
        return f"{name}, {'bfloat16' if self.bfloat16 else 'float32'}"


@cache
def best_device() -> Device:
    if torch.cuda.is_available():
        return Device(torch.device("cuda"), torch.cuda.is_bf16_supported(including_emulation=False))
    # Without the instructions, bfloat16 is emulated and several times slower than float32.
    return Device(torch.device("cpu"), torch.cpu._is_avx512_bf16_supported())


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
