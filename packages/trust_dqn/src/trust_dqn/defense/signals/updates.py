"""Signals in the updates as plain vectors."""

import numpy as np

from trust_dqn.defense.geometry import cosines, median_update, norms
from trust_dqn.defense.protocol import Floats, Submissions
from trust_dqn.defense.signals.reading import Reading, Readings

# Sizes are claims, so only this much of a ratio, as its logarithm, excuses an update.
_SIZE_RANGE = -3.0, 1.5


def direction(submissions: Submissions) -> Readings:
    """The cosine between each update and the round's coordinate-wise median update."""
    updates = submissions.parameters
    cosine = cosines(updates, median_update(updates)).cpu().numpy().clip(-1, 1)
    return {"direction": Reading(cosine, (1 - cosine) / 2)}


def magnitude(submissions: Submissions) -> Readings:
    """Each norm's distance from the median norm; anomalous as a share of the larger one."""
    lengths = norms(submissions.parameters).cpu().numpy()
    median = np.median(lengths)
    distance = np.abs(lengths - median)
    larger = np.maximum(lengths, median).clip(np.finfo(float).tiny)
    return {"magnitude": Reading(distance, distance / larger)}


def relative_size(submissions: Submissions) -> Floats:
    """The logarithm of each client's samples over the round's median."""
    samples = submissions.samples.double().cpu().numpy()
    return np.asarray(np.log(samples / np.median(samples)).clip(*_SIZE_RANGE))


def scale(submissions: Submissions) -> Readings:
    """The logarithm of the norm, less what a client's size explains: about its square root."""
    lengths = norms(submissions.parameters).clamp_min(1e-30).log()
    explained = lengths.new_tensor(relative_size(submissions)) / 2
    return {"scale": Reading.beside_peers(lengths - explained)}
