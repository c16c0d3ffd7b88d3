"""One round of federated learning, for a batch of runs. Nothing in it waits for the host."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import torch
from torch import Tensor

from fedcore.aggregation import is_finite
from fedcore.devices import DTYPES
from fedcore.graphs import Replayed
from frl_sage.attacks import AttackFactory, Victims
from frl_sage.config import Config
from frl_sage.rl.adam import Adam
from frl_sage.rl.envs import TENSOR_TASKS, Task
from frl_sage.rl.envs.tensor import STARTS_PER_DRAW
from frl_sage.rl.learners import LEARNERS, Experience
from frl_sage.rl.rollout import Collector
from frl_sage.rl.streams import Streams

StepSize = float | Tensor
_STREAMS = ("minibatches", "attack", "starts", "actions")


class Federation:
    """`weights` is each run's global model, `[runs, parameters]`.

    `dropped` counts each run's messages that were not finite. With `built_in` parts, which keep no
    state in Python, a GPU replays the round as a graph for as long as its victims stay the same.
    """

    def __init__(
        self,
        config: Config,
        seeds: Sequence[int],
        task: Task,
        attack: AttackFactory,
        aggregate: Callable[[Tensor], Tensor],
        built_in: bool = False,
    ) -> None:
        streams = {name: Streams(seeds, name, config.device) for name in _STREAMS}
        self._config, self._aggregate, self._shuffling = config, aggregate, streams["minibatches"]
        self._learner = LEARNERS[config.learner](config, task.spaces, DTYPES[config.precision])
        self.architecture = self._learner.architecture
        self._attack = attack(self.architecture, streams["attack"])
        self._envs = task(
            streams["starts"], config.clients, config.envs_per_client, config.physics_spread
        )
        self._collector = Collector(self._envs, self.architecture, streams["actions"])
        starts = [self.architecture.initial_weights(seed) for seed in seeds]
        self.weights = torch.stack(starts).to(config.device)
        self.dropped = self.weights.new_zeros(len(seeds))
        # Kept between rounds: for thousands of clients, fresh memory costs more than the step.
        self._local = self.weights.new_empty(len(seeds) * config.clients, self.weights.shape[1])
        self._slopes = torch.empty_like(self._local)
        self._optimizer = Adam(self._local if config.sync == "weights" else self.weights)
        self._victims: Victims | None = None
        self._replayed: Replayed[Tensor] | None = None
        periodic = config.env in TENSOR_TASKS and config.rollout_steps % STARTS_PER_DRAW == 0
        if built_in and periodic and config.device == "cuda":
            generators = [each for named in streams.values() for each in named.generators]
            self._replayed = Replayed(self._play, generators)

    def play_round(self, victims: Victims, lr: float) -> Tensor:
        """Collect, learn and aggregate. Gives each run's mean return over finished episodes."""
        if not self._replayed:
            return self._play(lr, victims)
        if victims is not self._victims:
            self._replayed.forget()
            self._victims = victims
        return self._replayed(self.weights.new_full((), lr), victims=victims)

    def close(self) -> None:
        self._envs.close()
        if self._replayed:
            self._replayed.forget()
            self._replayed = None  # It refers back to us, which would delay freeing the memory.

    def _play(self, lr: StepSize, victims: Victims) -> Tensor:
        config, attack, learner = self._config, self._attack, self._learner
        tamper = partial(attack.actions, victims=victims)
        rollout = self._collector.collect(self.weights, config.rollout_steps, tamper)
        total, episodes = self._collector.finished_returns(rollout)
        rollout = rollout._replace(rewards=attack.rewards(rollout.rewards, victims))
        batches = learner.minibatches(learner.experience(self.weights, rollout), self._shuffling)
        share = self._share_weights if config.sync == "weights" else self._share_gradients
        share(batches, victims, lr)
        return total / episodes

    def _share_weights(self, batches: Iterable[Experience], victims: Victims, lr: StepSize) -> None:
        """Each client steps with its own optimizer, and the server aggregates the changes."""
        local = self._copies()
        for batch in batches:
            self._optimizer.step(local, self._gradients(local, batch, victims), lr)
        changes = local.unflatten(0, victims.mask.shape).sub_(self.weights[:, None])
        self.weights += self._receive(changes, victims)

    def _share_gradients(
        self, batches: Iterable[Experience], victims: Victims, lr: StepSize
    ) -> None:
        """The server aggregates the clients' gradients and takes each step itself."""
        for batch in batches:
            gradients = self._gradients(self._copies(), batch, victims)
            agreed = self._receive(gradients.unflatten(0, victims.mask.shape), victims)
            self._optimizer.step(self.weights, agreed, lr)

    def _copies(self) -> Tensor:
        self._local.unflatten(0, (len(self.weights), -1)).copy_(self.weights[:, None])
        return self._local

    def _gradients(self, weights: Tensor, batch: Experience, victims: Victims) -> Tensor:
        return self._attack.gradients(
            self._learner.gradients(weights, batch, self._slopes), victims
        )

    def _receive(self, messages: Tensor, victims: Victims) -> Tensor:
        messages = self._attack.messages(messages, victims)
        self.dropped += (~is_finite(messages)).sum(1)
        return self._aggregate(messages)
