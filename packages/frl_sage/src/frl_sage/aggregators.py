"""The server's rules: those of fedcore, and the filter of FedPG-BR (Fan et al., NeurIPS 2021)."""

import torch
from torch import Tensor

from fedcore.aggregation import fedavg, is_finite
from fedcore.robust import RULES, Rule, squared_distances


def fedpg_br_keeps(updates: Tensor, distances: Tensor, threshold: Tensor) -> Tensor:
    """Which updates lie within `threshold` of the mean of medians, `[..., clients]`.

    A median is an update with a majority within `threshold`, which is `[..., 1]`.
    """
    count = is_finite(updates).sum(-1, keepdim=True)
    near = distances <= threshold[..., None]
    medians = near.sum(-1) > count / 2
    offsets = (updates - fedavg(updates, medians).unsqueeze(-2)).norm(dim=-1)
    center = offsets.masked_fill(~medians, torch.inf).argmin(-1, keepdim=True)
    return near.take_along_dim(center[..., None], -2).squeeze(-2)


def fedpg_br(updates: Tensor, attackers: int) -> Tensor:
    """Average what a tight threshold keeps or, if that loses honest clients, twice the threshold.

    The paper takes its thresholds from an assumed bound on the gradient's variance. No constant
    fits updates that shrink with the step size, so ours is measured in each round: the distance
    within which the median client finds a majority.
    """
    finite, distances = is_finite(updates), squared_distances(updates).sqrt()
    count = finite.sum(-1, keepdim=True)
    radii = distances.sort(-1).values.take_along_dim(count[..., None] // 2, -1).squeeze(-1)
    tight = radii.sort(-1).values.take_along_dim(count // 2, -1)
    kept = fedpg_br_keeps(updates, distances, tight)
    enough = kept.sum(-1, keepdim=True) >= count - attackers
    return fedavg(updates, torch.where(enough, kept, fedpg_br_keeps(updates, distances, 2 * tight)))


AGGREGATORS = {**RULES, "fedpg-br": Rule(fedpg_br, clients_per_attacker=2, extra_clients=1)}
