"""The networks that clients train, on `[images, 3, 32, 32]`."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from trust_dqn.config import IMAGE_SIZE
from trust_dqn.simulation.dense import Dense
from trust_dqn.simulation.pooling import relu_pool
from trust_dqn.simulation.winograd import WinogradConv


class CNN(nn.Module):
    """The paper's network: 545,098 parameters for ten classes."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 32, 3, padding=1)
        self.conv2 = WinogradConv(32, 64)
        self.dense = Dense(64 * (IMAGE_SIZE // 4) ** 2, 128)
        self.output = nn.Linear(128, classes)

    def forward(self, images: Tensor) -> Tensor:
        features = self.conv2.pooled(relu_pool(self.conv1(images)))
        # Channels are last in memory, so flattening in that order copies nothing.
        hidden = self.dense(features.permute(0, 2, 3, 1).flatten(1)).relu()
        logits: Tensor = self.output(hidden)
        return logits


def _normalized_conv(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class _Block(nn.Module):
    """A residual block that halves the map's sides and doubles its channels."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.first = _normalized_conv(inputs, 2 * inputs, 3, stride=2)
        self.second = _normalized_conv(2 * inputs, 2 * inputs, 3)
        self.shortcut = _normalized_conv(inputs, 2 * inputs, 1, stride=2)

    def forward(self, features: Tensor) -> Tensor:
        return torch.relu_(self.second(self.first(features).relu_()) + self.shortcut(features))


class ResNet(nn.Module):
    """Two residual blocks, BatchNorm and global pooling: 290,090 parameters for ten classes."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.stem = _normalized_conv(3, 32, 3)
        self.blocks = nn.Sequential(_Block(32), _Block(64))
        self.output = nn.Linear(128, classes)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.output(self.blocks(relu_pool(self.stem(images))).mean((2, 3)))
        return logits


ModelFactory = Callable[[int], nn.Module]
MODELS: dict[str, ModelFactory] = {"cnn": CNN, "resnet": ResNet}
