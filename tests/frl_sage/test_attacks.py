import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from frl_sage.aggregators import fedpg_br
from frl_sage.attacks import ATTACKS, Victims
from frl_sage.rl.envs import TENSOR_TASKS
from frl_sage.rl.network import Architecture
from frl_sage.rl.streams import Streams

ARCHITECTURE = Architecture(TENSOR_TASKS["CartPole-v1"].spaces, 64)
VICTIMS = Victims.of(np.array([[1, 0, 1], [0, 0, 0]], bool), np.array([[10.0, 6, 3]] * 2), "cpu")


def attack(name):
    return ATTACKS[name](ARCHITECTURE, Streams([0, 1], "attack"))


def draw(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def test_noise_follows_each_victims_own_range_in_each_tensor():
    honest = draw(6, sum(ARCHITECTURE.sizes)) * torch.arange(1, 7)[:, None]
    honest[:, :256] *= 100
    noise = attack("gradient-noise").gradients(honest.clone(), VICTIMS) - honest
    assert noise.any(1).tolist() == [True, False, True, False, False, False]
    for row, intensity in ((0, 10), (2, 3)):
        pairs = zip(
            noise[row].split(ARCHITECTURE.sizes), honest[row].split(ARCHITECTURE.sizes), strict=True
        )
        for added, tensor in (pair for pair in pairs if len(pair[0]) > 200):
            unit = added / (intensity * (tensor.max() - tensor.min()))
            assert (unit.min().item(), unit.max().item()) == pytest.approx((-1, 1), abs=0.05)


def test_sign_flip_and_collusion_forge_only_the_victims_messages():
    honest = draw(2, 3, 4)
    flipped = attack("sign-flip").messages(honest, VICTIMS)
    torch.testing.assert_close(flipped, honest * torch.tensor([[-10, 1, -3], [1, 1, 1]])[..., None])
    colluded = attack("collusion").messages(honest, VICTIMS)
    torch.testing.assert_close(colluded[0].sum(0), torch.zeros(4))
    assert torch.equal(colluded[~VICTIMS.mask], honest[~VICTIMS.mask])


def test_reward_flip_and_random_actions_reach_only_the_victims_environments():
    rewards = attack("reward-flip").rewards(torch.ones(2, 1, 1, 6), VICTIMS)
    assert rewards.flatten(1).tolist() == [[-1, -1, 1, 1, -1, -1], [1] * 6]
    actions = attack("random-actions").actions(torch.zeros(2, 1, 3000, dtype=torch.long), VICTIMS)
    shares = actions.view(6, 1000).float().mean(1)
    assert shares.tolist() == pytest.approx([0.5, 0, 0.5, 0, 0, 0], abs=0.05)


@given(st.integers(0, 10**6), st.integers(0, 4))
def test_fedpg_br_matches_a_plain_loop(seed, f):
    points = np.random.default_rng(seed).normal(size=(9, 4))
    points[:f] *= 20
    apart = np.linalg.norm(points[:, None] - points, axis=2)

    def keep(threshold):
        medians = [i for i in range(9) if (apart[i] <= threshold).sum() > 9 / 2]
        center = min(medians, key=lambda i: np.linalg.norm(points[i] - points[medians].mean(0)))
        return apart[center] <= threshold

    tight = np.median(np.median(apart, 1))
    kept = keep(tight) if keep(tight).sum() >= 9 - f else keep(2 * tight)
    with_nan = torch.tensor(np.vstack([points, np.full(4, np.nan)]))
    np.testing.assert_allclose(fedpg_br(with_nan, f), points[kept].mean(0))
