"""What a controller is, and those that don't learn."""

from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fedcore.state import State
from trust_dqn.defense.settings import TrustSettings

Actions = NDArray[np.int64]
# A state holds the paper's three anomalies, belief and trust, then the round's means of the two.
STATE_FEATURES, _BELIEF_FEATURE = 7, 3


class Action(IntEnum):
    INCREASE = 0
    REDUCE = 1
    HOLD = 2


class Transition(NamedTuple):
    """One decision about `client`. `next_state` is from the next round that it took part in."""

    client: object
    state: Tensor
    action: int
    reward: float
    next_state: Tensor


class Controller(Protocol):
    def act(self, states: Tensor) -> Actions:
        """An `Action` for each row of `[clients, features]`."""

    def learn(self, transition: Transition) -> None: ...


class RandomController:
    def __init__(self, settings: TrustSettings, features: int, rng: np.random.Generator) -> None:
        self._rng = rng

    def act(self, states: Tensor) -> Actions:
        return self._rng.integers(len(Action), size=len(states))

    def learn(self, transition: Transition) -> None:
        """Chance has nothing to learn."""

    def state_dict(self) -> State:
        return {"rng": self._rng.bit_generator.state}

    def load_state_dict(self, state: State) -> None:
        self._rng.bit_generator.state = state["rng"]


class Frozen:
    """Takes the best action under a `policy`: dense layers, with ReLU between them."""

    def __init__(self, policy: State) -> None:
        self._layers = policy["layers"]

    def act(self, states: Tensor) -> Actions:
        values = nn.functional.linear(states, *self._layers[0])
        for weight, bias in self._layers[1:]:
            values = nn.functional.linear(values.relu(), weight, bias)
        return values.argmax(1).numpy()

    def learn(self, transition: Transition) -> None:
        """It has finished learning."""

    def policy(self) -> State:
        return {"layers": self._layers}


class Vetoed(Frozen):
    """Always reduces an update that is more likely poisoned than not.

    In a state unlike those that it learned from, a network may choose anything.
    """

    def act(self, states: Tensor) -> Actions:
        suspect = states[:, _BELIEF_FEATURE].numpy() > 0.5
        return np.where(suspect, Action.REDUCE, super().act(states))


def threshold(belief: float) -> Frozen:
    """`reduce` above this belief, and `increase` otherwise.

    >>> threshold(0.5).act(torch.tensor([[0.4] * STATE_FEATURES, [0.6] * STATE_FEATURES]))
    array([0, 1])
    """
    weight, bias = torch.zeros(len(Action), STATE_FEATURES), torch.zeros(len(Action))
    weight[Action.REDUCE, _BELIEF_FEATURE], bias[Action.INCREASE] = 1, belief
    return Frozen({"layers": [(weight, bias)]})
