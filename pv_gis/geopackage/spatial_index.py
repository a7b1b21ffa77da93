"""A layer's R-tree, as the GeoPackage standard's extension defines it.

SQLite takes longer to insert modules one by one than everything else in a write together, so the tree is packed here
and stored in the three tables that `rtree.c` documents under "Database Format of R-Tree Tables". GDAL does the same.
"""

from __future__ import annotations

import math
import sqlite3

import numpy as np

EXTENSION = ("gpkg_rtree_index", "http://www.geopackage.org/spec120/#extension_rtree", "write-only")
_CELL = np.dtype([("id", ">i8"), ("box", ">f4", 4)])  # min x, max x, min y, max y
_NODE_HEADER_BYTES = 4
_ROOT = 1
_VERSION_1_4 = 10400


def quoted(name: str) -> str:
    """A name as an SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def index_name(layer: str, column: str) -> str:
    return f"rtree_{layer}_{column}"


def _packing_order(boxes: np.ndarray, capacity: int) -> np.ndarray:
    """Sort-tile-recursive: strips from west to east, each from south to north."""
    per_strip = capacity * math.ceil(math.sqrt(len(boxes) / capacity))
    strips = np.argsort(np.argsort(boxes[:, 0])) // per_strip
    return np.lexsort((boxes[:, 2], strips))


def create_index(db: sqlite3.Connection, layer: str, column: str, fids: np.ndarray, bounds: np.ndarray) -> None:
    """Index the features that have (west, south, east, north) bounds."""
    name = index_name(layer, column)
    nodes, leaves, parents = (quoted(f"{name}_{part}") for part in ("node", "rowid", "parent"))
    db.execute(f"CREATE VIRTUAL TABLE {quoted(name)} USING rtree(id, minx, maxx, miny, maxy)")
    db.execute("INSERT INTO gpkg_extensions VALUES (?, ?, ?, ?, ?)", (layer, column, *EXTENSION))
    (node_bytes,) = db.execute(f"SELECT length(data) FROM {nodes}").fetchone()  # nosec B608
    capacity = (node_bytes - _NODE_HEADER_BYTES) // _CELL.itemsize

    placed = np.isfinite(bounds).all(axis=1)
    outward = np.array([-np.inf, np.inf, -np.inf, np.inf], dtype=np.float32)
    ids, boxes = fids[placed], np.nextafter(bounds[placed][:, [0, 2, 1, 3]].astype(np.float32), outward)
    depth, next_node = 0, _ROOT + 1
    while len(ids):
        order = _packing_order(boxes, capacity)
        cells = np.empty(len(ids), _CELL)
        cells["id"], cells["box"] = ids[order], boxes[order]
        starts = np.arange(0, len(ids), capacity)
        is_root = len(starts) == 1
        numbers = np.array([_ROOT]) if is_root else next_node + np.arange(len(starts))
        for number, members in zip(numbers.tolist(), np.split(cells, starts[1:]), strict=True):
            data = np.array([depth * is_root, len(members)], ">u2").tobytes() + members.tobytes()
            db.execute(f"INSERT OR REPLACE INTO {nodes} VALUES (?, ?)", (number, data.ljust(node_bytes, b"\0")))
        homes = numbers[np.argsort(order) // capacity]
        links = zip(ids.tolist(), homes.tolist(), strict=True)
        db.executemany(f"INSERT INTO {parents if depth else leaves} VALUES (?, ?)", links)  # nosec B608
        if is_root:
            break
        lows, highs = np.minimum.reduceat(boxes[order], starts), np.maximum.reduceat(boxes[order], starts)
        ids, boxes = numbers, np.where(outward < 0, lows, highs)
        depth, next_node = depth + 1, next_node + len(starts)


def create_triggers(db: sqlite3.Connection, layer: str, column: str, key: str) -> None:
    """The triggers that keep the index right when QGIS edits the layer. Version 1.4 of the standard changed them."""
    index, shape, fid = quoted(index_name(layer, column)), quoted(column), quoted(key)
    has, had = (f"({row}.{shape} NOT NULL AND NOT ST_IsEmpty({row}.{shape}))" for row in ("NEW", "OLD"))
    edges = {edge.lower(): f"ST_{edge}(NEW.{shape})" for edge in ("MinX", "MaxX", "MinY", "MaxY")}
    values = f"{index} VALUES (NEW.{fid}, {', '.join(edges.values())})"
    move = f"UPDATE {index} SET {', '.join(f'{edge} = {value}' for edge, value in edges.items())} WHERE id = NEW.{fid}"  # nosec B608
    remove = f"DELETE FROM {index} WHERE id = OLD.{fid}"  # nosec B608
    reshaped = f"UPDATE OF {shape} ON {quoted(layer)} WHEN OLD.{fid} = NEW.{fid} AND"
    renumbered = f"UPDATE ON {quoted(layer)} WHEN OLD.{fid} != NEW.{fid} AND"
    triggers = {
        "insert": (f"INSERT ON {quoted(layer)} WHEN {has}", f"INSERT OR REPLACE INTO {values}"),
        "delete": (f"DELETE ON {quoted(layer)} WHEN OLD.{shape} NOT NULL", remove),
        "update2": (f"{reshaped} NOT {has}", remove),
        "update4": (f"{renumbered} NOT {has}", f"DELETE FROM {index} WHERE id IN (OLD.{fid}, NEW.{fid})"),  # nosec B608
    }
    refile = (f"{renumbered} {has}", f"{remove}; INSERT OR REPLACE INTO {values}")
    if db.execute("PRAGMA user_version").fetchone()[0] < _VERSION_1_4:
        triggers |= {"update1": (f"{reshaped} {has}", f"INSERT OR REPLACE INTO {values}"), "update3": refile}
    else:
        triggers |= {
            "update5": refile,
            "update6": (f"{reshaped} {has} AND {had}", move),
            "update7": (f"{reshaped} {has} AND NOT {had}", f"INSERT INTO {values}"),
        }
    for suffix, (event, action) in triggers.items():
        db.execute(
            f"CREATE TRIGGER {quoted(f'{index_name(layer, column)}_{suffix}')} AFTER {event} BEGIN {action}; END"
        )
