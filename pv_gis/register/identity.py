"""Recognising the register's modules in a new flight, so that each keeps its id for life."""

from __future__ import annotations

from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from ..alignment import solver
from ..alignment.layouts import REACH_M, at_others, fit_layouts, pair_modules, tilted_like
from ..alignment.painting import Layout
from ..errors import AlignmentError
from ..geometry.frame import Frame
from ..geometry.modules import GIVEN, Modules
from ..raster.footprint import covers, merged, trusted
from .layers import panel_ids, table_ids, unused
from .previous import LASTING, Previous

PRESENT, MISSING, NOT_OBSERVED = "present", "missing", "not_observed"
# Any lattice can be pulled onto another table by table. Only the same plant needs less pulling than this.
MAX_PULL_M = 0.35
# The shares of each survey's modules on common ground that the other must have. Plants grow, or lose tables.
MOST, SOME = 0.75, 0.4
# Nearer to the edge of a raster, a module may be there and not be found.
EDGE_M = 1.0
# With another module's centre this near, the place is not bare.
TAKEN_M = 0.5
ADDRESS = ["tier", "col"]


@dataclass(frozen=True)
class Match:
    """How a flight continues a register."""

    previous: Previous
    moves_m: np.ndarray  # from where the register has each of its modules to where this flight does, or would
    absent: gpd.GeoDataFrame  # the register's modules that this flight doesn't have, with their `presence`
    skipped: pd.Series  # the ids of those that only this run of the flight left out, and that stay as they are
    bare: np.ndarray  # which of this flight's given modules are gone
    footprint: shapely.Geometry  # of all surveys, this one included


class _OtherPlantError(AlignmentError):
    """The register can't be continued. An output like that is set aside or replaced, not refused."""


def match_previous(
    previous: Previous | None, frame: Frame, modules: Modules, footprint: shapely.Geometry, panels: gpd.GeoDataFrame
) -> tuple[gpd.GeoDataFrame, Match | None, list[str]]:
    """`panels` with the register's ids, addresses and names; the match, if there is one; and notes."""
    if previous is None or not len(previous.corners):
        return panels, None, []
    try:
        partner, moves_m = _recognise(previous, modules, footprint)
    except _OtherPlantError:
        if previous.same_flight and (modules.origin != GIVEN).all() and not _shows_any(footprint, previous.corners):
            # Another --area of the flight that the register already has.
            partner, moves_m = np.full(len(modules), -1), np.zeros((len(previous.corners), 2))
        elif previous.asked_for:
            raise
        else:
            return panels, None, []
    old, paired = previous.panels, partner >= 0
    named = panels["panel_id"].to_numpy(object) != panel_ids(table_ids(modules.table), modules.tier, modules.col)
    renamed = panels["panel_id"].to_numpy(object)[paired] != old["panel_id"].to_numpy(object)[partner[paired]]
    if not previous.asked_for and named.any() and renamed.mean() > 0.5:
        return panels, None, [f"The given modules have other ids than those in {previous.path.name}, and keep theirs."]

    rest = np.delete(np.arange(len(old)), partner[paired])
    corners = previous.corners[rest] + moves_m[rest, None]
    presence = _presence(previous, rest, corners, modules, footprint)
    rest, corners, presence = (part[pd.notna(presence)] for part in (rest, corners, presence))
    lon, lat = frame.lonlat(corners.mean(axis=1)).T
    absent = old.loc[rest, LASTING].assign(presence=presence, lat=lat, lon=lon)
    skipped = rest[previous.same_flight & ~covers(footprint, corners.mean(axis=1, keepdims=True))]
    if len(skipped):
        found = old.loc[skipped].drop(columns=[*LASTING, "lat", "lon", "finding_id"])
        absent = absent.join(found.drop(columns="presence"))
        absent.loc[skipped, "presence"] = found["presence"]
    panels, absent = _continue_ids(panels, modules.centres, old, partner, absent, named)

    bare, typical_m = _bare(previous, modules, partner, footprint), np.median(moves_m, axis=0)
    if previous.footprint is not None:
        footprint = merged([footprint, shapely.transform(previous.footprint, lambda xy: xy + typical_m)])
    absent = gpd.GeoDataFrame(absent, geometry=frame.polygons(corners), crs=frame.crs)
    match = Match(previous, moves_m, absent, old["panel_id"][skipped], bare, footprint)
    return panels, match, _notes(match, paired, typical_m)


def _recognise(previous: Previous, modules: Modules, footprint: shapely.Geometry) -> tuple[np.ndarray, np.ndarray]:
    """Each module's row in the register or -1, and how far each of the register's modules has moved."""
    other_plant = _OtherPlantError(
        f"{previous.path} is not a survey of this plant: its modules don't fit these within {REACH_M} m. "
        "Give --previous an earlier survey that overlaps this one, or leave it out."
    )
    corners = previous.corners
    if not len(modules):
        if not covers(footprint, corners[:, :1]).any():
            raise other_plant
        return np.zeros(0, int), np.zeros((len(corners), 2))
    known = None if previous.footprint is None else trusted(previous.footprint, corners)[0]
    fit = fit_layouts(tilted_like(modules, corners), footprint, Layout(corners, known, str(previous.path)))
    if fit is None:
        raise other_plant
    expected_m = (fit.least() if previous.same_rasters else fit).at(modules.centres)
    modules = tilted_like(modules, corners, expected_m)
    partner, shift_m = pair_modules(modules, corners, expected_m)
    pull_m = np.linalg.norm(corners[partner].mean(axis=1) - modules.centres - expected_m, axis=1)
    agreeing = ((partner >= 0) & (pull_m < MAX_PULL_M)).sum()
    if not agreeing:
        raise other_plant
    moves_m = -at_others(modules, partner, shift_m, corners)
    there = covers(footprint, corners + moves_m[:, None]) & (previous.panels["presence"] != MISSING).to_numpy()
    here = len(modules) if known is None else covers(known, modules.corners + shift_m[:, None]).sum()
    fewer, more = sorted([there.sum(), here])
    # Given modules may be any part of the plant.
    if agreeing < MOST * fewer or (agreeing < SOME * more and not (modules.origin == GIVEN).all()):
        raise other_plant
    if fit.ambiguous and not previous.same_rasters:
        raise AlignmentError(
            f"This flight fits {previous.path} equally well one row or module further on, so its ids can't be kept "
            "safely. Check that it is the same plant and that the flight has a corner of the array, or write to a new "
            "file without --previous."
        )
    return partner, moves_m


def _shows_any(footprint: shapely.Geometry, corners: np.ndarray) -> bool:
    return bool(covers(footprint.buffer(-EDGE_M), corners).any())


def _bare(previous: Previous, modules: Modules, partner: np.ndarray, footprint: shapely.Geometry) -> np.ndarray:
    """The given modules that the detector saw in an earlier flight and not in this one. It may never see some."""
    bare = (modules.origin == GIVEN) & (partner >= 0)
    if not bare.any():
        return bare
    before, unseen = previous.panels.iloc[partner], np.isnan(modules.confidence)
    was_given, was_missing = before["origin"].isin(["given"]), before["presence"].isin([MISSING])
    # On the same flight, a module drawn where the detector had left a gap corrects that.
    due = was_missing & was_given if previous.same_flight else was_missing | ~was_given | before["confidence"].notna()
    bare &= covers(footprint.buffer(-EDGE_M), modules.corners)
    # Where the detector fails, or the modules could not be aligned, its silence means nothing.
    return bare & due.to_numpy() & unseen & ((bare & ~unseen).sum() > SOME * bare.sum())


def _presence(
    previous: Previous, rows: np.ndarray, corners: np.ndarray, modules: Modules, footprint: shapely.Geometry
) -> np.ndarray:
    """For the register's modules that found no partner: missing, not observed, or None if they were never there."""
    presence = np.full(len(rows), NOT_OBSERVED, dtype=object)
    if not len(rows) or not len(modules):
        return presence
    seen, given = covers(footprint.buffer(-EDGE_M), corners), bool((modules.origin == GIVEN).all())
    was_missing = (previous.panels["presence"].to_numpy(object) == MISSING)[rows]
    if previous.same_flight:
        # Nothing has left the plant between two runs on one flight: this run only corrects the last.
        if given or previous.surveys <= 1:
            presence[covers(footprint, corners.mean(axis=1, keepdims=True)) & ~was_missing] = None
        presence[seen & was_missing] = MISSING
    else:
        bare = KDTree(modules.centres, balanced_tree=False).query(corners.mean(axis=1))[0] > TAKEN_M
        presence[seen & bare & (was_missing | (not given))] = MISSING
    return presence


def _continue_ids(
    panels: gpd.GeoDataFrame,
    centres: np.ndarray,
    old: pd.DataFrame,
    partner: np.ndarray,
    absent: pd.DataFrame,
    named: np.ndarray,
) -> tuple[gpd.GeoDataFrame, pd.DataFrame]:
    """Known modules take their ids. Others are counted on from the nearest known one of their table."""
    paired, table = partner >= 0, pd.factorize(panels["table_id"])[0]
    before = old.reindex(partner).set_axis(panels.index)
    guide = np.arange(len(panels))
    if paired.any() and not paired.all():
        apart = np.column_stack([centres, table * 1e5])
        guide[~paired] = np.flatnonzero(paired)[KDTree(apart[paired], balanced_tree=False).query(apart[~paired])[1]]
    guide = np.where(table[guide] == table, guide, np.arange(len(panels)))

    table_id = before["table_id"].iloc[guide].set_axis(panels.index).astype(object)
    fresh = table_id.isna().to_numpy()
    last = pd.Series(old["table_id"].dropna().unique(), dtype="string").str.extract(r"^T(\d{1,9})")[0].dropna()
    numbered = table_ids(max(map(int, last), default=0) + 1 + pd.factorize(table[fresh])[0])
    table_id[fresh] = np.where(named[fresh], panels["table_id"][fresh], numbered)

    now, then = panels[ADDRESS].astype(float), before[ADDRESS].astype(float)
    # A table near the angle at which counting changes direction may be counted from its other end this time.
    centred = [part - part.groupby(table).transform("mean") for part in (now.where(then.notna()), then)]
    sign = np.where((centred[0] * centred[1]).groupby(table).transform("sum") < 0, -1, 1)
    address = (then.to_numpy()[guide] + sign * (now - now.to_numpy()[guide])).fillna(now)
    # Where a table proves to start earlier, its columns count from there, as a technician would. Ids stay.
    raised = (1 - address.groupby(table_id).min()).clip(lower=0)
    address = (address + raised.loc[table_id].to_numpy()).astype(int)
    absent = absent.assign(**absent[ADDRESS] + raised.reindex(absent["table_id"], fill_value=0).to_numpy(int))

    new = ~paired
    proposed = np.where(named[new], panels["panel_id"][new], panel_ids(table_id[new], *address[new].to_numpy().T))
    panel_id = before["panel_id"].astype(object)
    panel_id[new] = unused(pd.Series(proposed, dtype=object), old["panel_id"]).to_numpy()
    inherited = {name: before[name] for name in ("inverter", "string_id") if name not in panels}
    return panels.assign(panel_id=panel_id, table_id=table_id, **address, **inherited), absent


def _notes(match: Match, paired: np.ndarray, typical_m: np.ndarray) -> list[str]:
    counts = {"new": (~paired).sum(), **match.absent["presence"].value_counts().to_dict()}
    counts["outside this run, and left as they were"] = counts.pop(PRESENT, 0)
    counts[MISSING] = counts.get(MISSING, 0) + match.bare.sum()
    others = "".join(f"; {count:,} {name.replace('_', ' ')}" for name, count in counts.items() if count)
    if match.previous.same_flight and not others:
        return []
    notes = [f"{(paired & ~match.bare).sum():,} modules keep their ids from {match.previous.path.name}{others}."]
    if np.linalg.norm(typical_m) > MAX_PULL_M:
        notes.append(f"This flight lies {solver.in_words(typical_m)} of the last, and the register now lies with it.")
    return notes
