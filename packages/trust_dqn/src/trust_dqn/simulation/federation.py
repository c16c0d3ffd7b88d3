"""The round loop."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fedcore.aggregation import is_finite
from fedcore.seeding import global_stream
from fedcore.store import RunResult
from fedcore.sweep import Resources
from trust_dqn.config import Config
from trust_dqn.defense.global_model import GlobalModel
from trust_dqn.defense.protocol import Submissions
from trust_dqn.defense.trust import TrustDefense
from trust_dqn.simulation.checkpoint import Checkpoint
from trust_dqn.simulation.data import ImageSet
from trust_dqn.simulation.evaluation import Evaluator
from trust_dqn.simulation.extensions import Extensions
from trust_dqn.simulation.population import Population
from trust_dqn.simulation.records import FINAL_ROUNDS, Recorder
from trust_dqn.simulation.reward import Teacher
from trust_dqn.simulation.trainer import Trainer


def simulate(
    config: Config, data: ImageSet, own: Extensions, resources: Resources, saved: Path | None = None
) -> RunResult:
    """Train, going on from the checkpoint `saved` if it exists."""
    population = Population.draw(config, data.labels[: data.train_size])
    attack, defense = own.attack(config)(config), own.defense(config)()
    recorder = Recorder(population.samples)
    trainer = Trainer(config, data, resources.threads, own.model(config))
    with trainer, global_stream(config.seed, "dropout", device=config.device):
        weights = trainer.initial_weights()
        validation, test = (
            Evaluator(trainer, indices, data.labels[indices], config.target, attack.stamp)
            for indices in (population.validation, np.arange(data.train_size, len(data.labels)))
        )
        probe, teacher = trainer.probe(population.validation), None
        parts: dict[str, object] = {"defense": defense, "recorder": recorder}
        if isinstance(defense, TrustDefense):
            if config.learning == "online":
                teacher = Teacher(config, defense, validation, weights)
            parts |= {"controller": defense.controller, "teacher": teacher}
        checkpoint = Checkpoint(saved, parts)
        done, weights = checkpoint.resume(weights)
        resources.count_rounds(done)

        for round_ in range(done + 1, config.rounds + 1):
            clients, malicious = population.sample(round_)
            heard = ~malicious if config.defense == "oracle" else np.ones_like(malicious)
            senders, poisoned = clients[heard], malicious[heard]
            updates = trainer.train_round(
                weights, population.holdings, senders, poisoned, attack, round_
            )
            finite = is_finite(updates).cpu().numpy()

            ids, reward = senders[finite].tolist(), np.nan
            verdicts: dict[str, Any] = {"client": ids, "weight": []}
            if ids:
                if not finite.all():
                    updates = updates[np.flatnonzero(finite).tolist()]
                own_update = partial(trainer.server_update, weights, population.validation, round_)
                samples = weights.new_tensor(population.samples[ids])
                sent = Submissions(ids, updates, samples, GlobalModel(weights, probe, own_update))
                if attackers := np.flatnonzero(poisoned[finite]).tolist():
                    attack.evade(sent, attackers)
                verdict = defense(sent)
                del sent
                weights = weights + verdict.update
                verdicts |= {**verdict.details, "weight": verdict.weights.tolist()}
                if teacher:
                    reward = teacher.teach(weights, attackers=set(clients[malicious].tolist()))
            del updates  # Or two rounds' updates would be in memory at once.

            due = round_ % config.eval_every == 0 or round_ > config.rounds - FINAL_ROUNDS
            scores = test.scores(weights) if due else None
            recorder.add(round_, clients, malicious, int((~finite).sum()), verdicts, scores, reward)
            checkpoint.offer(round_, weights)
            resources.count_rounds(1)
    return recorder.result()
