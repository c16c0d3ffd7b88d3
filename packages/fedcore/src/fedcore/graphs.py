"""CUDA graphs: thousands of tiny kernels for the price of one launch."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

_CALLS_BEFORE_CAPTURE = 3


class Replayed[T]:
    """Calls `work(*tensors, **constants)`, as a graph once those shapes and constants recur.

    A replay runs no Python, so `work` must keep its state in tensors that it changes in place, and
    draw only from `generators`. Its result holds until the next call.
    """

    def __init__(self, work: Callable[..., T], generators: Sequence[torch.Generator] = ()) -> None:
        self._work, self._generators, self._stream = work, generators, torch.cuda.Stream()
        self._calls: Counter[Hashable] = Counter()
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, list[Tensor], T]] = {}
        self._pool = torch.cuda.graph_pool_handle()

    def forget(self) -> None:
        """Free the graphs. The garbage collector might do so amid a capture, and break it."""
        self._calls.clear()
        if self._graphs:
            self._graphs.clear()
            torch.cuda.empty_cache()  # A later capture could neither use nor free their memory.
            self._pool = torch.cuda.graph_pool_handle()

    def __call__(self, *tensors: Tensor, **constants: Hashable) -> T:
        key = (*(tensor.shape for tensor in tensors), *constants.items())
        if key not in self._graphs:
            self._calls[key] += 1
            if self._calls[key] <= _CALLS_BEFORE_CAPTURE:
                with self._on_own_stream():
                    return self._work(*tensors, **constants)
            self._capture(key, [tensor.clone() for tensor in tensors], constants)
        graph, inputs, result = self._graphs[key]
        for kept, tensor in zip(inputs, tensors, strict=True):
            kept.copy_(tensor)
        graph.replay()
        return result

    def _capture(self, key: Hashable, inputs: list[Tensor], constants: dict[str, Any]) -> None:
        graph = torch.cuda.CUDAGraph()
        for generator in self._generators:
            graph.register_generator_state(generator)
        # Not `torch.cuda.graph`, which would wait for all other streams and empty the cache.
        with self._on_own_stream():
            graph.capture_begin(self._pool)
            try:
                result = self._work(*inputs, **constants)
            finally:
                graph.capture_end()
        self._graphs[key] = graph, inputs, result

    @contextmanager
    def _on_own_stream(self) -> Iterator[None]:
        """Libraries set up their memory for each stream, which must happen before a capture."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            yield
        torch.cuda.current_stream().wait_stream(self._stream)
