"""Recording what the signals show in each lesson, and reading those rounds back."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fedcore.aggregation import fedavg, is_finite
from fedcore.store import RunResult
from fedcore.sweep import Resources
from trust_dqn.defense.bounds import cap_claims
from trust_dqn.defense.global_model import GlobalModel
from trust_dqn.defense.protocol import Submissions
from trust_dqn.defense.signals import CIRCUMSTANCES, SIGNALS, Observation, observe
from trust_dqn.simulation.attacks import OBLIVIOUS_ATTACKS
from trust_dqn.simulation.data import ImageSet
from trust_dqn.simulation.population import Flags, Population
from trust_dqn.simulation.trainer import Trainer
from trust_dqn.training.curriculum import Lesson


class Round(NamedTuple):
    clients: list[int]
    malicious: Flags
    family: str
    observation: Observation


Trace = list[Round]


def record(lesson: Lesson, data: ImageSet, resources: Resources) -> RunResult:
    """No defense acts here, so that one trace serves every budget and controller."""
    config, classes = lesson.config, len(data.classes)
    population = Population.draw(config, data.labels[: data.train_size])
    rows, rounds = [], []
    with Trainer(config, data, resources.threads) as trainer:
        weights, probe = trainer.initial_weights(), trainer.probe(population.validation)
        for round_ in range(1, config.rounds + 1):
            clients, malicious = population.sample(round_)
            drawn = lesson.attack_in(round_, classes)
            attack = OBLIVIOUS_ATTACKS[drawn.attack](drawn)
            updates = trainer.train_round(
                weights, population.holdings, clients, malicious, attack, round_
            )
            samples, model = (
                weights.new_tensor(population.samples[clients]),
                GlobalModel(weights, probe),
            )
            seen = is_finite(updates).nonzero()[:, 0].tolist()
            submissions = Submissions(clients[seen].tolist(), updates[seen], samples[seen], model)
            anomalies, circumstances, merit = observe(cap_claims(submissions), "extended")[0]
            facts = {"client": clients[seen], "malicious": malicious[seen].astype(int)}
            columns = {**facts, "family": drawn.attack, **anomalies, **circumstances}
            rows.append(pd.DataFrame({"round": round_, **columns, "merit": merit}))
            rounds.append({"round": round_, "accuracy": probe.accuracy(model.logits)})
            weights = weights + fedavg(
                updates, samples * samples.new_tensor(lesson.infected | ~malicious)
            )
            resources.count_rounds(1)
    table = pd.DataFrame(rounds)
    return RunResult(table, pd.concat(rows), table.tail(1)[["accuracy"]])


def read_traces(clients: pd.DataFrame) -> list[Trace]:
    """One trace for each seed of a recorded `clients.csv`."""
    return [
        [_as_round(rows.dropna(axis=1)) for _, rows in run.groupby("round")]
        for _, run in clients.groupby("seed")
    ]


def _as_round(rows: pd.DataFrame) -> Round:
    anomalies, circumstances = (
        {name: rows[name].to_numpy(np.float64) for name in names if name in rows}
        for names in (SIGNALS, CIRCUMSTANCES)
    )
    observation = Observation(anomalies, circumstances, rows["merit"].to_numpy(np.float64))
    malicious = rows["malicious"].to_numpy(bool)
    return Round(rows["client"].tolist(), malicious, rows["family"].iloc[0], observation)
