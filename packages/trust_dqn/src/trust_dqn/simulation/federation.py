"""The round loop."""

from functools import partial
from typing import Any

import numpy as np

from fedcore.aggregation import is_finite
from fedcore.store import RunResult
from fedcore.sweep import Resources
from trust_dqn.config import Config
from trust_dqn.defense.protocol import Submissions
from trust_dqn.defense.trust import TrustDefense
from trust_dqn.simulation.data import ImageSet
from trust_dqn.simulation.evaluation import Evaluator
from trust_dqn.simulation.extensions import Extensions
from trust_dqn.simulation.models import initial_weights
from trust_dqn.simulation.population import Population
from trust_dqn.simulation.records import FINAL_ROUNDS, Recorder
from trust_dqn.simulation.reward import Teacher
from trust_dqn.simulation.trainer import Trainer


def simulate(config: Config, data: ImageSet, own: Extensions, resources: Resources) -> RunResult:
    population = Population.draw(config, data.labels[: data.train_size])
    attack, defense = own.attack(config)(config), own.defense(config)()
    weights = initial_weights(config.model, len(data.classes), config.seed).to(config.device)
    recorder = Recorder(population.samples)
    with Trainer(config, data, resources.threads) as trainer:
        validation, test = (
            Evaluator(trainer, indices, data.labels[indices], config.target)
            for indices in (population.validation, np.arange(data.train_size, len(data.labels)))
        )
        teacher = None
        if isinstance(defense, TrustDefense):
            teacher = Teacher(config, defense, validation, weights)

        for round_ in range(1, config.rounds + 1):
            clients, malicious = population.sample(round_)
            updates = trainer.train_round(
                weights, population.holdings, clients, malicious, attack, round_
            )
            finite = is_finite(updates).cpu().numpy()
            admitted = finite & ~malicious if config.defense == "oracle" else finite

            ids, reward = clients[admitted].tolist(), np.nan
            verdicts: dict[str, Any] = {"client": ids, "weight": []}
            if ids:
                if not admitted.all():
                    updates = updates[np.flatnonzero(admitted).tolist()]
                samples = weights.new_tensor(population.samples[ids])
                known = teacher.scores.accuracy if teacher else None
                gain = partial(validation.gains, weights, before=known)
                verdict = defense(Submissions(ids, updates, samples, gain))
                weights = weights + verdict.update
                verdicts |= {**verdict.details, "weight": verdict.weights.tolist()}
                if teacher:
                    reward = teacher.teach(weights, attackers=set(clients[malicious].tolist()))
            del updates  # Or two rounds' updates would be in memory at once.

            due = round_ % config.eval_every == 0 or round_ > config.rounds - FINAL_ROUNDS
            scores = test.scores(weights) if due else None
            recorder.add(round_, clients, malicious, finite, verdicts, scores, reward)
            resources.count_rounds(1)
    return recorder.result()
