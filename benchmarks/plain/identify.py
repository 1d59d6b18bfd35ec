"""The identify job as a notebook does it: pandas and the plain GRU.

python -m benchmarks.plain.identify predict|evaluate|report|profile DATA WEIGHTS OUT
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd


def load(weights):
    import torch

    from benchmarks.plain.gru import PlainGRU

    network = PlainGRU(6, 24)
    network.load_state_dict(torch.load(weights))
    return network


def predict(events, network):
    from benchmarks.plain.gru import plain_predict

    return plain_predict(network, events)


def evaluate(events, network):
    """Accuracy, log loss and the confusion matrix."""
    probabilities, truth = predict(events, network), events["stock"].to_numpy()[::100]
    named = probabilities.argmax(axis=1)
    loss = -np.log(probabilities[np.arange(len(truth)), truth]).mean()
    return (named == truth).mean(), loss, pd.crosstab(truth, named, normalize="index")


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
    else:
        from benchmarks.plain.report import page

        confusion, means = evaluate(events, load(weights))[2], profile(events)[0]
        charts = [(confusion, "image"), *((means[name], "barh") for name in means)]
        Path(out).write_text(page(charts, [means]))


if __name__ == "__main__":
    main(*sys.argv[1:])
