import numpy as np
import pytest
import torch

import tapereader as tr
from benchmarks.plain.gru import PlainGRU, plain_inputs
from tapereader.identify.features.encoding import NUMBERS
from tapereader.identify.features.units import Units
from tapereader.identify.networks.config import NetworkConfig
from tapereader.identify.networks.gru import PublishedGRU
from tapereader.identify.networks.recurrence import LastState, Workspace


@pytest.mark.parametrize("scale", [1, 3])
def test_outputs_and_gradients_are_those_of_torchs_gru(later, truth, scale):
    events, stocks = later.head(7000), torch.tensor(truth[:70]).long()
    torch.manual_seed(0)
    plain, ours = PlainGRU(venues=6, stocks=4), PublishedGRU(NetworkConfig("gru", 6, 4, 0, 0))
    for weights in plain.gru.parameters():
        weights.data *= scale
    ours.load_state_dict(plain.state_dict())
    block = next(tr.read_windows(events).blocks())
    inputs = torch.from_numpy(NUMBERS(block, Units(list(range(6)), [0.01], 0.01, 100)))
    expected, found = plain(*plain_inputs(events.to_pandas())), ours(inputs)[0]
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)
    for logits in (expected, found):
        torch.nn.functional.cross_entropy(logits, stocks).backward()
    for theirs, mine in zip(plain.parameters(), ours.parameters(), strict=True):
        assert (mine.grad - theirs.grad).norm() < 1e-3 * theirs.grad.norm()


def test_one_steps_state_is_right_from_tiny_inputs_to_huge():
    values = torch.cat([torch.linspace(-12, 12, 999), torch.tensor([-1e9, 1e9])])
    inputs = torch.stack([values, torch.ones_like(values)], -1)[None]
    from_input = torch.tensor([1.0, 0.0]).repeat(192, 1)
    state = LastState.apply(
        inputs, from_input, torch.zeros(192, 64), torch.zeros(192), Workspace(list)
    )
    torch.testing.assert_close(
        state[:, 0], (1 - values.sigmoid()) * values.tanh(), atol=1e-6, rtol=0
    )


def test_published_recipe_learns_real_windows(real_windows):
    training, later = real_windows
    classifier = tr.StockClassifier("published", {"batches": 80, "batch_size": 128}).fit(training)
    assert classifier.score(later) > 0.65
    assert np.isclose(classifier.model_.temperature, 1)
