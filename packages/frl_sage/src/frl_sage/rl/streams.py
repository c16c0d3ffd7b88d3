"""One random stream for each run of a batch, so that no run's draws depend on its batch-mates."""

from collections.abc import Sequence

import torch
from torch import Tensor

from fedcore.seeding import torch_stream


class Streams:
    def __init__(self, seeds: Sequence[int], name: str, device: str = "cpu") -> None:
        self.seeds, self.name, self.device = seeds, name, device
        self.generators = [torch_stream(seed, name, device=device) for seed in seeds]

    def uniform(self, *shape: int, low: float = 0, high: float = 1) -> Tensor:
        """`[runs, *shape]`, uniform in [low, high)."""
        draws = torch.empty(len(self.generators), *shape, device=self.device)
        for run, generator in zip(draws, self.generators, strict=True):
            run.uniform_(low, high, generator=generator)
        return draws
