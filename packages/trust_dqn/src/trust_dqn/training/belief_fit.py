"""Fitting the evidence by maximum likelihood, through the records that it builds itself."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import torch

from trust_dqn.defense.belief import FittedBelief
from trust_dqn.defense.evidence import Evidence, features
from trust_dqn.defense.protocol import Floats
from trust_dqn.defense.signals import BUDGETS, MASKABLE
from trust_dqn.training.traces import Trace

_PASSES, _STEPS, _STEP_SIZE, _DECAY = 3, 250, 0.05, 1e-3
Signals = tuple[str, ...]


def signal_sets() -> list[Signals]:
    """Every budget, with every choice of masked signals."""
    counts = range(len(MASKABLE) + 1)
    masks = [sum(groups, ()) for count in counts for groups in combinations(MASKABLE, count)]
    sets = (tuple(s for s in budget if s not in m) for budget in BUDGETS.values() for m in masks)
    return list(dict.fromkeys(sets))


def restrict(traces: Sequence[Trace], signals: Signals) -> list[Trace]:
    """The rounds that have all of `signals`, with no others."""
    return [
        [
            round_._replace(observation=round_.observation.within(signals))
            for round_ in trace
            if round_.observation.anomalies.keys() >= set(signals)
        ]
        for trace in traces
    ]


def replay(traces: Sequence[Trace], evidence: dict[Signals, Evidence]) -> tuple[Floats, Floats]:
    """The record that each update met, and the belief that it got."""
    records, beliefs = [], []
    for trace in traces:
        belief = FittedBelief(evidence)
        for round_ in trace:
            records.append(belief.recall(round_.clients))
            beliefs.append(belief.assess(round_.clients, round_.observation).belief)
    return np.concatenate(records), np.concatenate(beliefs)


def fit_evidence(traces: Sequence[Trace], signals: Signals) -> Evidence:
    traces = restrict(traces, signals)
    rounds = [round_ for trace in traces for round_ in trace]
    each = (features(round_.observation) for round_ in rounds)
    anomalies, circumstances = map(torch.cat, zip(*each, strict=True))
    truth = torch.tensor(np.concatenate([round_.malicious for round_ in rounds]))
    ordinary, unit = anomalies[~truth].mean(0), anomalies[~truth].std(0).clamp_min(0.01)[..., None]

    # Slopes are fitted in honest standard deviations. Each term starts from its own signal.
    count = len(signals)
    slopes = torch.eye(count)[:, None].repeat(1, 2, 1) / 4
    start = (
        slopes,
        torch.zeros(circumstances.shape[1], count),
        torch.full([count], -5),
        torch.ones([]),
    )
    slopes, allowances, biases, memory = free = [t.double().requires_grad_() for t in start]
    optimizer, records = torch.optim.Adam(free, _STEP_SIZE), torch.zeros(len(truth))
    for _ in range(_PASSES):
        for _ in range(_STEPS):
            evidence = Evidence(ordinary, slopes / unit, allowances, biases, memory)
            log_odds = evidence.log_odds(anomalies, circumstances, records)
            loss = torch.nn.functional.binary_cross_entropy_with_logits(log_odds, truth.double())
            penalty = slopes.square().sum() + allowances.square().sum()
            optimizer.zero_grad()
            (loss + _DECAY * penalty).backward()
            optimizer.step()
            for monotone in (slopes, memory):
                monotone.data.clamp_min_(0)
        evidence = Evidence(*(tensor.detach().clone() for tensor in vars(evidence).values()))
        records = torch.tensor(replay(traces, {signals: evidence})[0])
    return evidence
