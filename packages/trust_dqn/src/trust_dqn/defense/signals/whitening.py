"""Measuring an update against the directions in which clean inputs vary.

A layer's update is a sum of errors times inputs. An honest one is therefore small in the directions
in which clean inputs hardly vary, and whitening magnifies whatever else a client has fed it.
"""

import torch
from torch import Tensor

from trust_dqn.defense.protocol import Submissions


def whitening(rows: Tensor, floor: float) -> Tensor:
    """The matrix that gives `[rows, features]` unit power in each direction, weakest first.

    Directions below `floor` times the mean power are magnified no further.
    """
    power, directions = torch.linalg.eigh((rows.T @ rows).double())
    power = power.clamp_min(0) / power.mean().clamp_min(1e-300)
    scaled: Tensor = directions / (power + floor).sqrt()
    return scaled.float()


def layer_updates(submissions: Submissions, weight: str) -> Tensor | None:
    """`[clients, outputs, inputs]`, or nothing if most clients leave the layer alone."""
    updates = submissions.model.layout.views(submissions.updates)[weight].flatten(2)
    changed = (updates.amax((1, 2)) > 0) | (updates.amin((1, 2)) < 0)
    return updates if 2 * changed.sum() >= len(updates) else None


def unit_peak(update: Tensor) -> Tensor:
    """Scaled so that no square overflows. An untouched layer gives NaN, which is anomalous."""
    return update / update.abs().max()
