"""The trust defense for a real federation: any PyTorch model, and no simulator."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fedcore.config import choose
from fedcore.errors import InputError
from fedcore.state import load_state, save_state
from trust_dqn.defense.global_model import GlobalModel, Probe
from trust_dqn.defense.protocol import Submissions
from trust_dqn.defense.settings import TrustSettings
from trust_dqn.defense.signals import BUDGETS
from trust_dqn.defense.state_dicts import MalformedError, StateDict, StateDicts
from trust_dqn.defense.trained import Trained

__all__ = ["ClientVerdict", "Outcome", "TrustAggregator", "Update"]

ClientId = int | str
_KIND, _FORMAT_VERSION = "the state of a TrustAggregator", 1
_MOST_SAMPLES = 2**53


class Update(NamedTuple):
    """A client's whole model after its training, and how many examples it claims to have used."""

    state_dict: StateDict
    samples: float


@dataclass(frozen=True)
class ClientVerdict:
    """`weight` is the client's share in the new model, `belief` the chance that its update is
    poisoned, and `signal` what counts most against it. `dropped` says why it wasn't judged."""

    weight: float = 0.0
    belief: float | None = None
    trust: float | None = None
    signal: str | None = None
    dropped: str | None = None


class Outcome(NamedTuple):
    """The new global model, and a verdict for each client of the round."""

    state_dict: dict[str, Any]
    verdicts: dict[ClientId, ClientVerdict]


class TrustAggregator:
    """Averages each round's models by trust, and remembers the clients by id.

    `model` gives the architecture and is never changed. `validation` is a few hundred clean
    inputs, as the model takes them, and their class numbers. Without it, only the direction and
    the magnitude of updates are judged. `logits` turns the model's output into
    `[examples, classes]`, if it isn't that already. `weights` is a file from `trust-dqn train`.
    """

    def __init__(
        self,
        model: nn.Module,
        validation: tuple[Tensor, Tensor] | None,
        *,
        logits: Callable[[Any], Tensor] | None = None,
        signals: str | None = None,
        controller: str = "dqn",
        weights: Path | str | None = None,
    ) -> None:
        signals = signals or ("no-validation" if validation is None else "extended")
        settings = TrustSettings(signals=signals, controller=controller)
        if "validation" in choose("signals", settings.signals, BUDGETS, {}) and validation is None:
            raise InputError(f"signals={signals!r} needs a validation set.")
        self._states, self._probe = StateDicts(model), _probe(model, validation, logits)
        trained = Trained.load(weights)
        chosen = trained.controller(settings, np.random.default_rng(0))
        self._defense = trained.defense(settings, chosen)

    @torch.no_grad()
    def aggregate(self, global_state: StateDict, updates: Mapping[ClientId, Update]) -> Outcome:
        """One round. `global_state` is the model that the clients started from.

        No client's update raises an error: a bad one is dropped. With none left, the model stays.
        """
        try:
            start = self._states.checked(global_state)
        except MalformedError as error:
            raise InputError(f"The global state doesn't fit the model: {error}.") from None
        weights = self._probe.layout.flatten(start)
        rows = weights.new_empty(len(updates), len(weights))
        samples: dict[ClientId, float] = {}
        verdicts: dict[ClientId, ClientVerdict] = {}
        # A fixed order gives the same bits, whoever answers first.
        for client in sorted(map(_plain_id, updates), key=repr):
            try:
                claimed = _claimed_samples(updates[client])
                rows[len(samples)] = self._states.difference(updates[client].state_dict, start)
                samples[client] = claimed
            except MalformedError as error:
                verdicts[client] = ClientVerdict(dropped=str(error))

        step = torch.zeros_like(weights)
        if clients := list(samples):
            claims = weights.new_tensor([*samples.values()])
            model = GlobalModel(weights, self._probe)
            verdict = self._defense(Submissions(clients, rows[: len(clients)], claims, model))
            details = (verdict.details[name] for name in ("belief", "trust", "signal"))
            judged = map(ClientVerdict, verdict.weights.tolist(), *details, strict=True)
            step, verdicts = verdict.update, verdicts | dict(zip(clients, judged, strict=True))
        return Outcome(self._states.moved(start, step), {name: verdicts[name] for name in updates})

    def save(self, path: Path | str) -> None:
        """Write what it knows of the clients. The model isn't part of that."""
        save_state(Path(path), _KIND, _FORMAT_VERSION, self._defense.state_dict())

    def load(self, path: Path | str) -> None:
        """Go on from what `save` wrote."""
        self._defense.load_state_dict(load_state(Path(path), _KIND, _FORMAT_VERSION))


def _plain_id(client: object) -> ClientId:
    if not isinstance(client, Integral | str):
        raise InputError(f"A client's id must be an integer or a string, not {client!r}.")
    return int(client) if isinstance(client, Integral) else client


def _claimed_samples(update: object) -> float:
    if not isinstance(update, Update):
        raise InputError(f"Give each client an Update(state_dict, samples), not {type(update)}.")
    samples = update.samples
    if not (isinstance(samples, int | float | np.integer | np.floating) and samples >= 1):
        raise MalformedError("its count of samples isn't a number of 1 or more")
    return float(min(samples, _MOST_SAMPLES))


def _probe(
    model: nn.Module,
    validation: tuple[Tensor, Tensor] | None,
    logits: Callable[[Any], Tensor] | None,
) -> Probe:
    if validation is None:
        return Probe(model, torch.empty(0), torch.empty(0))
    device = next(model.parameters()).device
    inputs, labels = (torch.as_tensor(part, device=device) for part in validation)
    if labels.is_floating_point() or labels.shape != inputs.shape[:1] or len(labels) < 2:
        raise InputError(
            "The validation set needs two or more inputs, and one whole class number for each. "
            "For a model that isn't a classifier, pass validation=None."
        )
    if inputs.is_floating_point() and not inputs.isfinite().all():
        raise InputError("The validation inputs hold NaN or infinity.")
    model = copy.deepcopy(model).eval()
    if logits:
        model.register_forward_hook(lambda module, given, output: logits(output))
    output = model(inputs[:2])
    if not (isinstance(output, Tensor) and output.ndim == 2 and output.shape[1] > 1):
        raise InputError(
            "The model must give logits of shape [examples, classes], for two or more classes. "
            "Pass logits=, a function that makes them from its output, or validation=None."
        )
    if labels.min() < 0 or labels.max() >= output.shape[1]:
        raise InputError(f"The validation labels must lie between 0 and {output.shape[1] - 1}.")
    return Probe(model, inputs, labels.long())
