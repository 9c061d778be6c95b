"""The device to train on and its fastest safe precision."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any, NamedTuple

import torch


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
