"""One row of evidence for each thing to act on. The register adds each finding's id, outline and grade."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from ..geometry.modules import Modules
from ..schema import EVIDENCE
from ..thermal.neighbours import Links, link
from ..thermal.standard import CAUSES, PATTERNS
from .grouping import group_adjoining, group_strings, with_rest_of_string

# A finding is not broken by two modules that were missed or show something else.
GAP_COLS = 3
NAMES = ["table_id", "inverter", "string_id"]
DIFFERENCES = ["delta_t_k", "delta_t_norm_k"]
HEAT = ["cell_delta_t_k", "t_max_c", "spot_excess"]
THERMAL = ["thermal_class", "thermal_cause", "substrings", *DIFFERENCES, *HEAT]
FLAGS = ["in_warm_string", "spot_on_warm_module", "maybe_seam"]
VISIBLE = ["fault_class", "fault_confidence"]


def _evidence(panels: pd.DataFrame, modules: Modules) -> pd.DataFrame:
    """What is known of each module, with `fault_class` only where it names a fault."""
    known = pd.DataFrame(panels.reindex(columns=[*NAMES, *THERMAL, *VISIBLE, "cover"]))
    known = known.reset_index(drop=True).astype(dict.fromkeys([*NAMES, "fault_class"], object))
    known.loc[known["fault_class"].isna() | known["fault_class"].isin(["good"]), VISIBLE] = None, np.nan
    flags = panels.reindex(columns=FLAGS).isin([True]).reset_index(drop=True)
    return known.join(flags).assign(tier=modules.tier)


def _links_among(modules: Modules, chosen: pd.Series) -> Links:
    """The links among the chosen modules alone, also from one flight block to another, as rows of all modules."""
    rows = np.flatnonzero(chosen)
    links = link(replace(modules[rows], block=np.zeros(len(rows), np.int32)), GAP_COLS)
    return Links(rows[links.first], rows[links.second], links.kind)


def _groupings(known: pd.DataFrame, modules: Modules) -> Iterator[tuple[str, pd.Series]]:
    """Each class of finding that spans modules, and the group label of each of its rows. No row is in two."""
    free = pd.Series(True, known.index)

    def take(labels: np.ndarray) -> pd.Series:
        free[labels >= 0] = False
        return pd.Series(labels)[labels >= 0]

    warm = known["thermal_class"].isin(["warm_string"]) | known["in_warm_string"]
    for doubtful in (False, True):
        shown = warm & (known["maybe_seam"] == doubtful)
        shown = with_rest_of_string(known, shown, ("glint", "warm_module", "warm_string")) & free
        yield "warm_string", take(group_strings(known, _links_among(modules, shown), shown))

    shorted = known["thermal_class"].isin(["patchwork"]) & ~known["thermal_cause"].isin(CAUSES)
    shown = with_rest_of_string(known, shorted, ("glint", "multi_hot_spot")) & free
    yield "patchwork", take(group_strings(known, _links_among(modules, shown), shown))

    for cause in CAUSES:
        # Damage that shows in the RGB picture too needs more than a mower.
        covered = known["cover"].isin([cause]) & known["fault_class"].isin([None, cause]) & free
        heated = known["thermal_cause"].isin([cause])
        covered &= heated | ~known["thermal_class"].isin(PATTERNS)
        yield cause, take(group_adjoining(_links_among(modules, covered), covered, heated))


def _group_findings(known: pd.DataFrame, name: str, labels: pd.Series) -> pd.DataFrame:
    """A finding of this class for each label, as hot as its hottest module."""
    rows = known.loc[labels.index]
    groups = rows.groupby(labels)
    found = groups[HEAT].max()
    found["members"] = labels.index.to_series().groupby(labels).agg(list)
    found = found.assign(detected_class=name, source="thermal", maybe_seam=groups["maybe_seam"].mean() > 0.5)

    if name in CAUSES:
        # Its grade is that of its hottest module.
        by_heat = rows[rows["thermal_cause"] == name].sort_values(["delta_t_k", "spot_excess"])
        by_heat["label"] = labels
        hottest = by_heat.drop_duplicates("label", keep="last").set_index("label")
        return found.join(hottest[["thermal_class", "thermal_cause", *DIFFERENCES]])
    # The cause net sees one module at a time, and so can't tell why a whole string is shorted.
    found = found.assign(thermal_class=name, thermal_cause="offline" if name == "warm_string" else None)
    return found.join(groups[DIFFERENCES].median().round(2))


def _single_findings(known: pd.DataFrame, grouped: pd.Series) -> pd.DataFrame:
    """A finding for each module with a visible fault, or with a thermal one that is in no group."""
    is_warm = known["thermal_class"].isin(PATTERNS) & ~grouped
    is_visible = known["fault_class"].notna()
    found = known.assign(maybe_seam=known["maybe_seam"] & is_warm)
    found[THERMAL] = found[THERMAL].where(is_warm)
    found["thermal_class"] = found["thermal_class"].replace("warm_string", "warm_module")
    thermal_name = found["thermal_cause"].where(found["thermal_cause"].isin(CAUSES), found["thermal_class"])
    # The open circuit costs the power, and the spot in `thermal_class` still sets the grade.
    thermal_name = thermal_name.mask(found["spot_on_warm_module"] & found["cover"].isna(), "warm_module")
    found["detected_class"] = thermal_name.where(is_warm, found["fault_class"])
    found["source"] = np.select([is_warm & is_visible, is_warm], ["both", "thermal"], "rgb")
    found = found[is_warm | is_visible]
    return found.assign(members=[[row] for row in found.index])


def list_findings(panels: pd.DataFrame, modules: Modules) -> pd.DataFrame:
    """The `EVIDENCE` of each finding, and its `members`: a list of row numbers. Row i of `panels` is module i."""
    known = _evidence(panels, modules)
    grouped, parts = pd.Series(False, known.index), []
    for name, labels in _groupings(known, modules):
        if len(labels):
            parts.append(_group_findings(known, name, labels))
            grouped[labels.index] = True
    parts.append(_single_findings(known, grouped))
    findings = pd.concat([part.dropna(axis=1, how="all") for part in parts], ignore_index=True)
    return findings.reindex(columns=[*EVIDENCE, "members"])
