"""Playing a policy: rollouts to learn from, and whole episodes to judge it by."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import NamedTuple

import torch
from torch import Tensor

from frl_sage.rl.envs import Environments, Task
from frl_sage.rl.network import MLP, Architecture
from frl_sage.rl.streams import Streams

_STEPS_BETWEEN_CHECKS = 25


class Rollout(NamedTuple):
    """Each is `[runs, features, steps, clients * envs]`. Observations are already scaled."""

    observations: Tensor
    actions: Tensor
    log_probabilities: Tensor
    reached: Tensor
    rewards: Tensor
    terminated: Tensor
    ended: Tensor


class Collector:
    """Steps every client's environments. A round's rollouts all start from the global weights."""

    def __init__(self, envs: Environments, architecture: Architecture, streams: Streams) -> None:
        self._envs, self._architecture, self._streams = envs, architecture, streams
        self._scale = envs.observation.new_tensor(architecture.spaces.observation_scale)[:, None]
        self._unfinished = torch.zeros_like(envs.observation[:, :1])

    def collect(self, weights: Tensor, steps: int, tamper: Callable[[Tensor], Tensor]) -> Rollout:
        """Play `[runs, parameters]`. `tamper` may replace the actions before they are taken."""
        envs, distribution = self._envs, self._architecture.distribution
        tensors, log_std, _ = self._architecture.parts(weights)
        # These products are too small to gain from reduced precision.
        actor, history = MLP(tensors, torch.float32), []
        for noise in distribution.noise(self._streams, steps, envs.observation.shape[2]).unbind(1):
            seen = envs.observation * self._scale
            outputs = actor(seen)
            actions = tamper(distribution.sample(outputs, log_std, noise))
            history.append((seen, actions, outputs, *envs.step(actions)))
        seen, actions, outputs, reached, *outcome = (
            torch.stack(part, 2) for part in zip(*history, strict=True)
        )
        log_probabilities, _ = distribution.score(outputs.flatten(2), log_std, actions.flatten(2))
        reached = reached * self._scale[..., None]
        return Rollout(seen, actions, log_probabilities.view_as(outcome[0]), reached, *outcome)

    def finished_returns(self, rollout: Rollout) -> tuple[Tensor, Tensor]:
        """The total return, and the number, of the episodes that ended in it: `[runs]` each."""
        will_end = rollout.ended.flip(2).cumsum(2).flip(2) > 0
        before = self._unfinished * will_end[:, :, 0]
        finished = before + (rollout.rewards * will_end).sum(2)
        self._unfinished.sub_(before).add_((rollout.rewards * ~will_end).sum(2))
        return finished.sum((1, 2)), rollout.ended.sum((1, 2, 3))


def evaluate(
    task: Task, architecture: Architecture, weights: Tensor, seeds: Sequence[int], episodes: int
) -> Tensor:
    """The mean return of each row of `weights`, acting on its most likely action.

    Each environment counts its first episode only, so short episodes aren't counted more often.
    """
    streams = Streams(seeds, "evaluation", weights.device.type)
    actor = MLP(architecture.parts(weights).actor, torch.float32)
    scale = weights.new_tensor(architecture.spaces.observation_scale)[:, None]
    returns = weights.new_zeros(len(weights), 1, episodes)
    running = torch.ones_like(returns)
    with closing(task(streams, 1, episodes, 0.0)) as envs:
        for elapsed in range(1, task.time_limit + 1):
            step = envs.step(architecture.distribution.mode(actor(envs.observation * scale)))
            returns.addcmul_(running, step.reward)
            running.masked_fill_(step.ended, 0)
            if elapsed % _STEPS_BETWEEN_CHECKS == 0 and not running.any():
                break
    return returns.mean((1, 2))
