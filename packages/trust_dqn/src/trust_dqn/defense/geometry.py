"""Lengths, angles and the median of `[clients, numbers]`, without copying all rows at once."""

import torch
from torch import Tensor

_MEDIAN_BLOCK = 2**20  # Numbers sorted at a time, so that memory doesn't double.


def norms(updates: Tensor) -> Tensor:
    """In float64, so that no finite update overflows."""
    return torch.stack([row.double().norm() for row in updates])


def cosines(updates: Tensor, reference: Tensor) -> Tensor:
    """Each row's cosine with `reference`, in float64; zero where either has no length."""
    reference = reference.double()
    return torch.stack([torch.cosine_similarity(row.double(), reference, 0) for row in updates])


def median_update(updates: Tensor) -> Tensor:
    blocks = updates.split(max(1, _MEDIAN_BLOCK // len(updates)), dim=1)
    return torch.cat([_median(block) for block in blocks])


def _median(block: Tensor) -> Tensor:
    lower = block.median(0).values
    # Of an even count torch takes the lower middle value, which would bias every coordinate.
    return lower if len(block) % 2 else lower / 2 - (-block).median(0).values / 2
