"""Models that earlier releases saved, as the present format would hold them.

This is the only place that knows those formats. Each step goes by what a folder lacks, and not by
its number, because a kept version or a rollback is written again under the number of its day.
"""

import json
import math
from copy import deepcopy
from dataclasses import asdict, replace
from datetime import date
from typing import Any

from tapereader.auction.calibration import BANDS, Calibration, Phase
from tapereader.auction.checks.profile import MARKET_LEVELS
from tapereader.auction.intervals import USUAL_SLOPE
from tapereader.io.model_folder import StoredModel
from tapereader.market.spec import CLOSE, AuctionSpec

# Format 2 did not note how far one stock's inputs had strayed. It allowed a column this ratio.
_REACH = math.log(50)
_BASELINES_OF_FORMAT_2 = {
    "close_price": "the mid",
    "close_size": "the matched size with its usual growth",
    "column": "the median in training",
}


def upgraded(stored: StoredModel) -> StoredModel:
    about = deepcopy(stored.metadata)
    _from_format_1(about)
    _from_format_2(about)
    _with_calibration(about["bands"])
    return replace(stored, metadata=about, files=_with_named_baselines(stored.files, about))


def _from_format_1(about: dict[str, Any]) -> None:
    """It had trees alone, on the contest's clock and target, and no features but a function's."""
    about.setdefault("target", {"kind": "wap"})
    about.setdefault("profile", None)
    about["settings"].setdefault("row_networks", 0)
    about["bands"].setdefault("by_second", [1.0] * (CLOSE // 10 + 1))
    features = about["features"]
    features.setdefault("spec", asdict(AuctionSpec()))
    features.setdefault("formulas", {})
    features.setdefault("aliases", {})
    index = features["index"]
    index["by_date"] = index.get("by_date") or {str(date.min): index["weights"]}
    if features["function"]:
        features["function"].setdefault("hidden", ["target", "cross_price", "cross_size"])


def _from_format_2(about: dict[str, Any]) -> None:
    """Its profile had shares of filled rows, where it now has what training reached."""
    profile, spec = about["profile"], about["features"]["spec"]
    if profile is None or "reach" in profile:
        return
    own = [name for name in about["features"]["columns"] if name in profile["filled"]]
    reach = dict.fromkeys(about["stocks"], (-_REACH, _REACH))
    every_second = list(range(CLOSE + 1))
    about["profile"] = {
        "usual": profile["usual"],
        "by_second": {},
        "reach": dict.fromkeys((*MARKET_LEVELS, *own), reach),
        "empty_at": {name: [] if profile["filled"][name] == 1 else every_second for name in own},
        "label": profile["label"],
        "step": spec["step"],
        "cutoff": spec["cutoff"],
    }


def _with_named_baselines(files: dict[str, bytes], about: dict[str, Any]) -> dict[str, bytes]:
    """Format 2's scores did not say what they were measured against."""
    if "scores.json" not in files:
        return files
    baseline = _BASELINES_OF_FORMAT_2.get(about["target"]["kind"], "a zero forecast")
    scores = [{"baseline": baseline} | score for score in json.loads(files["scores.json"])]
    return files | {"scores.json": json.dumps(scores).encode()}


def _with_calibration(bands: dict[str, Any]) -> None:
    """Formats 1 and 2 had one symmetric shape of errors for all rows, and no chance of a rise."""
    if "shapes" in bands:
        return
    quantiles = bands["quantiles"]
    shape = [(low - high) / 2 for low, high in zip(quantiles, reversed(quantiles), strict=True)]
    calibration = Calibration.blank().to_stored()
    for phase in (Phase.BEFORE_CUTOFF, Phase.AFTER_CUTOFF):
        calibration["shapes"][phase], calibration["days"][phase] = shape, bands["days"]
    bands |= calibration
    # No imbalance is more than its whole auction, so every row is in the first band.
    bands["band_edges"] = [1.0] * (BANDS - 1)
    bands["slopes"], bands["intercepts"] = [USUAL_SLOPE] * len(Phase), [0.0] * len(Phase)
