"""The round loop for a batch of runs."""

from collections.abc import Callable, Sequence
from contextlib import closing

import numpy as np
import torch
from torch import Tensor

from fedcore.store import RunResult
from frl_sage.aggregators import AGGREGATORS
from frl_sage.attacks import ATTACKS, Victims
from frl_sage.config import Config
from frl_sage.extensions import Extensions
from frl_sage.federation import Federation
from frl_sage.records import tabulate
from frl_sage.rl.envs import TENSOR_TASKS, Task
from frl_sage.rl.network import Architecture
from frl_sage.rl.policy import policy_bytes
from frl_sage.rl.rollout import evaluate
from frl_sage.scenarios import damage_weights, play_rounds

POLICY_FILE = "policies/{run_id}.safetensors"
_EVALUATIONS_AT_ONCE = 32


@torch.inference_mode()
def train(
    configs: Sequence[Config], task: Task, own: Extensions, count_rounds: Callable[[int], None]
) -> list[RunResult]:
    """Train runs that differ only in their seed and in the game's settings."""
    config, seeds = configs[0], [run.seed for run in configs]
    plays = [list(play_rounds(run, own.strategy(run))) for run in configs]
    attacked = np.stack([[play.outcome.attacked for play in run] for run in plays], axis=1)
    intensity = np.stack([damage_weights(run.clients) / run.reference_weight for run in configs])

    built_in = config.attack in ATTACKS and config.aggregator in AGGREGATORS
    parts = own.attack(config), own.aggregator(config)
    federation = Federation(config, seeds, task, *parts, built_in)
    evaluations = _Evaluations(config, seeds, task, federation.architecture)
    train_returns = torch.empty_like(evaluations.returns)
    with closing(federation):
        for done in range(config.rounds):
            if done == 0 or (attacked[done] != attacked[done - 1]).any():  # Spare a GPU the copy.
                victims = Victims.of(attacked[done], intensity, config.device)
            lr = config.lr * (1 - done / config.rounds)
            train_returns[done] = federation.play_round(victims, lr)
            evaluations.observe(done, federation.weights)
            count_rounds(len(configs))

    if not federation.weights.isfinite().all():
        raise FloatingPointError("the global model diverged to NaN or infinity.")
    results = []
    for run, weights in enumerate(federation.weights):
        returns = train_returns[:, run], evaluations.returns[:, run]
        results.append(tabulate(config, plays[run], *returns, int(federation.dropped[run])))
        results[-1].files[POLICY_FILE] = policy_bytes(federation.architecture, weights, config.env)
    return results


class _Evaluations:
    """`returns` is `[rounds, runs]`, and NaN where no evaluation was due.

    With tensor environments an evaluation is hundreds of tiny steps, so the models of many rounds
    wait and take them together.
    """

    def __init__(
        self, config: Config, seeds: list[int], task: Task, architecture: Architecture
    ) -> None:
        self._config, self._seeds = config, seeds
        self._task, self._architecture = task, architecture
        self._at_once = _EVALUATIONS_AT_ONCE if config.env in TENSOR_TASKS else 1
        self._waiting: dict[int, Tensor] = {}
        self.returns = torch.full((config.rounds, len(seeds)), torch.nan, device=config.device)

    def observe(self, done: int, weights: Tensor) -> None:
        config, waiting = self._config, self._waiting
        last = done + 1 == config.rounds
        if last or (done + 1) % config.eval_every == 0:
            waiting[done] = weights.clone()
        if last or len(waiting) == self._at_once:
            models, seeds = torch.cat([*waiting.values()]), self._seeds * len(waiting)
            scores = evaluate(self._task, self._architecture, models, seeds, config.eval_episodes)
            self.returns[list(waiting)] = scores.view(len(waiting), -1)
            waiting.clear()
