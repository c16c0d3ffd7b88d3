"""The networks that clients train, on `[images, 3, 32, 32]`."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from fedcore.seeding import numpy_stream
from trust_dqn.config import IMAGE_SIZE
from trust_dqn.simulation.pooling import relu_pool


class CNN(nn.Module):
    """The paper's network: 545,098 parameters for ten classes."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 32, 3, padding=1)
        self.conv2 = nn.Conv2d(32, 64, 3, padding=1)
        self.dense = nn.Linear(64 * (IMAGE_SIZE // 4) ** 2, 128)
        self.output = nn.Linear(128, classes)

    def forward(self, images: Tensor) -> Tensor:
        features = relu_pool(self.conv2(relu_pool(self.conv1(images))))
        # Channels are last in memory, so flattening in that order copies nothing.
        hidden = self.dense(features.permute(0, 2, 3, 1).flatten(1)).relu()
        logits: Tensor = self.output(hidden)
        return logits


MODELS: dict[str, Callable[[int], nn.Module]] = {"cnn": CNN}


def initial_weights(model: str, classes: int, seed: int) -> Tensor:
    """PyTorch's usual start as one flat vector, leaving the caller's global generator as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(numpy_stream(seed, "weights").integers(2**32)))
        return nn.utils.parameters_to_vector(MODELS[model](classes).parameters()).detach()
