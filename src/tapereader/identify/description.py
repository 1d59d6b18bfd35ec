"""What `train` and `update` say of a model, and the update of one in its folder."""

from dataclasses import replace

from tapereader.identify.labels import origin_warning
from tapereader.identify.model import Model
from tapereader.identify.storage import save_model
from tapereader.identify.training.updating import AlreadyLearnt, update_model
from tapereader.io.files import PathLike
from tapereader.io.outputs import canonical
from tapereader.result import Result
from tapereader.runtime.compute import Compute
from tapereader.tables import Windows


def describe(model: Model, name: PathLike, learnt: Windows | None = None) -> Result:
    """`learnt` are the windows that it has just been trained on."""
    history, simulated = model.history, model.origin.simulated
    summary = {
        "recipe": model.recipe_name,
        "seed": history.seed,
        "model_version": model.version,
        "windows": history.windows,
        "length": history.length,
        "stocks": len(model.stocks),
        "adapted_to": history.adapted_to,
        "simulated": simulated,
    }
    kind = "simulated windows" if simulated else "windows"
    sentences = [
        f"{name} is version {model.version} of recipe {model.recipe_name}, trained on "
        f"{history.windows:,} {kind} of {len(model.stocks):,} stocks.",
        history.adapted_to and f"It adapted to {history.adapted_to}.",
        None if learnt is None else origin_warning(learnt),
    ]
    return Result("identify model", " ".join(filter(None, sentences)), summary)


def update_folder(model: Model, windows: Windows, compute: Compute, out: PathLike) -> Result:
    """`model` was loaded from a folder. If `out` is that folder, it keeps the version replaced."""
    try:
        updated = update_model(model, windows, compute)
    except AlreadyLearnt:
        updated = model
    is_home = model.revision is not None and model.revision.folder == canonical(out)
    if updated is not model or not is_home:
        save_model(updated, out)
    new_windows = updated.history.windows - model.history.windows
    new_stocks = len(updated.stocks) - len(model.stocks)
    sentence = f"Nothing in {windows.name} is new."
    if new_windows:
        sentence = f"Updated {out} with {new_windows:,} windows and {new_stocks:,} new stock(s)."
    about = describe(updated, out, windows)
    more = {"new_windows": new_windows, "new_stocks": new_stocks}
    return replace(about, headline=f"{sentence} {about.headline}", summary=about.summary | more)
