"""Convolution, ReLU and pooling with fewer products: F(4 x 4, 3 x 3) of Lavin and Gray (2016).

A 6 x 6 tile and the kernel are taken to a basis in which convolving them is one product for each of
36 points, where the direct way needs 144. Autograd carries the saving over to both gradients.

The way back from that basis is linear, so it can give the differences that pooling needs, for
max(a, b) = b + relu(a - b). The map before pooling is never put together.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from trust_dqn.simulation.pooling import relu_pool

_TILE, _KERNEL = 4, 3
_POINTS = _TILE + _KERNEL - 1
_NODES = (0, 1, -1, 0.5, -2)  # With infinity, these lose the least to rounding.
# It has been timed only in float32 with AVX2, so other hardware keeps the direct products.
_PAYS_HERE = torch.backends.cpu.get_cpu_capability() == "AVX2"


class WinogradConv(nn.Conv2d):
    """With padding 1, for square maps whose side is a multiple of four."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, _KERNEL, padding=1)

    def pooled(self, images: Tensor) -> Tensor:
        """`max_pool2d(relu(self(images)), 2)`."""
        if _PAYS_HERE and self.training and images.is_cpu and images.dtype == torch.float32:
            return self.by_tiles(images)
        return relu_pool(self(images))

    def by_tiles(self, images: Tensor) -> Tensor:
        count, channels, side, _ = images.shape
        tiles, (of_line, of_kernel, to_windows) = side // _TILE, _transforms(side)
        down = (of_line @ images.permute(2, 3, 0, 1).reshape(side, -1)).view(len(of_line), side, -1)
        both = torch.bmm(of_line.expand(len(down), -1, -1), down).view(_POINTS, tiles, _POINTS, -1)
        kernels = of_kernel @ self.weight.permute(2, 3, 1, 0).reshape(_KERNEL**2, -1)
        products = torch.bmm(
            both.transpose(1, 2).reshape(_POINTS**2, -1, channels),
            kernels.view(_POINTS**2, channels, -1),
        )
        windows = (to_windows @ products.flatten(1)).view(4, 2, 2, tiles, tiles, count, -1)
        maps = _largest(*windows).permute(4, 2, 0, 3, 1, 5).reshape(count, side // 2, side // 2, -1)
        assert self.bias is not None
        return maps.add_(self.bias).relu_().permute(0, 3, 1, 2)


def _largest(a_less_b: Tensor, c_less_d: Tensor, b_less_d: Tensor, d: Tensor) -> Tensor:
    """max(a, b, c, d)."""
    upper, lower = a_less_b.relu() + b_less_d, c_less_d.relu()
    return (upper.sub_(lower).relu_() + lower).add_(d)


@cache
def _transforms(side: int) -> list[Tensor]:
    """From a line of the map to `[points x tiles]`, from a kernel to points, and from points to
    `_largest`'s arguments for each of a tile's four windows."""

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(_NODES, terms, increasing=True), np.eye(terms)[-1]])

    of_line = np.zeros((_POINTS, side // _TILE, side + 2))
    for tile, start in enumerate(range(0, side, _TILE)):
        of_line[:, tile, start : start + _POINTS] = np.linalg.inv(evaluation(_POINTS)).T
    of_kernel, to_tile = (np.kron(m, m) for m in (evaluation(_KERNEL), evaluation(_TILE).T))
    a, b, c, d = to_tile.reshape(2, 2, 2, 2, -1).transpose(1, 3, 0, 2, 4).reshape(4, 4, -1)
    matrices = of_line[..., 1:-1].reshape(-1, side), of_kernel, np.vstack([a - b, c - d, b - d, d])
    return [torch.tensor(matrix, dtype=torch.float32) for matrix in matrices]
