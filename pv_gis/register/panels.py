"""The `panels` layer after a run: names, outlines and places, with everything of the user's left as it is."""

from __future__ import annotations

from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from ..geometry.frame import Frame
from ..schema import ADDRESS, GEOMETRY, NOT_OBSERVED, WIRING
from .known import Known
from .layers import panels_of, unused
from .matching import Matched
from .naming import COUNTED, complete_addresses
from .result import Move, Stored


@dataclass(frozen=True)
class Laid:
    """`panels` and `mapped` as they are to be stored. `in_run` has a row for each of the `Matched` modules."""

    panels: gpd.GeoDataFrame
    mapped: gpd.GeoDataFrame
    in_run: gpd.GeoDataFrame  # where this flight shows them, with their names and `module_key`


def _put(rows: pd.DataFrame, name: str, values: pd.Series) -> None:
    """Fill the cells of a column that `values` has the index of."""
    if len(values):
        rows[name] = rows[name].astype(object)
        rows.loc[values.index, name] = values.astype(object)


def _with_offered(modules: pd.DataFrame, written: pd.DataFrame, offered: pd.DataFrame) -> None:
    """Take over a drawing's names and columns, except into cells that a person has changed."""
    for name, values in offered.items():
        for rows in (modules, written):
            rows[name] = rows.get(name)
        values = values.dropna().astype(object)
        current, baseline = (rows.loc[values.index, name].astype(object) for rows in (modules, written))
        values = values[current.isna() | (current.fillna("") == baseline.fillna(""))]
        if name == "panel_id":
            values = unused(values, modules[name].drop(values.index).dropna())
        _put(modules, name, values)
        _put(written, name, values)


def _with_addresses(modules: pd.DataFrame, written: pd.DataFrame, keys: np.ndarray, matched: Matched) -> None:
    """Give an address to each module of this run that lacks one."""
    was_empty = modules.loc[keys, list(ADDRESS)].isna()
    addresses, raised = complete_addresses(modules.loc[keys], matched.modules, modules)
    offsets = raised.reindex(modules["table_id"], fill_value=0).to_numpy()
    for rows in (modules, written):
        rows[COUNTED] = rows[COUNTED].astype("Float64").astype(float) + offsets
        for name in ADDRESS:
            _put(rows, name, addresses.loc[was_empty[name], name])


def _to_layer(rows: pd.DataFrame, like: gpd.GeoDataFrame, frame: Frame) -> gpd.GeoDataFrame:
    """Rows by `module_key` and in metres, as a layer by `fid` in the coordinate system of `like`."""
    shapes = shapely.transform(rows[GEOMETRY].to_numpy(), lambda xy: frame.to_crs(xy, like.crs))
    layer = rows.assign(module_key=rows.index).set_index(rows["fid"].fillna(-1).to_numpy(int))
    return gpd.GeoDataFrame(layer.drop(columns=["fid", GEOMETRY]), geometry=shapes, crs=like.crs)


def lay_out(
    stored: Stored, known: Known, matched: Matched, offered: pd.DataFrame, move: Move, to_register: Move
) -> Laid:
    """Name the run's modules and merge them into the register's.

    `offered` has what the drawings say of each matched module. The register makes the `move` onto its latest flight.
    An older flight is moved `to_register` instead, and only adds the modules that the register lacks.
    """
    frame, is_new = move.frame, matched.known_row < 0
    keys = np.append(known.modules.index, 0)[matched.known_row]
    keys[is_new] = known.next_key + np.arange(is_new.sum())
    index = known.modules.index.delete(matched.dropped).append(pd.Index(keys[is_new]))
    modules, written = known.modules.reindex(index), known.written.reindex(index)
    modules[GEOMETRY] = move.apply_in_metres(modules[GEOMETRY].to_numpy(object, na_value=None))

    spelling = {name.lower(): name for name in modules}
    _with_offered(
        modules, written, offered.rename(columns=lambda name: spelling.get(name.lower(), name)).set_axis(keys)
    )
    _with_addresses(modules, written, keys, matched)

    in_run = panels_of(matched.modules, frame).set_axis(keys)
    deleted_by_id = modules.loc[keys, "panel_id"].isin(known.deleted_ids) | in_run["panel_id"].isin(known.deleted_ids)
    modules["deleted"] = modules["deleted"].isin([True]) | modules.index.isin(keys[is_new & deleted_by_id])
    in_run = in_run.assign(**modules.loc[keys, [*ADDRESS, *WIRING]], presence=matched.presence, module_key=keys)
    in_run["looks_bare"] = matched.looks_bare
    in_run.loc[modules.loc[keys, "deleted"], "presence"] = NOT_OBSERVED

    seen_anew = is_new | stored.survey.is_latest
    redrawn = seen_anew & ~matched.keeps_shape
    outlines = to_register.apply_in_metres(shapely.polygons(matched.modules.corners[redrawn]))
    _put(modules, GEOMETRY, pd.Series(outlines, keys[redrawn]))
    _put(modules, "origin", in_run.loc[redrawn, "origin"])
    for name in ("block", "confidence"):
        _put(modules, name, in_run.loc[seen_anew, name])
    # Once a module has been inspected, its observations tell its presence.
    _put(modules, "presence", in_run.loc[modules.loc[keys, "survey"].isna(), "presence"])
    centres = shapely.get_coordinates(shapely.centroid(modules[GEOMETRY].to_numpy()))
    modules["lon"], modules["lat"] = frame.lonlat(centres).T

    panels = _to_layer(modules[~modules["deleted"]].drop(columns=["deleted", "annotated"]), stored.panels, frame)
    fids = pd.Series(stored.mapped.index, stored.mapped["module_key"].to_numpy(int))
    mapped = _to_layer(written.assign(fid=fids.reindex(index), geometry=modules[GEOMETRY]), stored.mapped, frame)
    placeless = stored.mapped[stored.mapped.geometry.isna() & ~stored.mapped["module_key"].isin(index)]
    return Laid(_with_rows(panels, known.shapeless), _with_rows(mapped, placeless), in_run.reset_index(drop=True))


def _with_rows(layer: gpd.GeoDataFrame, others: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    return pd.concat([layer, others]) if len(others) else layer
