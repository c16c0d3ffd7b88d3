"""Random streams that are spawned by name, so that no two purposes or seeds share one."""

import hashlib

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
