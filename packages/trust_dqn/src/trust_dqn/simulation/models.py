"""The networks that clients train, on `[images, 3, 32, 32]`."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from fedcore.seeding import numpy_stream
from trust_dqn.config import IMAGE_SIZE

_SAME_SIZE_INTEGER = {2: torch.int16, 4: torch.int32, 8: torch.int64}


def relu_pool(features: Tensor) -> Tensor:
    """ReLU and 2x2 max pooling. Pooling goes first, which leaves ReLU a quarter of the work."""
    if features.requires_grad:
        return nn.functional.max_pool2d(features, 2).relu()
    # Prediction needs no indices. Read as integers, which compare faster, positive floats keep
    # their order and negative ones stay below zero.
    bits = features.view(_SAME_SIZE_INTEGER[features.itemsize])
    bits = torch.maximum(bits[:, :, 0::2], bits[:, :, 1::2])
    return torch.maximum(bits[..., 0::2], bits[..., 1::2]).clamp_min_(0).view(features.dtype)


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
