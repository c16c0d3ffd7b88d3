"""Where each tensor of a model lies in one flat vector."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Layout:
    """The first `trained` numbers are parameters, and the rest statistics such as BatchNorm's."""

    shapes: Mapping[str, torch.Size]
    trained: int

    @classmethod
    def of(cls, model: nn.Module) -> Layout:
        """Tied tensors count once. Counters and buffers outside the `state_dict` don't count."""
        parameters, saved = dict(model.named_parameters()), model.state_dict()
        buffers = {name: tensor for name, tensor in model.named_buffers() if name in saved}
        shapes = {n: t.shape for n, t in (parameters | buffers).items() if t.is_floating_point()}
        return cls(shapes, sum(shapes[name].numel() for name in shapes if name in parameters))

    def flatten(self, state: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([state[name].detach().flatten().float() for name in self.shapes])

    def views(self, flat: Tensor) -> dict[str, Tensor]:
        """The tensors inside `[..., numbers]`, by name, sharing its memory."""
        parts = flat.split([shape.numel() for shape in self.shapes.values()], -1)
        return {
            name: part.view(flat.shape[:-1] + shape)
            for (name, shape), part in zip(self.shapes.items(), parts, strict=True)
        }
