"""Published defenses to compare with. Each is written from its paper's definition."""

from collections.abc import Hashable

import numpy as np
import torch
from torch import Tensor
lazy from scipy.cluster import hierarchy

from fedcore.aggregation import shares
from fedcore.robust import RULES, median
from fedcore.seeding import torch_stream
from fedcore.state import State
from trust_dqn.defense.geometry import cosines, norms
from trust_dqn.defense.protocol import Submissions, Verdict

_FLAME_NOISE = 0.001
_ALIGNINS_TOP_SHARE, _ALIGNINS_RADIUS = 0.3, 1.0


def classical(rule: str, attackers: int, submissions: Submissions) -> Verdict:
    """A rule of `fedcore.robust`. Most work by coordinate, so no client has one weight."""
    updates, chosen = submissions.updates, RULES[rule]
    # Updates that were dropped as not finite leave fewer attackers to withstand.
    attackers = min(attackers, chosen.bearable(len(updates)))
    unknown = torch.full_like(submissions.samples, torch.nan)
    return Verdict(chosen.aggregate(updates, attackers), unknown)


def _rescaled_mean(submissions: Submissions, weights: Tensor, scales: Tensor) -> Verdict:
    """The weighted mean, with each row's parameters times its scale. Statistics keep theirs."""
    weights, trained = shares(weights).to(submissions.updates), submissions.model.layout.trained
    step = (weights * scales.to(weights)) @ submissions.parameters
    return Verdict(torch.cat([step, weights @ submissions.updates[:, trained:]]), weights)


def _clipping(lengths: Tensor, bound: Tensor) -> Tensor:
    return torch.where(lengths > bound, bound / lengths, 1)


def fltrust(submissions: Submissions) -> Verdict:
    """FLTrust (Cao et al., 2021): weight by the positive cosine with the server's own update, and
    rescale to its norm. The server takes as many steps as the round's median client."""
    assert submissions.model.own_update, "FLTrust needs a server that can train."
    own = submissions.model.own_update(int(submissions.samples.median()))
    own, lengths = own[: submissions.model.layout.trained], norms(submissions.parameters)
    trust = cosines(submissions.parameters, own).nan_to_num().relu()
    return _rescaled_mean(submissions, trust, (own.norm() / lengths).nan_to_num(0, 0))


class FoolsGold:
    """FoolsGold (Fung et al., 2020): clients whose summed output-layer updates are alike lose."""

    def __init__(self) -> None:
        self._history: dict[Hashable, Tensor] = {}

    def __call__(self, submissions: Submissions) -> Verdict:
        layers = submissions.model.layout.views(submissions.updates).values()
        output_layer = [layer for layer in layers if layer.ndim > 2][-1].flatten(1).double().cpu()
        for client, row in zip(submissions.clients, output_layer, strict=True):
            self._history[client] = self._history.get(client, 0) + row
        history = torch.stack([self._history[client] for client in submissions.clients])
        unit = torch.nn.functional.normalize(history)
        similarity = (unit @ unit.T).fill_diagonal_(0)
        most = similarity.amax(1)
        # A client is pardoned for resembling one that resembles somebody else even more.
        pardon = torch.where(most[:, None] < most, most[:, None] / most, 1)
        weights = (1 - (similarity * pardon).amax(1)).clamp(0, 1)
        weights = ((weights / weights.max()).nan_to_num().clamp_max(0.99).logit() + 0.5).clamp(0, 1)
        return Verdict.weighted(submissions.updates, weights.to(submissions.updates))

    def state_dict(self) -> State:
        return {"history": list(self._history.items())}

    def load_state_dict(self, state: State) -> None:
        self._history = dict(state["history"])


def majority_cluster(distances: Tensor) -> Tensor:
    """Who is in the first single-linkage cluster that holds over half of the points.

    This is HDBSCAN's one cluster under FLAME's settings: a majority, and `min_samples` 1.
    """
    count = len(distances)
    if count < 3:
        return distances.new_ones(count, dtype=torch.bool)
    merges = hierarchy.linkage(distances.cpu().numpy()[np.triu_indices(count, 1)].clip(0))
    height = merges[merges[:, 3] > count / 2, 2].min()
    cluster = hierarchy.fcluster(merges, height, "distance")
    return torch.from_numpy(cluster == np.bincount(cluster).argmax()).to(distances.device)


class Flame:
    """FLAME (Nguyen et al., 2022): cluster the models by cosine, clip to the median, add noise."""

    def __init__(self, seed: int) -> None:
        self._noise = torch_stream(seed, "flame")

    def __call__(self, submissions: Submissions) -> Verdict:
        updates = submissions.parameters
        models = updates.double().add_(submissions.model.weights[: updates.shape[1]])
        models /= models.norm(dim=1, keepdim=True)
        admitted, lengths = majority_cluster(1 - models @ models.T), norms(updates)
        bound = median(lengths[:, None])
        verdict = _rescaled_mean(submissions, admitted.double(), _clipping(lengths, bound))
        noise = torch.randn(updates.shape[1], generator=self._noise).to(updates)
        verdict.update[: len(noise)] += _FLAME_NOISE * bound * noise
        return verdict

    def state_dict(self) -> State:
        return {"noise": self._noise.get_state()}

    def load_state_dict(self, state: State) -> None:
        self._noise.set_state(state["noise"])


def alignins(submissions: Submissions) -> Verdict:
    """AlignIns (Xu et al., 2025): keep updates that are typical both in their cosine with the
    global model and in how their largest coordinates follow the majority's sign; clip them."""
    updates = submissions.parameters
    majority = sum((row.sign() for row in updates), torch.zeros_like(updates[0])).sign()
    count = max(1, int(_ALIGNINS_TOP_SHARE * updates.shape[1]))
    agreement = torch.stack(
        [
            (row.sign() == majority)[row.abs().topk(count, sorted=False).indices].double().mean()
            for row in updates
        ]
    )
    alignment = cosines(updates, submissions.model.weights[: updates.shape[1]])
    scores = torch.stack([alignment, agreement], 1)
    distances = (scores - median(scores)).abs() / scores.std(0, correction=0)
    admitted, lengths = (distances.nan_to_num() < _ALIGNINS_RADIUS).all(1), norms(updates)
    bound = median(lengths.masked_fill(~admitted, torch.nan)[:, None])
    return _rescaled_mean(submissions, admitted.double(), _clipping(lengths, bound))
