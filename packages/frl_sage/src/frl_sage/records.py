"""The rows that a run leaves behind."""

import numpy as np
import pandas as pd
from torch import Tensor

from fedcore.store import RunResult
from frl_sage.config import Config
from frl_sage.scenarios import Play


def tabulate(
    config: Config, plays: list[Play], trained: Tensor, evaluated: Tensor, dropped: int
) -> RunResult:
    """`trained` and `evaluated` hold a return for each round; `dropped` counts lost updates."""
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
                name: [getattr(outcome, name) for outcome in outcomes]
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
    warnings = []
    if dropped:
        warnings.append(f"{dropped} update(s) diverged to NaN or infinity and were dropped.")
    if not all(outcome.exact for outcome in outcomes):
        warnings.append("the attacker's knapsack was too hard: it made the best attack found.")
    return RunResult(rounds, clients, pd.DataFrame([summary]), warnings)
