"""The library leaves its process as it found it, and never hangs in a forked one."""

import os
import subprocess
import sys
import time
from pathlib import Path

from tapereader.runtime import progress
from tapereader.runtime.host import brief_spinning

SAVED = Path(__file__).parents[1] / "models" / "format-1"
FORKED = """
import multiprocessing, sys
import tapereader as tr

saved, out = sys.argv[1:]
rows, events = tr.simulate_auction(3, 3), f"{saved}/identify.parquet"
table, model = tr.read_snapshots(rows), tr.load(f"{saved}/auction-default")
session = model.live()
CALLS = [
    lambda: tr.read_snapshots(rows),
    lambda: tr.read_windows(events),
    lambda: table.to_frame(),
    lambda: tr.write_table(iter([rows]), f"{out}/a.csv"),
    lambda: tr.simulate_auction(3, 3),
    lambda: tr.simulate_events(2, 1),
    lambda: tr.simulate_feed(out),
    lambda: tr.convert_auction(feed, f"{out}/a"),
    lambda: tr.convert_events(feed, f"{out}/b"),
    lambda: tr.load(f"{saved}/identify-default"),
    lambda: tr.AuctionForecaster().fit(table),
    lambda: model.predict(table),
    lambda: session.update(rows.head(3)),
    lambda: tr.auction_features(table),
    lambda: tr.index_weights(table),
    lambda: tr.evaluate_auction(table),
    lambda: tr.StockClassifier().fit(events),
    lambda: tr.profile_stocks(events),
]
feed = tr.simulate_feed(f"{out}/feed", stocks=2, days=1, events=200)

def refusal(number):
    try:
        CALLS[number]()
    except tr.InputError as error:
        return str(error)

with multiprocessing.get_context("fork").Pool(1) as pool:
    print(*set(pool.map_async(refusal, range(len(CALLS))).get(60)), sep="\\n")
"""
FORK_SERVER = """
import multiprocessing
import polars
import tapereader as tr

if __name__ == "__main__":
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["polars", "tapereader"])
    with context.Pool(1) as pool:
        print(len(pool.apply_async(tr.simulate_auction, [2, 1]).get(60)))
"""
HOST = """
import multiprocessing, os, sys, threading
import tapereader as tr

sys.modules["ipykernel"] = sys
tr.AuctionForecaster(settings={"trees": 2}).fit(tr.simulate_auction(3, 3))
multiprocessing.set_start_method("spawn")
print([it for it in os.environ if "OMP_" in it or "THREAD" in it], threading.active_count())
"""


def output_of(script, folder, *arguments):
    (folder / "script.py").write_text(script)
    unset = {k: v for k, v in os.environ.items() if "OMP_" not in k and "THREAD" not in k}
    command = [sys.executable, folder / "script.py", *arguments]
    return subprocess.check_output(command, text=True, timeout=120, env=unset)


def test_every_entry_point_in_a_forked_process_says_to_use_spawn(tmp_path):
    (refusal,) = output_of(FORKED, tmp_path, SAVED, tmp_path).splitlines()
    assert refusal.startswith("this process was forked") and "Use spawn" in refusal


def test_a_fork_server_that_has_only_imported_polars_works(tmp_path):
    assert output_of(FORK_SERVER, tmp_path) == "110\n"


def test_training_leaves_no_variable_thread_or_start_method_behind(tmp_path):
    assert output_of(HOST, tmp_path) == "[] 1\n"


def test_the_spin_count_is_set_only_while_loading_and_the_users_own_wins(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    with brief_spinning():
        assert os.environ == {"GOMP_SPINCOUNT": "1000"}
    assert os.environ == {}
    for own in ({"GOMP_SPINCOUNT": "5"}, {"OMP_WAIT_POLICY": "active"}):
        monkeypatch.setattr(os, "environ", dict(own))
        with brief_spinning():
            assert os.environ == own
        assert os.environ == own


def test_progress_shows_in_a_notebook_and_not_in_a_plain_script(monkeypatch, capsys):
    def shown():
        with progress.bar("Working", 2) as advance:
            time.sleep(0.15)
            advance()
        return capsys.readouterr().err

    monkeypatch.setattr(progress, "_SECONDS_BEFORE_BAR", 0)
    assert shown() == ""
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    assert "Working:  50%" in shown()
