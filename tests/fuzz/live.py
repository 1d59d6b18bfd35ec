"""Spoilt messages to a live session, which must answer each line and then go on unharmed."""

import io
import json
from functools import partial

import numpy as np

import tapereader as tr
from tapereader.live.json_lines import replay, serve
from tests.fuzz.damage import ODD_VALUES, damaged, spoilt
from tests.test_model_format import SAVED


def trials(folder):
    day = tr.simulate_auction(4, 1).head(12).with_columns(date_id=50)
    messages = [json.loads(line) for line in replay(day)]
    models = (model for model in SAVED if model.name.startswith("auction"))
    return {f"live {it.name}": partial(_trial, tr.load(it), messages) for it in models}


def _trial(model, messages, dice, scratch):
    first, second, third, targets = messages
    message = dice.choice([second, second, {"catch_up": first["rows"] + second["rows"]}, targets])
    line = _spoilt_line(message, dice).replace(b"\n", b"").strip() or b"?"
    lines = [json.dumps(first).encode(), line, json.dumps(third).encode()]
    _, odd, last = _served(model, lines)
    if "error" in odd:
        assert last == _served(model, lines[::2])[1]
        raise tr.InputError(odd["error"])
    for answer in (odd, last):
        for row in answer.get("forecasts", []):
            is_empty = row["forecast"] is None
            assert (
                row["quality"] not in ("ok", "unusual")
                if is_empty
                else np.isfinite(row["forecast"])
            )


def _spoilt_line(message, dice):
    if (chance := dice.random()) < 0.25:
        return bytes(damaged(json.dumps(message).encode(), dice))
    if chance < 0.6:
        return json.dumps(spoilt(message, dice)).encode()
    ((kind, rows),) = message.items()
    column = {
        dice.choice([*rows[0], "weight", "opening_wap", "stale", "incomplete", ""]): dice.choice(
            ODD_VALUES
        )
    }
    return json.dumps({kind: [row | column for row in rows]}).encode()


def _served(model, lines):
    answers = io.StringIO()
    serve(model.live(refit_every=1000, interval=0.8), io.BytesIO(b"\n".join(lines)), answers)
    return [json.loads(line) for line in answers.getvalue().splitlines()]
