"""Ways to drive a session, which its tests share."""

import io
import json

import numpy as np
import polars as pl

from tapereader.live.json_lines import serve

KEY = ["stock_id", "date_id", "seconds_in_bucket"]
OUTCOMES = ["target", "cross_price", "cross_size"]


def instants(frame):
    return frame.drop(OUTCOMES, strict=False).partition_by("date_id", "seconds_in_bucket")


def through(session, frame):
    return np.concatenate([session.update(instant) for instant in instants(frame)])


def live_frame(session, rows, reveal=False):
    """The columns that the session gives for these rows, one instant after another."""
    frames = []
    for instant in instants(rows):
        session.update(instant)
        columns = session.columns()
        frames.append(pl.DataFrame(columns | {"quality": list(columns["quality"])}))
    if reveal:
        session.reveal(rows)
    return pl.concat(frames).fill_nan(None)


def assert_as_batch(live, model, frame):
    """`live` is for the last rows of `frame`, which holds all that the session has seen."""
    tolerance = 1e-4 * (model.recipe == "ensemble")
    np.testing.assert_allclose(live, model.predict(frame)[-len(live) :], rtol=0, atol=tolerance)


def served(session, lines):
    answers = io.StringIO()
    with session:
        serve(session, io.BytesIO("\n".join(lines).encode("utf-8", "surrogateescape")), answers)
    return [json.loads(line) for line in answers.getvalue().splitlines()]


def forecasts_in(answers):
    return [row["forecast"] for answer in answers for row in answer.get("forecasts", [])]
