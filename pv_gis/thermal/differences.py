"""How far each module stands above healthy ones: the ΔT columns."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..geometry.modules import Modules
from .measure import Measurements
from .neighbours import median_of_peers
from .patterns import Patterns
from .standard import FULL_SUN_W_M2, SPOTS, Standard
from .warmth import Warmth

PEERS = 6
ALL_OVER_SHARE = 0.6


@dataclass(frozen=True)
class Healthy:
    """What each module would read if it were healthy, in the raster's unit. NaN where nothing tells."""

    level: np.ndarray
    peak: np.ndarray  # which is its junction box, where boxes show


def healthy_readings(modules: Modules, measured: Measurements, patterns: Patterns, warmth: Warmth) -> Healthy:
    """Read it off the nearest modules of the same tier without a pattern, less their own even warmth."""
    plain = patterns.name == "normal"
    level = median_of_peers(modules, measured.mean - warmth.excess, plain, PEERS)
    peak = median_of_peers(modules, measured.peak - warmth.excess, plain, PEERS)
    # Where a whole batch is faulty, no peer is left. A module's own coolest part is then the best guess.
    level = np.where(np.isnan(level) & ~plain, measured.zones.min(axis=(1, 2)), level)
    level = np.where(warmth.warm & plain, measured.mean - warmth.excess, level)
    return Healthy(level, np.fmax(peak, level))


def is_warm_all_over(measured: Measurements, healthy: Healthy, warmth: Warmth) -> np.ndarray:
    """Which modules show their even warmth in their coolest part too, so that it doesn't just spread from a spot."""
    return measured.zones.min(axis=(1, 2)) - healthy.level >= ALL_OVER_SHARE * warmth.excess


def temperature_columns(
    measured: Measurements,
    patterns: Patterns,
    healthy: Healthy,
    peak: np.ndarray,
    cell: np.ndarray,
    irradiance_w_m2: float,
    standard: Standard,
) -> pd.DataFrame:
    """The temperatures of `panels`. `cell` is the hottest cell's, and NaN where a module has no fault."""
    is_spot, is_box = np.isin(patterns.name, SPOTS), patterns.name == "junction_box"
    delta_k = measured.mean - healthy.level
    delta_k = np.where(patterns.substrings >= 1, measured.band - healthy.level, delta_k)
    delta_k = np.where(patterns.substrings < 1, measured.half_band - healthy.level, delta_k)
    delta_k = np.where(is_spot, peak - healthy.level, delta_k)
    delta_k = np.where(is_box, peak - healthy.peak, delta_k)
    cell_k = cell - healthy.level

    to_full_sun = FULL_SUN_W_M2 / irradiance_w_m2
    columns = {
        "t_mean_c": measured.mean,
        "t_max_c": peak,
        "delta_t_k": delta_k,
        "delta_t_norm_k": standard.normalised_k(patterns.name, delta_k, cell_k, irradiance_w_m2),
        "cell_delta_t_k": cell_k * np.nan_to_num(to_full_sun, nan=1) ** standard.area_exponent,
    }
    return pd.DataFrame(columns, dtype=float).round(2)


def is_too_faint(names: np.ndarray, temperatures: pd.DataFrame, standard: Standard) -> np.ndarray:
    """Which uneven patterns stay below the standard's least ΔT. Without temperatures, none does."""
    delta_k = temperatures["delta_t_norm_k"].fillna(temperatures["delta_t_k"])
    # Half of a patchwork's cells may be cooler than healthy ones, so its mean says little.
    delta_k = delta_k.mask(names == "patchwork", temperatures["cell_delta_t_k"])
    uneven = (*SPOTS, "junction_box", "substring", "patchwork")
    least_k = pd.Series(names).map({name: standard.least_k(name) for name in uneven})
    return (delta_k < least_k).to_numpy()
