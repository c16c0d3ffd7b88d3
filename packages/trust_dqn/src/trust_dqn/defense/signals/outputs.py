"""Signals in what each client's model says about the validation set."""

import numpy as np
import torch
from torch import Tensor

from trust_dqn.defense.protocol import Floats, Submissions
from trust_dqn.defense.signals.reading import Reading, Readings

_BALANCING_STEPS = 10
_UNLIKE_SHARE = 0.3


def validation(submissions: Submissions) -> Readings:
    """The change in validation accuracy under each update; a loss of half is fully anomalous."""
    gain = submissions.validation_gain(submissions.updates)
    return {"validation": Reading(gain, (-2 * gain).clip(0, 1))}


def contribution(gain: Floats) -> Floats:
    """Each validation gain between the round's worst (0) and best (1); 0.5 if all are alike.

    >>> contribution(np.array([-0.25, 0.0, 0.25]))
    array([0. , 0.5, 1. ])
    """
    spread = np.ptp(gain)
    return np.asarray((gain - gain.min()) / spread) if spread else np.full_like(gain, 0.5)


def balanced_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """The cross-entropy of `[..., examples, classes]` once each class has its best bias.

    Label skew mostly shifts those biases, so this forgives it.
    """
    truth = torch.nn.functional.one_hot(labels, logits.shape[-1]).to(logits)
    counts = truth.sum(0).clamp_min(1e-3).log()
    for _ in range(_BALANCING_STEPS):
        logits = logits + counts - logits.log_softmax(-1).logsumexp(-2, keepdim=True)
    return -(logits.log_softmax(-1) * truth).sum(-1).mean(-1)


def loss(submissions: Submissions) -> Readings:
    """The logarithm of the balanced validation loss, beside the round's median."""
    losses = balanced_loss(submissions.logits, submissions.model.probe.labels)
    return {"loss": Reading.beside_peers(losses.add(0.1).log())}


def relabeling(submissions: Submissions) -> Readings:
    """How much a class has gained on the examples that look least like it.

    Honest data sharpen a class, and skew lifts it on all examples alike. Only labels that ignore
    the content, as a backdoor's do, lift it most where it fits worst.
    """
    before, after = submissions.model.logits, submissions.logits
    shifted = before + (after - before).mean(1, keepdim=True)
    count = max(1, int(_UNLIKE_SHARE * len(before)))
    unlike = (before - before.mean(1, keepdim=True)).topk(count, 0, largest=False).indices
    ours, expected = (
        logits.log_softmax(-1).gather(1, unlike.expand(len(after), -1, -1))
        for logits in (after, shifted)
    )
    # A class that stays improbable there has gained nothing that matters.
    gains = (ours - expected).mean(1) * ours.exp().mean(1) ** 0.25
    return {"relabeling": Reading.of_excess(gains.amax(1))}


def circumstances(submissions: Submissions) -> dict[str, Floats]:
    """`skew` is how far a client moved the classes' shares, and `progress` the global accuracy."""
    before, after = submissions.model.logits, submissions.logits
    moved = (after.softmax(-1).mean(1) - before.softmax(-1).mean(0)).abs().sum(1) / 2
    accuracy = submissions.model.probe.accuracy(before)
    skew = moved.nan_to_num().double().cpu().numpy()
    return {"skew": skew, "progress": np.full_like(skew, accuracy)}
