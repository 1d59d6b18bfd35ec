"""All that knows what earlier releases stored of a stock classifier."""

from dataclasses import replace
from typing import Any

import numpy as np

from tapereader.identify.features.symptoms import SYMPTOMS
from tapereader.identify.features.tokens import QUEUES
from tapereader.identify.model import Model
from tapereader.identify.references import MOST, PERCENTILES, References
from tapereader.io.checkpoints import Arrays
from tapereader.io.stored_values import restored


def upgraded(metadata: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """A stored model's parts, with whatever its release did not write."""
    metadata = {"softening": [], "calibrated_span": None} | metadata
    metadata["history"] = {"updated_with": []} | metadata["history"]
    units = metadata["units"]
    metadata["units"] = {"usual_tick": max(units["ticks"], default=1.0)} | units
    if units.get("queue_shift"):
        # Format 2 moved every queue by one number of tokens.
        shifted = np.arange(QUEUES) - restored(int, units["queue_shift"])
        metadata["units"]["queue_tokens"] = shifted.clip(0, QUEUES - 1).tolist()
    if "symptom_shares" in metadata:
        # Format 2 kept one share of each symptom for all stocks.
        shares = np.array([metadata["symptom_shares"][name] for name in SYMPTOMS], np.float64)
        arrays = arrays | {"profile/symptom_counts": np.outer(arrays["stock_windows"], shares)}
    return metadata, arrays


def with_references(model: Model, embeddings: np.ndarray, stocks: np.ndarray) -> Model:
    """`model`, with the references that an update needs and that format 1 did not keep.

    They cannot be made at load, as they are its centres, scattered as the new windows are.
    """
    if model.references is not None:
        return model
    scatter = embeddings.copy()
    for stock in np.unique(stocks):
        scatter[stocks == stock] -= embeddings[stocks == stock].mean(axis=0)
    owners = np.arange(max(MOST, len(model.stocks))) % len(model.stocks)
    offsets = np.random.default_rng(0).choice(scatter, len(owners))
    # Its percentiles were of logits. The new ones are of half the windows against the other half.
    half = References(embeddings[::2], stocks[::2])
    others = embeddings[1::2] if len(embeddings) > 1 else embeddings
    return replace(
        model,
        references=References(model.centres[owners] + offsets, owners),
        familiarity=np.quantile(half.familiarity(others), PERCENTILES),
    )
