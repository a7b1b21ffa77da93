"""A layer in memory, holding exactly the values that the GeoPackage holds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..schema import COLUMNS, GEOMETRY, LAYERS, free_name

FID = "fid"
GEOM = "geom"
_SQL_TYPES = {
    "boolean": "BOOLEAN",
    "integer": "INTEGER",
    "floating": "REAL",
    "mixed-integer-float": "REAL",
    "bytes": "BLOB",
    "date": "DATE",
    "datetime": "DATETIME",
    "datetime64": "DATETIME",
}
_DTYPES = {"BOOLEAN": "boolean"}
_DTYPES |= dict.fromkeys(("INTEGER", "INT", "TINYINT", "SMALLINT", "MEDIUMINT"), "Int64")
_DTYPES |= dict.fromkeys(("REAL", "DOUBLE", "FLOAT"), "float64")


@dataclass
class Table:
    """`rows` is indexed by feature id, and is a GeoDataFrame if the layer has shapes."""

    rows: pd.DataFrame
    types: dict[str, str]  # each attribute's declared SQL type, in the layer's order


def objects(values: Any) -> np.ndarray:
    """A column as Python values, with None for what is missing."""
    return np.asarray(values.to_numpy(dtype=object, na_value=None))


def typed(values: Sequence[Any] | np.ndarray, sql_type: str, index: pd.Index | None = None) -> pd.Series:
    """SQLite's values as a column. SQLite lets any value into any column, and such a column stays as it is."""
    column = pd.Series(values, index=index, dtype=object)
    if sql_type.upper() not in _DTYPES:
        return column
    try:
        return column.astype(_DTYPES[sql_type.upper()])
    except (TypeError, ValueError):
        return column


def storable(values: pd.Series, sql_type: str, decimals: int | None) -> pd.Series:
    if sql_type in ("REAL", "INTEGER") and not (sql_type == "INTEGER" and pd.api.types.is_integer_dtype(values)):
        numbers = pd.to_numeric(values, errors="coerce").astype("float64")
        numbers = numbers.where(np.isfinite(numbers))
        if sql_type == "INTEGER":
            return numbers.round().astype("Int64")
        return numbers if decimals is None else numbers.round(decimals)
    if sql_type in _DTYPES:
        return values.astype(_DTYPES[sql_type])
    if sql_type == "DATETIME":
        values = pd.to_datetime(values, utc=True).dt.strftime("%Y-%m-%dT%H:%M:%S.%f").str[:-3] + "Z"
    elif sql_type != "BLOB" and pd.api.types.infer_dtype(values) not in ("string", "empty"):
        values = values.astype(object).map(str, na_action="ignore")
    return pd.Series(objects(values), index=values.index, dtype=object)


def tabulate(layer: str, frame: pd.DataFrame) -> Table:
    """A result's frame as it will be stored: the layer's own columns first, then any others under names that fit."""
    frame = frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
    shapes = getattr(frame, "active_geometry_name", None)
    columns, types = {}, {}
    for name in LAYERS[layer]:
        types[name] = COLUMNS[name].sql_type
        if name in frame:
            columns[name] = storable(frame[name], types[name], COLUMNS[name].decimals)
        else:
            columns[name] = pd.Series(np.full(len(frame), None), index=frame.index, dtype=object).pipe(
                storable, types[name], None
            )
    for name, values in frame.items():
        if name not in LAYERS[layer] and name != shapes:
            stored = free_name(str(name) or "column", [FID, GEOM, GEOMETRY, *types])
            types[stored] = _SQL_TYPES.get(pd.api.types.infer_dtype(values), "TEXT")
            columns[stored] = storable(values, types[stored], None)
    rows = pd.DataFrame(columns, copy=False)
    return Table(rows if shapes is None else rows.set_geometry(frame.geometry.rename(GEOMETRY)), types)
