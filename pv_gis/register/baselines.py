"""Rows as dictionaries, and the baseline by which a person's edit of a row is told from the product's own writing."""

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


def records(layer: pd.DataFrame) -> list[Row]:
    """Rows as plain values, with their `fid`, and None for what is empty. QGIS's forms can write "" for that."""
    cells = pd.DataFrame(layer).to_numpy(dtype=object, na_value=None).tolist()
    return [
        {FID: fid} | {name: None if value == "" else value for name, value in zip(layer.columns, row, strict=True)}
        for fid, row in zip(layer.index, cells, strict=True)
    ]


def as_layer(rows: list[Row], like: pd.DataFrame) -> pd.DataFrame:
    """The inverse of `records`. A row without a `fid` is new, and gets -1."""
    names = dict.fromkeys([*like.columns, *(name for row in rows for name in row if name != FID)])
    cells = [[row.get(name) for name in names] for row in rows]
    layer = pd.DataFrame(cells, [row.get(FID, -1) for row in rows], list(names), dtype=object)
    return gpd.GeoDataFrame(layer, geometry=GEOMETRY, crs=like.crs) if GEOMETRY in like else layer


def parsed(text: Any, default: Any) -> Any:
    """JSON of the same type as `default`, or else `default`: a person may have typed over it."""
    try:
        value = json.loads(text)
    except (TypeError, ValueError):
        return default
    return value if isinstance(value, type(default)) else default


def baseline_of(row: Row) -> Row:
    """What the product last wrote into a row, by column, and its notes on the row. Empty if a person added the row."""
    return parsed(row.get("baseline"), {})


def shape_checksum(shape: shapely.Geometry | None) -> int:
    return zlib.crc32(shapely.get_coordinates(shape).tobytes())


def is_reshaped(row: Row, baseline: Row) -> bool:
    return row[GEOMETRY] is not None and shape_checksum(row[GEOMETRY]) != baseline.get(GEOMETRY)


def typed_over(row: Row, baseline: Row, names: Iterable[str]) -> list[str]:
    """Those of the columns that hold a value which the product did not write."""
    return [name for name in names if row.get(name) is not None and row[name] != baseline.get(name)]


def set_aside(row: Row, names: Iterable[str]) -> None:
    """Copy typed values to columns of the user's own, before the product writes over them."""
    row.update({name + TYPED: row[name] for name in names})


def propose(row: Row, baseline: Row, values: Row) -> None:
    """Write values into columns that the user may change too, and leave those that they did change."""
    theirs = typed_over(row, baseline, values.keys() - {GEOMETRY})
    if is_reshaped(row, baseline):
        theirs.append(GEOMETRY)
    for name, value in values.items():
        if name not in theirs:
            row[name] = value
            baseline[name] = shape_checksum(value) if name == GEOMETRY else value


def has_own_values(row: Row, product_columns: Iterable[str]) -> bool:
    """Whether anything is filled in outside these columns."""
    return any(row[name] is not None for name in row.keys() - {FID, GEOMETRY, *product_columns})
