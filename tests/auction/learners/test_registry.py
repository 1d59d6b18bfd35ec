import subprocess
import sys

SCRIPT = """
import sys, tapereader as tr
table = tr.read_snapshots(tr.simulate_auction(stocks=3, days=4))
model = tr.AuctionForecaster(settings={"trees": 2}, target="close_price").fit(table.between(0, 2))
model.update(table).predict_frame(table, quantiles=[0.1], probability=True)
print("lightgbm" in sys.modules, "torch" in sys.modules)
"""


def test_the_default_recipe_never_loads_pytorch_beside_lightgbm():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.stdout.split() == ["True", "False"], done.stderr
