"""Adding layers to a GeoPackage. GDAL can't write inside our transaction, so it defines them in a scratch file."""

from __future__ import annotations

import sqlite3
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd
import pyogrio
from pyproj import CRS

from ..schema import LAYERS, MAPPED, SHAPES
from .layers import column_types, table_names

_VERSION_1_4 = 10400
_REGISTRIES = ("gpkg_contents", "gpkg_geometry_columns", "gpkg_extensions")


def _insert(db: sqlite3.Connection, table: str, row: dict[str, Any]) -> None:
    db.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)  # nosec B608


def _srs_id(db: sqlite3.Connection, srs: dict[str, Any]) -> int:
    """Return the file's number for a coordinate system, which is added if the file lacks it."""
    known = dict(db.execute("SELECT srs_id, definition FROM gpkg_spatial_ref_sys"))
    if srs["srs_id"] in known:
        is_standard = srs["organization"] == "EPSG" or srs["srs_id"] <= 0
        if is_standard or known[srs["srs_id"]] == srs["definition"]:
            return srs["srs_id"]
        srs["srs_id"] = max(known) + 1
    columns = ["srs_id", *column_types(db, "gpkg_spatial_ref_sys")]
    srs = {"definition_12_063": "undefined"} | srs
    _insert(db, "gpkg_spatial_ref_sys", {name: srs[name] for name in columns if name in srs})
    return srs["srs_id"]


def _copy_definitions(scratch: sqlite3.Connection, db: sqlite3.Connection, layers: Sequence[str]) -> None:
    if not table_names(db):
        for pragma in ("application_id", "user_version"):
            db.execute(f"PRAGMA {pragma} = {scratch.execute(f'PRAGMA {pragma}').fetchone()[0]}")
    for name, sql in scratch.execute("SELECT name, sql FROM sqlite_master WHERE sql NOT NULL ORDER BY rowid"):
        # Asked each time, since SQLite itself makes an index's own tables and `sqlite_sequence` on the way.
        exists = db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchall()
        if not exists and name != "sqlite_sequence":
            db.execute(sql)
    registries = [name for name in _REGISTRIES if name in table_names(scratch)]
    scratch.row_factory = sqlite3.Row
    numbers = {row["srs_id"]: _srs_id(db, dict(row)) for row in scratch.execute("SELECT * FROM gpkg_spatial_ref_sys")}
    for registry in registries:
        for row in map(dict, scratch.execute(f"SELECT * FROM {registry}")):  # nosec B608
            if "srs_id" in row:
                row["srs_id"] = numbers.get(row["srs_id"])
            if row["table_name"] in layers:
                _insert(db, registry, row)


def create_layers(db: sqlite3.Connection, layers: Sequence[str], crs: CRS | None) -> None:
    """Add those of the layers that the file lacks, without columns, and make an empty database a GeoPackage."""
    if not (absent := [layer for layer in layers if layer not in table_names(db)]):
        return
    # 1.3 is the newest that every QGIS 3 and QField opens without a warning. The index's triggers changed in 1.4.
    version = "1.4" if db.execute("PRAGMA user_version").fetchone()[0] >= _VERSION_1_4 else "1.3"
    # GDAL's cached count of rows would cost a trigger for each row written.
    options = {"VERSION": version, "ADD_GPKG_OGR_CONTENTS": "NO"}
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder, "scratch.gpkg")
        for layer in absent:
            # pyogrio wants at least a shape or a column, and each log starts with a whole number.
            first = {LAYERS[layer][0]: pd.Series(dtype=int)} if layer in LAYERS else {"ui": pd.Series(dtype=object)}
            empty = gpd.GeoDataFrame(geometry=[], crs=crs) if layer in SHAPES else pd.DataFrame(first)
            kind, index = SHAPES.get(layer), {"SPATIAL_INDEX": layer != MAPPED}
            pyogrio.write_dataframe(
                empty, scratch, layer, geometry_type=kind, dataset_options=options, layer_options=index
            )
        with closing(sqlite3.connect(scratch)) as definitions:
            _copy_definitions(definitions, db, absent)
