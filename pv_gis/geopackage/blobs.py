"""Shapes as a GeoPackage stores them: a header and an envelope before the WKB."""

from __future__ import annotations

import sqlite3
import struct
from collections.abc import Sequence
from functools import partial

import numpy as np
import shapely

_ENVELOPE_BYTES = (0, 32, 48, 48, 64)
_SPATIALITE_HEADER_BYTES = 39
_LITTLE_ENDIAN_WITH_ENVELOPE, _EMPTY = 0b11, 0b10000
EDGES = ("MinX", "MaxX", "MinY", "MaxY")


def _wkb(blob: bytes) -> bytes:
    # An SQL function such as ST_Translate leaves a shape in SpatiaLite's form, which GDAL and QGIS show all the same.
    if not blob.startswith(b"GP"):
        return blob[1:2] + blob[_SPATIALITE_HEADER_BYTES:-1]
    return blob[8 + _ENVELOPE_BYTES[blob[3] >> 1 & 7] :]


def decode(blobs: Sequence[bytes | None] | np.ndarray) -> np.ndarray:
    """Read shapes, with None for empty ones."""
    shapes = shapely.from_wkb(np.array([blob and _wkb(blob) for blob in blobs], object), on_invalid="ignore")
    shapes[shapely.is_empty(shapes)] = None
    return shapes


def as_multipart(shapes: np.ndarray) -> np.ndarray:
    shapes, single = shapes.copy(), shapely.get_type_id(shapes) == shapely.GeometryType.POLYGON
    shapes[single] = shapely.multipolygons(shapes[single], indices=np.arange(single.sum()))
    return shapes


def encode(shapes: np.ndarray, srs_id: int) -> list[bytes | None]:
    header = struct.pack("<2sBBi", b"GP", 0, _LITTLE_ENDIAN_WITH_ENVELOPE, srs_id)
    envelopes = shapely.bounds(shapes)[:, [0, 2, 1, 3]].astype("<f8")
    wkbs = shapely.to_wkb(shapes, output_dimension=2)
    return [wkb and header + envelope.tobytes() + wkb for envelope, wkb in zip(envelopes, wkbs, strict=True)]


def _edge(position: int, blob: bytes) -> float:
    if blob[:2] == b"GP" and blob[3] == _LITTLE_ENDIAN_WITH_ENVELOPE:
        return struct.unpack_from("<d", blob, 8 + 8 * position)[0]
    return shapely.bounds(decode([blob]))[0, (0, 2, 1, 3)[position]]


def add_spatial_functions(db: sqlite3.Connection) -> None:
    """Give a connection the functions that the triggers of a spatial index call."""
    db.create_function("ST_IsEmpty", 1, lambda blob: blob and bool(blob[3] & _EMPTY), deterministic=True)
    for position, edge in enumerate(EDGES):
        db.create_function(f"ST_{edge}", 1, partial(_edge, position), deterministic=True)
