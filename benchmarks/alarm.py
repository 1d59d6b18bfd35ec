"""How the decay alarm behaves when a model is updated night by night.

python -m benchmarks.alarm [real] [reversal]
"""

import sys

import polars as pl

import tapereader as tr
from benchmarks.real import real_table

TRAINING_DAYS, SOUND_DAYS, REVERSED_DAYS = 30, 20, 15


def alarms(model, table):
    """Learn the table's new days one at a time, and yield those after which the alarm is up."""
    for day in model.unseen_days(table).days.tolist():
        if model.update(table.between(day, day)).status()["decayed"]:
            yield day


def real():
    """Trained on days 0 to 299 of 13 stocks, then days 300 to 379. The size is a stand-in."""
    table = tr.read_snapshots(real_table(dated=False))
    print("| target | nights with an alarm | mean daily gain | its standard deviation |")
    print("|---|--:|--:|--:|")
    for target in ("wap", "mid", "close_price", "close_size"):
        model = tr.AuctionForecaster(target=target).fit(table.between(0, 299))
        raised, gains = len([*alarms(model, table)]), model.status().tables["by_day"]["gain"]
        print(
            f"| `{target}` | {raised} of {len(gains)} | {gains.mean():.2%} | {gains.std():.2%} |",
            flush=True,
        )


def reversal():
    """Simulated: 30 days of training, 20 sound nights, and then the opposite signal."""
    turn = TRAINING_DAYS + SOUND_DAYS
    print("| stocks | nights from the reversal to the alarm, for three seeds |\n|--:|---|")
    for stocks in (13, 50):
        nights = []
        for seed in range(3):
            usual, opposite = (
                tr.simulate_auction(stocks, turn + REVERSED_DAYS, seed, signal)
                for signal in (1, -1)
            )
            is_early = pl.col("date_id") < turn
            table = tr.read_snapshots([usual.filter(is_early), opposite.filter(~is_early)])
            model = tr.AuctionForecaster().fit(table.between(0, TRAINING_DAYS - 1))
            first = next(alarms(model, table), None)
            nights.append("none" if first is None else str(first - turn + 1))
        print(f"| {stocks} | {', '.join(nights)} |", flush=True)


if __name__ == "__main__":
    for part in (real, reversal):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            print(f"\n{part.__doc__}\n")
            part()
