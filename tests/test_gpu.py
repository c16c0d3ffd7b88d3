"""Graphs and streams change nothing but the time."""

from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import torch

import frl_sage.config
import frl_sage.extensions
import trust_dqn.config
from fedcore.graphs import Replayed
from fedcore.robust import RULES
from fedcore.sweep import Resources
from frl_sage.aggregators import AGGREGATORS
from frl_sage.attacks import ATTACKS as RL_ATTACKS
from frl_sage.attacks import Victims
from frl_sage.federation import Federation
from frl_sage.rl.envs import find_task
from trust_dqn.simulation.data.shapes import draw_shapes
from trust_dqn.simulation.extensions import ATTACKS, Extensions
from trust_dqn.simulation.federation import simulate
from trust_dqn.simulation.trainer import Trainer

pytestmark = pytest.mark.gpu


def test_a_replay_runs_no_python_and_sees_new_inputs_and_constants():
    total, calls = torch.zeros((), device="cuda"), []

    def add(values, *, factor):
        calls.append(factor)
        return total.add_(values.sum(), alpha=factor)

    replayed = Replayed(add)
    for value in range(10):
        for size, factor in ((1, 1), (2, 1), (2, 100)):
            replayed(torch.full([size], float(value), device="cuda"), factor=factor)
    replayed.forget()
    assert total.item() == 45 * 203
    assert len(calls) == 3 * 4


@pytest.mark.parametrize(
    "settings",
    [
        *({"attack": name} for name in RL_ATTACKS),
        *({"aggregator": name, "sync": "gradients"} for name in AGGREGATORS),
        {"env": "Pendulum-v1", "minibatches": 2},
        {"env": "Acrobot-v1", "learner": "reinforce"},
    ],
    ids=str,
)
def test_replayed_rl_rounds_have_the_bits_of_eager_ones(settings):
    shape = {"clients": 7, "rollout_steps": 32, "device": "cuda", "precision": "bfloat16"}
    config, own = frl_sage.config.Config(**shape, **settings), frl_sage.extensions.Extensions()

    @torch.inference_mode()
    def trained(replay):
        parts, returns = (find_task(config.env), own.attack(config), own.aggregator(config)), []
        with closing(Federation(config, [0, 1], *parts, replay)) as federation:
            for shift in (0, 2):
                victims = Victims.of(np.eye(2, 7, shift) > 0, np.ones((2, 7)), "cuda")
                for done in range(7):
                    returns.append(federation.play_round(victims, 2.0 ** (-7 - done)).clone())
            return federation.weights, torch.stack(returns)

    torch.testing.assert_close(trained(True), trained(False), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    ("model", "attack"), [("cnn", "adaptive"), ("cnn", "sign-flip"), ("resnet", "dba")]
)
def test_clients_on_streams_send_what_they_send_on_a_cpu(model, attack):
    holdings = np.split(np.arange(1000), [1, 90, 150, 250, 330, 400, 500, 590, 700, 750])
    clients = np.arange(len(holdings))

    def updates(device):
        shape = {"model": model, "batch_size": 16, "lr": 0.001, "precision": "float32"}
        config = trust_dqn.config.Config(device=device, **shape)
        with Trainer(config, draw_shapes()) as trainer:
            weights = trainer.initial_weights()
            behavior = clients % 3 == 1, ATTACKS[attack](config)
            return trainer.train_round(weights, holdings, clients, *behavior, 1).cpu()

    ours, expected = updates("cuda"), updates("cpu")
    assert ((ours - expected).norm(dim=1) < 0.02 * expected.norm(dim=1)).all()


@pytest.mark.parametrize(
    "settings",
    [
        *({"attack": name} for name in ATTACKS),
        *({"defense": name} for name in (*RULES, "fltrust", "foolsgold", "flame", "alignins")),
        {"model": "resnet"},
        {"learning": "online", "signals": "full"},
    ],
    ids=str,
)
def test_an_image_run_repeats_to_the_bit(settings):
    shape = {"dataset": "shapes", "rounds": 2, "device": "cuda", "precision": "bfloat16"}
    config = trust_dqn.config.Config(**shape, **settings)
    first, second = (simulate(config, draw_shapes(), Extensions(), Resources()) for _ in range(2))
    assert first.rounds["accuracy"].notna().all()
    for table in ("rounds", "clients"):
        pd.testing.assert_frame_equal(
            *(getattr(r, table) for r in (first, second)), check_exact=True
        )
