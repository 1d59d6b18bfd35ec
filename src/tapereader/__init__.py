"""Machine learning on exchange order flow: closing-auction forecasts and stock identification.

The public names are listed in `__init__.pyi`. Each loads on first use, so importing the package
loads none of PyTorch, LightGBM or Numba.
"""

import lazy_loader

# Imported now so that it notices any later fork.
from tapereader.runtime import host as host

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
