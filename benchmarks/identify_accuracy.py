"""How accurate the stock classifier is: `python -m benchmarks.identify_accuracy STUDY`."""

import argparse
import time
from contextlib import nullcontext
from unittest import mock

import numpy as np
import polars as pl

import tapereader as tr
from benchmarks.harness import CACHE, SHARED
from tapereader.identify.evaluation.outcomes import outcomes
from tapereader.identify.evaluation.scorecard import scorecard
from tapereader.identify.features.encoding import Encoding
from tapereader.identify.features.tokens import Token
from tapereader.identify.labels import numbered_stocks
from tapereader.identify.training import splits
from tapereader.identify.training.adaptation import adapt_model
from tapereader.io.checkpoints import Checkpoint
from tapereader.runtime.compute import Compute
from tapereader.simulate.events import event_days

# Ten minutes of the tuned GRU on one core of the machine in docs/figures.md.
GRU_BATCHES = 2500
FIGURES = ("accuracy", "top3_accuracy", "log_loss", "calibration_error")

# Each part of the default recipe, as the settings or the blanked tokens that take it away.
PARTS = {
    "nothing": ({}, []),
    "ticks from the quotes": ({}, [Token.DEPTH, Token.SPREAD, Token.MOVE, Token.STEP]),
    "sizes in lots": ({}, [Token.SIZE, Token.ROUNDNESS, Token.QUEUE, Token.OTHER_QUEUE]),
    "each order's life": ({}, [Token.AGE, Token.LIFE, Token.FATE]),
    "venues and likeness": ({}, [Token.VENUE, Token.LIKENESS]),
    "convolutions": ({"layers": 0}, []),
    "imitated drift and crops": ({"drift": 0, "crop": 1}, []),
    "favouring recent windows": ({"recency": 1}, []),
    "fine-tuning": ({"catch_up": 0}, []),
}


def simulated_file(seed, later=False, per_day=20):
    """24 stocks over CFM's 335 training days, or over the 170 that follow."""
    first_day, days = (335, 170) if later else (0, 335)
    path = CACHE / f"events-{seed}-{first_day}-{per_day}.parquet"
    if not path.exists():
        tr.write_table(event_days(24, days, per_day, seed, first_day=first_day), path)
    return path


def real_windows(part):
    return tr.read_windows(SHARED / f"windows/X_{part}.csv", SHARED / f"windows/y_{part}.csv")


def timed(work, *arguments):
    started = time.process_time()
    return work(*arguments), time.process_time() - started


def fitted(recipe, settings, seed, windows):
    return timed(lambda: tr.StockClassifier(recipe, settings, seed).fit(windows).model_)


def row(name, model, seconds, windows):
    figures = scorecard([outcomes(model, windows, Compute())], seed=0).figures
    low, high = figures["calibration_error_interval"]
    return (
        {"case": name, "cpu_seconds": seconds}
        | {key: figures[key] for key in FIGURES}
        | {"from": low, "to": high}
    )


def real(seed, recipes):
    for recipe in recipes:
        settings = {"batches": 300} if recipe == "published" else {}
        yield row(
            recipe, *fitted(recipe, settings, seed, real_windows("train")), real_windows("test")
        )


def simulated(seed, recipes):
    earlier, later = (tr.read_windows(simulated_file(0, later)) for later in (False, True))
    order = np.random.default_rng(0).permutation(len(earlier))
    random, training = (earlier.take(np.sort(part)) for part in np.split(order, [2000]))
    # Four stocks keep all their windows, eight keep a tenth, and twelve keep none.
    kept = np.repeat([1, 0.1, 0], [4, 8, 12])[np.random.default_rng(seed).permutation(24)]
    lopsided = later.take(
        np.random.default_rng(seed).random(len(later)) < kept[numbered_stocks(later)[1]]
    )
    for recipe in recipes:
        settings = {"batches": GRU_BATCHES} if recipe == "published" else {}
        model, seconds = fitted(recipe, settings, seed, training)
        yield row(f"{recipe}, random windows", model, seconds, random)
        yield row(f"{recipe}, later", model, seconds, later)
        if recipe == "default":
            yield row("default, lopsided", model, seconds, lopsided)
            for name, windows in (("later", later), ("lopsided", lopsided)):
                arguments = model, training, windows, None, Compute(), Checkpoint()
                yield row(f"adapted, {name}", *timed(adapt_model, *arguments), windows)


def development_sets():
    """Where settings are chosen: another simulated market, and the two halves of X_train."""
    yield (
        "simulated",
        *(
            tr.read_windows(simulated_file(1, later, per_day))
            for later, per_day in [(False, 4), (True, 2)]
        ),
    )
    if SHARED.is_dir():
        windows = real_windows("train")
        first = splits.lowest_of_each(np.arange(len(windows)), numbered_stocks(windows)[1], 0.5)
        yield "real", windows.take(first), windows.take(~first)
        yield "real", windows.take(~first), windows.take(first)


def blanking(tokens):
    encode = Encoding.__call__

    def blanked(encoding, block, units):
        inputs = encode(encoding, block, units)
        inputs[..., tokens] = 0
        return inputs

    return mock.patch.object(Encoding, "__call__", blanked) if tokens else nullcontext()


def parts(seed, recipes):
    for data, training, scored in development_sets():
        sizes = {"batches": 700} if data == "simulated" else {}
        for part, (settings, tokens) in PARTS.items():
            with blanking(tokens):
                trained = fitted("default", sizes | settings, seed, training)
                result = row(f"{data}, one network, without {part}", *trained, scored)
            yield result
        model, seconds = fitted("default", sizes | {"members": 4}, seed, training)
        yield row(f"{data}, four networks", model, seconds, scored)


def hold_outs(seed, recipes):
    """How well each kind of held-out window foretells accuracy on a later period."""
    _, earlier, later = next(development_sets())
    stocks = numbered_stocks(earlier)[1]
    undated = tr.read_windows(pl.read_parquet(simulated_file(1, per_day=4)).drop("date", "time"))
    for split in splits.SPLITS:
        held = splits.held_out(earlier, stocks, split, 0.25, seed)
        windows = earlier if split == "time" else undated
        trained = fitted("default", {"batches": 700}, seed, windows.take(~held))
        yield row(f"{split}, held out", *trained, windows.take(held))
        yield row(f"{split}, later", *trained, later)


STUDIES = {study.__name__: study for study in (real, simulated, parts, hold_outs)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--recipes", nargs="+", default=["published", "default"])
    options, rows = parser.parse_args(), []
    for seed in options.seeds:
        for result in STUDIES[options.study](seed, options.recipes):
            rows.append(result)
            print(
                f"seed {seed}:",
                *(f"{v:.4g}" if isinstance(v, float) else v for v in result.values()),
                flush=True,
            )
    with pl.Config(
        tbl_rows=-1,
        tbl_formatting="MARKDOWN",
        float_precision=3,
        fmt_str_lengths=70,
        tbl_width_chars=200,
    ):
        print(pl.DataFrame(rows).group_by("case", maintain_order=True).mean())
