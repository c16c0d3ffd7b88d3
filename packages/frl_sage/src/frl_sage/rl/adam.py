"""Adam on one stacked tensor. Its state is elementwise, so each row has an optimizer of its own."""

import torch
from torch import Tensor
from torch.optim.adam import adam

EPSILON = 1e-5


class Adam:
    """Calls PyTorch's fused kernel directly: its optimizer class takes two seconds to load."""

    def __init__(self, like: Tensor) -> None:
        self._state = [torch.zeros_like(like)], [torch.zeros_like(like)]
        self._steps = [like.new_zeros(())]

    def step(self, weights: Tensor, gradients: Tensor, lr: float | Tensor) -> None:
        """Update contiguous `weights` in place."""
        adam(
            [weights], [gradients.contiguous()], *self._state, [], self._steps,
            fused=True, lr=lr, beta1=0.9, beta2=0.999, eps=EPSILON,
            weight_decay=0, amsgrad=False, maximize=False,
        )  # fmt: skip
