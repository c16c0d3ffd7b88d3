"""The signals in the dense layer that reads the last feature map, position by position."""

import math
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from trust_dqn.defense.global_model import GlobalModel, Layer
from trust_dqn.defense.protocol import Submissions
from trust_dqn.defense.signals.reading import Reading, Readings
from trust_dqn.defense.signals.whitening import layer_updates, unit_peak, whitening

_EXAMPLES = 500
_SMALLEST_SIDE = 3
_RIDGE, _POWER_FLOOR = 0.02, 0.01


class FeatureMap(NamedTuple):
    """`reader` is given the map flattened, with its channels either first or last."""

    reader: Layer
    rows: int
    columns: int
    channels: int
    channels_last: bool

    def unflatten(self, flat: Tensor) -> Tensor:
        """`[..., rows, columns, channels]`."""
        if self.channels_last:
            return torch.unflatten(flat, -1, (self.rows, self.columns, self.channels))
        return torch.unflatten(flat, -1, (self.channels, self.rows, self.columns)).movedim(-3, -1)


def find_feature_map(model: GlobalModel) -> FeatureMap | None:
    """Replace the last convolution's output by one value for each channel, and see how the dense
    layer after it receives them. After global pooling, no positions are left to tell apart."""
    pairs = [(a, b) for a, b in pairwise(model.layers) if isinstance(a.module, nn.Conv2d)]
    if not pairs or isinstance(pairs[-1][1].module, nn.Conv2d):
        return None
    (conv, reader), shapes = pairs[-1], []

    def mark_channels(module: nn.Module, inputs: object, output: Tensor) -> Tensor:
        shapes.append(output.shape[1:])
        return torch.linspace(1, 2, output.shape[1]).to(output)[:, None, None] + 0 * output

    with conv.module.register_forward_hook(mark_channels):
        marks = model.inputs_of(reader, 1).flatten()
    channels, height, width = shapes[0]
    rows = max(1, round(math.sqrt(len(marks) / channels * height / width)))
    columns = len(marks) // (channels * rows)
    if (
        min(rows, columns) < _SMALLEST_SIDE
        or rows * columns * channels != reader.module.in_features
    ):
        return None
    for channels_last in (False, True):
        found = FeatureMap(reader, rows, columns, channels, channels_last)
        if torch.allclose(found.unflatten(marks), found.unflatten(marks)[0, 0], rtol=1e-3):
            return found
    return None


def spatial_and_residual(submissions: Submissions) -> Readings:
    """Take what an update adds to each class's score, as a pattern over the feature map. Remove
    what clean examples explain, and whiten the channels.

    `spatial` is the most energy that 2 x 2 positions hold for one class, over the round's median
    share for them: a patch makes it large. `residual` is all that energy over the pattern's own,
    which grows if noise is added to hide the patch.
    """
    model = submissions.model
    found = find_feature_map(model)
    if found is None or (updates := layer_updates(submissions, found.reader.weight)) is None:
        return {}
    clean = model.inputs_of(found.reader, _EXAMPLES)
    units = clean @ model.layout.views(model.weights)[found.reader.weight].T
    scores = model.logits[:_EXAMPLES] - model.logits[:_EXAMPLES].mean(1, keepdim=True)
    units, scores = units - units.mean(0), scores - scores.mean(0)
    to_classes = (_ridge_inverse(units.T @ units) @ units.T @ scores).T
    inverse_gram = _ridge_inverse(clean @ clean.T)
    whiten = whitening(found.unflatten(clean[::4]).flatten(0, 2), _POWER_FLOOR)

    def energies(update: Tensor) -> tuple[Tensor, Tensor]:
        pattern = unit_peak(to_classes @ unit_peak(update))
        unexplained = pattern - pattern @ clean.T @ inverse_gram @ clean
        return (found.unflatten(unexplained) @ whiten).square().sum(-1), pattern.square().sum()

    energy, own = map(torch.stack, zip(*model.probe.spread(energies, updates), strict=True))
    share = energy / energy.sum((2, 3), keepdim=True)
    typical = share.flatten(0, 1).nanmedian(0).values
    ratio = nn.functional.avg_pool2d(share / typical.clamp_min(1e-3 * typical.mean()), 2, 1)
    if ratio.isnan().all():  # The global model's units are all dead.
        return {}
    return {
        "spatial": Reading.of_excess(ratio.amax((1, 2, 3)).log()),
        "residual": Reading.beside_peers((energy.sum((1, 2, 3)) / own).log()),
    }


def _ridge_inverse(products: Tensor) -> Tensor:
    ridge = _RIDGE * products.diagonal().mean()
    identity = torch.eye(len(products), device=products.device)
    inverse: Tensor = torch.linalg.inv_ex(products + ridge * identity).inverse
    return inverse
