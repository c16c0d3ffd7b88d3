"""ReLU and 2x2 max pooling in one step, with exactly PyTorch's values and gradients.

Read as integers, positive floats keep their order and negative ones stay below zero, which is all
that the two operations need. Integer comparisons vectorize well, and no indices are stored.
"""

from typing import Any

import torch
from torch import Tensor

_SAME_SIZE_INTEGER = {2: torch.int16, 4: torch.int32}


def relu_pool(features: Tensor) -> Tensor:
    """`max_pool2d(relu(features), 2)` for `[images, channels, rows, columns]` with even sides.

    On a CPU the backward pass overwrites `features` with their gradient, which spares the cache.
    """
    if not features.is_cpu:  # What counts on a GPU is the number of kernels.
        return torch.max_pool2d(features, 2).relu()
    pooled: Tensor = _ReluPool.apply(features.permute(0, 2, 3, 1).contiguous())
    return pooled.permute(0, 3, 1, 2)


class _ReluPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor) -> Tensor:
        images, rows, columns, channels = ctx.shape = features.shape
        beside = features.view(_SAME_SIZE_INTEGER[features.itemsize]).view(-1, 2, channels)
        above = torch.maximum(*beside.unbind(1)).view(-1, 2, columns // 2 * channels)
        pooled = torch.maximum(*above.unbind(1)).clamp_min_(0)
        ctx.save_for_backward(beside, above, pooled)
        return pooled.view(features.dtype).view(images, rows // 2, columns // 2, channels)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        beside, above, pooled = ctx.saved_tensors
        bits = pooled.clamp_max(1).mul_(gradient.reshape(pooled.shape).view(pooled.dtype))
        return _to_larger(_to_larger(bits, above), beside).view(gradient.dtype).view(ctx.shape)


def _to_larger(gradient: Tensor, pairs: Tensor) -> Tensor:
    """Overwrite `[groups, 2, width]`: the larger of each pair gets the gradient, the other 0."""
    first, second = pairs.unbind(1)
    gradient = gradient.view(first.shape)
    first.ge_(second).mul_(gradient)
    torch.sub(gradient, first, out=second)
    return pairs
