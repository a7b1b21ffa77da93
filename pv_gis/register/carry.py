"""What an earlier GeoPackage holds, and how much of the user's work in it follows into a new result."""

from __future__ import annotations

import sqlite3
from dataclasses import replace

import geopandas as gpd
import pandas as pd
from pyproj import CRS
from pyproj.exceptions import ProjError

from ..output.container import column_types, read_table, table_names
from ..output.schema import INSPECTED, KEYS
from ..output.table import Table, tabulate
from .edits import Draft, carry_cells, match_by_id
from .fingerprints import Edited, find_edits, load_fingerprints
from .verdicts import carry_findings


def _in_crs(edited: Edited, crs: CRS | None) -> Edited:
    rows = edited.table.rows
    if rows.crs == crs:
        return edited
    try:
        rows = rows.to_crs(crs)
    except (ProjError, ValueError):  # one of them is a picture's own grid, which is nowhere on the earth
        rows = rows.set_crs(crs, allow_override=True)
    return replace(edited, table=Table(rows, edited.table.types))


def read_edits(db: sqlite3.Connection, crs: CRS | None) -> tuple[dict[str, Edited], set[str]]:
    """The layers that have the shapes and ids of this product's, and the names of those that others wrote."""
    layers, present = {}, set(KEYS).intersection(table_names(db))
    for layer in present:
        if KEYS[layer] in column_types(db, layer):
            try:
                table = read_table(db, layer)
            except NotImplementedError:  # Shapely has no curves, and neither have this product's layers
                continue
            if isinstance(table.rows, gpd.GeoDataFrame):
                layers[layer] = _in_crs(find_edits(layer, table, load_fingerprints(db, layer)), crs)
    return layers, {layer for layer in present if layer not in layers or layers[layer].foreign}


def carry(
    old: dict[str, Edited], drafts: dict[str, Draft], same_flight: bool, inspected: bool
) -> tuple[list[str], list[str]]:
    """Bring the user's work in layers that share the drafts' ids into the drafts.

    Returns the layers with edits that could not follow, and what to tell the user.
    """
    stranded: list[str] = []
    notes: list[str] = []
    for layer in ("panels", "tables"):
        if edited := old.get(layer):
            draft = drafts[layer]
            target = match_by_id(layer, edited, draft)
            draft.fids[target[target >= 0]] = edited.table.rows.index[target >= 0]
            inherited = () if inspected or edited.foreign else INSPECTED[layer]
            stuck = carry_cells(layer, edited, draft, target, same_flight, inherited)
            if stuck.any() or edited.drawn.any() or edited.deleted:
                stranded.append(layer)
    if "findings" in old:
        panels = drafts["panels"].table.rows
        if "findings" not in drafts:
            drafts["findings"] = Draft.of(tabulate("findings", panels.iloc[:0][["geometry"]]))
        old_panels: pd.DataFrame = old["panels"].table.rows if "panels" in old else panels.iloc[:0]
        followed, notes = carry_findings(
            old["findings"], old_panels, drafts["findings"], panels, same_flight, inspected
        )
        if not followed:
            stranded.append("findings")
    return stranded, notes
