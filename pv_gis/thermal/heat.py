"""What only temperatures can tell: heat that matters whatever its pattern, and heat beyond the raster's range."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .measure import Measurements
from .patterns import Patterns
from .standard import Standard

# No look-alike stands this far above its own module: not hot ground in a corner, and not a seam.
UNMISTAKABLE_K = 25.0
# A clipped raster repeats its highest value exactly, but for the rounding of a mean.
CLIPPED_WITHIN_K = 0.005


def with_unmistakable_heat(
    found: Patterns, measured: Measurements, evenly_warm: np.ndarray, standard: Standard
) -> Patterns:
    """Call a module a hot spot if it is too hot to be healthy, even where the nets see no fault in it."""
    above_module_k = measured.peak - measured.median
    hot_point = (above_module_k >= min(UNMISTAKABLE_K, standard.safety_cell_k)) & (found.name == "normal")
    too_hot = (measured.peak > standard.safety_max_c) & np.isin(found.name, ("normal", "glint")) & ~evenly_warm
    return replace(found, name=np.where(hot_point | too_hot, "hot_spot", found.name))


def is_clipped(measured: Measurements) -> np.ndarray:
    """Which modules have a patch that lies flat at the block's highest temperature, so that their own is unknown."""
    highest = max(measured.peak.max(), measured.spot.max())
    return np.minimum(measured.spot, measured.peak) >= highest - CLIPPED_WITHIN_K
