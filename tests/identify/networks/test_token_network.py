import numpy as np
import pytest
import torch
from scipy.special import erf

from tapereader.identify.features.tokens import TABLE_STARTS, VALUES, Token, blurring
from tapereader.identify.networks.config import NetworkConfig
from tapereader.identify.networks.ensemble import Ensemble
from tapereader.identify.networks.registry import build_network
from tapereader.runtime.compute import Compute


def plain_logits(weights, tokens, layers):
    """One window through the network, in NumPy."""

    def linear(name, x):
        return x @ np.squeeze(weights[f"{name}.weight"]).T + weights[f"{name}.bias"]

    events = (blurring() @ weights["table"])[tokens + TABLE_STARTS].sum(axis=1)
    for layer in range(layers):
        taps, apart = weights[f"convolutions.{layer}.weight"][:, :, 0].T, 2**layer
        padded = np.pad(events, [(apart, apart), (0, 0)])
        change = sum(padded[n * apart :][: len(events)] @ taps[n] for n in range(3))
        events = events + np.maximum(change + weights[f"convolutions.{layer}.bias"], 0)
    pooled = np.maximum(linear("widen", events), 0).mean(axis=0)
    mean, variance = weights["summary.0.running_mean"], weights["summary.0.running_var"]
    hidden = linear("summary.1", (pooled - mean) / np.sqrt(variance + 1e-5))
    return linear("head", hidden * (1 + erf(hidden / np.sqrt(2))) / 2)


@pytest.mark.parametrize(("width", "layers", "length"), [(48, 2, 100), (8, 0, 1), (50, 8, 7)])
def test_an_ensemble_gives_the_mean_of_the_formula(width, layers, length):
    config = NetworkConfig("tokens", venues=6, stocks=5, width=width, layers=layers)
    tokens = np.random.default_rng(0).integers([VALUES[it] for it in Token], size=(4, length, 15))
    tokens, members = tokens.astype(np.uint8), []
    for seed in (0, 1):
        network = build_network(config, seed)
        network(torch.from_numpy(tokens))  # so that the running means and variances are not 0 and 1
        members.append(network.weights())
    expected = [np.mean([plain_logits(it, own, layers) for it in members], 0) for own in tokens]
    np.testing.assert_allclose(Ensemble(config, members, Compute())(tokens)[0], expected, atol=2e-5)
