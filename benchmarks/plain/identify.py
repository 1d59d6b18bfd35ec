"""The identify job as a notebook does it: pandas and the plain GRU.

python -m benchmarks.plain.identify predict|evaluate|explain|update|report|profile DATA WEIGHTS OUT
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

EXPLAINED_WINDOWS, UPDATE_PASSES = 1000, 10  # as many as ours


def network():
    """Untrained, which does not change the time of its answers."""
    from benchmarks.plain.gru import PlainGRU

    return PlainGRU(6, 24)


def save(network, weights):
    import torch

    torch.save(network.state_dict(), weights)


def load(weights):
    import torch

    loaded = network()
    loaded.load_state_dict(torch.load(weights))
    return loaded


def batch_seconds(data, batches):
    """The time of one training batch, from the fastest of three runs of `batches`."""
    from benchmarks.plain.gru import plain_inputs, plain_labels, plain_train

    events, times = pd.read_csv(data), []
    inputs = *plain_inputs(events), plain_labels(events)
    for _ in range(3):
        started = time.perf_counter()
        plain_train(network(), *inputs, batches)
        times.append(time.perf_counter() - started)
    return min(times) / batches


def predict(events, network):
    from benchmarks.plain.gru import plain_predict

    return plain_predict(network, events)


def evaluate(events, network):
    """Accuracy, log loss and the confusion matrix."""
    probabilities, truth = predict(events, network), events["stock"].to_numpy()[::100]
    named = probabilities.argmax(axis=1)
    loss = -np.log(probabilities[np.arange(len(truth)), truth]).mean()
    return (named == truth).mean(), loss, pd.crosstab(truth, named, normalize="index")


def explain(events, network):
    """How far apart the stocks' summaries are, and what the network relies on in a sample."""
    from benchmarks.plain.gru import plain_reliance

    events = events.assign(spread=events["ask"] - events["bid"], size=events["flux"].abs())
    columns = ["stock", "spread", "size", "trade", "bid_size", "ask_size"]
    by_stock = events.groupby("obs_id")[columns].mean().groupby("stock")
    windows = events["obs_id"].drop_duplicates().sample(frac=1, random_state=0)
    sample = events[events["obs_id"].isin(windows[:EXPLAINED_WINDOWS])]
    return by_stock.mean().std() / by_stock.std().mean(), plain_reliance(network, sample)


def update(events, network):
    """Fine-tune on the new windows, in the published batches of 1,000."""
    from benchmarks.plain.gru import plain_inputs, plain_labels, plain_train

    labels = plain_labels(events)
    plain_train(network, *plain_inputs(events), labels, round(UPDATE_PASSES * len(labels) / 1000))
    return network


def profile(events):
    events = events.assign(spread=events["ask"] - events["bid"], size=events["flux"].abs())
    added, levels = events[events["action"] == "A"], [0.1, 0.25, 0.5, 0.75, 0.9]
    return [
        events.groupby("stock")[["spread", "trade", "bid_size", "ask_size"]].mean(),
        events.groupby("stock")["spread"].quantile(levels),
        added.groupby("stock")["size"].quantile(levels),
        events.groupby(["stock", "venue"])["trade"].agg(["size", "sum"]),
    ]


def main(job, data, weights, out):
    events = pd.read_csv(data)
    if job == "profile":
        print(profile(events))
    elif job == "predict":
        named = predict(events, load(weights)).argmax(axis=1)
        events[["obs_id"]][::100].assign(stock=named).to_csv(out)
    elif job == "evaluate":
        print(evaluate(events, load(weights)))
    elif job == "explain":
        print(explain(events, load(weights)))
    elif job == "update":
        save(update(events, load(weights)), out)
    else:
        from benchmarks.plain.report import page

        confusion, means = evaluate(events, load(weights))[2], profile(events)[0]
        charts = [(confusion, "image"), *((means[name], "barh") for name in means)]
        Path(out).write_text(page(charts, [means]))


if __name__ == "__main__":
    main(*sys.argv[1:])
