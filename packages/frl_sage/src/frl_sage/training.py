"""The round loop for a batch of runs, and the rows that it leaves behind."""

from collections.abc import Callable, Sequence
from contextlib import closing

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fedcore.store import RunResult
from frl_sage.attacks import Victims
from frl_sage.config import Config
from frl_sage.extensions import Extensions
from frl_sage.federation import Federation
from frl_sage.rl.envs import Task
from frl_sage.rl.policy import policy_bytes
from frl_sage.rl.rollout import evaluate
from frl_sage.scenarios import Play, play_rounds

POLICY_FILE = "policies/{run_id}.safetensors"
# An evaluation is hundreds of tiny steps, so the models of many rounds take them together.
_EVALUATIONS_AT_ONCE = 32


@torch.inference_mode()
def train(
    configs: Sequence[Config], task: Task, own: Extensions, count_rounds: Callable[[int], None]
) -> list[RunResult]:
    """Train runs that differ only in their seed and in the game's settings."""
    config, seeds = configs[0], [run.seed for run in configs]
    plays = [list(play_rounds(run, own.strategy(run))) for run in configs]
    intensity = np.stack(
        [
            p[0].game.damage_weight / run.reference_weight
            for p, run in zip(plays, configs, strict=True)
        ]
    )
    train_returns = torch.empty(config.rounds, len(configs), device=config.device)
    eval_returns = torch.full_like(train_returns, torch.nan)
    snapshots: dict[int, Tensor] = {}

    with closing(
        Federation(config, seeds, task, own.attack(config), own.aggregator(config))
    ) as federation:
        for done, moves in enumerate(zip(*plays, strict=True)):
            attacked = np.stack([move.outcome.attacked for move in moves])
            victims = Victims.of(attacked, intensity, config.device)
            train_returns[done] = federation.play_round(
                victims, config.lr * (1 - done / config.rounds)
            )

            last = done + 1 == config.rounds
            if last or (done + 1) % config.eval_every == 0:
                snapshots[done] = federation.weights.clone()
            if last or len(snapshots) == _EVALUATIONS_AT_ONCE:
                models, starts = torch.cat([*snapshots.values()]), seeds * len(snapshots)
                scores = evaluate(
                    task, federation.architecture, models, starts, config.eval_episodes
                )
                eval_returns[list(snapshots)] = scores.view(len(snapshots), -1)
                snapshots.clear()
            count_rounds(len(configs))

    results = []
    for run, weights in enumerate(federation.weights):
        result = _tables(config, plays[run], train_returns[:, run], eval_returns[:, run])
        result.files[POLICY_FILE] = policy_bytes(federation.architecture, weights, config.env)
        if not weights.isfinite().all():
            raise FloatingPointError("the global model diverged to NaN or infinity.")
        if dropped := int(federation.dropped[run]):
            result.warnings.append(
                f"{dropped} update(s) diverged to NaN or infinity and were dropped."
            )
        if not all(play.outcome.exact for play in plays[run]):
            result.warnings.append(
                "the attacker's knapsack was too hard: it made the best attack found."
            )
        results.append(result)
    return results


def _tables(config: Config, plays: list[Play], trained: Tensor, evaluated: Tensor) -> RunResult:
    games, outcomes = [play.game for play in plays], [play.outcome for play in plays]
    numbers = np.arange(1, config.rounds + 1)
    flags = {
        name: np.array([getattr(outcome, name) for outcome in outcomes], int)
        for name in ("defended", "attacked")
    }
    rounds = pd.DataFrame(
        {
            "round": numbers,
            "env_steps": numbers * config.steps_per_round,
            "train_return": trained.tolist(),
            "eval_return": evaluated.tolist(),
            **{f"n_{name}": flag.sum(1) for name, flag in flags.items()},
            **{
                name: [getattr(outcome, name) + 0.0 for outcome in outcomes]  # No "-0".
                for name in ("damage", "defender_utility", "attacker_utility")
            },
        }
    )
    clients = pd.DataFrame(
        {
            "round": numbers.repeat(config.clients),
            "client": np.tile(np.arange(config.clients), config.rounds),
            **{
                name: np.concatenate([getattr(game, name) for game in games])
                for name in ("damage_weight", "defense_cost", "attack_cost")
            },
            **{name: flag.ravel() for name, flag in flags.items()},
        }
    )
    summary = {
        "final_return": rounds["eval_return"].iloc[-1],
        "mean_return": rounds["eval_return"].mean(),
        "return_drop": np.nan,  # Needs the clean run, so the store fills it in.
        "damage": rounds["damage"].mean(),
        "defender_utility": rounds["defender_utility"].mean(),
    }
    return RunResult(rounds, clients, pd.DataFrame([summary]))
