"""Plants of any shape and wiring, and which of their modules are off."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ...geometry.modules import Modules, outlines, sides
from ..canvas import rotation
from ..chance import Chance
from ..plant import Mounting

MAX_TIERS = 20
# From about this many modules a raster shows a plant, and not a roof or a single frame.
PLANT_MODULES = 1200


@dataclass(frozen=True)
class Site:
    """Rows run along x. `modules` has the tables as a detector would see them, and the other fields as built."""

    modules: Modules
    row: np.ndarray
    place_in_row: np.ndarray
    table: np.ndarray
    tier: np.ndarray
    col: np.ndarray
    string: np.ndarray
    other_make: np.ndarray  # modules of another size or tilt
    mounting: Mounting

    @property
    def tier_of_table(self) -> np.ndarray:
        """A number for each tier of each table."""
        return self.table * MAX_TIERS + self.tier


def wideness(count: int) -> float:
    """Near 0 for a view of a few tables, and 1 for a whole plant."""
    return min(count / PLANT_MODULES, 1)


def _random_mounting(rng: Chance) -> Mounting:
    width, length = rng.uniform(0.95, 1.3), rng.uniform(1.5, 2.3)
    landscape = rng.happens(0.4)
    tiers = rng.choice([1, 2, 3, 4, 6], p=[0.07, 0.25, 0.3, 0.28, 0.1] if landscape else [0.3, 0.53, 0.11, 0.04, 0.02])
    packed = rng.happens(0.25)  # a roof, or a slope
    if packed and rng.happens(0.3):
        tiers = rng.integers(5, 17)
    return Mounting(
        module_m=(length, width) if landscape else (width, length),
        tiers=int(tiers),
        cols=round(rng.log_uniform(6, 70)),
        table_gap_m=rng.log_uniform(0.3, 1.5 if packed else 7),
        row_gap_m=rng.uniform(0.3, 1.5) if packed else rng.uniform(1.8, 8),
    )


def _wire(rng: Chance, mounting: Mounting, row: np.ndarray, place: np.ndarray, tier: np.ndarray) -> np.ndarray:
    """A string number for each module. `place` counts the columns of a whole row."""
    length = int(rng.integers(8, 33))
    tiers_spanned = int(rng.choice([1, min(2, mounting.tiers), mounting.tiers], p=[0.62, 0.26, 0.12]))
    cols_spanned: float = max(length // tiers_spanned, 1)
    band = (tier - 1) // tiers_spanned
    if rng.happens(0.6):  # Strings keep to their table.
        cols_spanned = mounting.cols / max(round(mounting.cols / cols_spanned), 1)
    else:
        place = place + rng.integers(length, size=(row.max() + 1, mounting.tiers))[row, band] * rng.happens(0.6)
    number = (place + 0.5) // cols_spanned
    if rng.happens(0.03):  # Two strings take turns, module by module.
        number = number // 2 * 2 + place % 2
    return np.unique((row * MAX_TIERS + band) * 10_000 + number, return_inverse=True)[1]


def _in_view(rng: Chance, centres: np.ndarray, count: int) -> np.ndarray:
    """The rows of the `count` modules that a frame, a flight or a plot's boundary takes in."""
    angle = rng.uniform(0, np.pi) if rng.happens(0.4) else rng.normal(0, 0.03)
    from_middle = (centres - centres.mean(axis=0) - rng.uniform(-4, 4, 2)) @ rotation(angle)
    aspect = rng.log_uniform(0.6, 1.6)
    reach = np.abs(from_middle * (aspect, 1 / aspect)).max(axis=1)
    return np.sort(np.argsort(reach)[:count])


def _from_one(values: np.ndarray, table: np.ndarray) -> np.ndarray:
    return values - pd.Series(values).groupby(table).transform("min").to_numpy() + 1


def random_site(rng: Chance, count: int) -> Site:
    """About `count` addressed modules."""
    mounting = _random_mounting(rng)
    along_m, across_m = mounting.pitch_m
    tables = 1.5 * count / (mounting.tiers * mounting.cols)
    per_row = max(round(np.sqrt(tables * across_m / along_m) * rng.log_uniform(0.7, 1.8)), 1)
    rows = max(round(tables / per_row), int(rng.integers(1, 5)))
    row_of_table, place_of_table = np.divmod(np.arange(rows * per_row), per_row)
    indents_m = np.cumsum(rng.normal(0, rng.sometimes(0.5, 0, 3), rows))
    starts = np.column_stack([place_of_table * along_m + indents_m[row_of_table], -row_of_table * across_m])
    corners, address = mounting.corners(starts)

    kept = _in_view(rng, corners.mean(axis=1), count)
    kept = kept[(rng.random(len(kept)) > rng.sometimes(0.4, 0, 0.05)) | (kept == kept[0])]
    corners, (table, tier, col) = corners[kept], address[kept].T
    row, place_in_row = row_of_table[table - 1], place_of_table[table - 1]
    string = _wire(rng, mounting, row, place_in_row * mounting.cols + col - 1, tier)

    other_make = block_of_tables(rng, corners.mean(axis=1), table, rng.uniform(0.05, 0.6))
    other_make &= rng.happens(0.3 - 0.23 * wideness(count))
    size = np.exp(rng.normal(0, rng.log_uniform(0.002, 0.025), (table.max() + 1, 2, 1)))[table]
    # The facets of one roof can be foreshortened alike.
    size[other_make, 1] *= rng.uniform(0.75, 0.94) if rng.happens(0.5 + 0.5 * wideness(count)) else 1
    corners = outlines(corners.mean(axis=1), sides(corners) * size)

    # A detector may take the tiers of a table for tables of their own.
    seen_table = table * MAX_TIERS + tier * (rng.random(table.max() + 1) < rng.sometimes(0.15, 0, 1))[table]
    addresses = {"table": seen_table, "tier": _from_one(tier, seen_table), "col": _from_one(col, seen_table)}
    modules = replace(Modules.of(corners), **addresses)
    return Site(modules, row, place_in_row, table, tier, col, string, other_make, mounting)


def block_of_tables(rng: Chance, centres: np.ndarray, table: np.ndarray, share: float) -> np.ndarray:
    """Whether each module is in a compact block of whole tables that makes up that share of them."""
    middles = pd.DataFrame(centres).groupby(table).mean()
    apart = (middles - middles.iloc[rng.integers(len(middles))]) * (1, rng.log_uniform(0.25, 4))
    distance = np.linalg.norm(apart, ord=2 if rng.happens(0.5) else np.inf, axis=1)
    return np.isin(table, middles.index[np.argsort(distance)[: max(round(share * len(middles)), 1)]])


def switch_off(rng: Chance, site: Site) -> np.ndarray:
    """The kelvin that open circuits add to each module: about the same everywhere in one flight."""
    count, strings = len(site.string), site.string.max() + 1
    # A small view seldom has just the last few strings that work in it, or the edge of a dead block.
    share = rng.log_uniform(0.01, 0.35) if rng.happens(0.42) else 0.0
    if rng.happens(0.02 + 0.2 * wideness(count)):
        share = rng.uniform(0.3, 0.5 + 0.33 * wideness(count))
    string_off = rng.random(strings) < share
    if rng.happens(0.42 * wideness(count) ** 1.5):  # an inverter or a combiner box
        if rng.happens(0.7):
            block = block_of_tables(rng, site.modules.centres, site.table, rng.uniform(0.15, 0.8) ** 2)
            string_off |= np.bincount(site.string, block) > np.bincount(site.string) / 2
        else:
            start = rng.integers(strings)
            string_off[start : start + int(rng.log_uniform(0.03, 0.6) * strings) + 1] = True
    usual_k = rng.uniform(2.6, 7) if rng.happens(0.9) else rng.uniform(7, 12)
    if string_off[site.string].mean() > 0.65 + 0.25 * wideness(count):  # Too little is left to compare with.
        string_off[:] = False

    rise_k = (string_off * rng.normal(1, rng.uniform(0.03, 0.14), strings))[site.string]
    rise_k *= rng.normal(1, rng.uniform(0, 0.06), count)
    alone = (rng.random(count) < (rng.log_uniform(0.001, 0.03) if rng.happens(0.7) else 0)) & (rise_k == 0)
    rise_k[alone] = rng.uniform(0.65, 1.5, alone.sum())
    return usual_k * rise_k
