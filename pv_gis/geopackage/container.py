"""The GeoPackage standard in SQL: reading, creating, renaming and dropping layers on one connection.

GDAL can't replace several layers in the transaction in which it read them, and that is what keeps edits safe.
SQL can bind values but not names, so every name in a statement goes through `quoted`.
"""

from __future__ import annotations

import sqlite3
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pyproj import CRS
from pyproj.exceptions import CRSError

from ..schema import GEOMETRY, free_name
from .spatial_index import create_index, create_triggers, index_name, quoted
from .table import FID, GEOM, Table, objects, typed

# Rows pass through Python objects this many at a time, so that memory doesn't grow with the plant.
CHUNK_ROWS = 10_000
_APPLICATION_ID = int.from_bytes(b"GPKG")
_VERSION_1_3 = 10300  # the newest that every QGIS 3 and QField opens without a warning
_UNDEFINED_SRS = -1
_FIRST_CUSTOM_SRS = 100_000
_ENVELOPE_BYTES = (0, 32, 48, 48, 64)
_SPATIALITE_HEADER_BYTES = 39
_LITTLE_ENDIAN_NO_ENVELOPE = 1
_SYSTEM_TABLES = (
    """gpkg_spatial_ref_sys (srs_name TEXT NOT NULL, srs_id INTEGER NOT NULL PRIMARY KEY, organization TEXT NOT NULL,
        organization_coordsys_id INTEGER NOT NULL, definition TEXT NOT NULL, description TEXT)""",
    """gpkg_contents (table_name TEXT NOT NULL PRIMARY KEY, data_type TEXT NOT NULL, identifier TEXT UNIQUE,
        description TEXT DEFAULT '', last_change DATETIME NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ','now')),
        min_x DOUBLE, min_y DOUBLE, max_x DOUBLE, max_y DOUBLE, srs_id INTEGER,
        CONSTRAINT fk_gc_r_srs_id FOREIGN KEY (srs_id) REFERENCES gpkg_spatial_ref_sys(srs_id))""",
    """gpkg_geometry_columns (table_name TEXT NOT NULL, column_name TEXT NOT NULL, geometry_type_name TEXT NOT NULL,
        srs_id INTEGER NOT NULL, z TINYINT NOT NULL, m TINYINT NOT NULL,
        CONSTRAINT pk_geom_cols PRIMARY KEY (table_name, column_name), CONSTRAINT uk_gc_table_name UNIQUE (table_name),
        CONSTRAINT fk_gc_tn FOREIGN KEY (table_name) REFERENCES gpkg_contents(table_name),
        CONSTRAINT fk_gc_srs FOREIGN KEY (srs_id) REFERENCES gpkg_spatial_ref_sys (srs_id))""",
    """gpkg_extensions (table_name TEXT, column_name TEXT, extension_name TEXT NOT NULL, definition TEXT NOT NULL,
        scope TEXT NOT NULL, CONSTRAINT ge_tce UNIQUE (table_name, column_name, extension_name))""",
)


def table_names(db: sqlite3.Connection) -> list[str]:
    """The file's tables and views, in lower case."""
    return [name.lower() for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")]


def column_types(db: sqlite3.Connection, layer: str) -> dict[str, str]:
    """Every column's declared type. Empty if there is no such table."""
    return dict(db.execute("SELECT name, type FROM pragma_table_info(?)", (layer,)))


def _key_column(db: sqlite3.Connection, layer: str) -> str | None:
    found = db.execute("SELECT name FROM pragma_table_info(?) WHERE pk AND upper(type) = 'INTEGER'", (layer,))
    return next((name for (name,) in found.fetchall()), None)


def _shape_column(db: sqlite3.Connection, layer: str) -> tuple[str | None, int]:
    if "gpkg_geometry_columns" not in table_names(db):
        return None, _UNDEFINED_SRS
    query = "SELECT column_name, srs_id FROM gpkg_geometry_columns WHERE table_name = ? COLLATE NOCASE"
    return db.execute(query, (layer,)).fetchone() or (None, _UNDEFINED_SRS)


def prepare(db: sqlite3.Connection) -> None:
    """Make an empty database a GeoPackage, and give any GeoPackage the tables that vector layers need."""
    is_new = not table_names(db)
    for definition in _SYSTEM_TABLES:
        db.execute(f"CREATE TABLE IF NOT EXISTS {definition}")
    if is_new:
        db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {_VERSION_1_3}")
        for srs_id, kind in ((_UNDEFINED_SRS, "Cartesian"), (0, "geographic")):
            row = (f"Undefined {kind} SRS", srs_id, "NONE", srs_id, "undefined", None)
            db.execute("INSERT INTO gpkg_spatial_ref_sys VALUES (?, ?, ?, ?, ?, ?)", row)
        _srs_id(db, CRS.from_epsg(4326))


def _srs_id(db: sqlite3.Connection, crs: CRS | None) -> int:
    """The file's number for a coordinate system, which is added if the file lacks it."""
    if crs is None:
        return _UNDEFINED_SRS
    try:
        definition = crs.to_wkt("WKT1_GDAL")
    except CRSError:  # a system that the older dialect can't express; GDAL reads both
        definition = crs.to_wkt()
    authority = crs.to_json_dict().get("id", {})
    code = authority["code"] if authority.get("authority") == "EPSG" else None
    known = db.execute(
        "SELECT srs_id FROM gpkg_spatial_ref_sys"
        " WHERE definition = ? OR upper(organization) = 'EPSG' AND organization_coordsys_id = ?",
        (definition, code),
    ).fetchall()
    if known:
        return int(known[0][0])
    used = {number for (number,) in db.execute("SELECT srs_id FROM gpkg_spatial_ref_sys")}
    srs_id: int = code if code and code not in used else max(_FIRST_CUSTOM_SRS, max(used) + 1)
    row = {"srs_name": crs.name, "srs_id": srs_id, "definition": definition, "definition_12_063": crs.to_wkt()}
    row |= {"organization": "EPSG" if code else "NONE", "organization_coordsys_id": code or srs_id}
    names = [name for name in column_types(db, "gpkg_spatial_ref_sys") if name in row]
    db.execute(_insert("gpkg_spatial_ref_sys", names), [row[name] for name in names])
    return srs_id


def _crs(db: sqlite3.Connection, srs_id: int) -> CRS | None:
    query = "SELECT organization, organization_coordsys_id, definition FROM gpkg_spatial_ref_sys WHERE srs_id = ?"
    organization, code, definition = db.execute(query, (srs_id,)).fetchone()
    if organization.upper() == "EPSG":
        return CRS.from_epsg(code)
    return None if definition == "undefined" else CRS.from_wkt(definition)


def _insert(layer: str, names: Sequence[str]) -> str:
    columns, slots = ", ".join(map(quoted, names)), ", ".join("?" * len(names))
    return f"INSERT INTO {quoted(layer)} ({columns}) VALUES ({slots})"  # nosec B608


def _decoded(values: np.ndarray, sql_type: str) -> pd.Series:
    if sql_type.upper().startswith("TEXT"):  # one string for each class, not one for each module
        codes, distinct = pd.factorize(values)
        values = np.append(distinct, np.array([None]))[codes]
    return typed(values, sql_type)


def _wkb(blob: bytes) -> bytes:
    # An SQL function such as ST_Translate leaves a shape in SpatiaLite's form, which GDAL and QGIS show all the same.
    if not blob.startswith(b"GP"):
        return blob[1:2] + blob[_SPATIALITE_HEADER_BYTES:-1]
    return blob[8 + _ENVELOPE_BYTES[blob[3] >> 1 & 7] :]


def read_chunks(
    db: sqlite3.Connection, layer: str, columns: Sequence[str] | None = None, shapes: bool = True
) -> Iterator[Table]:
    """A layer, or only those of `columns` that it has, some rows at a time. An empty layer gives one empty chunk."""
    key, (shape, srs_id) = _key_column(db, layer), _shape_column(db, layer)
    types = {
        name: sql_type
        for name, sql_type in column_types(db, layer).items()
        if name not in (key, shape) and (columns is None or name in columns)
    }
    fields = [quoted(key) if key else "NULL", quoted(shape) if shape and shapes else "NULL", *map(quoted, types)]
    if shape and GEOMETRY in types:  # GeoPandas needs that name for the shapes
        types = {free_name(name, types) if name == GEOMETRY else name: kind for name, kind in types.items()}
    cursor = db.execute(f"SELECT {', '.join(fields)} FROM {quoted(layer)}")  # nosec B608
    crs, start = _crs(db, srs_id) if shape else None, 0
    while (chunk := cursor.fetchmany(CHUNK_ROWS)) or not start:
        fids, blobs, *values = np.array(chunk, dtype=object).reshape(-1, len(fields)).T
        cells = {name: _decoded(column, types[name]) for name, column in zip(types, values, strict=True)}
        rows = pd.DataFrame(cells, index=range(len(chunk)))
        if shape and shapes:
            wkb = [blob and _wkb(blob) for blob in blobs]
            rows = gpd.GeoDataFrame(rows, geometry=gpd.array.from_wkb(np.array(wkb, object), crs, on_invalid="ignore"))
        yield Table(rows.set_axis(fids.astype(np.int64) if key else rows.index + start), types)
        start += CHUNK_ROWS


def read_table(db: sqlite3.Connection, layer: str, columns: Sequence[str] | None = None, shapes: bool = True) -> Table:
    """A layer, or only those of `columns` that it has."""
    chunks = list(read_chunks(db, layer, columns, shapes))
    return Table(pd.concat([chunk.rows for chunk in chunks]), chunks[0].types)


def _encoded(shapes: np.ndarray, srs_id: int, multipart: bool) -> list[bytes | None]:
    shapes = shapes.copy()
    shapes[shapely.is_empty(shapes)] = None
    if multipart:
        single = shapely.get_type_id(shapes) == shapely.GeometryType.POLYGON
        shapes[single] = shapely.multipolygons(shapes[single], indices=np.arange(single.sum()))
    header = struct.pack("<2sBBi", b"GP", 0, _LITTLE_ENDIAN_NO_ENVELOPE, srs_id)
    return [wkb and header + wkb for wkb in shapely.to_wkb(shapes, output_dimension=2)]


def _geometry_type(shapes: np.ndarray, multipart: bool) -> str:
    kinds = set(np.unique(shapely.get_type_id(shapes)).tolist()) - {shapely.GeometryType.MISSING}
    if kinds - {shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON}:
        return "GEOMETRY"
    return "MULTIPOLYGON" if multipart or shapely.GeometryType.MULTIPOLYGON in kinds else "POLYGON"


def _attachments(db: sqlite3.Connection, layer: str) -> list[tuple[str, str, str | None]]:
    """The type and name of a layer's triggers and indexes, and the SQL of those that the user made."""
    query = "SELECT type, name, sql FROM sqlite_master WHERE type IN ('trigger', 'index') AND sql NOT NULL"
    standard = ("rtree_", "pv_gis_", "trigger_insert_feature_count_", "trigger_delete_feature_count_")
    found = db.execute(f"{query} AND tbl_name = ? COLLATE NOCASE", (layer,)).fetchall()
    return [(kind, name, None if name.startswith(standard) else sql) for kind, name, sql in found]


def write_table(db: sqlite3.Connection, layer: str, table: Table, multipart: bool = False) -> None:
    """Create a layer, or replace it while keeping the user's triggers, indexes and metadata."""
    attachments = _attachments(db, layer)
    drop_table(db, layer, replacing=True)
    rows, names = table.rows, [FID, *table.types]
    fields = [f"{FID} INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL"]
    fields += [f"{quoted(name)} {sql_type}" for name, sql_type in table.types.items()]
    contents: dict[str, Any] = {"table_name": layer, "data_type": "attributes"}
    if spatial := isinstance(rows, gpd.GeoDataFrame):
        shapes, srs_id = rows.geometry.to_numpy(), _srs_id(db, rows.crs)
        kind, bounds = _geometry_type(shapes, multipart), shapely.bounds(shapes)
        fields.insert(1, f"{GEOM} {kind}")
        names.append(GEOM)
        extent = [*np.fmin.reduce(bounds[:, :2], initial=np.nan), *np.fmax.reduce(bounds[:, 2:], initial=np.nan)]
        contents |= dict(zip(("min_x", "min_y", "max_x", "max_y"), extent, strict=True))
        contents |= {"data_type": "features", "srs_id": srs_id}
    db.execute(f"CREATE TABLE {quoted(layer)} ({', '.join(fields)})")
    db.execute(_insert("gpkg_contents", list(contents)), list(contents.values()))
    # Binding None is slow, and many columns are empty throughout.
    names = [name for name in names if name not in table.types or rows[name].notna().any()]
    for start in range(0, len(rows), CHUNK_ROWS):
        chunk = rows.iloc[start : start + CHUNK_ROWS]
        values = [chunk.index.tolist(), *(objects(chunk[name]) for name in names if name in table.types)]
        if spatial:
            values.append(_encoded(shapes[start : start + CHUNK_ROWS], srs_id, kind == "MULTIPOLYGON"))
        db.executemany(_insert(layer, names), zip(*values, strict=True))
    if spatial:
        db.execute("INSERT INTO gpkg_geometry_columns VALUES (?, ?, ?, ?, 0, 0)", (layer, GEOM, kind, srs_id))
        create_index(db, layer, GEOM, rows.index.to_numpy(), bounds)
        create_triggers(db, layer, GEOM, FID)
    for _, _, sql in attachments:
        if sql:
            with suppress(sqlite3.IntegrityError):  # a unique index that the new rows don't satisfy
                db.execute(sql)


def add_columns(db: sqlite3.Connection, layer: str, types: dict[str, str]) -> None:
    """Give a layer those of these columns that it lacks."""
    present = {name.lower() for name in column_types(db, layer)}
    for name, sql_type in types.items():
        if name.lower() not in present:
            db.execute(f"ALTER TABLE {quoted(layer)} ADD COLUMN {quoted(name)} {sql_type}")


def append_rows(db: sqlite3.Connection, layer: str, table: Table) -> None:
    """Add rows to a layer without shapes, which is created if it isn't there."""
    if layer not in table_names(db):
        write_table(db, layer, Table(table.rows.iloc[:0], table.types))
    add_columns(db, layer, table.types)
    values = zip(*(objects(table.rows[name]) for name in table.types), strict=True)
    db.executemany(_insert(layer, list(table.types)), values)


def copy_table(source: sqlite3.Connection, db: sqlite3.Connection, layer: str) -> None:
    """Copy a layer without shapes from another file, row by row."""
    types = {name: sql_type for name, sql_type in column_types(source, layer).items() if name != FID}
    write_table(db, layer, Table(pd.DataFrame(columns=list(types)), types))
    rows = source.execute(f"SELECT {', '.join(map(quoted, types))} FROM {quoted(layer)}")  # nosec B608
    db.executemany(_insert(layer, list(types)), rows)


def _registries(db: sqlite3.Connection) -> list[str]:
    """The system tables that say something about a layer by its name."""
    return [name for name in table_names(db) if name.startswith("gpkg_") and "table_name" in column_types(db, name)]


def drop_table(db: sqlite3.Connection, layer: str, replacing: bool = False) -> None:
    """Remove a layer, if it is there. One that is being replaced keeps its metadata and its columns' descriptions."""
    if shape := _shape_column(db, layer)[0]:
        db.execute(f"DROP TABLE IF EXISTS {quoted(index_name(layer, shape))}")
    db.execute(f"DROP TABLE IF EXISTS {quoted(layer)}")
    for registry in _registries(db):
        if not (replacing and registry in ("gpkg_data_columns", "gpkg_metadata_reference")):
            db.execute(f"DELETE FROM {quoted(registry)} WHERE table_name = ? COLLATE NOCASE", (layer,))  # nosec B608


def rename_table(db: sqlite3.Connection, layer: str, name: str, views_follow: bool) -> None:
    """Give a layer another name. The user's views either follow it, or go on to show whatever takes its place."""
    key, (shape, _) = _key_column(db, layer), _shape_column(db, layer)
    for kind, attachment, sql in _attachments(db, layer):
        if sql is None:
            db.execute(f"DROP {kind} {quoted(attachment)}")
    db.execute(f"PRAGMA legacy_alter_table = {not views_follow}")
    db.execute(f"ALTER TABLE {quoted(layer)} RENAME TO {quoted(name)}")
    if shape and index_name(layer, shape).lower() in table_names(db):
        db.execute(f"ALTER TABLE {quoted(index_name(layer, shape))} RENAME TO {quoted(index_name(name, shape))}")
        create_triggers(db, name, shape, key or FID)
    for registry in _registries(db):
        if registry == "gpkg_ogr_contents":  # GDAL's cached count, whose triggers have gone
            db.execute("DELETE FROM gpkg_ogr_contents WHERE table_name = ? COLLATE NOCASE", (layer,))
        update = f"UPDATE {quoted(registry)} SET table_name = ? WHERE table_name = ? COLLATE NOCASE"  # nosec B608
        db.execute(update, (name, layer))
    db.execute("UPDATE gpkg_contents SET identifier = ? WHERE identifier = ? COLLATE NOCASE", (name, layer))
