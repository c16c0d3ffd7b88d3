"""The controllers that learn from transitions."""

import copy
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from fedcore.state import State
from trust_dqn.defense.controllers.base import Action, Actions, Transition
from trust_dqn.defense.settings import TrustSettings


class Learner(ABC):
    """A network with one output for each action, its optimizer, and the transitions it holds."""

    hidden_layers = 2

    @abstractmethod
    def act(self, states: Tensor) -> Actions: ...

    @abstractmethod
    def learn(self, transition: Transition) -> None: ...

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
        self.replay: deque[Transition] = deque(maxlen=settings.replay_size)
        self.decisions = self._steps = 0

    def policy(self) -> State:
        """What `Frozen` needs."""
        dense = [layer for layer in self.network if isinstance(layer, nn.Linear)]
        return {"layers": [(layer.weight.detach(), layer.bias.detach()) for layer in dense]}

    def state_dict(self) -> State:
        return {
            "network": self.network.state_dict(),
            "moments": list(self._optimizer.state_dict()["state"].items()),
            "rng": self._rng.bit_generator.state,
            "counts": [self.decisions, self._steps],
            "replay": list(self.replay),
        }

    def load_state_dict(self, state: State) -> None:
        self.network.load_state_dict(state["network"])
        moments = {"state": dict(state["moments"])}
        self._optimizer.load_state_dict(self._optimizer.state_dict() | moments)
        self._rng.bit_generator.state = state["rng"]
        self.decisions, self._steps = state["counts"]
        self.replay.extend(Transition(*fields) for fields in state["replay"])

    def _descend(self, loss: Tensor) -> None:
        self._optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), self.settings.controller_clip)
        self._optimizer.step()


class _QLearner(Learner):
    """Epsilon-greedy on the network's action values."""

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

    def learn(self, transition: Transition) -> None:
        self.replay.append(transition)
        if len(self.replay) < self.settings.controller_batch_size:
            return
        drawn = self._rng.choice(len(self.replay), self.settings.controller_batch_size, False)
        self._fit([self.replay[index] for index in drawn], self.target)
        self._steps += 1
        if self._steps % self.settings.target_update == 0:
            self.target.load_state_dict(self.network.state_dict())

    def state_dict(self) -> State:
        return super().state_dict() | {"target": self.target.state_dict()}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self.target.load_state_dict(state["target"])


class PolicyGradient(Learner):
    """REINFORCE. Each batch is used once, and a return follows one client to the batch's end."""

    def act(self, states: Tensor) -> Actions:
        logits = self.network(states).detach().numpy()
        return np.asarray((logits + self._rng.gumbel(size=logits.shape)).argmax(1))

    def learn(self, transition: Transition) -> None:
        self.replay.append(transition)
        if len(self.replay) < self.settings.controller_batch_size:
            return
        batch = list(reversed(self.replay))
        self.replay.clear()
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
