"""Local training and prediction on flat float32 weights, with a model for each thread."""

import threading
from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from fedcore.devices import DTYPES, large_empty
from fedcore.seeding import numpy_stream
from trust_dqn.config import IMAGE_SIZE, Config
from trust_dqn.simulation.attacks import Attack, stamp_trigger
from trust_dqn.simulation.data import ImageSet
from trust_dqn.simulation.models import MODELS
from trust_dqn.simulation.population import Flags, Indices
from trust_dqn.simulation.threads import Job, Threads

_BATCHES_PER_SLICE = 8
_IMAGES_PER_TASK = 500
# Activations of a small batch stay in a CPU's cache.
_PREDICTION_BATCH = {"cpu": 50, "cuda": _IMAGES_PER_TASK}


class Trainer:
    def __init__(self, config: Config, data: ImageSet, threads: int = 1) -> None:
        self._config, self._dtype, self._classes = config, DTYPES[config.precision], data.classes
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
        """The updates that `clients` send, `[clients, parameters]`."""
        config, honest = self._config, Attack(self._config)
        updates = large_empty((len(clients), len(weights)), config.device)

        def train(row: int) -> Job:
            held, size = holdings[clients[row]], _BATCHES_PER_SLICE * config.batch_size
            left, behavior = len(held) * config.local_epochs, attack if malicious[row] else honest
            yield left
            local = updates[row].copy_(weights)
            rng = numpy_stream(config.seed, "batches", round_, int(clients[row]))
            for _ in range(config.local_epochs):
                for part in np.split(rng.permutation(held), range(size, len(held), size)):
                    self.train(local, part, behavior)
                    if left := left - len(part):
                        yield left
            local -= weights

        self._pool.finish([train(row) for row in range(len(clients))])
        if malicious.any():
            attack.forge(updates, np.flatnonzero(malicious).tolist())
        return updates

    def train(self, weights: Tensor, indices: Indices, behavior: Attack) -> None:
        """SGD on `weights`, in place. Only the model's working copy has reduced precision."""
        config, model = self._config, self._model()
        working: list[Tensor] = list(model.parameters())
        master = _views(weights, working)
        for batch in torch.from_numpy(indices).to(config.device).split(config.batch_size):
            images, labels = self._images(batch), self._labels[batch]
            behavior.poison(images, labels)
            _load(working, master)
            loss = nn.functional.cross_entropy(model(images).float(), labels)
            gradients = torch.autograd.grad(loss, working)
            torch._foreach_sub_(master, gradients, alpha=config.lr * behavior.gradient_scale)

    def predict(self, weights: Tensor, indices: Indices, triggered: bool = False) -> Indices:
        """The class that the model gives each image, with or without the trigger."""
        parts = np.split(indices, range(_IMAGES_PER_TASK, len(indices), _IMAGES_PER_TASK))
        return np.concatenate(
            list(self._pool.map(lambda p: self._predict(weights, p, triggered), parts))
        )

    def predict_each(self, weights: Tensor, updates: Tensor, indices: Indices) -> Indices:
        """The classes under `weights` plus each update, `[updates, images]`."""
        return np.stack(
            list(self._pool.map(lambda u: self._predict(weights + u, indices), updates))
        )

    def _predict(self, weights: Tensor, indices: Indices, triggered: bool = False) -> Indices:
        model, device, classes = self._model(), self._config.device, []
        working: list[Tensor] = list(model.parameters())
        _load(working, _views(weights, working))
        with torch.inference_mode():
            for batch in torch.from_numpy(indices).to(device).split(_PREDICTION_BATCH[device]):
                images = self._images(batch)
                if triggered:
                    stamp_trigger(images, self._config)
                classes.append(model(images).argmax(1))
        return torch.cat(classes).cpu().numpy()

    def _images(self, indices: Tensor) -> Tensor:
        """Normalized `[images, 3, 32, 32]`, with channels last in memory."""
        images = self._pixels.index_select(0, indices).float().sub_(self._mean).div_(self._std)
        return images.to(self._dtype).permute(0, 3, 1, 2)

    def _model(self) -> nn.Module:
        if not hasattr(self._local, "model"):
            with torch.device("meta"):  # Weights are loaded before each use: draw none here.
                empty = MODELS[self._config.model](len(self._classes))
            self._local.model = empty.to_empty(device=self._config.device).to(
                dtype=self._dtype, memory_format=torch.channels_last
            )  # type: ignore[call-overload]
        model: nn.Module = self._local.model
        return model


def _views(flat: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    parts = flat.split([tensor.numel() for tensor in like])
    return [part.view(tensor.shape) for part, tensor in zip(parts, like, strict=True)]


@torch.no_grad()
def _load(working: list[Tensor], master: list[Tensor]) -> None:
    torch._foreach_copy_(working, master)
