"""Random streams that are spawned by name, so that no two purposes or seeds share one."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def _entropy(seed: int, name: tuple[str | int, ...]) -> int:
    return int.from_bytes(hashlib.sha256(repr((seed, *name)).encode()).digest())


def numpy_stream(seed: int, *name: str | int) -> np.random.Generator:
    """The stream of `seed` that is called `name`.

    >>> numpy_stream(0, "client", 1).random() == numpy_stream(1, "client", 0).random()
    False
    """
    return np.random.default_rng(_entropy(seed, name))


def torch_stream(seed: int, *name: str | int, device: str = "cpu") -> torch.Generator:
    """Like `numpy_stream`, for draws that stay on `device`."""
    return torch.Generator(device).manual_seed(_entropy(seed, name) % 2**63)


@contextmanager
def global_stream(seed: int, *name: str | int, device: str = "cpu") -> Iterator[None]:
    """Seed PyTorch's global generator, which layers draw from, and give the caller's back."""
    start = int(numpy_stream(seed, *name).integers(2**32))
    with torch.random.fork_rng(devices=[] if device == "cpu" else [device]):
        torch.default_generator.manual_seed(start)
        if device == "cuda":
            torch.cuda.manual_seed(start)
        yield
