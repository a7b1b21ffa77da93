"""A plant's true layout and faults."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from ..geometry.modules import outlines
from .appearance import Look
from .canvas import rotation

CRS = "EPSG:32633"
ORIGIN = np.array([500_000.0, 4_500_000.0])
MARGIN_M = 7.0
TABLES_PER_INVERTER = 8
# Each pattern's share of the faulty modules, and its range of ΔT in K.
THERMAL_FAULTS = {
    "hot_spot": (0.3, 12, 35),
    "multi_hot_spot": (0.14, 12, 30),
    "substring": (0.2, 3, 7),
    "patchwork": (0.1, 3, 6),
    "warm_module": (0.14, 3, 7),
    "junction_box": (0.12, 5, 10),
}
VISIBLE_FAULTS = ("burn_marks", "delamination", "discoloration", "glass_breakage", "snail_trail", "soiling")


@dataclass(frozen=True)
class Mounting:
    """A table as seen from above. `module_m` and `gap_m` are (along the table, across it)."""

    module_m: tuple[float, float] = (1.02, 1.8)
    tiers: int = 2
    cols: int = 20
    gap_m: tuple[float, float] = (0.0, 0.0)
    table_gap_m: float = 0.6
    row_gap_m: float = 3.0

    @property
    def step_m(self) -> np.ndarray:
        return np.add(self.module_m, self.gap_m)

    @property
    def pitch_m(self) -> np.ndarray:
        """From one table to the next in its row, and to the next row."""
        return self.step_m * (self.cols, self.tiers) + (self.table_gap_m, self.row_gap_m)

    def corners(self, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Modules of tables with these north-west corners, and their (table, tier, col) from 1."""
        index = np.indices((len(starts), self.tiers, self.cols)).reshape(3, -1).T
        centres = starts[index[:, 0]] + (index[:, :0:-1] + 0.5) * self.step_m * (1, -1)
        return outlines(centres, np.diag(self.module_m) * (1, -1)), index + 1


@dataclass(frozen=True)
class Plant:
    """`delta_t_k` is that of the warm part, and for a patchwork the module's mean."""

    corners: np.ndarray
    table: np.ndarray
    tier: np.ndarray
    col: np.ndarray
    string: np.ndarray
    inverter: np.ndarray
    thermal_class: np.ndarray
    delta_t_k: np.ndarray
    fault_class: np.ndarray
    look: Look
    seed: int
    bounds: tuple[float, float, float, float]

    def __len__(self) -> int:
        return len(self.corners)

    def __getitem__(self, rows: Any) -> Plant:
        columns = {item.name: getattr(self, item.name) for item in fields(self)}
        return replace(self, **{name: value[rows] for name, value in columns.items() if isinstance(value, np.ndarray)})


def furnish(corners: np.ndarray, address: np.ndarray, look: Look, seed: int, fault_share: float) -> Plant:
    """A plant of these modules, wired a string to a tier, with `fault_share` of them faulty in each camera."""
    rng, count = np.random.default_rng(seed), len(corners)
    table, tier, col = address.T
    string = np.unique(table * 1000 + tier, return_inverse=True)[1] + 1
    share, low, high = np.array(list(THERMAL_FAULTS.values())).T
    kind = rng.choice(len(share), count, p=share)
    faulty = rng.random(count) < fault_share
    thermal_class = np.where(faulty, np.array(list(THERMAL_FAULTS), object)[kind], "normal")
    delta_t_k = faulty * rng.uniform(low[kind], high[kind])
    off = (rng.random(count + 1) < fault_share)[string]
    thermal_class[off], delta_t_k[off] = "warm_string", rng.uniform(3, 6, count + 1)[string[off]]
    fault_class = np.where(rng.random(count) < fault_share, rng.choice(np.array(VISIBLE_FAULTS, object), count), "good")
    points = corners.reshape(-1, 2) if count else np.zeros((1, 2))
    (west, south), (east, north) = np.floor(points.min(axis=0) - MARGIN_M), np.ceil(points.max(axis=0) + MARGIN_M)
    inverter = (table - 1) // TABLES_PER_INVERTER + 1
    bounds = (float(west), float(south), float(east), float(north))
    return Plant(corners, table, tier, col, string, inverter, thermal_class, delta_t_k, fault_class, look, seed, bounds)


def _table_starts(count: int, mounting: Mounting, rng: np.random.Generator) -> np.ndarray:
    """A roughly square field, whose rows begin and end as a plot's boundary makes them."""
    along, across = mounting.pitch_m
    per_row = max(1, round(math.sqrt(count * across / along)))
    starts: list[tuple[float, float]] = []
    row, indent = 0, 0.0
    while len(starts) < count:
        tables = per_row + (int(rng.integers(-1, 2)) if per_row > 2 else 0)
        starts += [(indent + along * place, -across * row) for place in range(tables)]
        row, indent = row + 1, indent + rng.choice([0, 0, 1, -1]) * rng.uniform(0.5, 2.5)
    return np.array(starts[:count])


def make_plant(
    modules: int = 600,
    seed: int = 0,
    angles_deg: Sequence[float] = (0,),
    tiers: int | None = None,
    cols: int | None = None,
    fault_share: float = 0.03,
    **look: Any,
) -> Plant:
    """A plant of exactly this many modules, in one field for each angle. `look` overrides fields of `Look`."""
    rng = np.random.default_rng([seed, 1])
    drawn_cols = int(rng.integers(14, 29))
    mounting = Mounting(
        module_m=(rng.uniform(1.0, 1.15), rng.uniform(1.6, 2.1)),
        tiers=tiers or 2,
        cols=cols or drawn_cols,
        table_gap_m=rng.uniform(0.5, 0.8),
        row_gap_m=rng.uniform(2.6, 3.8),
    )
    tables = math.ceil(modules / (mounting.tiers * mounting.cols))
    corners, addresses, east = [], [], 0.0
    for angle, numbers in zip(angles_deg, np.array_split(np.arange(tables), len(angles_deg)), strict=True):
        if len(numbers):
            field, address = mounting.corners(_table_starts(len(numbers), mounting, rng))
            field = field @ rotation(np.radians(angle)).T
            field += (east, 0) - field.min(axis=(0, 1))
            east = field[..., 0].max() + 6
            corners.append(field + ORIGIN)
            addresses.append(address + np.array([numbers[0], 0, 0]))
    all_corners, address = np.concatenate(corners), np.concatenate(addresses)
    # The last table is short, not ragged.
    kept = np.sort(np.lexsort((address[:, 2], address[:, 0]))[:modules])
    return furnish(all_corners[kept], address[kept], Look(**look), seed, fault_share)
