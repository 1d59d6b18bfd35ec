from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tapereader as tr
from tapereader.identify.features import tokens as t
from tapereader.identify.features.encoding import TOKENS
from tapereader.identify.features.fingerprints import fingerprints
from tapereader.identify.features.tokens import VALUES, Token
from tapereader.identify.features.units import Units, find_units
from tapereader.identify.labels import numbered_stocks
from tapereader.identify.networks.lookup import summed_embeddings
from tapereader.identify.training.augmentation import cropped, drifted

PENNIES = Units(venues=list(range(6)), ticks=[0.01], usual_tick=0.01, lot=100.0)
PRICES, SIZES = pl.col("price", "bid", "ask"), pl.col("bid_size", "ask_size", "flux")
LIMITS = [VALUES[token] for token in Token]


def tokens_of(events, units=PENNIES):
    return TOKENS(next(tr.read_windows(events).blocks()), units)


def units_of(events):
    windows = tr.read_windows(events)
    return find_units(windows, numbered_stocks(windows)[1])


def test_tokens_tell_each_orders_story(window):
    rows = [
        (0, "A", "B", -0.02, 0.0, 0.03, 200),
        (1, "A", "A", 0.02, 0.0, 0.02, 37),
        (0, "U", "B", -0.02, 0.0, 0.02, -100),
        (1, "D", "A", 0.02, 0.0, 0.03, -37),
        (2, "A", "A", 0.04, 0.0, 0.03, 37),
    ]
    tokens = tokens_of(window(rows))[0].astype(int).T
    assert tokens[Token.KIND].tolist() == [t.ADD, t.ADD, t.SHRINK, t.CANCEL, t.ADD]
    assert (tokens[Token.DEPTH] - t.FARTHEST).tolist() == [2, -1, 2, 0, 1]
    assert (tokens[Token.SPREAD] - t.FARTHEST).tolist() == [3, 2, 2, 3, 3]
    assert tokens[Token.LIFE].tolist() == [2, 2, 0, 0, 0]
    assert tokens[Token.AGE].tolist() == [0, 0, 2, 2, 0]
    assert tokens[Token.FATE].tolist() == [1 + t.SHRINK, 1 + t.REPLACE, 0, 0, 0]
    assert tokens[Token.SIZE, 0] - tokens[Token.SIZE, 2] == t.SIZES_PER_DOUBLING


@pytest.mark.parametrize(("tick", "lot"), [(0.01, 100), (0.25, 1), (1 / 64, 1000), (5e-5, 0.01)])
def test_another_markets_units_are_found_and_give_the_same_tokens(later, tick, lot):
    rescaled = later.with_columns(PRICES * (tick / 0.01), SIZES * (lot / 100))
    units = units_of(rescaled)
    assert (units.ticks, units.lot) == (pytest.approx([tick]), pytest.approx(lot))
    assert (tokens_of(rescaled, units) == tokens_of(later)).mean() > 0.999


def test_stocks_may_have_different_ticks(later, truth):
    mixed = later.with_columns(PRICES * pl.when(stock=1).then(5).otherwise(1))
    units = units_of(mixed)
    assert units.ticks == pytest.approx([0.01, 0.05])
    tokens = tokens_of(mixed, units)
    assert (tokens[:, 0, Token.TICK] // 2 == (truth == 1)).all()
    assert (tokens[..., Token.SPREAD] == tokens_of(later)[..., Token.SPREAD]).all()


def test_real_windows_have_penny_ticks_and_lots_of_100_even_from_float32(shared):
    events = pl.read_csv(shared / "windows/X_train.csv").with_columns(
        PRICES.cast(pl.Float32), stock=0
    )
    units = units_of(events)
    assert (units.venues, units.ticks, units.lot) == ([0], pytest.approx([0.01], rel=1e-4), 100)


def test_unseen_and_huge_venues_share_one_spare_code():
    units = Units(venues=[3, 2_000_000_000], ticks=[0.01], usual_tick=0.01, lot=100.0)
    assert units.venue_codes(np.array([3, 2_000_000_000, 0, 4, 2**31 - 1])).tolist() == [
        0,
        1,
        2,
        2,
        2,
    ]


@given(st.lists(st.floats(-1e30, 1e30), min_size=18, max_size=18))
def test_any_finite_numbers_give_tokens_inside_their_tables(numbers):
    names = ["price", "bid", "ask", "bid_size", "ask_size", "flux"]
    events = pl.DataFrame(dict(zip(names, np.reshape(numbers, (6, 3)), strict=True))).with_columns(
        obs_id=0, venue=9, order_id=0, action=pl.lit("U"), side=pl.lit("B"), trade=False
    )
    tokens = tokens_of(events, Units([0], [1e-9, 0.01], 0.01, 1e-8))
    assert (tokens < LIMITS).all()
    assert (drifted(torch.from_numpy(tokens), 4, torch.Generator()).numpy() < LIMITS).all()


def test_a_crop_is_a_stretch_of_its_window():
    inputs = torch.arange(40).view(2, 10, 2)
    crops = cropped(inputs, torch.ones(200, dtype=torch.long), 0.3, torch.Generator())
    assert {tuple(crop[:, 0].tolist()) for crop in crops} == {
        (start, start + 2, start + 4) for start in range(20, 36, 2)
    }


def test_summed_embeddings_match_torchs():
    table = torch.randn(12, 5, requires_grad=True)
    tokens, starts = torch.randint(4, (50, 3), dtype=torch.uint8), torch.tensor([0, 4, 8])
    sums = [summed_embeddings(tokens + starts, table), table[tokens + starts].sum(1)]
    torch.testing.assert_close(*sums)
    torch.testing.assert_close(*(torch.autograd.grad(s.square().sum(), table) for s in sums))


def test_fingerprints_stay_those_that_saved_models_hold():
    saved = Path(__file__).parents[2] / "models" / "format-1"
    model = tr.load(saved / "identify-default").model_
    kept = np.concatenate(
        list(map(fingerprints, tr.read_windows(saved / "identify.parquet").blocks()))
    )
    assert len(kept) == 10 and np.isin(kept, model.fingerprints).all()
