"""From forecasts and outcomes to the sums over rows that every score is a ratio of."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import polars as pl

from tapereader.auction.backtest.fills import Fills
from tapereader.auction.candidates.forecast_columns import ForecastColumns
from tapereader.market.extras import quantile_name
from tapereader.market.prices import BASIS_POINTS, mid_prices
from tapereader.validation.sums import GroupSums, ratio

Terms = dict[str, np.ndarray]


def error_terms(forecasts: ForecastColumns, outcomes: np.ndarray, binary: bool) -> Terms:
    """Errors are absolute, or squared for a probability, as absolute ones would reward 0 and 1."""
    loss = np.square if binary else np.abs
    forecast, outcome = forecasts.values - forecasts.baseline, outcomes - forecasts.baseline
    terms = {
        "rows": np.ones(len(outcome), bool),
        "before_cutoff": forecasts.before_cutoff,
        "error": loss(outcome - forecast),
        "baseline_error": loss(outcome),
        "zero_error": np.abs(outcomes),
        "forecast": forecast,
        "outcome": outcome,
        "forecast_squared": forecast * forecast,
        "forecast_by_outcome": forecast * outcome,
    }
    if not binary:
        terms |= {"called": forecast * outcome != 0, "hits": forecast * outcome > 0}
    return terms


def distribution_terms(forecasts: ForecastColumns, outcomes: np.ndarray) -> Terms:
    terms = {}
    if forecasts.interval is not None:
        low, high = forecasts.interval
        terms["intervals"] = ~np.isnan(low + high)
        terms["covered"] = (low <= outcomes) & (outcomes <= high)
    for level, quantile in forecasts.quantiles.items():
        name, excess = quantile_name(level), outcomes - quantile
        terms[f"rows_{name}"] = ~np.isnan(quantile)
        terms[f"pinball_{name}"] = np.maximum(level * excess, (level - 1) * excess)
        terms[f"below_{name}"] = excess < 0
    if forecasts.p_up is not None:
        is_given, rose = ~np.isnan(forecasts.p_up), outcomes > 0
        terms["rows_p_up"], terms["rises"] = is_given, rose & is_given
        terms["error_p_up"] = np.square(rose - forecasts.p_up)
    return terms


def cent_terms(forecasts: ForecastColumns, errors: Terms, basis_point: float) -> Terms:
    """A price's errors in cents a share, where its price in dollars is known."""
    block = forecasts.block
    if not block.has("opening_wap"):
        return {}
    dollars = mid_prices(block) * block.numbers("opening_wap")
    cents = 100 * dollars / BASIS_POINTS / abs(basis_point)
    return {
        "priced": ~np.isnan(cents),
        "cents": cents * errors["error"],
        "baseline_cents": cents * errors["baseline_error"],
    }


def recent_terms(medians: np.ndarray, outcomes: np.ndarray, errors: Terms) -> Terms:
    """The errors of each stock's recent median, and the forecasts' own on the same rows."""
    is_known = ~np.isnan(medians)
    return {
        "recent_rows": is_known,
        "recent_error": np.abs(outcomes - medians),
        "error_beside_recent": np.where(is_known, errors["error"], np.nan),
    }


def score_sums(
    forecasts: ForecastColumns,
    kept: np.ndarray,
    terms: Terms,
    fills: Fills | None,
    groups: Mapping[str, np.ndarray],
) -> GroupSums:
    """Of the `kept` rows, by day, second, stock, decile and each of `groups`.

    `fills` are those of the trade that the forecasts are about, if they are about a price.
    """
    block = forecasts.block
    terms = {name: values[kept] for name, values in terms.items()}
    # A trade earns the price's whole move, and not only what the baseline misses of it.
    traded = terms["forecast"] if fills is None else forecasts.values[kept]
    ranks = _ranks(
        block.day[kept], block.instant[kept], terms["forecast"], terms["outcome"], traded
    )
    terms |= {name: ranks[name] for name in ("rank_product", "rank_weight")}
    realised, spread = terms["outcome"], np.full(len(traded), np.nan)
    if fills is not None:
        realised = fills.mid_move[kept]
        spread = np.where(np.isnan(realised), np.nan, fills.spread[kept])
        terms |= _trade_terms(ranks["position"], fills, kept)
    of_deciles = {
        "rows": terms["rows"],
        "forecast": traded,
        "realised": realised,
        "realised_rows": ~np.isnan(realised),
        "half_spread": spread / 2,
        "quoted": ~np.isnan(spread),
    }
    keys = {"day": block.day, "second": block.second, "stock": block.stock, **groups}
    sums = GroupSums.of({by: codes[kept] for by, codes in keys.items()}, terms)
    return sums | GroupSums.of({"decile": ranks["decile"]}, of_deciles)


def _ranks(
    day: np.ndarray,
    instant: np.ndarray,
    forecasts: np.ndarray,
    outcomes: np.ndarray,
    traded: np.ndarray,
) -> Terms:
    """Each row's part in its instant's rank correlation, and its decile and position by `traded`.

    An instant's positions are long one unit of its top decile, and short one of its bottom.
    """
    columns = {"forecast": forecasts, "outcome": outcomes, "traded": traded}
    rows = pl.DataFrame({"day": day, "instant": instant, **columns})
    signal, stocks, place = pl.col("traded"), pl.col("stocks"), pl.col("place")
    rows = rows.with_columns(
        stocks=pl.len().over("instant").cast(pl.Float64),
        forecast_rank=pl.col("forecast").rank().over("instant"),
        outcome_rank=pl.col("outcome").rank().over("instant"),
        place=signal.rank("ordinal").over("instant"),
        varies=(signal.max() > signal.min()).over("instant"),
        decile=((signal.rank("ordinal") - 1).cast(pl.Int64) * 10 // pl.len()).over("day") + 1,
    )
    a, b = (pl.col(name) - (stocks + 1) / 2 for name in ("forecast_rank", "outcome_rank"))
    rows = rows.with_columns(ab=a * b, aa=a * a, bb=b * b).with_columns(
        pl.col("aa", "bb").sum().over("instant")
    )
    norm = (pl.col("aa") * pl.col("bb")).sqrt()
    # A decile is at least one stock. Where all forecasts tie, there is no top or bottom.
    size = (stocks // 10).clip(1)
    side = (place > stocks - size).cast(pl.Float64) - (place <= size)
    ranks = rows.select(
        "decile",
        rank_product=ratio("ab", norm),
        rank_weight=pl.when(norm > 0).then(1 / stocks),
        position=side * pl.col("varies") / size,
    )
    return {column.name: column.to_numpy() for column in ranks}


def _trade_terms(position: np.ndarray, fills: Fills, kept: np.ndarray) -> Terms:
    """What a trader would see: moves of the mid, and profits at the bid and ask.

    Much of the wap's move is its drift back to the mid, which nobody can trade.
    """
    buys = np.zeros(len(kept), bool)
    buys[kept] = position > 0
    move = fills.mid_move[kept]
    return {
        "leg_move": position * move,
        "leg_profit": np.abs(position) * fills.profit(buys)[kept],
        "leg_weight": np.where(np.isnan(move), 0, np.abs(position) / 2),
    }
