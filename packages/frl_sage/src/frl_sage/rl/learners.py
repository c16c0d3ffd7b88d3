"""PPO and REINFORCE for all clients at once. Nothing here mixes one client with another."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from frl_sage.rl.network import MLP, Architecture, cache_sized
from frl_sage.rl.rollout import Rollout
from frl_sage.rl.settings import LearnerSettings
from frl_sage.rl.spaces import Spaces
from frl_sage.rl.streams import Streams

VALUE_LOSS_WEIGHT = 0.5
_ACTIVATIONS_PER_BLOCK = 25 * 256 * 64


class Experience(NamedTuple):
    """Each is `[runs * clients, features, samples]`."""

    observations: Tensor
    actions: Tensor
    log_probabilities: Tensor
    advantages: Tensor
    returns: Tensor


def discounted_sums(terms: Tensor, ended: Tensor, decay: float) -> Tensor:
    """Each term plus `decay` times the next sum, within its episode. Steps are dimension 2."""
    sums = terms.clone()
    steps, carries = sums.unbind(2), (~ended * decay).unbind(2)
    for step in reversed(range(len(steps) - 1)):
        steps[step].addcmul_(carries[step], steps[step + 1])
    return sums


class Learner(ABC):
    has_critic: bool

    def __init__(self, settings: LearnerSettings, spaces: Spaces, dtype: torch.dtype) -> None:
        self.settings, self.dtype = settings, dtype
        self.architecture = Architecture(spaces, settings.hidden, self.has_critic)

    @abstractmethod
    def _estimate(
        self, weights: Tensor, rollout: Rollout, rewards: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Advantages and returns, shaped like `rewards`."""

    @abstractmethod
    def _emphasis(self, log_probabilities: Tensor, batch: Experience) -> Tensor:
        """The derivative of each sample's objective by its log-probability."""

    def experience(self, weights: Tensor, rollout: Rollout) -> Experience:
        """Sort a rollout of the global `[runs, parameters]` by client, with its advantages."""
        settings = self.settings
        # So scaled, a value is an average reward, whatever the discount.
        rewards = rollout.rewards * ((1 - settings.discount) * settings.reward_scale)
        columns = (*rollout[:3], *self._estimate(weights, rollout, rewards))
        by_client = (c.unflatten(3, (-1, settings.envs_per_client)).movedim(3, 1) for c in columns)
        return Experience(*(column.flatten(0, 1).flatten(2).contiguous() for column in by_client))

    def minibatches(self, experience: Experience, streams: Streams) -> Iterator[Experience]:
        """The batches of all epochs, with each client's advantages normalized in each."""
        if self.settings.minibatches == 1:
            yield from [_normalized(experience)] * self.settings.epochs
            return
        rows, _, samples = experience.advantages.shape
        for _ in range(self.settings.epochs):
            order = streams.uniform(1, samples).argsort(2)
            order = order.repeat_interleave(rows // len(order), 0)
            for part in order.tensor_split(self.settings.minibatches, 2):
                columns = (c.gather(2, part.expand(-1, c.shape[1], -1)) for c in experience)
                yield _normalized(Experience(*columns))

    def gradients(self, weights: Tensor, batch: Experience, gradients: Tensor) -> Tensor:
        """Fill `gradients` with each client's, clipped, at `[runs * clients, parameters]`."""
        size = _ACTIVATIONS_PER_BLOCK // (batch.advantages.shape[2] * self.settings.hidden)
        blocks = (cache_sized(tensor, 0, size) for tensor in (gradients, weights, *batch))
        for out, block, *columns in zip(*blocks, strict=True):
            tensors = self._differentiate(block, Experience(*columns))
            out.copy_(torch.cat([tensor.flatten(1) for tensor in tensors], 1))
            lengths = out.norm(dim=1, keepdim=True) + 1e-6
            out *= (self.settings.max_grad_norm / lengths).clamp_max(1)
        return gradients

    def _differentiate(self, weights: Tensor, batch: Experience) -> list[Tensor]:
        parts, distribution = self.architecture.parts(weights), self.architecture.distribution
        samples = batch.advantages.shape[2]
        actor = MLP(parts.actor, self.dtype)
        outputs = actor(batch.observations)
        log_probabilities, score = distribution.score(outputs, parts.log_std, batch.actions)
        slope = score.mul_(self._emphasis(log_probabilities, batch) / -samples)
        by_outputs, by_log_std = slope.split_with_sizes(
            (distribution.size, distribution.spreads), 1
        )
        tensors = [*actor.backward(by_outputs), by_log_std.sum(2).to(self.dtype)]
        if parts.critic:
            critic = MLP(parts.critic, self.dtype)
            error = critic(batch.observations).sub_(batch.returns)
            tensors += critic.backward(error.mul_(2 * VALUE_LOSS_WEIGHT / samples))
        return tensors


def _normalized(batch: Experience) -> Experience:
    centered = batch.advantages - batch.advantages.mean(2, keepdim=True)
    spread = centered.square().mean(2, keepdim=True).sqrt()
    return batch._replace(advantages=centered / (spread + 1e-8))


class PPO(Learner):
    """The clipped surrogate objective, with generalized advantage estimation."""

    has_critic = True

    def _estimate(
        self, weights: Tensor, rollout: Rollout, rewards: Tensor
    ) -> tuple[Tensor, Tensor]:
        settings, critic = self.settings, MLP(self.architecture.parts(weights).critic, self.dtype)

        def value(observations: Tensor) -> Tensor:
            size = _ACTIVATIONS_PER_BLOCK // settings.hidden
            blocks = cache_sized(observations.flatten(2), 2, size)
            return torch.cat([critic(block) for block in blocks], 2).view_as(rewards)

        values = value(rollout.observations)
        # A time limit cuts an episode that would have gone on, so only termination ends its value.
        ahead = value(rollout.reached).masked_fill_(rollout.terminated, 0)
        surprises = rewards.add(ahead, alpha=settings.discount).sub_(values)
        advantages = discounted_sums(
            surprises, rollout.ended, settings.discount * settings.gae_lambda
        )
        return advantages, advantages + values

    def _emphasis(self, log_probabilities: Tensor, batch: Experience) -> Tensor:
        # The bound keeps 0 * infinity out when an action has become very unlikely.
        ratio = (log_probabilities - batch.log_probabilities).clamp_max_(20).exp_()
        unclipped = (ratio - 1).mul_(batch.advantages.sign()).le_(self.settings.clip_range)
        return unclipped.mul_(ratio).mul_(batch.advantages)


class Reinforce(Learner):
    """The plain policy gradient, on the reward that follows within the episode and the rollout."""

    has_critic = False

    def _estimate(
        self, weights: Tensor, rollout: Rollout, rewards: Tensor
    ) -> tuple[Tensor, Tensor]:
        returns = discounted_sums(rewards, rollout.ended, self.settings.discount)
        if self.settings.envs_per_client == 1:
            return returns, returns
        # Late steps have less of the rollout ahead, so the baseline is the client's own mean there.
        by_client = returns.unflatten(3, (-1, self.settings.envs_per_client))
        return (by_client - by_client.mean(4, keepdim=True)).flatten(3), returns

    def _emphasis(self, log_probabilities: Tensor, batch: Experience) -> Tensor:
        return batch.advantages


LEARNERS: dict[str, type[Learner]] = {"ppo": PPO, "reinforce": Reinforce}
