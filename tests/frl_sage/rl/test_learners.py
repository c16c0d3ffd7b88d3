"""The batched learners against hand-worked values and a plain PyTorch learner."""

from functools import partial

import pytest
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from frl_sage.attacks import Attack, Victims
from frl_sage.config import Config
from frl_sage.federation import Federation
from frl_sage.rl.adam import EPSILON, Adam
from frl_sage.rl.envs import TENSOR_TASKS
from frl_sage.rl.envs.tensor import TensorEnvironments
from frl_sage.rl.learners import LEARNERS, discounted_sums
from frl_sage.rl.network import MLP, Architecture
from frl_sage.rl.rollout import Collector, evaluate
from frl_sage.rl.spaces import Categorical, Gaussian, Spaces
from frl_sage.rl.streams import Streams


def constant_task(limit, fail_at=(10**6,)):
    """Reward 1 at each step, and nothing to observe. Environment i fails at step `fail_at[i]`."""

    class Constant(TensorEnvironments):
        spaces, time_limit = Spaces((1.0,), choices=2), limit
        start_bounds, standard_physics = (0.0,), (1.0,)

        def set_physics(self, *constants):
            pass

        def observe(self, state):
            return torch.ones_like(state)

        def advance(self, state, actions):
            return state + 1, torch.ones_like(state), state + 1 >= torch.tensor(fail_at)

    return Constant


def collect(task, architecture, weights, steps, clients=1, envs=1):
    streams = Streams([0], "test")
    collector = Collector(task(streams, clients, envs, 0), architecture, streams)
    return collector, collector.collect(weights, steps, lambda actions: actions)


def federate(config, task, rounds):
    federation = Federation(config, [0], task, Attack, partial(torch.mean, dim=1))
    nobody = torch.zeros(1, config.clients).numpy()
    for done in range(rounds):
        federation.play_round(
            Victims.of(nobody > 0, nobody, "cpu"), config.lr * (1 - done / rounds)
        )
    return federation


@pytest.mark.parametrize(("task", "value"), [(constant_task(8), 50), (constant_task(8, (1,)), 1)])
def test_a_time_limit_bootstraps_and_a_failure_does_not(task, value):
    settings = {"rollout_steps": 8, "hidden": 4, "lr": 0.05, "reward_scale": 1, "gae_lambda": 1}
    config = Config(clients=1, envs_per_client=1, device="cpu", precision="float32", **settings)
    federation = federate(config, task, 200)
    critic = MLP(federation.architecture.parts(federation.weights).critic, torch.float32)
    assert critic(torch.ones(1, 1, 1)).item() / (1 - 0.98) == pytest.approx(value, abs=0.5)


def test_discounted_sums_by_hand():
    terms = torch.tensor([1.0, 2, 4, 8]).view(1, 1, 4, 1)
    ended = torch.tensor([False, True, False, False]).view(1, 1, 4, 1)
    assert discounted_sums(terms, ended, 0.5).flatten().tolist() == [2, 2, 8, 8]


def test_every_finished_episode_is_logged_once_even_across_rollouts():
    task = constant_task(100, (3,))
    architecture = Architecture(task.spaces, 4)
    weights = architecture.initial_weights(0)[None]
    collector, rollout = collect(task, architecture, weights, 12)
    logged = [collector.finished_returns(rollout)]
    for steps in (2, 2, 2):
        logged.append(collector.finished_returns(collector.collect(weights, steps, lambda a: a)))
    assert [(total.item(), count.item()) for total, count in logged] == [
        (12, 4),
        (0, 0),
        (3, 1),
        (3, 1),
    ]


def test_short_evaluation_episodes_are_not_counted_more_often():
    task = constant_task(200, (1, 100))
    architecture = Architecture(task.spaces, 4)
    assert evaluate(task, architecture, architecture.initial_weights(0)[None], [0], 2) == 50.5


@pytest.mark.parametrize("learner", LEARNERS)
def test_one_sample_minibatches_of_one_step_episodes_stay_finite(learner):
    shape = {"clients": 2, "envs_per_client": 1, "rollout_steps": 2, "minibatches": 2}
    config = Config(learner=learner, device="cpu", precision="float32", **shape)
    assert federate(config, constant_task(8, (1,)), 2).weights.isfinite().all()


def test_sampled_actions_follow_their_distributions():
    streams, logits = Streams([0], "test"), torch.tensor([0.2, 0.3, 0.5]).log().view(1, 3, 1)
    drawn = Categorical(3).sample(logits, None, Categorical(3).noise(streams, 1, 20_000)[:, 0])
    assert (drawn.flatten().bincount() / 20_000).tolist() == pytest.approx(
        [0.2, 0.3, 0.5], abs=0.01
    )
    noise = Gaussian(1).noise(streams, 1, 20_000)[:, 0]
    drawn = Gaussian(1).sample(torch.tensor(3.0), torch.tensor(2.0).log(), noise)
    assert (drawn.mean().item(), drawn.std().item()) == pytest.approx((3, 2), abs=0.05)


class PlainLearner:
    """One client, with nn.Linear, autograd, torch.distributions and torch.optim."""

    def __init__(self, config, spaces, weights):
        def network(outputs):
            first, width = nn.Linear(len(spaces.observation_scale), config.hidden), config.hidden
            return nn.Sequential(
                first, nn.Tanh(), nn.Linear(width, width), nn.Tanh(), nn.Linear(width, outputs)
            )

        self.config, self.discrete, self.ppo = config, bool(spaces.choices), config.learner == "ppo"
        self.actor, self.critic = network(spaces.distribution.size), network(1)
        self.log_std = nn.Parameter(torch.zeros(spaces.continuous))
        critic = self.critic.parameters() if self.ppo else ()
        self.parameters = [*self.actor.parameters(), self.log_std, *critic]
        vector_to_parameters(weights.clone(), self.parameters)
        self.optimizer = torch.optim.Adam(self.parameters, config.lr, eps=EPSILON)

    def log_probability(self, seen, actions):
        if self.discrete:
            return torch.distributions.Categorical(logits=self.actor(seen)).log_prob(
                actions[..., 0]
            )
        return (
            torch.distributions.Normal(self.actor(seen), self.log_std.exp())
            .log_prob(actions)
            .sum(-1)
        )

    @torch.no_grad()
    def estimate(self, seen, reached, rewards, terminated, ended):
        config, ahead, advantages = self.config, 0, torch.zeros_like(rewards)
        terms, decay = rewards * (1 - config.discount) * config.reward_scale, config.discount
        if self.ppo:
            terms = terms + config.discount * self.critic(reached) * ~terminated - self.critic(seen)
            decay *= config.gae_lambda
        for step in reversed(range(len(rewards))):
            advantages[step] = ahead = terms[step] + decay * ~ended[step] * ahead
        returns = advantages + self.critic(seen)
        if not self.ppo:
            advantages -= advantages.mean(1, keepdim=True)
        return ((advantages - advantages.mean()) / advantages.std(correction=0))[..., 0], returns

    def learn(self, seen, actions, _, reached, *outcome):
        """Each argument is `[steps, envs, features]`."""
        config, (advantages, returns) = self.config, self.estimate(seen, reached, *outcome)
        old = self.log_probability(seen, actions).detach()
        for _ in range(config.epochs):
            new = self.log_probability(seen, actions)
            loss = -(new * advantages).mean()
            if self.ppo:
                ratio = (new - old).exp()
                clipped = ratio.clamp(1 - config.clip_range, 1 + config.clip_range)
                loss = -torch.minimum(ratio * advantages, clipped * advantages).mean()
                loss = loss + 0.5 * nn.functional.mse_loss(self.critic(seen), returns)
            self.optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(self.parameters, config.max_grad_norm)
            self.optimizer.step()
        return parameters_to_vector(self.parameters)


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_each_batched_client_takes_the_plain_learners_step(env, name):
    settings = {"epochs": 6, "minibatches": 1, "hidden": 8, "lr": 0.03, "max_grad_norm": 0.2}
    config = Config(env=env, learner=name, envs_per_client=2, **settings)
    task = type("Short", (TENSOR_TASKS[env],), {"time_limit": 20})
    learner = LEARNERS[name](config, task.spaces, torch.float32)
    start = learner.architecture.initial_weights(0)[None]
    _, rollout = collect(task, learner.architecture, start, 50, clients=3, envs=2)

    local = start.repeat(3, 1)
    optimizer = Adam(local)
    for batch in learner.minibatches(learner.experience(start, rollout), None):
        optimizer.step(local, learner.gradients(local, batch, torch.empty_like(local)), config.lr)

    for client in range(3):
        own = [column[0, ..., 2 * client : 2 * client + 2].permute(1, 2, 0) for column in rollout]
        expected = PlainLearner(config, task.spaces, start[0]).learn(*own)
        assert (expected - start).abs().max() > 0.1
        torch.testing.assert_close(local[client], expected, atol=3e-4, rtol=0)


def test_minibatches_cover_each_clients_own_samples_once_an_epoch():
    task, config = TENSOR_TASKS["CartPole-v1"], Config(envs_per_client=2, minibatches=3, epochs=1)
    learner = LEARNERS["ppo"](config, task.spaces, torch.float32)
    start = learner.architecture.initial_weights(0)[None]
    experience = learner.experience(start, collect(task, learner.architecture, start, 5, 3, 2)[1])
    parts = [b.observations for b in learner.minibatches(experience, Streams([0], "test"))]
    assert torch.equal(torch.cat(parts, 2).sort().values, experience.observations.sort().values)
