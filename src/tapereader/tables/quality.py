"""How far a row can be trusted. Every forecast carries one of these words."""

from enum import IntEnum

import numpy as np


class Quality(IntEnum):
    """From the best to the worst, which wins where a row is several."""

    OK = 0
    UNUSUAL = 1
    MISSING = 2
    STALE = 3
    HALTED = 4
    INVALID = 5


QUALITY_NAMES = np.array([quality.name.lower() for quality in Quality], object)
