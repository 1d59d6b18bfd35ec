import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from tapereader.identify.features.tokens import VALUES, Token
from tapereader.identify.networks.building import build_network, run_network, weights_of
from tapereader.identify.networks.compiled_network import CompiledNetwork
from tapereader.identify.recipes import Blueprint, Recipe


@pytest.mark.parametrize(
    ("width", "layers", "length", "stocks"),
    [(48, 2, 100, 24), (8, 0, 1, 2), (50, 3, 7, 49), (97, 8, 301, 3)],
)
def test_it_gives_pytorchs_answers(width, layers, length, stocks):
    blueprint = Blueprint(Recipe(width=width, layers=layers), venues=6, stocks=stocks)
    tokens = np.random.default_rng(0).integers([VALUES[it] for it in Token], size=(9, length, 15))
    tokens, network = tokens.astype(np.uint8), build_network(blueprint)
    with torch.no_grad():
        network(torch.from_numpy(tokens))  # so that the running means and variances are not 0 and 1
        network.summary[0].weight.uniform_(0.5, 2), network.summary[0].bias.uniform_(-1, 1)
    compiled = CompiledNetwork(blueprint, weights_of(network))
    for ours, expected in zip(compiled(tokens), run_network(network, tokens), strict=True):
        np.testing.assert_allclose(ours, expected, atol=2e-5)
    assert np.array_equal(compiled(tokens[4:5])[0], compiled(tokens)[0][4:5])


def test_it_also_does_so_on_a_processor_with_narrow_registers(tmp_path):
    generic = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    script = (
        "from tests.identify import test_compiled_network as tests\n"
        "from tapereader.identify.networks.vectors import LANES\n"
        "tests.test_it_gives_pytorchs_answers(50, 3, 7, 49)\n"
        "print(LANES)"
    )
    root = Path(__file__).parents[3]
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root, env=generic) == b"24\n"
