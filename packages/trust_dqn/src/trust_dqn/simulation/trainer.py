"""Local training and prediction on flat float32 weights, with a model for each thread."""

import math
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from fedcore.devices import DTYPES, large_empty
from fedcore.seeding import numpy_stream
from trust_dqn.config import IMAGE_SIZE, Config
from trust_dqn.defense.global_model import PREDICTION_BATCH, Probe
from trust_dqn.defense.layout import Layout
from trust_dqn.simulation.attacks import Attack, Turn
from trust_dqn.simulation.data import ImageSet
from trust_dqn.simulation.models import empty_model
from trust_dqn.simulation.population import Flags, Indices
from trust_dqn.simulation.threads import Job, Threads

_BATCHES_PER_SLICE = 8
_IMAGES_PER_TASK = 500

Stamp = Callable[[Tensor], None]


class _WorkingCopy(NamedTuple):
    model: nn.Module
    parameters: list[Tensor]
    statistics: list[Tensor]


class Trainer:
    def __init__(self, config: Config, data: ImageSet, threads: int = 1) -> None:
        self._config, self._dtype = config, DTYPES[config.precision]
        self._classes = len(data.classes)
        self.layout = Layout.of(empty_model(config.model, self._classes))
        self._pixels = torch.from_numpy(data.images).to(config.device)
        self._labels = torch.from_numpy(data.labels).to(config.device)
        # One value for each pixel: broadcasting over just three channels is slow.
        self._mean, self._std = (
            torch.tensor(values, device=config.device).repeat(IMAGE_SIZE, IMAGE_SIZE, 1)
            for values in (data.mean, data.std)
        )
        self._local = threading.local()
        self._pool = Threads(threads)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.stop()

    def train_round(
        self,
        weights: Tensor,
        holdings: Sequence[Indices],
        clients: Indices,
        malicious: Flags,
        attack: Attack,
        round_: int,
    ) -> Tensor:
        """The updates that `clients` send, `[clients, numbers]`."""
        config, honest = self._config, Attack(self._config)
        updates = large_empty((len(clients), len(weights)), config.device)

        def train(row: int) -> Job:
            held, size = holdings[clients[row]], _BATCHES_PER_SLICE * config.batch_size
            steps = math.ceil(len(held) / config.batch_size) * config.local_epochs
            turn = Turn(int(clients[row]), round_, steps, self._classes)
            behavior = (attack if malicious[row] else honest).during(turn)
            left = len(held) * config.local_epochs
            yield left
            local = updates[row].copy_(weights)
            rng = numpy_stream(config.seed, "batches", round_, turn.client)
            for _ in range(config.local_epochs):
                for part in np.split(rng.permutation(held), range(size, len(held), size)):
                    self.train(local, part, behavior)
                    if left := left - len(part):
                        yield left
            local -= weights

        self._pool.finish([train(row) for row in range(len(clients))])
        if malicious.any():
            # Forged statistics would only give an attacker away, as a negative variance does.
            attack.forge(updates[:, : self.layout.trained], np.flatnonzero(malicious).tolist())
        return updates

    def train(self, weights: Tensor, indices: Indices, behavior: Attack) -> None:
        """SGD on `weights`, in place. Only the model's working copy has reduced precision."""
        config, (model, working, statistics) = self._config, self._working_copy()
        views = list(self.layout.views(weights).values())
        master, master_statistics = views[: len(working)], views[len(working) :]
        _load(statistics, master_statistics)
        model.train()
        for batch in torch.from_numpy(indices).to(config.device).split(config.batch_size):
            images, labels = self._images(batch), self._labels[batch]
            behavior.poison(images, labels)
            _load(working, master)
            loss = nn.functional.cross_entropy(model(images).float(), labels)
            gradients = torch.autograd.grad(loss, working)
            torch._foreach_sub_(master, gradients, alpha=config.lr * behavior.gradient_scale)
        _load(master_statistics, statistics)

    def predict(self, weights: Tensor, indices: Indices, stamp: Stamp | None = None) -> Indices:
        """The class that the model gives each image, after `stamp` has put a trigger on it."""
        parts = np.split(indices, range(_IMAGES_PER_TASK, len(indices), _IMAGES_PER_TASK))
        logits = self._pool.map(lambda part: self._logits(weights, part, stamp), parts)
        return torch.cat(list(logits)).argmax(1).cpu().numpy()

    def probe(self, validation: Indices) -> Probe:
        """The server's view: a model in the same precision, and the validation images alone."""
        indices = torch.from_numpy(validation).to(self._config.device)
        model = self._working_copy().model
        return Probe(model, self._images(indices), self._labels[indices], self._pool.map)

    def server_update(
        self, weights: Tensor, validation: Indices, round_: int, count: int
    ) -> Tensor:
        """What a client with `count` images would send, if it drew them from `validation`."""
        rng, local = numpy_stream(self._config.seed, "server", round_), weights.clone()
        drawn = rng.choice(validation, count * self._config.local_epochs)
        self.train(local, drawn, Attack(self._config))
        return local - weights

    def _logits(self, weights: Tensor, indices: Indices, stamp: Stamp | None = None) -> Tensor:
        device, (model, working, statistics) = self._config.device, self._working_copy()
        _load([*working, *statistics], list(self.layout.views(weights).values()))
        model.eval()
        outputs = []
        with torch.inference_mode():
            for batch in torch.from_numpy(indices).to(device).split(PREDICTION_BATCH[device]):
                images = self._images(batch)
                if stamp:
                    stamp(images)
                outputs.append(model(images))
        return torch.cat(outputs).float()

    def _images(self, indices: Tensor) -> Tensor:
        """Normalized `[images, 3, 32, 32]`, with channels last in memory."""
        images = self._pixels.index_select(0, indices).float().sub_(self._mean).div_(self._std)
        return images.to(self._dtype).permute(0, 3, 1, 2)

    def _working_copy(self) -> _WorkingCopy:
        if not hasattr(self._local, "copy"):
            model = empty_model(self._config.model, self._classes)
            model.to_empty(device=self._config.device)
            for layer in model.modules():
                # BatchNorm stays in float32: its running means move by small steps.
                if isinstance(layer, nn.Conv2d | nn.Linear):
                    layer.to(dtype=self._dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
            statistics = [buffer for buffer in model.buffers() if buffer.is_floating_point()]
            self._local.copy = _WorkingCopy(model, list(model.parameters()), statistics)
        copy: _WorkingCopy = self._local.copy
        return copy


@torch.no_grad()
def _load(destinations: list[Tensor], sources: list[Tensor]) -> None:
    if destinations:
        torch._foreach_copy_(destinations, sources)
