"""What became of each finding since the last survey."""

from __future__ import annotations

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from ..geometry.frame import Frame
from ..schema import HISTORY
from .identity import PRESENT, Match, unused
from .previous import EXCESS

NEW, PERSISTING, WORSE, RESOLVED, NOT_OBSERVED = HISTORY
# One fault reads this much warmer or cooler from flight to flight, with the wind and where the pixels fall.
WORSE_SHARE, WORSE_K = 0.25, 1.5
# A module stands out from this many times what is usual in its flight block.
STANDS_OUT = 1.5
# A string carries one current, so a few modules under glint don't hide that it is back.
SEEN_SHARE = 0.8
# What is left of a string's fault where most of the string is repaired, or outside the flight.
PART_OF_A_STRING = ("warm_module", "patchwork")


def _members(findings: pd.DataFrame, panels: pd.DataFrame) -> pd.DataFrame:
    """A row for each finding and module of it: `row`, `panel_id`, and whether it is of a string, a gap or a module."""
    listed = pd.DataFrame(findings[["finding_id", "panel_id"]], dtype=object).assign(row=np.arange(len(findings)))
    marked = pd.DataFrame(panels.loc[panels["finding_id"].notna(), ["finding_id", "panel_id"]], dtype=object)
    members = pd.concat([listed, marked.merge(listed[["finding_id", "row"]], on="finding_id")])
    members = members[["row", "panel_id"]].drop_duplicates()
    # A resolved string is on no module any more, and keeps one row without.
    members = members[members["panel_id"].notna() | ~members["row"].duplicated(keep=False)].reset_index(drop=True)
    kind = np.select([findings["source"].isin(["history"]), findings["panel_id"].isna()], ["gap", "string"], "module")
    return members.assign(kind=kind[members["row"]])


def compare_findings(
    panels: gpd.GeoDataFrame, findings: gpd.GeoDataFrame, match: Match, frame: Frame
) -> tuple[pd.Series, gpd.GeoDataFrame, pd.DataFrame]:
    """Each module's `finding_id`; the findings with their lasting ids and `history`; and the earlier ones now unseen.

    A finding continues the earlier one with which it shares the most modules.
    """
    previous = match.previous
    old = previous.findings
    if not previous.same_flight:
        old = old[~old["history"].isin([RESOLVED])].reset_index(drop=True)
    before, now = _members(old, previous.panels), _members(findings, panels)
    shared = before.dropna().merge(now, on="panel_id", suffixes=("_old", ""))
    remnant = (shared["kind_old"] == "string") & findings["class"].isin(PART_OF_A_STRING).to_numpy()[shared["row"]]
    shared = shared[(shared["kind_old"] == shared["kind"]) | remnant]
    links = shared.value_counts(["row", "row_old", "kind", "kind_old"], sort=False).reset_index()
    links = links.sort_values("count", ascending=False, kind="stable").drop_duplicates("row")

    then, current = old.iloc[links["row_old"]].reset_index(), findings.iloc[links["row"]].reset_index()
    if previous.same_flight:
        states = then["history"].fillna(NEW).replace([RESOLVED, NOT_OBSERVED], PERSISTING).to_numpy()
    else:
        healthy = previous.panels["good_view"].isin([True]) & previous.panels["finding_id"].isna()
        gained = np.bincount(now["row"], now["panel_id"].isin(previous.panels["panel_id"][healthy]), len(findings))
        spread = gained[links["row"]] > WORSE_SHARE * links["count"].to_numpy()
        states = np.where(_is_worse(then, current) | spread, WORSE, PERSISTING)
    history = np.full(len(findings), NEW, dtype=object)
    same_ids = _unchanged(previous.panels, panels)
    if not previous.same_flight:
        history[_mostly(now["panel_id"].isin(same_ids), now) & findings["source"].isin(["thermal"])] = PERSISTING
    history[links["row"]] = states

    ended = before[~before["row"].isin(shared["row_old"])]
    carried = _carried(old, ended, panels, same_ids, match, frame)
    heirs = links[links["kind"] == links["kind_old"]].drop_duplicates("row_old")
    ids = pd.Series(old["finding_id"].to_numpy(object)[heirs["row_old"]], heirs["row"].to_numpy(), object)
    others = findings["finding_id"].drop(ids.index).astype(object)
    # A fault that comes back leaves its id to the repaired one, which stays listed if it has the user's notes.
    repaired = previous.findings["finding_id"][previous.findings["history"].isin([RESOLVED])]
    ids = pd.concat([ids, unused(others, pd.concat([ids, carried["finding_id"], repaired]))]).sort_index()

    # An open finding stays on its modules, by which the next survey knows it.
    waiting = ended[ended["row"].isin(carried.index[carried["history"] != RESOLVED])].drop_duplicates("panel_id")
    waiting_ids = panels["panel_id"].map(dict(zip(waiting["panel_id"], old["finding_id"][waiting["row"]], strict=True)))
    marked = panels["finding_id"].map(dict(zip(findings["finding_id"], ids, strict=True))).astype(object)
    return marked.where(marked.notna(), waiting_ids), findings.assign(finding_id=ids, history=history), carried


def _mostly(holds: pd.Series, members: pd.DataFrame) -> pd.Series:
    """For each finding, whether something holds for enough of its members."""
    return holds.astype(float).groupby(members["row"]).mean() >= SEEN_SHARE


def _unchanged(before: pd.DataFrame, panels: pd.DataFrame) -> pd.Series:
    """The ids of the modules that stand out alike in both surveys, whichever side of a threshold each put them."""
    columns = ["block", "t_mean_c", *EXCESS]
    then = before.reindex(pd.Index(before["panel_id"]).get_indexer(panels["panel_id"]), columns=columns)
    both = [part.astype(float).set_axis(panels.index) for part in (then, panels.reindex(columns=columns))]
    excess = np.array([part[EXCESS] for part in both])
    size = pd.DataFrame(excess.max(axis=2).T, panels.index)
    size = size.where(size.notna().all(axis=1), axis=0)
    usual = size.groupby([part["block"].fillna(0) for part in both]).transform("median").clip(lower=1e-6)
    # Rasters without temperatures each have their own scale.
    in_kelvin = (both[0]["t_mean_c"].notna() & both[1]["t_mean_c"].notna()).to_numpy()
    excess /= np.where(in_kelvin, 1, usual.T)[..., None]
    alike = np.ptp(excess, axis=0).max(axis=1) < WORSE_SHARE * excess.max(axis=(0, 2))
    return panels["panel_id"][alike & (size > STANDS_OUT * usual).all(axis=1)]


def _is_worse(then: pd.DataFrame, now: pd.DataFrame) -> np.ndarray:
    """By normalised ΔT; by measured ΔT if neither survey has its irradiance; or by a pattern that loses more."""
    names = ["delta_t_norm_k", "delta_t_k", "loss_modules", "modules"]
    a, b = (part.reindex(columns=names).astype(float) for part in (then, now))
    neither = a["delta_t_norm_k"].isna() & b["delta_t_norm_k"].isna()
    then_k, now_k = (part["delta_t_norm_k"].mask(neither, part["delta_t_k"]) for part in (a, b))
    warmer = now_k - then_k > np.maximum(WORSE_K, WORSE_SHARE * then_k)
    # One warm substring can pass for a faint spot, so from a spot it takes two.
    then_loss, now_loss = (part["loss_modules"] / part["modules"] for part in (a, b))
    loses_more = now_loss > np.maximum(then_loss, WORSE_SHARE) + WORSE_SHARE
    turned_warm = then["source"].isin(["rgb"]) & ~now["source"].isin(["rgb"])
    # Without temperatures, a faint pattern too easily reads as another.
    return (warmer | (loses_more & b["delta_t_k"].notna()) | turned_warm).to_numpy()


def _carried(
    old: pd.DataFrame, members: pd.DataFrame, panels: pd.DataFrame, same_ids: pd.Series, match: Match, frame: Frame
) -> pd.DataFrame:
    """The earlier findings with these members, which this flight doesn't list: resolved, unchanged or not observed."""
    ids = members["panel_id"]
    view = panels.loc[panels["panel_id"].isin(ids)].set_index("panel_id")
    view = view.reindex(
        ids, columns=["presence", "good_view", "thermal_class", "fault_class", "fault_note", "lat", "lon"]
    )
    view, facts = view.set_axis(members.index), old.iloc[members["row"]].set_axis(members.index)
    # The note names the classes that this raster is too coarse to show.
    pairs = zip(facts["detected_class"], view["fault_note"], strict=True)
    checked = np.array([str(name).replace("_", " ") not in str(note).replace("_", " ") for name, note in pairs], bool)
    sound = np.select(
        [members["kind"] == "gap", facts["source"].isin(["rgb"])],
        [view["presence"].isin([PRESENT]), view["fault_class"].isin(["good"]) & checked],
        view["good_view"].isin([True]) & view["thermal_class"].isin(["normal"]),
    )
    resolved = _mostly(pd.Series(sound, members.index), members)
    same = _mostly(ids.isin(same_ids) & facts["source"].isin(["thermal", "both"]), members)
    first = members.assign(lat=view["lat"], lon=view["lon"]).groupby("row").first()
    carried = old.loc[first.index]
    carried = carried.assign(**first[["lat", "lon"]].fillna(carried[["lat", "lon"]]))
    history = pd.Series(np.select([~resolved, same], [NOT_OBSERVED, PERSISTING], RESOLVED), carried.index, object)
    keep = pd.Series(True, carried.index)
    if match.previous.same_flight:
        # What the last run alone had listed was never there.
        skipped = ids.isin(match.skipped)
        covered = (~view["presence"].isin([NOT_OBSERVED]) & ~skipped).groupby(members["row"]).any()
        keep = ~(carried["history"].fillna(NEW).isin([NEW]) & covered)
        history = history.mask(carried["history"].isin([RESOLVED]) | _mostly(skipped, members), carried["history"])
    moves_m = np.append(match.moves_m, np.median(match.moves_m, axis=0, keepdims=True), axis=0)
    moves_m = moves_m[pd.Index(match.previous.panels["panel_id"]).get_indexer(first["panel_id"])]
    shapes = carried["geometry"].to_numpy()
    moves_m = np.repeat(moves_m, shapely.get_num_coordinates(shapes), axis=0)
    return carried.assign(history=history, geometry=shapely.transform(shapes, lambda xy: frame.to_crs(xy + moves_m)))[
        keep
    ]
