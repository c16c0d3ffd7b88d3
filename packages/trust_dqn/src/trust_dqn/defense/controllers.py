"""Controllers choose an action for each client. One network serves any number of clients."""

import copy
from collections import deque
from collections.abc import Callable, Sequence
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from trust_dqn.defense.settings import TrustSettings

Actions = NDArray[np.int64]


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


class _Learner:
    """A network with one output for each action, and its optimizer."""

    hidden_layers = 2

    def __init__(self, settings: TrustSettings, features: int, rng: np.random.Generator) -> None:
        self.settings, self._rng = settings, rng
        widths = [features, *[settings.controller_hidden] * self.hidden_layers, len(Action)]
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise(widths):
            layers += [nn.Linear(inputs, outputs), nn.ReLU()]
            for tensor in layers[-2].parameters():
                tensor.data.copy_(torch.from_numpy(rng.uniform(-1, 1, tensor.shape) / inputs**0.5))
        self.network = nn.Sequential(*layers[:-1])
        self._optimizer = torch.optim.Adam(self.network.parameters(), settings.controller_lr)

    def _descend(self, loss: Tensor) -> None:
        self._optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), self.settings.controller_clip)
        self._optimizer.step()


class _QLearner(_Learner):
    """Epsilon-greedy on the network's action values."""

    decisions = 0

    @property
    def epsilon(self) -> float:
        start, end = self.settings.epsilon_start, self.settings.epsilon_end
        return start + (end - start) * min(self.decisions / self.settings.epsilon_steps, 1)

    def act(self, states: Tensor) -> Actions:
        explore = self._rng.random(len(states)) < self.epsilon
        self.decisions += len(states)
        greedy = self.network(states).argmax(1).numpy()
        return np.where(explore, self._rng.integers(len(Action), size=len(states)), greedy)

    def _fit(self, batch: Sequence[Transition], target: nn.Module) -> None:
        """One step on the squared error between Q(s, a) and r + discount * max Q'(s', .)."""
        _, states, actions, rewards, next_states = zip(*batch, strict=True)
        future = target(torch.stack(next_states)).amax(1).detach()
        values = self.network(torch.stack(states))[range(len(batch)), list(actions)]
        goal = torch.tensor(rewards) + self.settings.discount * future
        self._descend(nn.functional.mse_loss(values, goal))


class LinearQ(_QLearner):
    """Q-learning with a linear value function, from each transition once."""

    hidden_layers = 0

    def learn(self, transition: Transition) -> None:
        self._fit([transition], self.network)


class DQN(_QLearner):
    """Q-learning with experience replay and a target network."""

    def __init__(self, settings: TrustSettings, features: int, rng: np.random.Generator) -> None:
        super().__init__(settings, features, rng)
        self.target = copy.deepcopy(self.network).requires_grad_(False)
        self.replay: deque[Transition] = deque(maxlen=settings.replay_size)
        self._steps = 0

    def learn(self, transition: Transition) -> None:
        self.replay.append(transition)
        if len(self.replay) < self.settings.controller_batch_size:
            return
        drawn = self._rng.choice(len(self.replay), self.settings.controller_batch_size, False)
        self._fit([self.replay[index] for index in drawn], self.target)
        self._steps += 1
        if self._steps % self.settings.target_update == 0:
            self.target.load_state_dict(self.network.state_dict())


class PolicyGradient(_Learner):
    """REINFORCE. Each batch is used once, and a return follows one client to the batch's end."""

    def __init__(self, settings: TrustSettings, features: int, rng: np.random.Generator) -> None:
        super().__init__(settings, features, rng)
        self._batch: list[Transition] = []

    def act(self, states: Tensor) -> Actions:
        logits = self.network(states).detach().numpy()
        return np.asarray((logits + self._rng.gumbel(size=logits.shape)).argmax(1))

    def learn(self, transition: Transition) -> None:
        self._batch.append(transition)
        if len(self._batch) < self.settings.controller_batch_size:
            return
        batch, self._batch = self._batch[::-1], []
        mean_reward = sum(step.reward for step in batch) / len(batch)
        ahead: dict[object, float] = {}
        returns = []
        for step in batch:
            future = self.settings.discount * ahead.get(step.client, 0.0)
            ahead[step.client] = step.reward - mean_reward + future
            returns.append(ahead[step.client])
        logits = self.network(torch.stack([step.state for step in batch]))
        taken = logits.log_softmax(1)[range(len(batch)), [step.action for step in batch]]
        self._descend(-(taken * torch.tensor(returns)).mean())


ControllerFactory = Callable[[TrustSettings, int, np.random.Generator], Controller]
CONTROLLERS: dict[str, ControllerFactory] = {
    "dqn": DQN,
    "linear-q": LinearQ,
    "policy-gradient": PolicyGradient,
    "random": RandomController,
}
