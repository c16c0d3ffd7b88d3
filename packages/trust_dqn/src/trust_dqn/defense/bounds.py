"""Limits on what one client can gain, whatever the belief makes of it."""

from dataclasses import replace

import torch
from torch import Tensor

from fedcore.aggregation import shares
from trust_dqn.defense.geometry import norms
from trust_dqn.defense.protocol import Submissions

# Times the round's median, which an honest majority decides.
MOST_SAMPLES, LONGEST_UPDATE = 4, 3


def cap_claims(submissions: Submissions) -> Submissions:
    samples = submissions.samples
    return replace(submissions, samples=samples.clamp_max(MOST_SAMPLES * samples.median()))


def bounded_mean(submissions: Submissions, weights: Tensor) -> Tensor:
    """The weighted mean of updates that are cut to the limit.

    Parameters and statistics are cut apart, as the one's length could hide the other's.
    """
    trained, steps = submissions.model.layout.trained, []
    for part in submissions.updates.tensor_split([trained], 1):
        lengths = norms(part)
        limit = LONGEST_UPDATE * lengths.quantile(0.5)
        factors = shares(weights) * torch.where(lengths > limit, limit / lengths, 1)
        steps.append(factors.to(part) @ part)
    return torch.cat(steps)
