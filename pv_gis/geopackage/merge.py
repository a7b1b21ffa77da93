"""What an earlier GeoPackage holds, and how much of the user's work in it follows into a new result."""

from __future__ import annotations

import sqlite3
from dataclasses import replace

import geopandas as gpd
import pandas as pd
import shapely
from pyproj import CRS
from pyproj.exceptions import ProjError

from ..schema import GEOMETRY, INSPECTED, KEYS, LAYERS
from .container import column_types, read_chunks, read_table, table_names
from .edits import Draft, carry_cells, match_by_id
from .fingerprints import Edited, find_edits, fingerprint, load_fingerprints
from .table import Table, tabulate
from .verdicts import carry_findings

# What an inspection writes anew for each module, and needs of the stored ones only where a person changed it.
_REMADE = set(LAYERS["panels"]) - {"panel_id", "table_id", "inverter", "string_id", "finding_id"}


def _in_crs(edited: Edited, crs: CRS | None) -> Edited:
    rows = edited.table.rows
    if rows.crs == crs:
        return edited
    try:
        rows = rows.to_crs(crs)
    except (ProjError, ValueError):  # one of them is a picture's own grid, which is nowhere on the earth
        rows = rows.set_crs(crs, allow_override=True)
    return replace(edited, table=Table(rows, edited.table.types))


def _read(db: sqlite3.Connection, layer: str, inspected: bool) -> Edited | None:
    """None for a layer without shapes. Modules are many, so their outlines and unedited measurements are let go."""
    hashes, parts = [], []
    for chunk in read_chunks(db, layer):
        rows = chunk.rows
        if not isinstance(rows, gpd.GeoDataFrame):
            return None
        hashes.append(fingerprint(rows))
        if layer == "panels":
            centres = gpd.array.from_shapely(shapely.centroid(rows.geometry.to_numpy()), rows.crs)
            kept = rows.columns.difference([*_REMADE, GEOMETRY], sort=False)
            # A copy, since a view would keep all of the chunk alive.
            rows = gpd.GeoDataFrame(rows[kept].copy(), geometry=centres)
        parts.append(rows)
    table = Table(pd.concat(parts), chunk.types)
    edited = find_edits(layer, table, pd.concat(hashes), load_fingerprints(db, layer))
    left_out = [name for name in table.types if name not in table.rows]
    if needed := [name for name in left_out if not inspected or edited.changed[name].any()]:
        table.rows[needed] = read_table(db, layer, needed, shapes=False).rows
    return edited


def read_edits(db: sqlite3.Connection, crs: CRS | None, inspected: bool) -> tuple[dict[str, Edited], set[str]]:
    """The layers that have the shapes and ids of this product's, and the names of those that others wrote."""
    layers, present = {}, set(KEYS).intersection(table_names(db))
    for layer in present:
        if KEYS[layer] in column_types(db, layer):
            try:
                edited = _read(db, layer, inspected)
            except NotImplementedError:  # Shapely has no curves, and neither have this product's layers
                continue
            if edited:
                layers[layer] = _in_crs(edited, crs)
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
