"""One row for each thing to act on."""

from __future__ import annotations

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from ..geometry.frame import Frame
from ..geometry.modules import Modules, groups
from ..options import InspectOptions
from ..thermal.neighbours import ACROSS_TABLES, ALONG_TIER, link
from ..thermal.regions import STRING_MODULES, components
from ..thermal.standard import PATTERNS, load_standard
from .grading import grade

# Patterns that a whole string has at once, an open and a short circuit, and what else a module of it may show.
STRING_PATTERNS = {"warm_string": ("glint", "warm_module"), "patchwork": ("glint", "multi_hot_spot")}
# A string is not broken by two modules that were missed or show something else.
GAP_COLS = 3
# From this share of warm modules, a table or an inverter is off as a whole.
WHOLE_SHARE = 0.8
NAMES = ["table_id", "inverter", "string_id"]
MEASURES = ["delta_t_k", "delta_t_norm_k", "cell_delta_t_k", "t_max_c", "substrings"]
EVIDENCE = ["thermal_class", "thermal_cause", "fault_class", "fault_confidence"]


def _share(chosen: pd.Series, names: pd.Series) -> pd.Series:
    """For each module, the share of chosen ones among those with its name; NaN without a name."""
    return chosen.groupby(names).transform("mean")


def _same(names: pd.Series) -> np.ndarray:
    """Pairs of positions that connect all rows with one name."""
    rows = pd.Series(np.arange(len(names)), names.index)
    return np.column_stack([rows, rows.groupby(names).transform("first").fillna(rows)]).astype(np.intp)


def _strings(panels: pd.DataFrame, modules: Modules, pattern: str) -> pd.Series:
    """The rows that have `pattern` as part of a string or a block, with a label for each of those."""
    shown = panels["thermal_class"].isin([pattern])
    # Some drawings number the strings of each inverter from 1.
    string = panels.groupby(["inverter", "string_id"], dropna=False).ngroup().where(panels["string_id"].notna())
    # A string carries one current: if most of it is off, so are the modules that don't show it.
    shown |= (_share(shown, string) > 0.5) & panels["thermal_class"].isin(["normal", *STRING_PATTERNS[pattern]])
    tier = pd.Series(modules.table.astype(np.int64) * 1000 + modules.tier)
    shown |= (_share(shown, tier) > 0.5) & panels["thermal_class"].isin(STRING_PATTERNS[pattern])
    whole_table = (_share(shown, panels["table_id"]) >= WHOLE_SHARE)[shown].to_numpy()
    whole_inverter = _share(shown, panels["inverter"]) >= WHOLE_SHARE
    rows = np.flatnonzero(shown)
    if not len(rows):
        return pd.Series([], dtype=int)
    links = link(Modules(**{**vars(modules[rows]), "block": np.zeros(len(rows), np.int32)}), GAP_COLS)
    wired, named = string[shown].notna().to_numpy(), panels["inverter"][shown].notna().to_numpy()
    in_block = (whole_table & ~named)[links.pairs].all(axis=1)
    # Strings run along tiers, so a lone warm module above or below one is another fault.
    in_run = np.isin(np.arange(len(rows)), links.pairs[links.kind == ALONG_TIER])
    in_table = (links.kind != ACROSS_TABLES) & (in_run & ~wired)[links.pairs].all(axis=1)
    adjoining = links.pairs[in_block | in_table]
    pairs = [adjoining, _same(string[shown]), _same(panels["inverter"].where(whole_inverter)[shown])]
    label = components(len(rows), np.concatenate(pairs))
    together = np.bincount(label)[label] >= STRING_MODULES
    return pd.Series(rows[np.unique(label, return_index=True)[1]][label], rows)[together]


def _outline(modules: Modules) -> shapely.Geometry:
    runs = groups(np.column_stack([modules.table, modules.tier]))
    hulls = shapely.convex_hull([shapely.multipoints(modules.corners[run].reshape(-1, 2)) for run in runs])
    return shapely.union_all(shapely.buffer(hulls, 0.05, join_style="mitre"))


def _group_findings(panels: pd.DataFrame, modules: Modules, frame: Frame, first: pd.Series) -> pd.DataFrame:
    """`first` has, for each row in a string or block, the first row of that."""
    members = panels.loc[first.index].groupby(first)
    found = members[["lat", "lon", "table_id", "panel_id"]].first().join(members[MEASURES[:2]].median().round(2))
    for name in NAMES[1:]:
        found[name] = members[name].first().where(members[name].nunique() == 1)
    tables, last = members["table_id"].nunique(), members[["panel_id", "table_id"]].last()
    in_tables = tables.astype(str) + " tables, " + found["table_id"] + " to " + last["table_id"]
    tiers = pd.Series(modules.tier).groupby(modules.table).transform("nunique")
    shown_tiers = pd.Series(modules.tier)[first.index].groupby(first).nunique()
    outlines = np.array([_outline(modules[rows.to_numpy()]) for rows in members.groups.values()])
    return found.assign(
        finding_id="S-" + found["panel_id"],
        extent=in_tables.where(tables > 1, found["panel_id"] + " to " + last["panel_id"]),
        panel_id=None,
        modules=members.size(),
        tables=tables,
        # A stitching step can run between tables, but hardly along the frames between two tiers.
        maybe_seam=shown_tiers >= tiers[found.index],
        t_max_c=members["t_max_c"].max(),
        source="thermal",
        geometry=shapely.transform(outlines, frame.to_crs),
    )


def list_findings(
    panels: gpd.GeoDataFrame, modules: Modules, frame: Frame, options: InspectOptions
) -> gpd.GeoDataFrame:
    """The findings, gravest first. Row i of `panels` is module i, and gets the `finding_id` that it is part of.

    An id is that of the finding's first module, after "F-", or after "S-" for a string or a block.
    """
    known = pd.DataFrame(panels.reindex(columns=["panel_id", "lat", "lon", *NAMES, *MEASURES, *EVIDENCE]))
    known = known.reset_index(drop=True).astype(dict.fromkeys([*NAMES, "fault_class"], object))
    ids, parts = pd.Series(None, known.index, object), []
    for pattern in STRING_PATTERNS:
        first = _strings(known.assign(thermal_class=known["thermal_class"].where(ids.isna())), modules, pattern)
        if len(first):
            # The net sees one module at a time, and so can't tell why a whole string is shorted.
            named = {"class": pattern, "thermal_cause": "offline" if pattern == "warm_string" else None}
            parts.append(_group_findings(known, modules, frame, first).assign(**named))
            ids[first.index] = parts[-1]["finding_id"][first].to_numpy()

    warm = known["thermal_class"].isin(PATTERNS) & ids.isna()
    visible = known["fault_class"].notna() & ~known["fault_class"].isin(["good"])
    single = known.assign(
        geometry=panels.geometry.to_numpy(), modules=1, fault_class=known["fault_class"].where(visible)
    )
    single.loc[~warm, [*MEASURES, "thermal_cause"]] = np.nan
    single["class"] = (
        single.pop("thermal_class").replace("warm_string", "warm_module").where(warm, single["fault_class"])
    )
    single["source"] = np.select([warm & visible, warm], ["both", "thermal"], "rgb")
    single = single[warm | visible].assign(finding_id=lambda rows: "F-" + rows["panel_id"])
    single["fault_confidence"] = single["fault_confidence"].where(visible)
    panels["finding_id"] = ids.where(ids.notna(), single["finding_id"]).to_numpy()

    findings = pd.concat([part.dropna(axis=1, how="all") for part in (*parts, single)], ignore_index=True)
    findings = findings.reindex(
        columns=["finding_id", *single.columns.drop("finding_id"), "extent", "tables", "maybe_seam"]
    )
    findings = findings.join(grade(findings, load_standard(options.standard), options.module_watts))
    findings = findings.assign(detected_class=findings["class"], maybe_seam=findings["maybe_seam"].isin([True]))
    findings = findings.astype(dict.fromkeys(["coa", "modules", "tables", "substrings"], "Int32"))
    findings = findings.sort_values(["coa", "loss_modules", "finding_id"], ascending=[False, False, True])
    return gpd.GeoDataFrame(
        findings.drop(columns="geometry"), geometry=gpd.GeoSeries(findings["geometry"], crs=panels.crs)
    ).reset_index(drop=True)
