"""A run's state after a recent round, so that an interrupted run loses only seconds."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol, runtime_checkable

from torch import Tensor

from fedcore.state import State, load_state, save_state

_KIND, _FORMAT_VERSION = "a trust-dqn checkpoint", 1
SECONDS_BETWEEN_SAVES = 10.0
# A large state is saved less often, so that saving takes at most this share of the time.
_TIME_SHARE = 0.01


@runtime_checkable
class Stateful(Protocol):
    def state_dict(self) -> State: ...

    def load_state_dict(self, state: State) -> None: ...


class Checkpoint:
    """Of `parts`, those that have a state are kept. With no `path`, nothing is."""

    def __init__(self, path: Path | None, parts: Mapping[str, object]) -> None:
        self._path, self._due = path, time.monotonic() + SECONDS_BETWEEN_SAVES
        self._parts = {name: part for name, part in parts.items() if isinstance(part, Stateful)}

    def resume(self, weights: Tensor) -> tuple[int, Tensor]:
        """The rounds that are done, and the weights after them."""
        if not (self._path and self._path.exists()):
            return 0, weights
        state = load_state(self._path, _KIND, _FORMAT_VERSION)
        for name, part in self._parts.items():
            part.load_state_dict(state[name])
        return state["round"], state["weights"].to(weights.device)

    def offer(self, round_: int, weights: Tensor) -> None:
        if not self._path or (started := time.monotonic()) < self._due:
            return
        state = {name: part.state_dict() for name, part in self._parts.items()}
        save_state(
            self._path, _KIND, _FORMAT_VERSION, {"round": round_, "weights": weights} | state
        )
        self._due = started + max(SECONDS_BETWEEN_SAVES, (time.monotonic() - started) / _TIME_SHARE)
