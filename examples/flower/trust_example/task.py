"""The model, and generated data: noisy 8 x 8 pictures of four fixed patterns."""

import torch
from torch import Tensor, nn

CLASSES = 4


def new_model() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2),
        nn.Flatten(), nn.Linear(128, CLASSES),
    )  # fmt: skip


def examples(count: int, seed: int) -> tuple[Tensor, Tensor]:
    patterns = torch.randn(CLASSES, 1, 8, 8, generator=torch.Generator().manual_seed(0))
    generator = torch.Generator().manual_seed(seed)
    labels = torch.randint(CLASSES, [count], generator=generator)
    return patterns[labels] + 2 * torch.randn(count, 1, 8, 8, generator=generator), labels
