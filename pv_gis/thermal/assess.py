"""Each module's temperatures, pattern and likely cause."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from ..errors import OptionError
from ..geometry.modules import Modules, sides, upright
from ..options import InspectOptions
from ..raster.crops import map_crops, read_crops
from ..raster.source import Raster
from ..work import Work
from .cause import look_closer
from .measure import Faces, measure_faces
from .neighbours import link, quantiles
from .patterns import Patterns, find_patterns
from .regions import warm_regions
from .standard import PATTERNS, Standard, load_standard

SPOTS = ("hot_spot", "multi_hot_spot")
# A spot whose cell averages less than this share of its peak is smaller than the cell.
WHOLE_CELL_SHARE = 0.6
NUMBERS = ["t_mean_c", "t_max_c", "delta_t_k", "delta_t_norm_k", "cell_delta_t_k", "substrings", "irradiance_w_m2"]
NUMBERS += ["spot_excess", "area_excess"]
TEXTS = ["thermal_class", "thermal_cause", "thermal_note"]
# The strip of ground beside a table, by its distances from it.
GROUND_M = np.array([0.3, 0.3, 1.2, 1.2])


def block_irradiance(options: InspectOptions) -> np.ndarray:
    """W/m² for each thermal raster; NaN if it was not given."""
    given, blocks = len(options.irradiance), len(options.thermal)
    if given not in (0, 1, blocks):
        raise OptionError(f"--irradiance has {given} values for {blocks} thermal rasters. Give one, or one for each.")
    return np.full(blocks, options.irradiance or np.nan, dtype=float)


def _ground_level(raster: Raster, strips: np.ndarray) -> np.ndarray:
    values, valid = read_crops(raster, strips, (8, 8))
    return quantiles(np.where(valid, values, np.nan).reshape(len(strips), -1))[0]


def _ground(rasters: Sequence[Raster], modules: Modules, work: Work, rows: np.ndarray) -> np.ndarray:
    """The ground's level on both sides of the table, in the column of each of these modules."""
    tiers = pd.Series(modules.tier).groupby(modules.table).transform("max").to_numpy()[rows]
    chosen, levels = modules[rows], np.empty(2 * len(rows))
    down = sides(chosen.corners)[:, 1:]
    outward = down / np.linalg.norm(down, axis=2, keepdims=True) * GROUND_M[:, None]
    before = chosen.corners[:, [0, 1, 1, 0]] - down * (chosen.tier - 1)[:, None, None] - outward
    after = chosen.corners[:, [3, 2, 2, 3]] + down * (tiers - chosen.tier)[:, None, None] + outward
    strips, block = np.concatenate([before, after]), np.tile(chosen.block, 2)
    for part, level in map_crops("Checking for flight seams", _ground_level, rasters, block, strips, work):
        levels[part] = level
    return levels.reshape(2, -1).mean(axis=0)


def _temperatures(
    faces: Faces, found: Patterns, close: pd.DataFrame, to_full_sun: np.ndarray, standard: Standard
) -> pd.DataFrame:
    peak = close["peak"].fillna(pd.Series(faces.peak))
    spotted = np.isin(found.kind, SPOTS)
    delta_k = (peak - found.reference).where(spotted | (found.kind == "junction_box"), found.excess)
    cell_k = (close["cell"] - found.reference).where(spotted)
    small = (cell_k < WHOLE_CELL_SHARE * delta_k) | (found.kind == "junction_box")
    columns = {
        "t_mean_c": faces.mean,
        "t_max_c": peak,
        "delta_t_k": delta_k,
        "delta_t_norm_k": delta_k * to_full_sun ** np.where(small, standard.spot_exponent, standard.area_exponent),
        "cell_delta_t_k": cell_k * np.nan_to_num(to_full_sun, nan=1) ** standard.area_exponent,
    }
    return pd.DataFrame(columns).astype(float).round(2)


def _excess(faces: Faces, found: Patterns, sun: np.ndarray) -> dict[str, np.ndarray]:
    """Two measures that no threshold changes, by which the next survey tells whether a module did."""
    area = faces.body.max(axis=(1, 2)) + (faces.level - found.reference).clip(0)
    return {"spot_excess": (faces.spots.max(axis=(1, 2)) / sun).round(2), "area_excess": (area / sun).round(2)}


def _notes(table: pd.DataFrame) -> list[str]:
    return [
        f"{count:,} of {len(table):,} modules could not be judged in the thermal raster: {note}."
        for note, count in table["thermal_note"].value_counts().items()
    ]


def assess_modules(
    rasters: Sequence[Raster], modules: Modules, options: InspectOptions, work: Work
) -> tuple[pd.DataFrame, list[str]]:
    """A row of `NUMBERS`, `TEXTS` and `good_view` for each addressed module, and sentences for the summary."""
    standard, irradiance = load_standard(options.standard), block_irradiance(options)[modules.block]
    if not len(modules):
        types = {**dict.fromkeys(NUMBERS, float), **dict.fromkeys(TEXTS, object), "good_view": bool}
        return pd.DataFrame(columns=list(types)).astype(types), []
    celsius = np.array([raster.celsius for raster in rasters])[modules.block]
    # The standard's thresholds hold at full sun; in less, a fault is that much fainter.
    sun = celsius * np.nan_to_num(irradiance / 1000, nan=1) ** standard.area_exponent

    corners, links = upright(modules.corners), link(modules)
    faces = measure_faces(rasters, modules.block, corners, work)
    least_area = min(standard.least_k("warm_string"), standard.least_k("warm_module")) * sun
    regions = warm_regions(faces, modules, links, least_area, partial(_ground, rasters, modules, work))
    found = find_patterns(faces, modules, links, regions, standard, sun)
    close = look_closer(rasters, modules.block, corners, found, work)

    table = _temperatures(faces, found, close, 1000 / irradiance, standard)
    table[~celsius] = np.nan
    # A string counts as a whole, and any other pattern by its own ΔT.
    least_k = pd.Series(found.kind).map({kind: standard.least_k(kind) for kind in PATTERNS if kind != "warm_string"})
    faint = (table["delta_t_norm_k"].fillna(table["delta_t_k"]) < least_k).to_numpy()
    kind = np.where(faint, "normal", found.kind)
    kind[(kind == "normal") & np.isnan(found.reference)] = None
    reasons = {
        "outside the raster, wholly or in part": np.isnan(faces.level),
        "sun glint": found.kind == "glint",
        "no neighbours to compare with": np.isnan(found.reference),
    }
    note = np.select(list(reasons.values()), np.array(list(reasons), object), np.array(None))
    table = table.assign(
        substrings=np.where(kind == "substring", found.substrings, np.nan),
        irradiance_w_m2=irradiance,
        **_excess(faces, found, np.where(celsius, sun, 1)),
        thermal_class=kind,
        thermal_cause=close["cause"].mask(faint),
        thermal_note=note,
        good_view=pd.isna(note) & ~(irradiance < standard.min_irradiance_w_m2),
    )
    shortfalls = standard.shortfalls(options.irradiance, max(raster.gsd_m for raster in rasters))
    return table, shortfalls + _notes(table)
