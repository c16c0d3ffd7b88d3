"""Between the `state_dict`s that clients send, which may hold anything, and flat updates."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from fedcore.errors import InputError
from trust_dqn.defense.layout import Layout

StateDict = Mapping[str, Any]


class MalformedError(Exception):
    """Its message says what is wrong, and quotes nothing that a client wrote."""


class StateDicts:
    def __init__(self, model: nn.Module) -> None:
        self._layout, tensors = Layout.of(model), model.state_dict(keep_vars=True)
        if not self._layout.trained or any(p.is_complex() for p in model.parameters()):
            raise InputError("The model needs parameters, and all must be real numbers.")
        self._device = next(model.parameters()).device
        # Tied tensors go by several names, and the layout knows one of them.
        known = {id(tensors[name]): name for name in self._layout.shapes}
        self._known_as = {name: known[id(t)] for name, t in tensors.items() if id(t) in known}

    def checked(self, state: object) -> dict[str, Any]:
        """`state` with the layout's tensors on the model's device."""
        if not isinstance(state, Mapping):
            raise MalformedError("it isn't a state_dict")
        tensors = {}
        for name, shape in self._layout.shapes.items():
            tensor = state.get(name)
            if not (isinstance(tensor, Tensor) and _holds_plain_floats(tensor)):
                raise MalformedError(f"{name} is missing, or isn't a dense floating-point tensor")
            if tensor.shape != shape:
                raise MalformedError(f"{name} doesn't have the shape {tuple(shape)}")
            tensors[name] = tensor.detach().to(self._device)
        return {**state, **tensors}

    def difference(self, sent: object, start: StateDict) -> Tensor:
        """`sent` less `start`, as a flat float32 vector that is finite."""
        tensors, differences = self.checked(sent), {}
        for name in self._layout.shapes:
            new, old = tensors[name].double(), start[name].double()
            # A constant such as an attention mask may be infinite in both.
            differences[name] = torch.where(new == old, 0, new - old).float()
            if not differences[name].isfinite().all():
                raise MalformedError(f"{name} holds NaN or infinity")
            if _is_variance(name) and (new < 0).any():
                raise MalformedError(f"{name} holds a negative variance")
        return self._layout.flatten(differences)

    def moved(self, start: StateDict, step: Tensor) -> dict[str, Any]:
        """`start` plus `step`, in the types of `start`. Integer counters stay as they are."""
        new = {}
        for name, change in self._layout.views(step).items():
            new[name] = (start[name] + change).to(start[name].dtype)
            if _is_variance(name):
                new[name].clamp_min_(0)  # Rounding alone could take it below.
        return {**start, **{name: new[known] for name, known in self._known_as.items()}}


def _holds_plain_floats(tensor: Tensor) -> bool:
    dense = tensor.layout == torch.strided and not (tensor.is_meta or tensor.is_nested)
    return dense and tensor.is_floating_point()


def _is_variance(name: str) -> bool:
    return name.endswith("running_var")
