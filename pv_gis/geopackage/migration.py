"""Giving a file today's layers and columns, and moving what format 1 held into them."""

from __future__ import annotations

import hashlib
import re
import sqlite3
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from pyproj import CRS

from ..raster.pixels import open_dataset
from ..register import format1
from ..schema import COLUMNS, LAYERS, MAPPED, PICTURES, free_name
from .definitions import create_layers
from .layers import add_columns, column_types, crs_of, quoted, read_rows, save_rows, table_names

_OF_INSPECTIONS = ("findings", "observations", "sightings")
# The columns that format 2 added to layers with the user's own columns.
_ADDED = {
    "panels": ("survey", "detected_fault_class", "module_key"),
    "tables": ("baseline",),
    "findings": (
        *("needs_review", "coa_override", "loss_kw_override", "action_override", "survey", "part_of"),
        *("finding_key", "members", "baseline", "grades"),
    ),
}
# Format 1 hashed a larger raster file in this many pieces, evenly spread, and left out these files beside it.
_PIECES, _PIECE_BYTES, _SIDECARS = 4096, 2**16, (".xml", ".ovr", ".aux")


def file_checksum(path: Path) -> str:
    """Compute the checksum by which format 1 knew a raster: of its bytes, and those of a VRT's sources."""
    with open_dataset(path) as data:
        files = [file for file in map(Path, data.files) if file.suffix.lower() not in _SIDECARS and file.is_file()]
    digest = hashlib.sha256()
    for file in files:
        size = file.stat().st_size
        with file.open("rb") as stream:
            for start in range(0, size, max(_PIECE_BYTES, size // _PIECES)):
                stream.seek(start)
                digest.update(stream.read(_PIECE_BYTES))
    return digest.hexdigest()[:16]


def prepare(db: sqlite3.Connection, version: int, crs: CRS | None, inspected: bool) -> None:
    """Make the layers and columns that are absent, and migrate a register of format 1. `crs` is for a new one."""
    names = table_names(db)
    inspected = inspected or "observations" in names or "findings" in names
    layers = [layer for layer in LAYERS if inspected or layer not in _OF_INSPECTIONS]
    # Without the product's own layers, as in a copy of the others, all of them are made as for format 1.
    lacks_own_layers = MAPPED not in names or ("observations" in names and "sightings" not in names)
    if version == 1:
        _make_room(db)
    for name in PICTURES:  # Tools that know no BLOBs turn pictures into text. The sightings still have them.
        if column_types(db, "findings").get(name, "BLOB") != "BLOB":
            db.execute(f"ALTER TABLE findings DROP COLUMN {name}")
    create_layers(db, layers, crs_of(db, "panels") or crs)
    for layer in layers:
        add_columns(db, layer, {name: COLUMNS[name].sql_type for name in LAYERS[layer]})
    if inspected:
        db.execute("CREATE INDEX IF NOT EXISTS pv_gis_observed ON observations (survey, module_key)")
    if version and lacks_own_layers:
        _migrate(db, layers)
    elif inspected and "findings" not in names:  # Deleting the whole layer rejects nothing.
        db.execute("UPDATE sightings SET finding_key = NULL")


def _make_room(db: sqlite3.Connection) -> None:
    """Rename the user's columns whose names format 2 takes, and change what it defines otherwise."""
    for layer, added in _ADDED.items():
        columns = column_types(db, layer)
        for name in (name for name in columns if name.lower() in added):
            db.execute(f"ALTER TABLE {layer} RENAME COLUMN {quoted(name)} TO {quoted(free_name(name, columns))}")
    for log in ("runs", "observations"):  # geodiff refuses to merge files with triggers
        db.execute(f"DROP TRIGGER IF EXISTS pv_gis_{log}_edited")
    # ALTER TABLE can't change a type. SQLite documents this way for changes that leave the stored values as they are.
    version = db.execute("PRAGMA schema_version").fetchone()[0]
    query = (
        "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND name IN ('panels', 'findings', 'observations')"
    )
    db.execute("PRAGMA writable_schema = ON")
    for name, sql in db.execute(query).fetchall():
        real = re.sub(r'"substrings" (INTEGER|MEDIUMINT)', '"substrings" REAL', sql)
        db.execute("UPDATE sqlite_master SET sql = ? WHERE type = 'table' AND name = ?", (real, name))
    db.execute(f"PRAGMA schema_version = {version + 1}")
    db.execute("PRAGMA writable_schema = RESET")


def _migrate(db: sqlite3.Connection, layers: list[str]) -> None:
    hashes: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    if "pv_gis_fingerprints" in table_names(db):
        for layer, field, data in db.execute("SELECT layer, field, hashes FROM pv_gis_fingerprints").fetchall():
            hashes[layer][field] = np.frombuffer(data, format1.HASH)
        db.execute("DROP TABLE pv_gis_fingerprints")
    before = {layer: read_rows(db, layer) for layer in LAYERS}
    after = format1.upgrade(before, {layer: pd.DataFrame(columns) for layer, columns in hashes.items()})
    for layer in layers:
        save_rows(db, layer, before[layer], after[layer])
