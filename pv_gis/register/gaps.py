"""Bare gaps in tables. A run notes them, since an older flight that is entered later may show modules there."""

from __future__ import annotations

import json

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ..alignment.layouts import IN_PLACE_M
from ..geometry.modules import Modules, groups
from .matching import Look
from .result import Stored
from .rows import Row, parsed


def note_gaps(modules: Modules, keys: np.ndarray, look: Look) -> str:
    """List as JSON the places within tables that have no module and are seen to be bare.

    Each is a module's key and the metres east and north from that module, which hold wherever the register moves.
    """
    rows, offsets_m = [], []
    for table in groups(modules.table):
        addresses = np.column_stack([np.ones(len(table)), modules.tier[table], modules.col[table]])
        is_empty = np.ones(addresses.max(axis=0).astype(int)[1:], bool)
        is_empty[modules.tier[table] - 1, modules.col[table] - 1] = False
        if is_empty.any():
            centres = modules.corners[table].mean(axis=1)
            lattice = np.linalg.lstsq(addresses, centres - centres[0])[0]
            places = centres[0] + lattice[0] + (1 + np.argwhere(is_empty)) @ lattice[1:]
            nearest = KDTree(centres).query(places)[1]
            rows += table[nearest].tolist()
            offsets_m += (places - centres[nearest]).round(2).tolist()
    bare = np.logical_and(*look(modules.corners[rows] + np.reshape(offsets_m, (-1, 1, 2))))
    return json.dumps([[int(keys[rows[gap]]), *offsets_m[gap]] for gap in np.flatnonzero(bare)])


def missing_later(stored: Stored, panels: pd.DataFrame, modules: Modules) -> list[tuple[Row, pd.DataFrame]]:
    """List the runs of later surveys with a gap where this flight is the first to detect a module, and those modules.

    Row i of `panels` is module i.
    """
    is_first = panels["confidence"].notna() & ~panels["module_key"].isin(stored.sighted["module_key"])
    centres = pd.DataFrame(modules.centres, panels["module_key"])
    found = []
    for run in stored.runs:
        if run["survey"] in stored.survey.later and is_first.any():
            gaps = np.reshape(parsed(run["gaps"], []), (-1, 3))
            places = centres.reindex(gaps[:, 0]).to_numpy() + gaps[:, 1:]
            apart_m = KDTree(places[~np.isnan(places[:, 0])]).query(modules.centres)[0]
            found.append((run, panels[is_first & (apart_m < IN_PLACE_M)]))
    return [(run, missing) for run, missing in found if len(missing)]
