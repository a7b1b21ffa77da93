"""Carrying what a person typed into a stored layer over to the rows of a new result."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from ..schema import COLUMNS, GEOMETRY, KEYS, LAYERS
from .fingerprints import EMPTY, Edited, fingerprint, first_match
from .table import Table, objects, typed

# The owner's names come from a drawing that need not be given again each time.
_NAMES = ("inverter", "string_id")
# Two outlines of one module in one flight have their centres this close, as a share of its size: about 25 cm.
_SAME_PLACE = 0.2


@dataclass
class Draft:
    """A new layer on its way to the file. Arrays and frames follow its rows."""

    table: Table
    written: pd.DataFrame  # the hash of the product's own value in each cell, so that an edit stays one
    drawn: np.ndarray
    fids: np.ndarray  # the feature id that the row has in the file, or 0

    @classmethod
    def of(cls, table: Table) -> Draft:
        count = len(table.rows)
        return cls(table, fingerprint(table.rows), np.zeros(count, dtype=bool), np.zeros(count, dtype=np.int64))

    def column(self, name: str, sql_type: str) -> str:
        """The draft's spelling of a stored column, which is added if need be. SQLite ignores case."""
        name = next((ours for ours in self.table.types if ours.lower() == name.lower()), name)
        if name not in self.table.types:
            self.table.types[name] = sql_type
            self.table.rows[name] = typed(np.full(len(self.drawn), None), sql_type, self.table.rows.index)
            self.written[name] = np.uint32(EMPTY)
        return name

    def put(self, name: str, rows: np.ndarray, values: np.ndarray | str, written: np.ndarray | int) -> None:
        """Fill some cells of a column, and record what the product had to say about them."""
        frame = self.table.rows
        cells, hashes = objects(frame[name]).copy(), self.written[name].to_numpy().copy()
        cells[rows], hashes[rows] = values, written
        self.written[name] = hashes
        if name == GEOMETRY:
            frame[name] = gpd.array.from_shapely(cells, frame.crs)
        else:
            frame[name] = typed(cells, self.table.types[name], frame.index)


def match_by_id(layer: str, old: Edited, draft: Draft) -> np.ndarray:
    """The draft's row for each stored row, or -1. Of a row and its pasted copy, the original is matched."""
    order = np.argsort(old.drawn, kind="stable")
    ids = objects(old.table.rows[KEYS[layer]])
    return first_match(ids[order], objects(draft.table.rows[KEYS[layer]]))[np.argsort(order)]


def renumber_by_place(old: dict[str, Edited], panels: pd.DataFrame) -> dict[str, Edited]:
    """Stored layers of the same flight under the new result's ids. Nothing, if most modules lie elsewhere."""
    stored = old["panels"].table.rows
    before, now = stored.geometry.to_numpy(), panels.geometry.to_numpy()
    if not len(before) or not len(now):
        return {}
    reach = _SAME_PLACE * np.sqrt(np.median(shapely.area(now)))
    tree = shapely.STRtree(shapely.centroid(now))
    rows, targets = tree.query_nearest(shapely.centroid(before), max_distance=reach, all_matches=False)
    if 2 * len(rows) < min(len(before), len(now)):
        return {}
    new_ids = {
        key: dict(zip(objects(stored[key])[rows], objects(panels[key])[targets], strict=True))
        for key in ("panel_id", "table_id")
        if key in stored
    }
    renumbered = {}
    for layer, edited in old.items():
        frame = edited.table.rows.copy()
        for key in frame.columns.intersection(list(new_ids)):
            frame[key] = typed([name and new_ids[key].get(name) for name in frame[key]], "TEXT", frame.index)
        renumbered[layer] = replace(edited, table=Table(frame, edited.table.types))
    return renumbered


def carry_cells(
    layer: str, old: Edited, draft: Draft, target: np.ndarray, same_flight: bool, inherited: Collection[str] = ()
) -> np.ndarray:
    """Copy each edit to the draft's row `target`, and return True for the stored rows with one that can't follow.

    A correction of what a flight showed holds for that flight. It follows into another only while the product goes on
    saying the same, lest last year's "normal" hide this year's fault. `inherited` columns follow, edited or not.
    """
    stuck = (target < 0) & old.touched
    rows = np.flatnonzero(target >= 0)
    to = target[rows]
    for name, values in old.table.rows.items():
        ours = name if name == GEOMETRY else draft.column(name, old.table.types[name])
        is_users = ours not in (*LAYERS[layer], GEOMETRY)
        fresh, written = draft.written[ours].to_numpy()[to], old.written[name].to_numpy()[rows]
        edited = old.changed[name].to_numpy()[rows] & (is_users | ~old.drawn[rows])
        adopted = fresh == old.now[name].to_numpy()[rows]
        if ours == KEYS[layer] or (ours == GEOMETRY and layer != "findings"):
            stuck[rows] |= edited & ~adopted
            continue
        lasting = is_users or (ours in COLUMNS and COLUMNS[ours].lasting)
        follows = edited & (lasting | same_flight | adopted | (fresh == written))
        stuck[rows] |= edited & ~follows
        if is_users or ours in _NAMES:
            follows |= (fresh == EMPTY) & ~adopted
        if is_users:
            draft.table.types[ours] = old.table.types[name]
        follows |= ours in inherited
        if follows.any():
            draft.put(ours, to[follows], objects(values)[rows[follows]], written[follows])
    return stuck
