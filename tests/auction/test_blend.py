import numpy as np
import pytest

from tapereader.auction.blend import HoldOut

SHARES = np.array([0.5, 0.5])


def weights_found(true_weights, stock_days):
    random = np.random.default_rng(0)
    forecasts = random.normal(size=(2, 50 * stock_days))
    labels = np.dot(true_weights, forecasts) + 8 * random.laplace(size=forecasts.shape[1])
    return HoldOut(labels, np.arange(len(labels)) // 50, forecasts).weights(SHARES)


def test_many_days_give_the_true_weights():
    assert weights_found([0.3, 1.2], 8000) == pytest.approx([0.3, 1.2], abs=0.05)


def test_noise_shrinks_the_forecasts_to_nearly_nothing():
    assert weights_found([0, 0], 500).tolist() == [0.02, 0.02]


def test_a_few_days_leave_the_mix_as_expected():
    trees, networks = weights_found([0, 1], 5)
    assert trees == pytest.approx(networks, rel=0.25)
