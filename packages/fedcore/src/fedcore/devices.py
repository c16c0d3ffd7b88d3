"""Where, and in which precision, a run computes."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from fedcore.config import RunConfig
from fedcore.errors import InputError

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}


def resolve_hardware[ConfigT: RunConfig](config: ConfigT) -> ConfigT:
    """Replace `auto` by this machine's choice of device and precision."""
    device, precision = config.device, config.precision
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    elif device == "cuda" and not torch.cuda.is_available():
        raise InputError("--device cuda: PyTorch finds no GPU here. Use --device cpu.")
    if precision == "auto":
        # Agreement with float32 has been measured on a CPU only.
        native = device == "cpu" and torch.cpu._is_avx512_bf16_supported()
        precision = "bfloat16" if native else "float32"
    return config.model_copy(update={"device": device, "precision": precision})


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep each tensor operation on one thread: splitting it would change its rounding."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def large_empty(shape: tuple[int, ...], device: str) -> torch.Tensor:
    """Uninitialized float32. NumPy asks for huge pages, which are far cheaper to touch first."""
    if device == "cpu":
        return torch.from_numpy(np.empty(shape, np.float32))
    return torch.empty(shape, device=device)


def keep_freed_memory() -> None:
    """Stop the C library from unmapping activations after each step, only to fault them in again.

    glibc keeps blocks up to the largest size that has been freed, as far as 32 MB.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)
