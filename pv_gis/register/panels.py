"""The `panels` layer after a run: names, outlines and places, with everything of the user's left as it is."""

from __future__ import annotations

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from ..geometry.frame import Frame
from ..geometry.modules import ORIGINS, Modules
from ..schema import ADDRESS, GEOMETRY, NOT_OBSERVED, WIRING
from .known import Known, is_typed
from .matching import Matched
from .naming import COUNTED, complete_addresses, panel_ids, table_ids, unused
from .result import Move, Stored
from .rows import FID, NEW_FID


def panels_of(modules: Modules, frame: Frame) -> gpd.GeoDataFrame:
    """Make a row for each addressed module, in their order."""
    table_id, (lon, lat) = table_ids(modules.table), frame.lonlat(modules.centres).T
    columns = {
        "panel_id": panel_ids(table_id, modules.tier, modules.col),
        "table_id": table_id,
        "tier": modules.tier,
        "col": modules.col,
        "block": modules.block + 1,
        "origin": np.array(ORIGINS, dtype=object)[modules.origin],
        "confidence": modules.confidence,
        "lat": lat,
        "lon": lon,
    }
    return gpd.GeoDataFrame(columns, geometry=frame.polygons(modules.corners), crs=frame.crs)


def _put(rows: pd.DataFrame, name: str, values: pd.Series) -> None:
    """Fill the cells of a column that `values` has the index of, whatever the types of the two."""
    if len(values):
        rows[name] = rows[name].astype(object)
        rows.loc[values.index, name] = values.astype(object)


def _take_offered(modules: pd.DataFrame, written: pd.DataFrame, offered: pd.DataFrame) -> None:
    """Take over a drawing's names and columns, except into cells that a person has changed."""
    spelling = {name.lower(): name for name in modules}
    for given_name, values in offered.items():
        name, values = spelling.get(given_name.lower(), given_name), values.dropna()
        modules[name], written[name] = modules.get(name), written.get(name)
        values = values[~is_typed(modules.loc[values.index, name], written.loc[values.index, name])]
        if name == "panel_id":
            values = unused(values.astype(object), taken=modules[name].drop(values.index).dropna())
        _put(modules, name, values)
        _put(written, name, values)


def _give_addresses(modules: pd.DataFrame, written: pd.DataFrame, keys: np.ndarray, matched: Matched) -> None:
    """Give an address to each module of this run that lacks one."""
    was_empty = modules.loc[keys, list(ADDRESS)].isna()
    addresses, raised = complete_addresses(modules.loc[keys], matched.modules, modules)
    offsets = raised.reindex(modules["table_id"], fill_value=0).to_numpy()
    for rows in (modules, written):
        rows[COUNTED] = rows[COUNTED].astype("Float64").astype(float) + offsets
        for name in ADDRESS:
            _put(rows, name, addresses.loc[was_empty[name], name])


def _by_fid(rows: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    return rows.assign(module_key=rows.index).set_index(rows[FID].fillna(NEW_FID).to_numpy(int)).drop(columns=FID)


def _keys(known: Known, matched: Matched) -> np.ndarray:
    """Give each matched module its `module_key`: the register's, or the next free one."""
    is_new, keys = matched.known_row < 0, np.empty(len(matched.known_row), int)
    keys[~is_new] = known.modules.index[matched.known_row[~is_new]]
    keys[is_new] = max(known.modules.index.union(known.written.index), default=0) + 1 + np.arange(is_new.sum())
    return keys


def _deleted_keys(known: Known, *new_ids: pd.Series) -> pd.Index:
    """List the deleted modules. Format 1 kept only their ids, so there it is the new module that gets such an id."""
    deleted_ids = known.written.loc[known.written.geometry.isna(), "panel_id"]
    return known.modules.index[known.deleted].append([ids.index[ids.isin(deleted_ids)] for ids in new_ids]).unique()


def _place(modules: gpd.GeoDataFrame, outlines: gpd.GeoSeries, move: Move) -> None:
    """Give modules their new `outlines`, move the others, and update `lon` and `lat`."""
    moved = move.apply(modules.geometry.drop(outlines.index))
    modules[GEOMETRY] = pd.concat([moved, outlines.to_crs(modules.crs)]).reindex(modules.index)
    centres = shapely.get_coordinates(shapely.centroid(modules.geometry.to_numpy()))
    modules["lon"], modules["lat"] = move.frame.lonlat(move.frame.from_crs(centres, modules.crs)).T


def lay_out(
    stored: Stored, known: Known, matched: Matched, offered: pd.DataFrame, move: Move, to_register: Move
) -> tuple[gpd.GeoDataFrame, gpd.GeoDataFrame, gpd.GeoDataFrame]:
    """Name the run's modules and merge them into the register's.

    `offered` has what the drawings say of each matched module. The register makes the `move` onto its latest flight.
    An older flight is moved `to_register` instead, and only adds the modules that the register lacks.

    Returns the rows of `panels`, those of `pv_gis_modules`, and a row for each matched module as this flight shows it.
    """
    keys, is_new = _keys(known, matched), matched.known_row < 0
    index = known.modules.index.delete(matched.dropped).append(pd.Index(keys[is_new]))
    modules, written = known.modules.reindex(index), known.written.reindex(index)
    _take_offered(modules, written, offered.set_axis(keys))
    _give_addresses(modules, written, keys, matched)

    in_run = panels_of(matched.modules, move.frame).set_axis(keys)
    deleted = _deleted_keys(known, in_run.loc[is_new, "panel_id"], modules.loc[keys[is_new], "panel_id"])
    in_run = in_run.assign(**modules.loc[keys, [*ADDRESS, *WIRING]], module_key=keys, looks_bare=matched.looks_bare)
    in_run["presence"] = np.where(np.isin(keys, deleted), NOT_OBSERVED, matched.presence)

    seen_anew = is_new | stored.survey.is_latest
    redrawn = seen_anew & ~matched.keeps_shape
    _place(modules, to_register.apply(in_run.geometry[redrawn]), move)
    _put(modules, "origin", in_run.loc[redrawn, "origin"])
    _put(modules, "block", in_run.loc[seen_anew, "block"])
    _put(modules, "confidence", in_run.loc[seen_anew, "confidence"])
    # Once a module has been inspected, its observations tell its presence.
    _put(modules, "presence", in_run.loc[modules.loc[keys, "survey"].isna(), "presence"])
    written[GEOMETRY] = modules.geometry.to_crs(stored.mapped.crs)
    return _by_fid(modules.drop(deleted)), _by_fid(written), in_run.reset_index(drop=True)
