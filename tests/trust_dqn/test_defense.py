import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from trust_dqn.defense import belief
from trust_dqn.defense.controllers import CONTROLLERS, DQN, Action, Transition
from trust_dqn.defense.global_model import GlobalModel, Probe
from trust_dqn.defense.protocol import Submissions
from trust_dqn.defense.settings import TrustSettings
from trust_dqn.defense.signals.updates import direction, magnitude
from trust_dqn.defense.trust import TrustDefense


def submissions(updates, clients=None, gains=None):
    updates = torch.tensor(np.array(updates), dtype=torch.float32)
    clients = clients or list(range(len(updates)))
    size = updates.shape[1]
    probe = Probe(torch.nn.Linear(size, 1, bias=False), torch.ones(1, size), torch.zeros(1))

    class WithGains(Submissions):
        def validation_gain(self, updates):
            return np.array(gains)

    model = GlobalModel(torch.zeros(size), probe)
    return WithGains(clients, updates, torch.arange(1.0, len(updates) + 1), model)


class Always:
    def __init__(self, action):
        self.act = lambda states: np.full(len(states), action)


@given(st.integers(0, 10**6), st.integers(1, 8))
def test_direction_and_magnitude_match_numpy(seed, clients):
    updates = np.random.default_rng(seed).normal(size=(clients, 6))
    median, norms = np.median(updates, 0), np.linalg.norm(updates, axis=1)
    cosine = updates @ median / norms / np.linalg.norm(median)
    for signal, expected in (
        (direction, cosine),
        (magnitude, abs(norms - np.median(norms))),
    ):
        (reading,) = signal(submissions(updates)).values()
        np.testing.assert_allclose(reading.value, expected, atol=1e-5)
        assert ((reading.anomaly >= 0) & (reading.anomaly <= 1)).all()


@pytest.mark.parametrize("size", [0, 3e38])
def test_zero_and_huge_updates_give_finite_verdicts(size):
    defense = TrustDefense(TrustSettings(signals="full"), Always(Action.HOLD))
    verdict = defense(submissions([[size, size]] * 2, gains=[0, 0]))
    assert np.isfinite([*verdict.details["belief"], *verdict.weights, *verdict.update]).all()


def test_the_belief_is_the_forward_algorithm_of_a_two_state_chain():
    prior = np.array([1 - belief.PRIOR, belief.PRIOR])
    transitions = (1 - belief.SWITCH) * np.eye(2) + belief.SWITCH * prior
    forward, ours = prior, np.full(3, belief.PRIOR)
    for anomaly in (0.9, 0.8, 0.1, 0.3):
        forward = forward @ transitions * [1, np.exp(belief.EVIDENCE_SLOPE * (anomaly - 0.3))]
        ours = belief.update_belief(ours, np.array([anomaly, 0.3, 0.3]))
        assert ours[0] == pytest.approx(forward[1] / forward.sum())


def test_one_round_by_hand():
    defense = TrustDefense(TrustSettings(signals="full"), Always(Action.HOLD))
    verdict = defense(submissions([[1, 0], [1, 0], [-4, 0]], gains=[0.1, 0.0, -0.1]))
    # The third has anomalies 1, 0.75 and 0.2, and the worst gain. The others are clipped to 1.
    trust = 1 - 0.3 * 0.65
    assert verdict.details["trust"] == pytest.approx([1, 1, trust])
    assert verdict.update.tolist() == pytest.approx([(3 - 12 * trust) / (3 + 3 * trust), 0])


def test_state_follows_ids_that_come_and_go():
    defense = TrustDefense(TrustSettings(signals="directional"), Always(Action.HOLD))
    defense(submissions([[1], [1], [-1]], [7, 8, 1003]))
    defense(submissions([[1], [1]], [8, "new"]))
    verdict = defense(submissions([[1], [1]], [1003, 7]))
    assert verdict.details["trust"] == pytest.approx([0.7, 1])
    assert verdict.details["belief"][0] > verdict.details["belief"][1]
    assert "validation" not in verdict.details


@pytest.mark.parametrize("name", ["dqn", "linear-q", "policy-gradient"])
def test_controllers_learn_to_reduce_the_guilty(name):
    settings = TrustSettings(
        epsilon_steps=300, controller_lr=0.01, controller_batch_size=16, discount=0.3
    )
    controller, states = CONTROLLERS[name](settings, 2, np.random.default_rng(0)), torch.eye(2)
    for _ in range(250):
        for guilty, action in enumerate(controller.act(states).tolist()):
            reward = float((action == Action.REDUCE) == guilty)
            controller.learn(Transition(guilty, states[guilty], action, reward, states[guilty]))
    reduced = np.mean([controller.act(states) == Action.REDUCE for _ in range(50)], 0)
    assert reduced.tolist() == pytest.approx([0, 1], abs=0.1)


def test_dqn_reaches_the_true_value_through_its_target_network():
    settings = TrustSettings(
        discount=0.5, replay_size=8, controller_batch_size=4, target_update=25, controller_lr=0.01
    )
    dqn, state = DQN(settings, 1, np.random.default_rng(0)), torch.ones(1)
    frozen = dqn.target(state)
    for step in range(300):
        dqn.learn(Transition(0, state, step % 3, 1.0, state))
        if step == 20:
            assert torch.equal(dqn.target(state), frozen)
    assert dqn.network(state).tolist() == pytest.approx([2, 2, 2], abs=0.05)
    assert len(dqn.replay) == 8


def test_epsilon_decays_linearly_with_decisions():
    dqn = DQN(TrustSettings(), 1, np.random.default_rng(0))
    epsilons = []
    for _ in range(4):
        epsilons.append(dqn.epsilon)
        dqn.act(torch.zeros(2500, 1))
    assert epsilons == pytest.approx([1, 0.505, 0.01, 0.01])
