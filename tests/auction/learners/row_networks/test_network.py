import numpy as np
import pytest
import torch

from tapereader.auction.learners.row_networks.network import (
    Weights,
    exact_product,
    forward,
    gradients,
)
from tapereader.auction.learners.row_networks.training import _AdamW


def drawn(mirrored=True, seed=0):
    random = np.random.default_rng(seed)
    shapes = (11, 5), (19 * mirrored, 5), (19, 5), 19, (40, 11), (40, 19), 40
    *weights, even, odd, slopes = (random.normal(size=it).astype(np.float32) for it in shapes)
    return Weights(*weights), even, odd, slopes


@pytest.mark.parametrize("mirrored", [True, False])
def test_forecasts_and_gradients_equal_pytorchs(mirrored):
    weights, even, odd, slopes = drawn(mirrored)
    theirs = [torch.tensor(it, requires_grad=True) for it in weights]
    x, y = torch.tensor(even), torch.tensor(odd)
    turned = y @ theirs[1] if mirrored else 0
    gates = torch.relu(x @ theirs[0] + turned) + torch.relu(x @ theirs[0] - turned)
    forecasts = ((gates @ theirs[2].T + theirs[3]) * y).sum(dim=1)
    forecasts.backward(torch.tensor(slopes))

    done = forward(weights, even, odd, exact_product)
    np.testing.assert_allclose(done.forecasts, forecasts.detach(), 1e-4, 1e-4)
    for ours, tensor in zip(gradients(weights, even, odd, done, slopes), theirs, strict=True):
        if ours.size:
            np.testing.assert_allclose(ours, tensor.grad, 1e-3, 1e-3)


def test_the_optimiser_equals_pytorchs():
    ours, theirs = _AdamW(drawn()[0], 0.5), [torch.tensor(it) for it in drawn()[0]]
    optimiser = torch.optim.AdamW(theirs, 0.01, weight_decay=0.5)
    for seed in range(1, 6):
        ours.step(slopes := drawn(seed=seed)[0], 0.01)
        for tensor, slope in zip(theirs, slopes, strict=True):
            tensor.grad = torch.tensor(slope)
        optimiser.step()
    for own, tensor in zip(ours.weights, theirs, strict=True):
        np.testing.assert_allclose(own, tensor, 1e-5, 1e-6)


def test_a_mirror_image_gets_the_opposite_forecast_and_other_rows_change_no_digit():
    weights, even, odd, _ = drawn()
    whole = forward(weights, even, odd, exact_product).forecasts
    np.testing.assert_array_equal(forward(weights, even, -odd, exact_product).forecasts, -whole)
    for rows in (slice(3, 4), slice(5, 22)):
        alone = forward(weights, even[rows], odd[rows], exact_product).forecasts
        np.testing.assert_array_equal(alone, whole[rows])


def test_the_wide_network_is_the_mean_of_its_members():
    (one, even, odd, _), other = drawn(), drawn(seed=1)[0]
    each = [forward(it, even, odd, np.matmul).forecasts for it in (one, other)]
    wide = forward(Weights.averaging([one, other]), even, odd, np.matmul).forecasts
    np.testing.assert_allclose(wide, np.mean(each, axis=0), 1e-4, 1e-4)
