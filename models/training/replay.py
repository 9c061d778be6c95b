"""CUDA graphs. A GPU does a small model's step in a fraction of the time that Python takes to ask for it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


class Replayed:
    """A function of tensors, recorded once for each shape of its inputs, and then run on the GPU without Python.

    The function may not read a value back from the GPU, and what it changes must stay at its place in memory.
    """

    def __init__(self, function: Callable[..., dict[str, Tensor]]) -> None:
        self._function, self._stream, self._memory = function, torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        self._recordings: dict[Any, tuple[torch.cuda.CUDAGraph, list[Tensor], dict[str, Tensor]]] = {}
        self._has_run = False

    def __call__(self, *inputs: Tensor) -> dict[str, Tensor]:
        """The results hold until the next call."""
        if not self._has_run:
            return self._run_plainly([tensor.cuda() for tensor in inputs])
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes not in self._recordings:
            graph, places = torch.cuda.CUDAGraph(), [tensor.to("cuda", copy=True) for tensor in inputs]
            with torch.cuda.graph(graph, self._memory, self._stream, capture_error_mode="thread_local"):
                self._recordings[shapes] = graph, places, self._function(*places)
        graph, places, results = self._recordings[shapes]
        for place, tensor in zip(places, inputs, strict=True):
            place.copy_(tensor, non_blocking=True)
        graph.replay()
        return results

    def _run_plainly(self, inputs: list[Tensor]) -> dict[str, Tensor]:
        """The libraries and the optimizers set themselves up in the first call, which cannot be recorded."""
        self._has_run = True
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            results = self._function(*inputs)
        torch.cuda.synchronize()
        return results
