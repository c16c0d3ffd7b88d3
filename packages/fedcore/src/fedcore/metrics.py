"""Detection metrics and paired comparisons. NaN stands for a value that is undefined."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy import stats

MIN_PAIRS = 5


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


class Paired(NamedTuple):
    """The mean difference, its interval, and the share of pairs that improved (ties count half)."""

    mean: float
    low: float
    high: float
    improvement: float


def paired_comparison(differences: ArrayLike, confidence: float = 0.95) -> Paired:
    """Summarize per-seed differences. Fewer than `MIN_PAIRS` get no interval.

    A plain percentile bootstrap is too narrow for a few seeds, so its level is raised by as much
    as Student's interval exceeds the normal one (Hesterberg's expanded percentile interval).
    """
    values = np.asarray(differences, float)
    count, low, high = values.size, np.nan, np.nan
    if count >= MIN_PAIRS:
        reach = stats.t.ppf((1 + confidence) / 2, count - 1) * np.sqrt(count / (count - 1))
        low, high = stats.bootstrap(
            [values],
            np.mean,
            confidence_level=2 * stats.norm.cdf(reach) - 1,
            method="percentile",
            rng=np.random.default_rng(0),
        ).confidence_interval
    return Paired(*map(float, (values.mean(), low, high, (np.sign(values).mean() + 1) / 2)))
