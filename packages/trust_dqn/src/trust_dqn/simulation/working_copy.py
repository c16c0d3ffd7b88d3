"""A network to compute with, in the run's precision, and its exact float32 weights."""

import copy
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from fedcore.graphs import Replayed
from trust_dqn.defense.layout import Layout


class WorkingCopy:
    """`descend(images, labels, lr=...)` takes one step of SGD; with `replay`, as a CUDA graph."""

    def __init__(
        self, model: nn.Module, dtype: torch.dtype, order: torch.memory_format, replay: bool = False
    ) -> None:
        self.model = copy.deepcopy(model)
        for layer in self.model.modules():
            # BatchNorm stays in float32: its running means move by small steps.
            if isinstance(layer, nn.Conv2d | nn.Linear):
                layer.to(dtype=dtype, memory_format=order)  # type: ignore[call-overload]
        state = self.model.state_dict(keep_vars=True)
        # A float32 tensor is its own exact copy.
        pairs = [(state[name], state[name].detach().float()) for name in Layout.of(model).shapes]
        self._tensors = [exact for _, exact in pairs]
        self._parameters = [own for own, _ in pairs if own.requires_grad]
        self._exact = [exact for own, exact in pairs if own.requires_grad]
        self._reduced = [(own.detach(), exact) for own, exact in pairs if own.dtype != exact.dtype]
        self.descend = Replayed(self._descend) if replay else self._descend

    def load(self, tensors: Iterable[Tensor]) -> None:
        torch._foreach_copy_(self._tensors, list(tensors))
        self._round_off()

    def store(self, tensors: Iterable[Tensor]) -> None:
        torch._foreach_copy_(list(tensors), self._tensors)

    def close(self) -> None:
        if isinstance(self.descend, Replayed):
            self.descend.forget()
        del self.descend  # It refers back to us, which would delay freeing the memory.

    def _descend(self, images: Tensor, labels: Tensor, *, lr: float) -> None:
        loss = nn.functional.cross_entropy(self.model(images).float(), labels)
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        torch._foreach_sub_(self._exact, gradients, alpha=lr)
        self._round_off()

    def _round_off(self) -> None:
        for own, exact in self._reduced:
            own.copy_(exact)
