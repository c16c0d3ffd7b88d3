import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from frl_sage.aggregators import AGGREGATORS
from frl_sage.attacks import ATTACKS, Attack, Victims
from frl_sage.config import Config
from frl_sage.extensions import Extensions
from frl_sage.federation import Federation
from frl_sage.figures import label_runs
from frl_sage.game import STRATEGIES, play
from frl_sage.rl.envs import find_task
from frl_sage.rl.policy import load_policy
from frl_sage.scenarios import play_rounds
from frl_sage.study import policy_path, sweep
from frl_sage.training import train

SMALL = {"rounds": 2, "clients": 7, "envs_per_client": 2, "rollout_steps": 8, "hidden": 8}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def plays(strategy="stackelberg", **settings):
    return list(play_rounds(Config(**settings), STRATEGIES[strategy]))


def test_costs_are_redrawn_at_the_first_round_after_every_500_steps():
    costs = [p.game.attack_cost[0] for p in plays(scenario="multi-shuffle", rounds=7)]
    assert pd.factorize(np.array(costs))[0].tolist() == [0, 0, 1, 1, 2, 2, 3]
    assert len({p.game.attack_cost[0] for p in plays(scenario="multi-static")}) == 1


def test_a_single_target_attacker_takes_one_client():
    assert {p.outcome.attacked.sum() for p in plays(scenario="single-shuffle")} == {1}


def test_no_strategy_beats_stackelberg_in_any_draw():
    shape = {"scenario": "multi-shuffle", "rounds": 10}
    best = np.array([p.outcome.defender_utility for p in plays(**shape)])
    for name in ("greedy", "highest-weight", "cheapest", "random", "none"):
        assert (best >= [p.outcome.defender_utility - 1e-9 for p in plays(name, **shape)]).all()


def test_protection_that_always_fails_is_paid_for_and_stops_nothing():
    (game, outcome), (_, idle) = plays(protection_failure=1)[0], plays("none")[0]
    assert outcome.attacked.tolist() == idle.attacked.tolist()
    paid = game.defense_cost[outcome.defended].sum()
    assert paid > 0
    assert outcome.defender_utility == pytest.approx(idle.defender_utility - paid)


def test_a_plan_on_noisy_weights_is_scored_on_the_true_ones():
    (game, outcome), (_, informed) = (
        plays(weight_noise=n, defense_budget="30%")[0] for n in (3, 0)
    )
    assert outcome.damage == play(game, outcome.defended).damage > informed.damage


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "settings",
    [{}, {"learner": "reinforce", "sync": "gradients"}, {"env": "Acrobot-v1", "rounds": 30}],
    ids=str,
)
def test_the_saved_policy_solves_gymnasiums_own_environment(tmp_path, device, settings):
    config = Config(strategy="clean", device=device, eval_every=100, **settings)
    (run,) = sweep([config], tmp_path).summary.itertuples()
    env = gym.wrappers.RecordEpisodeStatistics(gym.make(config.env))
    act = load_policy(policy_path(tmp_path, run.run_id), env)
    for episode in range(5):
        observation, ended = env.reset(seed=episode)[0], False
        while not ended:
            observation, _, terminated, truncated, _ = env.step(act(observation))
            ended = terminated or truncated
    assert run.final_return > env.spec.reward_threshold
    assert np.median(env.return_queue) == pytest.approx(run.final_return, abs=25)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("sync", ["weights", "gradients"])
def test_runs_in_one_batch_match_runs_alone(device, sync):
    shape = {**SMALL, "device": device, "precision": "float32", "sync": sync, "minibatches": 2}
    configs = Config.grid(seed=[0, 1], strategy=["none", "clean"], **shape)
    task = find_task("CartPole-v1")
    together = train(configs, task, Extensions(), lambda rounds: None)
    for config, batched in zip(configs, together, strict=True):
        (alone,) = train([config], task, Extensions(), lambda rounds: None)
        weights = [
            np.frombuffer(next(iter(r.files.values()))[-400:], np.float32) for r in (alone, batched)
        ]
        np.testing.assert_allclose(*weights, atol=1e-4)
        pd.testing.assert_frame_equal(alone.clients, batched.clients)
    assert together[0].files != together[1].files


@pytest.mark.parametrize(
    "settings",
    [
        *({"attack": name} for name in ATTACKS),
        *({"aggregator": name, "sync": "gradients"} for name in AGGREGATORS),
        {"env": "Pendulum-v1", "minibatches": 2},
        {"env": "Acrobot-v1", "learner": "reinforce"},
    ],
    ids=str,
)
def test_nothing_in_a_round_waits_for_the_host(settings, monkeypatch):
    """Fake tensors have no values, so reading one, or a shape that depends on one, raises."""
    device = "cuda" if torch.version.cuda else "cpu"  # A fake GPU also catches mixed devices.
    monkeypatch.setattr("frl_sage.rl.streams.torch_stream", lambda *args, **kwargs: None)
    shape = SMALL | {"rollout_steps": 2, "epochs": 1, "device": device, "precision": "float32"}
    config, own = Config(**shape, **settings), Extensions()
    with FakeTensorMode(allow_non_fake_inputs=True):
        federation = Federation(
            config, [0, 1], find_task(config.env), own.attack(config), own.aggregator(config)
        )
        returns = federation.play_round(Victims.of(np.eye(2, 7) > 0, np.ones((2, 7)), device), 0.01)
        with pytest.raises(RuntimeError):
            returns[0].item()
    assert returns.shape == (2,)


def test_updates_that_are_not_finite_are_dropped_and_reported(tmp_path, capsys):
    class Poison(Attack):
        def messages(self, messages, victims):
            return messages.masked_fill(victims.mask[..., None], torch.nan)

    own = Extensions(attacks={"poison": Poison})
    results = sweep([Config(attack="poison", **SMALL)], tmp_path, extensions=own)
    assert f"{results.rounds['n_attacked'].sum()} update(s) diverged" in capsys.readouterr().err
    assert results.summary["final_return"].item() > 0


def test_a_default_and_a_given_value_are_never_pooled(tmp_path):
    configs = Config.grid(aggregator="krum", assumed_attackers=[None, 1], **SMALL)
    assert label_runs(sweep(configs, tmp_path, jobs=1))["condition"].nunique() == 2


def test_return_drop_appears_once_the_clean_twin_is_stored(tmp_path):
    configs = Config.grid(strategy=["none", "clean"], seed=[0, 1], **SMALL)
    assert sweep(configs[:2], tmp_path, jobs=1).summary["return_drop"].isna().all()
    runs = sweep(configs[:3], tmp_path, jobs=1).summary.set_index(["strategy", "seed"])
    drop = runs.loc[("clean", 0), "mean_return"] - runs.loc[("none", 0), "mean_return"]
    assert runs.loc[("none", 0), "return_drop"] == pytest.approx(drop)
    assert np.isnan(runs.loc[("none", 1), "return_drop"])
