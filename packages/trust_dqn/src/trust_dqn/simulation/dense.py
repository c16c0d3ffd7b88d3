"""A dense layer that trains on oneDNN's float32 products.

PyTorch gives them to MKL, which runs at half that speed on AMD's AVX-512 cores.
"""

from typing import Any

import torch
from torch import Tensor, nn

_PAYS_HERE = torch.backends.cpu.get_cpu_capability() == "AVX512"


class Dense(nn.Linear):
    """For `[examples, features]`."""

    def forward(self, features: Tensor) -> Tensor:
        if _PAYS_HERE and self.training and features.is_cpu and features.dtype == torch.float32:
            return self.by_onednn(features)
        return super().forward(features)

    def by_onednn(self, features: Tensor) -> Tensor:
        # The right side gets repacked on each call, so the large weights go on the left.
        products: Tensor = _RowProducts.apply(self.weight, features)
        return products.T + self.bias


def _row_products(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right.T`."""
    products: Tensor = torch.ops.mkldnn._linear_pointwise(left, right, None, "none", [], "")
    return products


class _RowProducts(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Tensor:
        ctx.save_for_backward(left, right)
        return _row_products(left, right)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        left, right = ctx.saved_tensors
        return _row_products(gradient, right.T), _row_products(gradient.T, left.T)
