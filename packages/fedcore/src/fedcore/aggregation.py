"""Aggregation rules over stacked updates, `[..., clients, parameters]`."""

import torch
from torch import Tensor

# Updates are cleaned a block at a time, so that they are never all copied at once.
_BLOCK_CLIENTS, _BLOCK_NUMBERS = 32, 2**22


def is_finite(updates: Tensor) -> Tensor:
    """Which updates hold neither NaN nor infinity, `[..., clients]`."""
    return updates.amax(-1).isfinite() & updates.amin(-1).isfinite()


def shares(weights: Tensor) -> Tensor:
    """Scale `[..., clients]` to a sum of one. Weights that are all zero stay zero."""
    total = weights.sum(-1, keepdim=True)
    return weights / torch.where(total > 0, total, 1)


def fedavg(updates: Tensor, weights: Tensor | None = None) -> Tensor:
    """The weighted mean sum(n_i u_i) / sum(n_i) of the finite updates, `[..., parameters]`.

    With no weight left the result is zero, which keeps the model.

    >>> fedavg(torch.tensor([[0.0], [4.0], [torch.nan]]), torch.tensor([1.0, 3.0, 9.0]))
    tensor([3.])
    """
    kept = is_finite(updates).to(updates.dtype)
    if weights is not None:
        kept = kept * weights.to(updates.dtype)
    total = updates.new_zeros(*updates.shape[:-2], 1, updates.shape[-1])
    size = max(1, min(_BLOCK_CLIENTS, _BLOCK_NUMBERS // updates.shape[-1]))
    blocks = zip(shares(kept).split(size, -1), updates.split(size, -2), strict=True)
    for share, block in blocks:
        total += share.unsqueeze(-2) @ block.nan_to_num()
    return total.squeeze(-2)
