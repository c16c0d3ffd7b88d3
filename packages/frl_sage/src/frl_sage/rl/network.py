"""Many small networks at once. Each is one row of a flat `[batch, parameters]` tensor."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from fedcore.seeding import torch_stream
from frl_sage.rl.spaces import Spaces

_MINUS_ONE = torch.tensor(-1.0)


class MLP:
    """Tanh layers on `[batch, features, samples]`, from a weight and a bias for each layer.

    The backward pass is written out: it needs no graph, and works in place where it can.
    """

    def __init__(self, tensors: Sequence[Tensor], dtype: torch.dtype) -> None:
        cast = [tensor.to(dtype, memory_format=torch.contiguous_format) for tensor in tensors]
        self._layers = list(zip(cast[0::2], cast[1::2], strict=True))
        self._dtype = dtype
        self._inputs: list[Tensor] = []

    def __call__(self, features: Tensor) -> Tensor:
        features = features.to(self._dtype)
        self._inputs = [features]
        for weight, bias in self._layers[:-1]:
            # tanh(z) = 2 sigmoid(2 z) - 1, and PyTorch's sigmoid is up to ten times faster.
            features = torch.baddbmm(bias, weight, features, beta=2, alpha=2).sigmoid_()
            self._inputs.append(torch.add(_MINUS_ONE, features, alpha=2, out=features))
        weight, bias = self._layers[-1]
        return torch.baddbmm(bias, weight, features).float()

    def backward(self, slope: Tensor) -> list[Tensor]:
        """Each tensor's gradient, given the loss's derivative by the last call's outputs."""
        slope = slope.to(self._dtype)
        gradients: list[Tensor] = []
        for weight, _ in reversed(self._layers):
            inputs = self._inputs.pop()
            gradients[:0] = torch.bmm(slope, inputs.mT), slope.sum(2, keepdim=True)
            if self._inputs:
                slope = torch.bmm(weight.mT, slope)
                torch.ops.aten.tanh_backward.grad_input(slope, inputs, grad_input=slope)
        return gradients


class Parts(NamedTuple):
    """Views of flat weights, each `[batch, rows, columns]`. A learner may have no critic."""

    actor: list[Tensor]
    log_std: Tensor
    critic: list[Tensor]


class Architecture:
    """An actor, and perhaps a separate critic, each with two hidden layers."""

    def __init__(self, spaces: Spaces, hidden: int, has_critic: bool = True) -> None:
        self.spaces, self.distribution = spaces, spaces.distribution
        widths = [len(spaces.observation_scale), hidden, hidden]
        self._actor = _layer_shapes([*widths, self.distribution.size])
        self._critic = _layer_shapes([*widths, 1]) if has_critic else []
        self._shapes = [*self._actor, (self.distribution.spreads, 1), *self._critic]
        self.sizes = [rows * columns for rows, columns in self._shapes]

    def parts(self, weights: Tensor) -> Parts:
        pieces = zip(weights.split(self.sizes, 1), self._shapes, strict=True)
        views = [piece.view(len(weights), *shape) for piece, shape in pieces]
        count = len(self._actor)
        return Parts(views[:count], views[count], views[count + 1 :])

    def initial_weights(self, seed: int) -> Tensor:
        """Orthogonal matrices and zero biases. A small last layer makes all actions alike."""
        weights, generator = torch.zeros(1, sum(self.sizes)), torch_stream(seed, "weights")
        parts = self.parts(weights)
        matrices = parts.actor[0::2] + parts.critic[0::2]
        for matrix, gain in zip(
            matrices, (2**0.5, 2**0.5, 0.01, 2**0.5, 2**0.5, 0.1), strict=False
        ):
            torch.nn.init.orthogonal_(matrix[0], gain, generator)
        return weights[0]


def _layer_shapes(widths: Sequence[int]) -> list[tuple[int, int]]:
    return [(rows, columns) for inputs, rows in pairwise(widths) for columns in (inputs, 1)]


def cache_sized(tensor: Tensor, dim: int, size: int) -> Sequence[Tensor]:
    """Blocks whose activations stay in a CPU's cache. A GPU takes everything at once."""
    return tensor.split(max(size, 1), dim) if tensor.is_cpu else (tensor,)
