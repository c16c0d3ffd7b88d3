import numpy as np
import pytest
import torch

from trust_dqn.config import Config
from trust_dqn.simulation.attacks import Turn
from trust_dqn.simulation.extensions import ATTACKS


def attack(name, client=0, **settings):
    return ATTACKS[name](Config(device="cpu", **settings)).during(Turn(client, 1, 4, 10))


def batch():
    return torch.zeros(10, 3, 32, 32), torch.arange(10).flip(0)


def test_the_backdoor_stamps_three_of_32_images():
    images, labels = torch.zeros(32, 3, 32, 32), torch.full((32,), 5)
    attack("backdoor").poison(images, labels)
    assert labels.tolist() == [0] * 3 + [5] * 29
    assert images.sum() == images[:3, :, 28:, 28:].sum() == 3 * 3 * 16


def test_push_scales_and_collusion_blends_with_one_direction():
    honest = torch.randn(3, 50, generator=torch.Generator().manual_seed(0))
    pushed, colluded = honest.clone(), honest.clone()
    attack("gradient-push").forge(pushed, [1])
    torch.testing.assert_close(pushed, honest * torch.tensor([[1], [6], [1]]))
    attack("collusion").forge(colluded, [0, 2])
    shared = (2 * colluded - honest) / honest.norm(dim=1, keepdim=True)
    torch.testing.assert_close(shared[0], shared[2])
    assert shared[0].norm() == pytest.approx(1)


@pytest.mark.parametrize("size", [4, 5])
def test_distributed_attackers_each_teach_a_part_and_together_the_whole_trigger(size):
    parts, (whole, _) = [batch() for _ in range(4)], batch()
    for client, part in enumerate(parts):
        attack("dba", client, trigger_size=size).poison(*part)
    attack("dba", trigger_size=size).stamp(whole)
    taught = torch.stack([images[0] for images, _ in parts])
    assert torch.equal(taught.amax(0), whole[0])
    assert taught.sum((1, 2, 3)).max() < whole[0].sum() / 2


def test_the_blended_trigger_keeps_four_fifths_of_the_image():
    dark, light = torch.zeros(1, 3, 32, 32), torch.ones(1, 3, 32, 32)
    for images in (dark, light):
        attack("blended").stamp(images)
    torch.testing.assert_close(light - dark, torch.full_like(dark, 0.8))
    assert (dark != 0).all()


def test_flipped_labels_are_mirrored():
    images, labels = batch()
    attack("label-flip").poison(images, labels)
    assert labels.tolist() == list(range(10))


def test_the_adaptive_attacker_ends_on_clean_batches():
    adaptive, batches = attack("adaptive"), [batch() for _ in range(4)]
    for images, labels in batches:
        adaptive.poison(images, labels)
    assert [bool(images.any()) for images, _ in batches] == [True, True, True, False]


def test_forged_updates_follow_their_formulas():
    rows = np.random.default_rng(0).normal(size=(5, 7))
    honest = rows[1:]
    for name, expected in (
        ("alie", honest.mean(0) - 1.5 * honest.std(0, ddof=1)),
        ("ipm", -2 * honest.mean(0)),
        ("model-replacement", 5 * rows[0]),
    ):
        updates = torch.tensor(rows)
        attack(name).forge(updates, [0])
        np.testing.assert_allclose(updates, [expected, *honest])
