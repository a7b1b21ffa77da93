"""Telling what a person changed in a layer, from a hash of each cell as it was written.

Triggers would not do: they are lost when a script or a Processing tool writes the layer anew.
"""

from __future__ import annotations

import sqlite3
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import shapely

from ..schema import GEOMETRY, KEYS, LAYERS, PICTURES, TYPED_IN
from .table import Table

EMPTY = 0
_HASH = np.dtype("<u4")


def _of_numbers(numbers: np.ndarray) -> np.ndarray:
    bits: np.ndarray = (numbers + 0.0).view(np.uint64)  # SQLite reads -0.0 back as 0.0
    for _ in range(2):
        bits = (bits ^ (bits >> 32)) * np.uint64(0x9E3779B97F4A7C15)
    return np.where(np.isnan(numbers), EMPTY, (bits >> 32) | 1).astype(_HASH)


def _of_value(value: Any) -> int:
    if isinstance(value, str):
        value = value.encode()
    if isinstance(value, bytes):
        return zlib.crc32(value)  # EMPTY for "", which QGIS's forms can put in place of NULL
    return int(_of_numbers(np.array([value], dtype=float))[0])


def _of_column(values: pd.Series) -> np.ndarray:
    if values.name == GEOMETRY:
        xy, owners = shapely.get_coordinates(values.to_numpy(), return_index=True)
        corners = _of_numbers(xy[:, 0]) ^ (_of_numbers(xy[:, 1]) >> 1)
        return np.bincount(owners, corners, len(values)).astype(np.uint64).astype(_HASH)
    if pd.api.types.is_numeric_dtype(values):
        return _of_numbers(values.to_numpy(dtype=float, na_value=np.nan))
    codes, distinct = pd.factorize(values.to_numpy(dtype=object))
    return np.array([*map(_of_value, distinct), EMPTY], dtype=_HASH)[codes]


def fingerprint(rows: pd.DataFrame) -> pd.DataFrame:
    """A hash for each cell. A number has the same one whatever its type, and so has a shape in one part or many."""
    hashes = {name: _of_column(values) for name, values in rows.items()}
    return pd.DataFrame(hashes, index=rows.index, copy=False)


def forget_fingerprints(db: sqlite3.Connection, layer: str) -> None:
    # Not listed in gpkg_contents, so that no GIS shows it as a layer.
    db.execute("CREATE TABLE IF NOT EXISTS pv_gis_fingerprints (layer TEXT, field TEXT, hashes BLOB)")
    db.execute("DELETE FROM pv_gis_fingerprints WHERE layer = ?", (layer,))


def save_fingerprints(db: sqlite3.Connection, layer: str, hashes: pd.DataFrame) -> None:
    forget_fingerprints(db, layer)
    for name, column in hashes.items():
        if column.any() or name in (KEYS[layer], GEOMETRY):
            db.execute(
                "INSERT INTO pv_gis_fingerprints VALUES (?, ?, ?)", (layer, name, column.to_numpy(_HASH).tobytes())
            )


def load_fingerprints(db: sqlite3.Connection, layer: str) -> pd.DataFrame | None:
    """None for a layer that this product didn't write, or that was copied from another file."""
    if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'pv_gis_fingerprints'").fetchall():
        return None
    found = db.execute("SELECT field, hashes FROM pv_gis_fingerprints WHERE layer = ?", (layer,)).fetchall()
    return pd.DataFrame({name: np.frombuffer(data, _HASH) for name, data in found}) if found else None


@dataclass(frozen=True)
class Edited:
    """A stored layer, and how it differs from what was written. Arrays and frames follow its rows."""

    table: Table  # of `panels`, only the columns that may follow, and each module as a point
    now: pd.DataFrame  # the hash of each cell
    written: pd.DataFrame  # the hash of what the product put there
    changed: pd.DataFrame  # True for each cell that holds something else now
    drawn: np.ndarray  # True for each row that a person added
    deleted: int
    foreign: bool  # nothing says that this product wrote the layer

    @property
    def touched(self) -> np.ndarray:
        return np.asarray(self.drawn | self.changed.to_numpy(dtype=bool).any(axis=1))

    @property
    def has_edits(self) -> bool:
        return bool(self.foreign or self.deleted or self.touched.any())


def first_match(wanted: Any, offered: Any) -> np.ndarray:
    """For each wanted value, where it first occurs among the offered ones, or -1. None is used twice."""
    wanted, offered = pd.Index(wanted, dtype=wanted.dtype), pd.Index(offered, dtype=offered.dtype)
    firsts = np.flatnonzero(~offered.duplicated() & offered.notna())
    found = np.append(firsts, -1)[offered[firsts].get_indexer(wanted)]
    return np.where(wanted.duplicated(), -1, found)


def _recognise(now: pd.DataFrame, written: pd.DataFrame, key: str) -> np.ndarray:
    """Which written row each row is: by id and shape, else by the shape (renamed), else by the id (reshaped)."""
    source = np.full(len(now), -1)
    ids, shapes = ([hashes[name].to_numpy(np.uint64) for hashes in (now, written)] for name in (key, GEOMETRY))
    both = [name << 32 | shape for name, shape in zip(ids, shapes, strict=True)]
    for ours, theirs in (both, shapes, ids, both):
        waiting, free = np.flatnonzero(source < 0), np.delete(np.arange(len(written)), source[source >= 0])
        source[waiting] = np.append(free, -1)[first_match(ours[waiting], theirs[free])]
    return source


def find_edits(layer: str, table: Table, now: pd.DataFrame, written: pd.DataFrame | None) -> Edited:
    """Without fingerprints, only the user's own columns can be told from the product's."""
    foreign = written is None
    if written is None:
        written = now[[name for name in now if name in (*LAYERS[layer], GEOMETRY) and name not in TYPED_IN]]
    source = _recognise(now, written, KEYS[layer])
    drawn = source < 0
    empty = np.full(1, EMPTY, _HASH)
    hashes = {name: np.append(written[name], empty)[source] for name in now if name in written}
    hashes = {name: hashes.get(name, np.broadcast_to(empty, len(now))) for name in now}
    aligned = pd.DataFrame(hashes, index=now.index, copy=False)
    changed = now != aligned
    for name in table.rows.columns.intersection(PICTURES):  # tools that know no BLOBs turn them into text
        changed[name] &= np.array([isinstance(value, bytes) for value in table.rows[name]], dtype=bool)
    return Edited(table, now, aligned, changed, drawn, len(written) - int((~drawn).sum()), foreign)
