"""The networks that name a stock: the default token network and the published GRU."""

from tapereader.runtime.host import brief_spinning

with brief_spinning():
    import torch  # noqa: F401
