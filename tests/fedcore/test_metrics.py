import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from fedcore.metrics import calibration_error, paired_comparison, roc_auc
from fedcore.seeding import numpy_stream, torch_stream


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), min_size=1))
def test_roc_auc_matches_scikit_learn_with_ties(pairs):
    labels, scores = zip(*pairs, strict=True)
    if len(set(labels)) == 1:
        assert np.isnan(roc_auc(labels, scores))
    else:
        assert roc_auc(labels, scores) == pytest.approx(roc_auc_score(labels, scores))


def test_calibration_error_by_hand():
    # Two bins: 0.15 predicted against 0.5 observed, and 0.96 against 1.
    assert calibration_error([0, 1, 1, 1], [0.12, 0.18, 0.92, 1.0]) == pytest.approx(0.195)


def test_the_interval_keeps_its_coverage_with_five_seeds():
    samples = np.random.default_rng(0).normal(size=(300, 5))
    assert np.mean([p.low <= 0 <= p.high for p in map(paired_comparison, samples)]) > 0.9


def test_few_pairs_get_no_interval_and_ties_count_half():
    paired = paired_comparison([3, 0, -1, 2])
    assert (paired.mean, paired.improvement) == (1, 0.625)
    assert np.isnan(paired.low)


def test_neighboring_seeds_share_no_stream():
    names = [(seed, "client", client) for seed in (0, 1) for client in range(25)]
    assert len({numpy_stream(*name).random() for name in names}) == 50
    assert len({torch.rand(1, generator=torch_stream(*name)).item() for name in names}) == 50
    assert numpy_stream(3, "a").random() == numpy_stream(3, "a").random()
