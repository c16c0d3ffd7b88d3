"""Detection metrics and paired comparisons. NaN stands for a value that is undefined."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


def roc_auc(labels: ArrayLike, scores: ArrayLike) -> float:
    """The chance that a positive outscores a negative, with ties counted half.

    >>> roc_auc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    """
    positive, values = np.asarray(labels, bool), np.asarray(scores, float)
    if positive.all() or not positive.any():
        return np.nan
    negatives = np.sort(values[~positive])
    below = negatives.searchsorted(values[positive], "left")
    not_above = negatives.searchsorted(values[positive], "right")
    return float((below + not_above).mean() / (2 * len(negatives)))


def calibration_error(labels: ArrayLike, probabilities: ArrayLike, bins: int = 10) -> float:
    """ECE: the mean gap between probability and frequency, over bins of equal width.

    >>> calibration_error([0, 1], [0.25, 0.25])
    0.25
    """
    predicted = np.asarray(probabilities, float)
    if not predicted.size:
        return np.nan
    bin_of = np.minimum((predicted * bins).astype(int), bins - 1)
    gaps = np.bincount(bin_of, predicted - np.asarray(labels, float))
    return float(np.abs(gaps).sum() / predicted.size)


class Interval(NamedTuple):
    mean: float
    low: float
    high: float


def paired_interval(differences: ArrayLike, confidence: float = 0.95) -> Interval:
    """Student's interval for the mean of per-seed differences.

    Unlike a percentile bootstrap, it keeps its coverage with as few as five seeds.
    """
    from scipy.special import stdtrit  # Slow to import, and training never needs it.

    values = np.asarray(differences, float)
    mean = float(values.mean())
    if values.size < 2:
        return Interval(mean, np.nan, np.nan)
    error = values.std(ddof=1) / np.sqrt(values.size)
    radius = float(stdtrit(values.size - 1, (1 + confidence) / 2) * error)
    return Interval(mean, mean - radius, mean + radius)
