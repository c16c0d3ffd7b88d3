"""Byzantine-robust rules, from `[..., clients, parameters]` and f to `[..., parameters]`.

f is the number of attackers to withstand. Each rule leaves out updates that are not finite, and
gives zero if none is left. It does so with masks, so that a GPU never waits for the host.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from fedcore.aggregation import fedavg, is_finite, shares
from fedcore.errors import InputError

_WEISZFELD_STEPS = 32
_DEFAULT_ATTACKER_SHARE = 0.4


def _products(updates: Tensor) -> Tensor:
    """All dot products, in float64 so that no finite update overflows. Others count as zero."""
    points = updates.masked_fill(~is_finite(updates)[..., None], 0).double()
    return points @ points.mT


def squared_distances(updates: Tensor) -> Tensor:
    """`[..., clients, clients]` in float64; infinite to and from an update that is not finite."""
    finite, products = is_finite(updates), _products(updates)
    norms = products.diagonal(dim1=-2, dim2=-1)
    distances = (norms[..., :, None] + norms[..., None, :] - 2 * products).clamp_min(0)
    return distances.masked_fill(~(finite[..., :, None] & finite[..., None, :]), torch.inf)


def _ranks(values: Tensor) -> Tensor:
    return torch.arange(values.shape[-1], device=values.device)


def _middle_mean(updates: Tensor, included: Tensor, trim: int) -> Tensor:
    """In each coordinate, the mean without the `trim` highest and lowest; at most to the median."""
    count = included.sum(-1, keepdim=True)
    trimmed = ((count - 1) // 2).clamp(0, trim)
    ordered = updates.masked_fill(~included[..., None], torch.inf).mT.contiguous().sort().values
    kept = (_ranks(included) >= trimmed) & (_ranks(included) < count - trimmed)
    return (ordered.nan_to_num_() @ shares(kept.to(updates.dtype))[..., None]).squeeze(-1)


def median(updates: Tensor, attackers: int = 0) -> Tensor:
    """The median of each coordinate (Yin et al., 2018).

    >>> median(torch.tensor([[1.0], [2.0], [4.0], [100.0], [torch.nan]]))
    tensor([3.])
    """
    return _middle_mean(updates, is_finite(updates), updates.shape[-2])


def trimmed_mean(updates: Tensor, attackers: int) -> Tensor:
    """The mean of each coordinate without its f highest and f lowest values (Yin et al., 2018)."""
    return _middle_mean(updates, is_finite(updates), attackers)


def _krum_ranks(distances: Tensor, included: Tensor, attackers: int) -> Tensor:
    """Each update's rank by the sum of squared distances to its n - f - 2 nearest others."""
    neighbors = (included.sum(-1, keepdim=True) - attackers - 2).clamp_min(1)
    nearest = distances.masked_fill(~included[..., None, :], torch.inf).sort(-1).values
    # The nearest of all is the update itself, at distance zero.
    counted = (_ranks(included) <= neighbors)[..., None, :] & nearest.isfinite()
    scores = nearest.masked_fill(~counted, 0).sum(-1).masked_fill(~included, torch.inf)
    # Mutual nearest neighbors tie. The total distance settles that, whatever the clients' order.
    by_total = nearest.nan_to_num(posinf=0).sum(-1).argsort(-1)
    return by_total.gather(-1, scores.gather(-1, by_total).argsort(dim=-1, stable=True)).argsort(-1)


def krum(updates: Tensor, attackers: int) -> Tensor:
    """The update that is closest to its n - f - 2 nearest others (Blanchard et al., 2017)."""
    return fedavg(
        updates, _krum_ranks(squared_distances(updates), is_finite(updates), attackers) < 1
    )


def multi_krum(updates: Tensor, attackers: int) -> Tensor:
    """The mean of the n - f updates with the best Krum scores (Blanchard et al., 2017)."""
    finite = is_finite(updates)
    kept = (finite.sum(-1, keepdim=True) - attackers).clamp_min(1)
    return fedavg(updates, _krum_ranks(squared_distances(updates), finite, attackers) < kept)


def bulyan(updates: Tensor, attackers: int) -> Tensor:
    """Pick n - 2f updates by Krum, one by one; in each coordinate, average the n - 4f of them
    that are nearest their median (El Mhamdi et al., 2018)."""
    finite, distances = is_finite(updates), squared_distances(updates)
    wanted = (finite.sum(-1, keepdim=True) - 2 * attackers).clamp_min(1)
    picked = torch.zeros_like(finite)
    for turn in range(updates.shape[-2] - 2 * attackers):
        left = finite & ~picked
        picked |= (_krum_ranks(distances, left, attackers) == 0) & left & (turn < wanted)
    center = _middle_mean(updates, picked, updates.shape[-2])
    # Sorting by value first settles ties in distance, whatever the clients' order.
    values = updates.masked_fill(~picked[..., None], torch.inf).mT.contiguous().sort().values
    order = (values - center[..., None]).abs().argsort(dim=-1, stable=True)
    kept = _ranks(picked) < (wanted - 2 * attackers).clamp_min(1) * picked.any(-1, keepdim=True)
    nearest = values.gather(-1, order).nan_to_num_()
    return (nearest @ shares(kept.to(updates.dtype))[..., None]).squeeze(-1)


def geometric_median(updates: Tensor, attackers: int = 0) -> Tensor:
    """The point with the least sum of distances, by Weiszfeld's iteration."""
    finite, products = is_finite(updates), _products(updates)
    norms = products.diagonal(dim1=-2, dim2=-1)
    # Starting from each update's typical distance keeps a huge outlier from slowing the iteration.
    gaps = _middle_mean(squared_distances(updates), finite, updates.shape[-2])
    for _ in range(_WEISZFELD_STEPS):
        weights = shares(finite * gaps.clamp_min(1e-30).rsqrt())
        # The squared distances to the weighted mean follow from the dot products.
        with_mean = (products @ weights[..., None]).squeeze(-1)
        gaps = norms - 2 * with_mean + (with_mean * weights).sum(-1, keepdim=True)
    return fedavg(updates, weights)


def norm_clipping(updates: Tensor, attackers: int = 0) -> Tensor:
    """The mean once each update is cut to the median norm (after Sun et al., 2019)."""
    norms = torch.linalg.vector_norm(updates, dim=-1, keepdim=True, dtype=torch.float64)
    factors = (median(norms).unsqueeze(-2) / norms.clamp_min(1e-300)).clamp_max(1)
    return fedavg(updates * factors.to(updates.dtype))


@dataclass(frozen=True)
class Rule:
    """A rule that needs `clients_per_attacker` * f + `extra_clients` updates."""

    aggregate: Callable[[Tensor, int], Tensor]
    clients_per_attacker: int = 0
    extra_clients: int = 1

    def bearable(self, clients: int) -> int:
        """The largest f that so many updates allow."""
        return max(0, (clients - self.extra_clients) // max(self.clients_per_attacker, 1))

    def attackers(self, name: str, clients: int, assumed: int | None) -> int:
        """`assumed`, or else 40% of the clients or the most that the rule can bear."""
        if assumed is None:
            assumed = min(int(_DEFAULT_ATTACKER_SHARE * clients), self.bearable(clients))
        if clients < (needed := self.clients_per_attacker * assumed + self.extra_clients):
            raise InputError(
                f"{name} needs {needed} updates to withstand {assumed} attacker(s), but a round "
                f"has {clients}. Add clients or lower --assumed-attackers."
            )
        return assumed


RULES = {
    "fedavg": Rule(lambda updates, attackers: fedavg(updates)),
    "median": Rule(median),
    "trimmed-mean": Rule(trimmed_mean, 2, 1),
    "krum": Rule(krum, 2, 3),
    "multi-krum": Rule(multi_krum, 2, 3),
    "bulyan": Rule(bulyan, 4, 3),
    "geometric-median": Rule(geometric_median),
    "norm-clipping": Rule(norm_clipping),
}
