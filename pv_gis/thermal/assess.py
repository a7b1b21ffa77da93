"""Each module's temperatures, pattern and likely cause.

measure and name uneven patterns → label even warmth → compare with healthy modules → name the cause
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..errors import OptionError
from ..geometry.modules import Modules, groups
from ..options import InspectOptions
from ..raster.source import Raster
from ..work import Work
from . import cause, patterns, warmth
from .close_ups import look_closer
from .differences import Healthy, healthy_readings, is_too_faint, is_warm_all_over, temperature_columns
from .heat import is_clipped, with_unmistakable_heat
from .measure import Measurements, measure_modules
from .patterns import Patterns, Probabilities, name_patterns
from .readings import Readings
from .standard import SPOTS, Standard, load_standard
from .warmth import find_warmth

MODELS = {"thermal": cause.MODEL, "patterns": patterns.MODEL, "warmth": warmth.MODEL}
NUMBERS = ["t_mean_c", "t_max_c", "delta_t_k", "delta_t_norm_k", "cell_delta_t_k", "substrings", "irradiance_w_m2"]
NUMBERS += ["spot_excess", "area_excess"]
# `cover` and all flags but the first serve to make findings, and are not stored.
TEXTS = ["thermal_class", "thermal_cause", "thermal_note", "cover"]
FLAGS = ["good_view", "in_warm_string", "spot_on_warm_module", "maybe_seam"]

OUTSIDE = "outside the raster, wholly or in part"
SATURATED = "saturated: it reads the raster's highest value"
GLINT = "sun glint"
CLIPPED = "hotter than the raster can show, so it may be a safety matter"
ALONE = "no neighbours to compare with"
# A module is saturated if half of it lies within this many times the noise of the highest value in its block.
SATURATION_NOISES = 1.5


def block_irradiance(options: InspectOptions) -> np.ndarray:
    """W/m² for each thermal raster; NaN if it was not given."""
    given, blocks = len(options.irradiance), len(options.thermal)
    if given not in (0, 1, blocks):
        raise OptionError(f"--irradiance has {given} values for {blocks} thermal rasters. Give one, or one for each.")
    return np.full(blocks, options.irradiance or np.nan, dtype=float)


def _readings(measured: Measurements, found: Patterns, raster: Raster) -> Readings:
    # Weeds warm the cells around them, even where that makes no pattern.
    spoilt = np.isin(found.name, ("patchwork", "substring")) | (found.cover == "vegetation")
    saturated = measured.median >= measured.peak.max() - SATURATION_NOISES * measured.noise
    if raster.celsius:
        saturated &= is_clipped(measured)
    glint = found.name == "glint"
    return Readings(measured.zones, measured.frame_depth, measured.ground, spoilt, glint, saturated, raster.celsius)


def _excess_columns(measured: Measurements, healthy: Healthy, sun: float) -> dict[str, np.ndarray]:
    """Two measures that no threshold changes. They rank spots, and tell the next survey whether a module changed."""
    spot = measured.spot - measured.median
    area = (measured.half_band - healthy.level).clip(0)
    return {"spot_excess": (spot / sun).round(2), "area_excess": (area / sun).round(2)}


def _assess_block(
    rasters: Sequence[Raster],
    modules: Modules,
    measured: Measurements,
    irradiance_w_m2: float,
    standard: Standard,
    work: Work,
) -> pd.DataFrame:
    """A row for each module of one flight block, all of which were seen."""
    raster = rasters[modules.block[0]]
    # The standard's thresholds hold at full sun. In less, a fault is that much fainter.
    sun = np.nan_to_num(irradiance_w_m2 / 1000, nan=1) ** standard.area_exponent if raster.celsius else 1.0

    found = name_patterns(Probabilities(measured.patterns, measured.covers), modules)
    readings = _readings(measured, found, raster)
    least_k = min(standard.least_k("warm_string"), standard.least_k("warm_module"))
    even = find_warmth(modules, readings, least_k * sun if raster.celsius else 0)
    if raster.celsius:
        found = with_unmistakable_heat(found, measured, even.warm, standard)
    healthy = healthy_readings(modules, measured, found, even)

    uneven = ~np.isin(found.name, ("normal", "glint"))
    close = look_closer(rasters, modules[uneven], work)
    peak, cell = measured.peak.copy(), np.where(even.warm, measured.spot, np.nan)
    peak[uneven], cell[uneven] = close.peak, close.cell
    table = temperature_columns(measured, found, healthy, peak, cell, irradiance_w_m2, standard)
    if not raster.celsius:
        table[:] = np.nan

    causes = np.full(len(modules), None, object)
    grey = cause.as_camera_grey(close.crops, healthy.level[uneven], measured.noise[uneven])
    causes[uneven] = cause.name_causes(grey, found.name[uneven], work)
    causes = np.where(pd.notna(found.cover), found.cover, causes)

    uneven &= ~is_too_faint(found.name, table, standard)
    # A glint on a lone module is warm all over too. On a whole string it changes nothing.
    evenly_warm = ~uneven & (even.in_string | (even.warm & (found.name != "glint")))
    fine = ~uneven & ~evenly_warm
    notes = _first_that_applies(
        (fine & (found.name == "glint"), GLINT),
        (fine & readings.saturated, SATURATED),
        (~fine & is_clipped(measured) & raster.celsius, CLIPPED),
        (fine & np.isnan(healthy.level), ALONE),
    )
    is_off = even.warm & ~even.doubtful & is_warm_all_over(measured, healthy, even)
    # A string must not swallow a safety matter, nor a doubtful string a fault that is certain.
    own_finding = (found.name == "patchwork") | (uneven & (even.doubtful | standard.is_dangerous(table).to_numpy()))
    return table.assign(
        substrings=np.where(uneven, found.substrings, np.nan),
        **_excess_columns(measured, healthy, sun),
        thermal_class=_first_that_applies(
            (uneven, found.name),
            (evenly_warm, np.where(even.in_string, "warm_string", "warm_module")),
            (notes == GLINT, "glint"),
            (pd.isna(notes), "normal"),
        ),
        thermal_cause=_first_that_applies((uneven, causes), (evenly_warm, "offline")),
        thermal_note=notes,
        cover=found.cover,
        in_warm_string=even.in_string & ~own_finding,
        spot_on_warm_module=uneven & is_off & np.isin(found.name, (*SPOTS, "junction_box")),
        maybe_seam=evenly_warm & even.doubtful,
    )


def _first_that_applies(*choices: tuple[np.ndarray, np.ndarray | str]) -> np.ndarray:
    """For each module, the value of the first choice whose condition holds, or None."""
    conditions, values = zip(*choices, strict=True)
    return np.select(conditions, [np.array(value, object) for value in values], np.array(None))


def _notes(table: pd.DataFrame) -> list[str]:
    return [
        f"{count:,} of {len(table):,} modules could not be fully judged in the thermal raster: {note}."
        for note, count in table["thermal_note"].value_counts().items()
    ]


def assess_modules(
    rasters: Sequence[Raster], modules: Modules, options: InspectOptions, work: Work
) -> tuple[pd.DataFrame, list[str]]:
    """A row of `NUMBERS`, `TEXTS` and `FLAGS` for each addressed module, and sentences for the summary."""
    standard, irradiance = load_standard(options.standard), block_irradiance(options)
    empty = dict.fromkeys(NUMBERS, np.nan) | dict.fromkeys(TEXTS) | dict.fromkeys(FLAGS, False)
    table = pd.DataFrame(empty, index=range(len(modules)))
    if not len(modules):
        return table, []

    measured = measure_modules(rasters, modules, work)
    is_seen = np.isfinite(measured.median)
    seen = np.flatnonzero(is_seen)
    for rows in (seen[part] for part in groups(modules.block[seen])):
        sun_w_m2 = irradiance[modules.block[rows[0]]]
        block = _assess_block(rasters, modules[rows], measured[rows], sun_w_m2, standard, work)
        table.loc[rows, block.columns] = block.set_axis(rows)

    table.loc[~is_seen, "thermal_note"] = OUTSIDE
    table["irradiance_w_m2"] = irradiance[modules.block]
    table["good_view"] = table["thermal_note"].isna() & ~(table["irradiance_w_m2"] < standard.min_irradiance_w_m2)
    shortfalls = standard.shortfalls(options.irradiance, max(raster.gsd_m for raster in rasters))
    return table, shortfalls + _notes(table)
