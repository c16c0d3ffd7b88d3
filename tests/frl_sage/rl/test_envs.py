import gymnasium as gym
import numpy as np
import pytest
import torch

from fedcore.errors import InputError
from frl_sage.rl.envs import TENSOR_TASKS, find_task
from frl_sage.rl.envs.gym import native_actions
from frl_sage.rl.streams import Streams

# Gymnasium's names for our physical constants, and values that follow from them.
PHYSICS = {
    "CartPole-v1": lambda cart, pole, length, force: {
        "masspole": pole, "length": length, "force_mag": force,
        "total_mass": cart + pole, "polemass_length": pole * length,
    },
    "Pendulum-v1": lambda mass, length: {"m": mass, "l": length},
    "Acrobot-v1": lambda upper, lower, length: {
        "LINK_MASS_1": upper, "LINK_MASS_2": lower, "LINK_LENGTH_1": length,
        "LINK_COM_POS_1": length / 2, "LINK_COM_POS_2": length / 2,
    },
}  # fmt: skip


def choose_action(name, ours, streams, step):
    state = ours.state[0, :, 0]
    if name == "CartPole-v1" and step > 100:  # Balance, to reach the time limit.
        return (state @ torch.tensor([0.1, 0.5, 10, 2]) > 0).long().view(1, 1, 1)
    if name == "Acrobot-v1" and step > 500:  # Pump, to swing up.
        return 2 * (state[3] > 0).long().view(1, 1, 1)
    actions = ours.spaces.distribution.arbitrary(streams, 1)
    return actions * 1.5 if name == "Pendulum-v1" else actions


@pytest.mark.parametrize("spread", [0.0, 0.3])
@pytest.mark.parametrize("name", TENSOR_TASKS)
def test_each_step_matches_gymnasium(name, spread):
    streams = Streams([0], "test")
    ours, theirs = TENSOR_TASKS[name](streams, 1, 1, spread), gym.make(name)
    if spread:
        vars(theirs.unwrapped).update(PHYSICS[name](*ours.physics.flatten().tolist()))
    theirs.reset(seed=0)
    endings = set()
    for index in range(800):
        theirs.unwrapped.state = ours.state.flatten().double().numpy()
        action = choose_action(name, ours, streams, index)
        step = ours.step(action)
        native = native_actions(theirs.action_space, action[0].numpy())[0]
        observation, reward, terminated, truncated, _ = theirs.step(native)
        np.testing.assert_allclose(step.reached.flatten(), observation, atol=2e-4)
        assert step.reward.item() == pytest.approx(reward, abs=1e-4)
        assert (step.terminated.item(), step.ended.item()) == (terminated, terminated or truncated)
        if step.ended:
            endings.add(terminated)
            assert (ours.state.flatten().abs() <= torch.tensor(ours.start_bounds)).all()
            theirs.reset()
    assert endings == ({False} if name == "Pendulum-v1" else {False, True})


def test_physics_differ_between_clients_but_not_within_one():
    physics = TENSOR_TASKS["CartPole-v1"](Streams([0], "test"), 3, 2, 0.5).physics[0]
    assert torch.equal(physics[:, 0::2], physics[:, 1::2])
    assert physics[:, 0::2].unique().numel() == 12


class Counter(gym.Env):
    """Observes its own step count, and ends on the third step."""

    observation_space = gym.spaces.Box(0, 3, (1,))
    action_space = gym.spaces.Discrete(2, start=5)

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        assert action in self.action_space
        self.count += 1
        return np.full(1, self.count, np.float32), 1.0, self.count == 3, False, {}


def test_gymnasium_autoreset_leaves_no_filler_step():
    gym.register("Counter-v0", Counter)
    envs = find_task("Counter-v0")(Streams([0], "test"), 1, 1, 0)
    rows = []
    for _ in range(6):
        before, step = envs.observation.item(), envs.step(torch.zeros(1, 1, 1, dtype=torch.long))
        rows.append((before, step.reached.item(), step.reward.item(), step.ended.item()))
    assert rows == [(0, 1, 1, False), (1, 2, 1, False), (2, 3, 1, True)] * 2


def test_unsupported_spaces_and_unknown_ids_are_named():
    class Switches(Counter):
        action_space = gym.spaces.MultiBinary(2)

    gym.register("Switches-v0", Switches)
    with pytest.raises(InputError, match=r"MultiBinary.*not supported"):
        find_task("Switches-v0")
    with pytest.raises(InputError, match="--env Nothing-v0"):
        find_task("Nothing-v0")
    with pytest.raises(InputError, match="no_such_module"):
        find_task("no_such_module:Name-v0")
