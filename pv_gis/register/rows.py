"""The rows of small layers as dictionaries, and how a person's edit of a row is told from the product's writing.

A row of `findings`, `tables` or `runs` has a `baseline`: what the product last wrote into it, by column. A cell that
differs from its baseline was typed by a person, whichever program they used.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterable
from typing import Any

import geopandas as gpd
import pandas as pd
import shapely

from ..schema import GEOMETRY, TYPED

Row = dict[str, Any]
FID = "fid"
NEW_FID = -1
# Columns that are JSON in the file, and their type in a row.
_JSON_TYPES = {"baseline": dict, "members": list}


def parsed(text: Any, default: Any) -> Any:
    """Parse a cell if it is text. Returns `default` for anything but its type: a person may have typed over it."""
    try:
        value = json.loads(text) if isinstance(text, str) else text
    except ValueError:
        return default
    return value if isinstance(value, type(default)) else default


def records(layer: pd.DataFrame) -> list[Row]:
    """List a layer's rows, each with its `fid`. An empty cell is None, also where QGIS's form wrote ""."""
    cells = pd.DataFrame(layer).to_numpy(dtype=object, na_value=None, copy=True)
    cells[cells == ""] = None
    names = [FID, *layer.columns]
    rows = [dict(zip(names, (fid, *row), strict=True)) for fid, row in zip(layer.index, cells.tolist(), strict=True)]
    for name in _JSON_TYPES.keys() & names:
        for row in rows:
            row[name] = parsed(row[name], _JSON_TYPES[name]())
    return rows


def as_layer(rows: list[Row], like: pd.DataFrame) -> pd.DataFrame:
    """Undo `records`, with at least the columns of `like`. A row without a `fid` is new."""
    names = [name for name in dict.fromkeys([*like, *(name for row in rows for name in row)]) if name != FID]
    cells = [[row.get(name) for name in names] for row in rows]
    layer = pd.DataFrame(cells, [row.get(FID, NEW_FID) for row in rows], names, dtype=object)
    for name in _JSON_TYPES.keys() & names:
        layer[name] = layer[name].map(json.JSONEncoder(ensure_ascii=False, sort_keys=True).encode, na_action="ignore")
    return gpd.GeoDataFrame(layer, geometry=GEOMETRY, crs=like.crs) if GEOMETRY in like else layer


def _as_baseline(value: Any) -> Any:
    return zlib.crc32(shapely.get_coordinates(value).tobytes()) if isinstance(value, shapely.Geometry) else value


def remember(row: Row, names: Iterable[str]) -> None:
    """Take these cells for the product's writing, by putting them into the row's baseline."""
    row["baseline"].update({name: _as_baseline(row.get(name)) for name in names})


def changed(row: Row, names: Iterable[str]) -> list[str]:
    """List those of the columns that a person has filled, changed or cleared."""
    return [name for name in names if _as_baseline(row[name]) != row["baseline"].get(name)]


def typed_over(row: Row, names: Iterable[str]) -> list[str]:
    """List those of the columns that hold a value, or a shape, of a person's."""
    return changed(row, (name for name in names if row.get(name) is not None))


def is_reshaped(row: Row) -> bool:
    return bool(typed_over(row, [GEOMETRY]))


def set_aside(row: Row, names: Iterable[str]) -> None:
    """Copy what a person typed into these columns to columns of their own, before the product writes over it."""
    row.update({name + TYPED: row[name] for name in typed_over(row, names)})


def propose(row: Row, values: Row) -> None:
    """Write values into columns that the user may change too, except into those that they did change."""
    free = values.keys() - typed_over(row, values)
    row.update({name: values[name] for name in free})
    remember(row, free)


def has_own_values(row: Row, product_columns: Iterable[str]) -> bool:
    """Tell whether anything is filled in outside these columns."""
    return any(row[name] is not None for name in row.keys() - {FID, GEOMETRY, *product_columns})
