"""Local training and prediction on flat weights, with a model for each thread or stream."""

import math
from collections.abc import Callable, Hashable, Sequence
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
from trust_dqn.simulation.streams import STREAM_COUNT, Streams
from trust_dqn.simulation.threads import Job, Threads
from trust_dqn.simulation.working_copy import WorkingCopy

# A CPU wants its work to fit the cache, and a GPU wants few launches.
_BATCHES_PER_SLICE = {"cpu": 8, "cuda": 64}
_BATCHES_PER_FETCH = {"cpu": 1, "cuda": 64}
_IMAGES_PER_TASK = {"cpu": 500, "cuda": 10_000}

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
        # A user's model may need the usual order for `view`, one thread for seeded dropout, and
        # its Python to run at every step.
        ours, on_gpu = config.model in MODELS, config.device == "cuda"
        self._order = torch.channels_last if ours else torch.contiguous_format
        self._replay = ours and on_gpu
        self._pixels = torch.from_numpy(data.images).to(config.device)
        self._labels = torch.from_numpy(data.labels).to(config.device)
        # One value for each pixel: broadcasting over just three channels is slow.
        self._mean, self._std = (
            torch.tensor(values, device=config.device).repeat(IMAGE_SIZE, IMAGE_SIZE, 1)
            for values in (data.mean, data.std)
        )
        self._copies: dict[Hashable, WorkingCopy] = {}
        width = (STREAM_COUNT if on_gpu else threads) if ours else 1
        self._pool = Streams(width) if on_gpu else Threads(width)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.stop()
        for copy in self._copies.values():
            copy.close()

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
        size = _BATCHES_PER_SLICE[config.device] * config.batch_size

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
        size, lr = config.batch_size, config.lr * behavior.gradient_scale
        copy.load(views.values())
        copy.model.train()
        for part in self._on_device(indices).split(_BATCHES_PER_FETCH[config.device] * size):
            fetched = self._images(part).split(size), self._labels[part].split(size)
            for images, labels in zip(*fetched, strict=True):
                behavior.poison(images, labels)
                copy.descend(images, labels, lr=lr)
        copy.store(views.values())

    def predict(self, weights: Tensor, indices: Indices, stamp: Stamp | None = None) -> Indices:
        """The class that the model gives each image, after `stamp` has put a trigger on it."""
        size = _IMAGES_PER_TASK[self._config.device]
        parts = np.split(indices, range(size, len(indices), size))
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
        on_host = torch.from_numpy(indices)
        # From pinned memory, the copy doesn't wait for the stream's earlier work.
        return on_host if self._pixels.is_cpu else on_host.pin_memory().cuda(non_blocking=True)

    def _images(self, indices: Tensor) -> Tensor:
        """Normalized `[images, 3, 32, 32]`."""
        images = self._pixels.index_select(0, indices).float().sub_(self._mean).div_(self._std)
        return images.to(self._dtype).permute(0, 3, 1, 2).contiguous(memory_format=self._order)

    def _working_copy(self) -> WorkingCopy:
        if (place := self._pool.current()) not in self._copies:
            self._copies[place] = WorkingCopy(self._model, self._dtype, self._order, self._replay)
        return self._copies[place]
