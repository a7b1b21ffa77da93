"""Layers as frames: reading them, and saving what changed in place.

SQL can bind values but not names, so every name in a statement goes through `quoted`.
"""

from __future__ import annotations

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from ..schema import COLUMNS, GEOMETRY, LAYERS, SHAPES, TYPED
from . import blobs

# Rows pass through Python objects this many at a time, so that memory doesn't grow with the plant.
CHUNK_ROWS = 10_000
# Follows a column's name in a condition, and takes a JSON list: SQL can't bind a list.
IN_JSON = "IN (SELECT value FROM json_each(?))"
_DTYPES = {"BOOLEAN": "boolean", "REAL": "float64", "DOUBLE": "float64", "FLOAT": "float64"}
_DTYPES |= dict.fromkeys(("INTEGER", "INT", "TINYINT", "SMALLINT", "MEDIUMINT"), "Int64")
_SQL_TYPES = {"boolean": "BOOLEAN", "integer": "INTEGER", "floating": "REAL", "mixed-integer-float": "REAL"}
_SQL_TYPES |= {"bytes": "BLOB", "date": "DATE", "datetime": "DATETIME", "datetime64": "DATETIME"}


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def table_names(db: sqlite3.Connection) -> list[str]:
    """List the file's tables and views, in lower case."""
    return [name.lower() for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")]


def column_types(db: sqlite3.Connection, layer: str) -> dict[str, str]:
    """Map every column but the key to its declared type. Empty if there is no such table."""
    return dict(db.execute("SELECT name, upper(type) FROM pragma_table_info(?) WHERE NOT pk", (layer,)))


class _ShapeColumn(NamedTuple):
    name: str
    srs_id: int
    kind: str


def _shape_column(db: sqlite3.Connection, layer: str) -> _ShapeColumn | None:
    query = "SELECT column_name, srs_id, geometry_type_name FROM gpkg_geometry_columns WHERE lower(table_name) = ?"
    rows = db.execute(query, (layer.lower(),)).fetchall() if "gpkg_geometry_columns" in table_names(db) else []
    return _ShapeColumn(*rows[0]) if rows else None


def columns_but(db: sqlite3.Connection, layer: str, left_out: Collection[str] = ()) -> list[str]:
    """List the columns that a layer has or ought to have, except those `left_out`. Its shapes are `geometry`."""
    shape = _shape_column(db, layer)
    names = dict.fromkeys([*column_types(db, layer), *LAYERS.get(layer, ())])
    cells = [name for name in names if name not in (*left_out, GEOMETRY, shape and shape.name)]
    return [*cells, GEOMETRY] if shape or layer in SHAPES else cells


def crs_of(db: sqlite3.Connection, layer: str) -> CRS | None:
    query = "SELECT organization, organization_coordsys_id, definition FROM gpkg_spatial_ref_sys WHERE srs_id = ?"
    if not (shape := _shape_column(db, layer)):
        return None
    organization, code, definition = db.execute(query, (shape.srs_id,)).fetchone()
    if organization.upper() == "EPSG":
        return CRS.from_epsg(code)
    return None if definition == "undefined" else CRS.from_wkt(definition)


def _column(values: np.ndarray, name: str, sql_type: str) -> pd.Series:
    """Give a column its dtype. SQLite lets any value into any column: text where the product needs a number is NaN."""
    if sql_type not in _DTYPES:
        codes, distinct = pd.factorize(values)  # one string for each class, not one for each module
        return pd.Series(np.append(distinct, np.array([None]))[codes], dtype=object)
    if name not in COLUMNS:  # The user's own whole numbers may be too long for a float.
        with suppress(TypeError, ValueError):
            return pd.Series(values, dtype=object).astype(_DTYPES[sql_type])
        return pd.Series(values, dtype=object)
    try:
        numbers = pd.Series(values.astype(float))
    except ValueError:  # This way is slower.
        numbers = pd.Series(pd.to_numeric(values, errors="coerce"), dtype=float)
    return numbers if _DTYPES[sql_type] == "float64" else numbers.round().astype(_DTYPES[sql_type])


def read_rows(
    db: sqlite3.Connection, layer: str, columns: Sequence[str] | None = None, where: str = "1", *values: Any
) -> pd.DataFrame:
    """Read a layer, indexed by `fid`: a GeoDataFrame if it has shapes and `columns` doesn't leave out `geometry`.

    A column of the product's that the file lacks is empty, and a layer that it lacks has no rows.
    """
    shape, stored = _shape_column(db, layer), column_types(db, layer)
    in_file = {GEOMETRY if shape and name == shape.name else name: quoted(name) for name in stored}
    types = {name: column.sql_type for name, column in COLUMNS.items()} | stored
    names = columns or columns_but(db, layer)
    fields = ", ".join(in_file.get(name, "NULL") for name in names)
    source = f"{quoted(layer)} WHERE {where}" if stored else "sqlite_master WHERE 0"
    cursor = db.execute(f"SELECT rowid, {fields} FROM {source} ORDER BY 1", values if stored else ())  # nosec B608
    parts: list[pd.DataFrame] = []
    while (chunk := cursor.fetchmany(CHUNK_ROWS)) or not parts:
        fids, *cells = np.array(chunk, dtype=object).reshape(-1, 1 + len(names)).T
        part = {
            name: gpd.GeoSeries(blobs.decode(column)) if name == GEOMETRY else _column(column, name, types[name])
            for name, column in zip(names, cells, strict=True)
        }
        parts.append(pd.DataFrame(part).set_axis(fids.astype(np.int64)))
    rows = pd.concat(parts)
    return gpd.GeoDataFrame(rows, geometry=GEOMETRY, crs=crs_of(db, layer)) if GEOMETRY in names else rows


def add_columns(db: sqlite3.Connection, layer: str, types: Mapping[str, str]) -> None:
    """Give a layer those of these columns that it lacks."""
    present = {name.lower() for name in column_types(db, layer)}
    for name, sql_type in types.items():
        if name.lower() not in present:
            db.execute(f"ALTER TABLE {quoted(layer)} ADD COLUMN {quoted(name)} {sql_type}")


def _sql_type(values: pd.Series) -> str:
    if column := COLUMNS.get(str(values.name).removesuffix(TYPED)):
        return column.sql_type
    return _SQL_TYPES.get(pd.api.types.infer_dtype(values), "TEXT")


def _cells(values: pd.Series) -> np.ndarray:
    """Convert a column to the values that SQLite is to hold."""
    column = COLUMNS.get(str(values.name))
    if column and column.sql_type in _DTYPES:
        numbers = pd.to_numeric(values, errors="coerce").to_numpy(float, na_value=np.nan)
        rounded = numbers if column.decimals is None else numbers.round(column.decimals)
        return np.where(np.isfinite(numbers), rounded, np.array(None))
    if (kind := pd.api.types.infer_dtype(values)) in ("datetime", "datetime64"):
        values = pd.to_datetime(values, utc=True).dt.strftime("%Y-%m-%dT%H:%M:%S.%f").str[:-3] + "Z"
    elif kind == "date":
        values = values.map(str, na_action="ignore")
    elif kind not in ("string", "empty"):
        values = pd.Series([cell.item() if isinstance(cell, np.generic) else cell for cell in values], dtype=object)
    return values.to_numpy(dtype=object, na_value=None)


def _changes(
    after: pd.Series, before: pd.Series, is_new: np.ndarray, shape: _ShapeColumn | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return a column's cells, and which of them differ. `before` has the rows that are not new, in the same order."""
    changed = np.zeros(len(after), bool)
    if after.name == GEOMETRY and shape:
        cells, old = after.to_numpy().copy(), before.to_numpy()
        if shape.kind == "MULTIPOLYGON":
            cells = blobs.as_multipart(cells)
        changed[~is_new] = ~shapely.equals_identical(cells[~is_new], old) & ~(pd.isna(cells[~is_new]) & pd.isna(old))
        cells[changed | is_new] = blobs.encode(cells[changed | is_new], shape.srs_id)
    else:
        cells = _cells(after)
        changed[~is_new] = cells[~is_new] != _cells(before)
    return cells, changed


@contextmanager
def _index_rebuilt(db: sqlite3.Connection, layer: str, column: str) -> Iterator[None]:
    """Set a spatial index aside while most shapes are written. Filling it anew is far faster than updating it."""
    index, shape = f"rtree_{layer}_{column}", quoted(column)
    query = "SELECT type, name, sql FROM sqlite_master WHERE name = ?1 OR type = 'trigger' AND name GLOB ?1 || '_*'"
    parts = sorted(db.execute(query, (index,)))
    for kind, name, _ in parts:
        db.execute(f"DROP {kind} {quoted(name)}")
    yield
    for _, _, sql in parts:
        db.execute(sql)
    if parts:
        edges = ", ".join(f"ST_{edge}({shape})" for edge in blobs.EDGES)
        boxes = f"SELECT rowid, {edges} FROM {quoted(layer)} WHERE NOT ST_IsEmpty({shape})"  # nosec B608
        db.execute(f"INSERT INTO {quoted(index)} {boxes}")


def save_rows(db: sqlite3.Connection, layer: str, before: pd.DataFrame, after: pd.DataFrame) -> None:
    """Turn the rows `before` into those `after`: delete those that it lacks, and update or add the others."""
    gone = before.index.difference(after.index)
    db.executemany(f"DELETE FROM {quoted(layer)} WHERE rowid = ?", zip(gone.tolist()))  # nosec B608
    update_rows(db, layer, before, after)


def update_rows(db: sqlite3.Connection, layer: str, before: pd.DataFrame, after: pd.DataFrame) -> None:
    """Write the cells of `after` that differ from those `before`, by `fid`, and add its other rows. All else stays."""
    table, shape = quoted(layer), _shape_column(db, layer)
    add_columns(db, layer, {name: _sql_type(after[name]) for name in after if name != GEOMETRY})
    is_new = ~after.index.isin(before.index)
    old = before.reindex(after.index[~is_new], columns=after.columns)
    inserts: dict[str, np.ndarray] = {}
    updates: dict[bytes, dict[str, np.ndarray]] = defaultdict(dict)  # Columns that change in the same rows go together.
    for name in after:
        cells, changed = _changes(after[name], old[name], is_new, shape)
        column = quoted(shape.name if name == GEOMETRY and shape else name)
        if changed.any():
            updates[changed.tobytes()][column] = cells[changed]
        if pd.notna(cells[is_new]).any():  # Binding None is slow, and many columns are empty throughout.
            inserts[column] = cells[is_new]
    reshaped = sum(len(columns.get(quoted(shape.name), ())) for columns in (inserts, *updates.values())) if shape else 0
    with _index_rebuilt(db, layer, shape.name) if shape and reshaped > len(after) / 2 else nullcontext():
        for rows, columns in updates.items():
            assignments = ", ".join(f"{column} = ?" for column in columns)
            fids = after.index[np.frombuffer(rows, bool)].tolist()
            update = f"UPDATE {table} SET {assignments} WHERE rowid = ?"  # nosec B608
            db.executemany(update, zip(*columns.values(), fids, strict=True))
        if inserts:
            insert = f"INSERT INTO {table} ({', '.join(inserts)}) VALUES ({', '.join('?' * len(inserts))})"  # nosec B608
            db.executemany(insert, zip(*inserts.values(), strict=True))
    if reshaped and after[GEOMETRY].notna().any():
        extent = "UPDATE gpkg_contents SET min_x = ?, min_y = ?, max_x = ?, max_y = ? WHERE table_name = ?"
        db.execute(extent, (*after.total_bounds.tolist(), layer))
