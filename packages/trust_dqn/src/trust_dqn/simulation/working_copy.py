"""A network to compute with, in the run's precision, and its exact float32 weights."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from fedcore.devices import DTYPES
from trust_dqn.config import Config
from trust_dqn.simulation.models import empty_model


class WorkingCopy:
    def __init__(self, config: Config, classes: int) -> None:
        self.model = empty_model(config.model, classes).to_empty(device=config.device)
        for layer in self.model.modules():
            # BatchNorm stays in float32: its running means move by small steps.
            if isinstance(layer, nn.Conv2d | nn.Linear):
                layer.to(dtype=DTYPES[config.precision], memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._parameters = list(self.model.parameters())
        # A float32 parameter is its own exact copy.
        self._exact = [parameter.detach().float() for parameter in self._parameters]
        pairs = zip(self._parameters, self._exact, strict=True)
        self._reduced = [(own.detach(), exact) for own, exact in pairs if own.dtype != exact.dtype]
        self._tensors = [*self._exact, *filter(Tensor.is_floating_point, self.model.buffers())]

    def load(self, tensors: Iterable[Tensor]) -> None:
        torch._foreach_copy_(self._tensors, list(tensors))
        self._round_off()

    def store(self, tensors: Iterable[Tensor]) -> None:
        torch._foreach_copy_(list(tensors), self._tensors)

    def descend(self, images: Tensor, labels: Tensor, lr: float) -> None:
        """One step of SGD."""
        loss = nn.functional.cross_entropy(self.model(images).float(), labels)
        torch._foreach_sub_(self._exact, torch.autograd.grad(loss, self._parameters), alpha=lr)
        self._round_off()

    def _round_off(self) -> None:
        for own, exact in self._reduced:
            own.copy_(exact)
