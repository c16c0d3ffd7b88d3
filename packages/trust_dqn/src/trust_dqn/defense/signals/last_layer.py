"""The signal in the dense layer that gives the classes' scores."""

import torch
from torch import Tensor

from trust_dqn.defense.protocol import Submissions
from trust_dqn.defense.signals.reading import Reading, Readings
from trust_dqn.defense.signals.whitening import layer_updates, unit_peak

_RIDGE, _UNLIKE_SHARE = 0.03, 0.2


def pull(submissions: Submissions) -> Readings:
    """How hard a client's training has pulled into a class the examples least like it.

    The layer's update is a sum of errors (label less prediction) times features. Regressing it on
    the validation set's features gives each example's share of those errors. True labels only
    push an unlike example away from a class, however skewed they are; a backdoor's pull it in.
    """
    model = submissions.model
    if not (head := model.head) or (updates := layer_updates(submissions, head.weight)) is None:
        return {}
    features = submissions.outputs.features
    examples = len(features[0])
    likeness = model.logits[:examples].log_softmax(1)
    likeness.scatter_(1, model.probe.labels[:examples, None], torch.inf)
    unlike = likeness.topk(max(1, int(_UNLIKE_SHARE * examples)), 0, largest=False).indices

    def strongest(row: int) -> Tensor:
        errors = implied_errors(unit_peak(updates[row]), unit_peak(features[row].float()))
        return errors.gather(0, unlike).mean(0).max() / errors.square().mean().sqrt()

    each = model.probe.spread(strongest, range(len(updates)))
    return {"pull": Reading.of_excess(torch.stack(list(each)))}


def implied_errors(update: Tensor, features: Tensor) -> Tensor:
    """The `[examples, classes]` that best give `update = errors.T @ features`, with a ridge."""
    products = features @ features.T
    products.diagonal().add_(_RIDGE * products.diagonal().sum() / features.shape[1])
    return torch.cholesky_solve(features @ update.T, torch.linalg.cholesky_ex(products).L)
