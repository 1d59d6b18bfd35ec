"""Model folders that are spoilt and then given right checksums, as another program might."""

from functools import partial

import numpy as np
from safetensors.numpy import load, save

import tapereader as tr
from tapereader.io import model_folder
from tests.fuzz.damage import damaged, spoilt
from tests.test_model_format import SAVED


def trials(folder):
    return {f"{model.parent.name} {model.name}": partial(_trial, model) for model in SAVED}


def _trial(folder, dice, scratch):
    stored = model_folder.read_model(folder)
    metadata, files, name = stored.metadata, dict(stored.files), dice.choice(list(stored.files))
    if dice.random() < 0.5:
        metadata = spoilt(metadata, dice)
    elif name.endswith(".txt"):
        files[name] = _with_odd_word(files[name], dice)
    elif name.endswith(".safetensors"):
        files[name] = _with_odd_array(files[name], dice)
    else:
        files[name] = bytes(damaged(files[name], dice))
    model_folder.write_model(scratch / "model", stored.kind, metadata, files)
    model, data = tr.load(scratch / "model"), folder.with_name(f"{stored.kind}.parquet")
    if stored.kind == "auction":
        model.predict_interval(data), model.describe(), model.live().warm_up()
        model.explain(data, stock=0, day=7, second=300), tr.evaluate_auction(data, model=model)
    else:
        model.predict_table(data, top=2, group_by="stock"), model.embed(data)
        tr.similar_stocks(data, model)
        tr.evaluate_identify(tr.simulate_events(3, 1, 2, first_day=9), model=model)


def _with_odd_word(text, dice):
    if dice.random() < 0.3:
        return bytes(damaged(text, dice))
    lines = text.split(b"\n")
    name, equals, values = lines[at := dice.randrange(len(lines))].partition(b"=")
    words = values.split(b" ")
    odd = [b"", b"0", b"1", b"-1", b"-9", b"3", b"255", b"99999", b"1e308", b"nan", b"x", b"1 1"]
    words[dice.randrange(len(words))] = dice.choice(odd)
    lines[at] = name + equals + b" ".join(words)
    return b"\n".join(lines)


def _with_odd_array(content, dice):
    if dice.random() < 0.2:
        return bytes(damaged(content, dice))
    arrays = load(content)
    array = arrays.pop(name := dice.choice(sorted(arrays)))
    flat = array.ravel()
    odd = [flat, flat[:-1], flat[:1], flat[:0], np.tile(array, 2), array * 0, array * np.nan]
    odd += [-array, array.astype(np.int8), array.astype(np.float64) * 1e30, None]
    if (new := dice.choice(odd)) is not None:
        arrays[name] = np.ascontiguousarray(new)
    return save(arrays)
