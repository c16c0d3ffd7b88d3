"""The signal in the layer that meets the raw input."""

import torch
from torch import Tensor, nn

from trust_dqn.defense.protocol import Submissions
from trust_dqn.defense.signals.reading import Reading, Readings
from trust_dqn.defense.signals.whitening import layer_updates, unit_peak, whitening

_IMAGES, _VECTORS, _MOST_FEATURES = 50, 5000, 1024
_ROWS_PER_FEATURE = 4
# Inputs that never vary in some directions, such as gray images, leave only rounding there.
_POWER_FLOOR, _RATIO_FLOOR = 1e-5, 0.02


def novelty(submissions: Submissions) -> Readings:
    """The update's whitened energy in the weakest third of the input's directions, over that in
    the strongest third. A noise pattern that is blended into the images raises it."""
    model = submissions.model
    if not model.layers or (updates := layer_updates(submissions, model.layers[0].weight)) is None:
        return {}
    layer, features = model.layers[0], updates.shape[2]
    if not 3 <= features <= _MOST_FEATURES or getattr(layer.module, "groups", 1) > 1:
        return {}
    if isinstance(layer.module, nn.Conv2d):
        rows = _patches(model.inputs_of(layer, _IMAGES), layer.module)
    else:
        rows = model.inputs_of(layer, _VECTORS).reshape(-1, features)
    if len(rows) < _ROWS_PER_FEATURE * features:
        return {}
    whiten, third = whitening(rows, _POWER_FLOOR), features // 3
    energy = torch.stack([(unit_peak(update) @ whiten).square().sum(0) for update in updates])
    ratio = energy[:, :third].sum(1) / energy[:, -third:].sum(1)
    return {"novelty": Reading.beside_peers((ratio + _RATIO_FLOOR).log())}


def _patches(images: Tensor, conv: nn.Conv2d) -> Tensor:
    """What the kernel meets, padding included, at every other place."""
    padding = [size // 2 * gap for size, gap in zip(conv.kernel_size, conv.dilation, strict=True)]
    if conv.padding != "same":
        padding = [0, 0] if isinstance(conv.padding, str) else list(conv.padding)
    patches = nn.functional.unfold(images, conv.kernel_size, conv.dilation, (*padding,), stride=2)
    return patches.mT.flatten(0, 1)
