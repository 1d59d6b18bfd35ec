"""Training a classifier, and adapting it to later windows."""

from tapereader.runtime.host import brief_spinning

with brief_spinning():
    import torch  # noqa: F401
