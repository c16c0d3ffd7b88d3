"""What a server can find out by running its model on its own validation set."""

import copy
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from trust_dqn.defense.layout import Layout

Floats = NDArray[np.float64]
# Activations of a small batch stay in a CPU's cache.
PREDICTION_BATCH = {"cpu": 50, "cuda": 500}
_FEATURE_EXAMPLES = 500


class Probe:
    """Runs private copies of `model`, one for each thread of `spread`, on the validation set."""

    def __init__(
        self,
        model: nn.Module,
        inputs: Tensor,
        labels: Tensor,
        spread: Callable[..., Iterable[Any]] = map,
    ) -> None:
        self.layout, self.spread = Layout.of(model), spread
        self.inputs, self.labels = inputs, labels
        self._model, self._local = copy.deepcopy(model).eval(), threading.local()

    def loaded(self, weights: Tensor) -> nn.Module:
        """This thread's copy, holding `weights`."""
        if not hasattr(self._local, "model"):
            self._local.model = copy.deepcopy(self._model)
        model: nn.Module = self._local.model
        tensors = model.state_dict()
        for name, values in self.layout.views(weights).items():
            tensors[name].copy_(values)
        return model

    @torch.no_grad()
    def run(self, model: nn.Module, count: int | None = None) -> Tensor:
        """The logits of the first `count` examples, `[examples, classes]`."""
        size = PREDICTION_BATCH.get(self.inputs.device.type, PREDICTION_BATCH["cuda"])
        return torch.cat([model(batch) for batch in self.inputs[:count].split(size)]).float()

    def accuracy(self, logits: Tensor) -> Floats:
        """Of `[..., examples, classes]`."""
        return np.asarray((logits.argmax(-1) == self.labels).cpu().numpy().mean(-1))


class Layer(NamedTuple):
    """A convolution or dense layer. `weight` is its weight's name in the layout."""

    weight: str
    module: nn.Conv2d | nn.Linear


class Outputs(NamedTuple):
    """Of several models. `features` has what each gave its `head` for the first examples."""

    logits: Tensor
    features: list[Tensor]


@dataclass(frozen=True)
class GlobalModel:
    """The model at the start of a round.

    `own_update` trains it on so many validation examples, where the server knows how to.
    """

    weights: Tensor
    probe: Probe
    own_update: Callable[[int], Tensor] | None = None

    @property
    def layout(self) -> Layout:
        return self.probe.layout

    @cached_property
    def logits(self) -> Tensor:
        """`[examples, classes]`."""
        return self.probe.run(self.probe.loaded(self.weights))

    def logits_after(self, updates: Tensor) -> Tensor:
        """The logits with each update alone applied, `[updates, examples, classes]`."""
        return self.outputs_after(updates).logits

    def outputs_after(self, updates: Tensor) -> Outputs:
        probe, head = self.probe, self.head

        def run(update: Tensor) -> tuple[Tensor, list[Tensor]]:
            model, given = probe.loaded(self.weights + update), []
            if not head:
                return probe.run(model), []
            layer = model.get_submodule(head.weight.rpartition(".")[0])
            with layer.register_forward_pre_hook(lambda _, inputs: given.append(inputs[0])):
                return probe.run(model), [torch.cat(given)[:_FEATURE_EXAMPLES].clone()]

        logits, features = zip(*probe.spread(run, updates), strict=True)
        return Outputs(torch.stack(logits), list(chain(*features)))

    @cached_property
    def head(self) -> Layer | None:
        """The last layer, if it maps one vector for each example to the classes' scores."""
        if not (self.layers and isinstance(dense := self.layers[-1].module, nn.Linear)):
            return None
        shape = (*self.inputs_of(self.layers[-1], 2).shape[:-1], dense.out_features)
        return self.layers[-1] if shape == self.logits[:2].shape else None

    @cached_property
    def layers(self) -> list[Layer]:
        """The convolutions and dense layers, in the order in which an example meets them."""
        model, met = self.probe.loaded(self.weights), []
        layers = {
            module: Layer(weight, module)
            for name, module in model.named_modules()
            if isinstance(module, nn.Conv2d | nn.Linear)
            and (weight := f"{name}.weight".lstrip(".")) in self.layout.shapes
        }
        hooks = [module.register_forward_pre_hook(lambda m, _: met.append(m)) for module in layers]
        self.probe.run(model, 1)
        for hook in hooks:
            hook.remove()
        return [layers[module] for module in met if met.count(module) == 1]

    def inputs_of(self, layer: Layer, count: int) -> Tensor:
        """What `layer` is given for the first `count` examples."""
        given: list[Tensor] = []
        with layer.module.register_forward_pre_hook(lambda _, inputs: given.append(inputs[0])):
            self.probe.run(self.probe.loaded(self.weights), count)
        return torch.cat(given).float()
