"""Local training and prediction on flat float32 weights, with a model for each thread."""

import math
import threading
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fedcore.devices import DTYPES, large_empty
from fedcore.seeding import global_stream, numpy_stream
from trust_dqn.config import IMAGE_SIZE, Config
from trust_dqn.defense.global_model import PREDICTION_BATCH, Probe
from trust_dqn.defense.layout import Layout
from trust_dqn.simulation.attacks import Attack, Turn
from trust_dqn.simulation.data import ImageSet
from trust_dqn.simulation.models import MODELS, ModelFactory
from trust_dqn.simulation.population import Flags, Indices
from trust_dqn.simulation.threads import Job, Threads
from trust_dqn.simulation.working_copy import WorkingCopy

_BATCHES_PER_SLICE = 8
_IMAGES_PER_TASK = 500

Stamp = Callable[[Tensor], None]


class Trainer:
    def __init__(
        self, config: Config, data: ImageSet, threads: int = 1, build: ModelFactory | None = None
    ) -> None:
        self._config, self._dtype = config, DTYPES[config.precision]
        self._classes = len(data.classes)
        with global_stream(config.seed, "weights"):
            self._model = (build or MODELS[config.model])(self._classes).to(config.device)
        self.layout = Layout.of(self._model)
        # A user's model may need the usual order for `view`, and one thread for seeded dropout.
        ours = config.model in MODELS
        self._order = torch.channels_last if ours else torch.contiguous_format
        self._pool = Threads(threads if ours else 1)
        self._pixels = torch.from_numpy(data.images).to(config.device)
        self._labels = torch.from_numpy(data.labels).to(config.device)
        # One value for each pixel: broadcasting over just three channels is slow.
        self._mean, self._std = (
            torch.tensor(values, device=config.device).repeat(IMAGE_SIZE, IMAGE_SIZE, 1)
            for values in (data.mean, data.std)
        )
        self._local = threading.local()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.stop()

    def initial_weights(self) -> Tensor:
        return self.layout.flatten(self._model.state_dict())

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
        size = _BATCHES_PER_SLICE * config.batch_size

        def train(row: int) -> Job:
            held = holdings[clients[row]]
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
        config, copy, views = self._config, self._working_copy(), self.layout.views(weights)
        copy.load(views.values())
        copy.model.train()
        for batch in self._on_device(indices).split(config.batch_size):
            images, labels = self._images(batch), self._labels[batch]
            behavior.poison(images, labels)
            copy.descend(images, labels, config.lr * behavior.gradient_scale)
        copy.store(views.values())

    def predict(self, weights: Tensor, indices: Indices, stamp: Stamp | None = None) -> Indices:
        """The class that the model gives each image, after `stamp` has put a trigger on it."""
        parts = np.split(indices, range(_IMAGES_PER_TASK, len(indices), _IMAGES_PER_TASK))
        logits = self._pool.map(lambda part: self._logits(weights, part, stamp), parts)
        return torch.cat(list(logits)).argmax(1).cpu().numpy()

    def probe(self, validation: Indices) -> Probe:
        """The server's view: a model in the same precision, and the validation images alone."""
        indices, model = self._on_device(validation), self._working_copy().model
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
        copy, outputs = self._working_copy(), []
        copy.load(self.layout.views(weights).values())
        copy.model.eval()
        with torch.inference_mode():
            for batch in self._on_device(indices).split(PREDICTION_BATCH[self._config.device]):
                images = self._images(batch)
                if stamp:
                    stamp(images)
                outputs.append(copy.model(images))
        return torch.cat(outputs).float()

    def _on_device(self, indices: Indices) -> Tensor:
        return torch.from_numpy(indices).to(self._config.device)

    def _images(self, indices: Tensor) -> Tensor:
        """Normalized `[images, 3, 32, 32]`."""
        images = self._pixels.index_select(0, indices).float().sub_(self._mean).div_(self._std)
        return images.to(self._dtype).permute(0, 3, 1, 2).contiguous(memory_format=self._order)

    def _working_copy(self) -> WorkingCopy:
        if not hasattr(self._local, "copy"):
            self._local.copy = WorkingCopy(self._model, self._dtype, self._order)
        copy: WorkingCopy = self._local.copy
        return copy
