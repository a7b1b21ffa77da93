"""The log of what each survey saw, and the one matcher for findings.

A sighting is a finding as one survey saw it: its evidence, and its `members`, the keys of its modules.
"""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..schema import EVIDENCE, MISSING
from ..thermal.standard import Standard
from .baselines import Row, records

# What a string's fault can look like, in whole or in part.
EVEN_WARMTH = ("warm_string", "warm_module", "patchwork")
# A spot whose cell averages less than this share of its peak is smaller than the cell.
WHOLE_CELL_SHARE = 0.6


@dataclass(frozen=True)
class Links:
    """Positions in two lists of findings: each key is one of the later list, and each value one of the earlier."""

    closest: dict[int, int]  # the earlier finding of the same fault that overlaps it most
    heirs: dict[int, int]  # the earlier finding that it continues, one to one: a module a module, a group a group
    related: set[int]  # every earlier finding whose fault some later one shows


def _can_be_same_fault(one: Row, other: Row) -> bool:
    classes = {one["detected_class"], other["detected_class"]}
    on_one_module = len(one["members"]) == len(other["members"]) == 1
    return len(classes) == 1 or classes.issubset(EVEN_WARMTH) or (on_one_module and MISSING not in classes)


def link(earlier: Sequence[Row], later: Sequence[Row]) -> Links:
    """Match findings by the modules that they share, the greatest intersection over union first."""
    on_module = defaultdict(list)
    for position, finding in enumerate(earlier):
        for key in finding["members"]:
            on_module[key].append(position)
    pairs = []
    for now, finding in enumerate(later):
        for then, shared in Counter(position for key in finding["members"] for position in on_module[key]).items():
            if _can_be_same_fault(earlier[then], finding):
                pairs.append((shared / len({*finding["members"], *earlier[then]["members"]}), now, then))
    links, continued = Links({}, {}, set()), set()
    for _, now, then in sorted(pairs, key=lambda pair: -pair[0]):
        links.closest.setdefault(now, then)
        links.related.add(then)
        same_kind = (len(later[now]["members"]) == 1) == (len(earlier[then]["members"]) == 1)
        if same_kind and now not in links.heirs and then not in continued:
            links.heirs[now] = then
            continued.add(then)
    return links


def read_sightings(layer: pd.DataFrame) -> list[Row]:
    return [row | {"members": json.loads(row["members"])} for row in records(layer)]


def sightings_of(findings: pd.DataFrame, panels: pd.DataFrame) -> list[Row]:
    """The sightings of a run, from its findings and the `finding_id` and `module_key` of its modules."""
    members = panels.groupby("finding_id")["module_key"].agg(list)
    rows = records(findings.reindex(columns=EVIDENCE).set_axis(findings["finding_id"]))
    return [row | {"members": list(map(int, members[row["fid"]]))} for row in rows]


def with_usual_excess(observations: pd.DataFrame) -> pd.DataFrame:
    """Add how far a module usually stands out in its flight block, which sets the scale of a raster without a unit."""
    excess = observations[["spot_excess", "area_excess"]].astype(float).max(axis=1)
    return observations.assign(usual_excess=excess.groupby(observations["block"].fillna(0)).transform("median"))


def replace_sightings(
    old: list[Row], new: list[Row], covered: Collection[int], protected: Collection[int]
) -> list[Row]:
    """A survey's sightings after a run that `covered` these modules. Each new one takes over its forerunner's finding.

    The sighting of a `protected` finding, by its key, stays even if this run doesn't find it.
    """
    covered = set(covered)
    touched = [row for row in old if not covered.isdisjoint(row["members"])]
    links, new = link(touched, new), [row | {"fid": -1} for row in new]
    for now, then in links.heirs.items():
        new[now] |= {"fid": touched[then]["fid"], "finding_key": touched[then]["finding_key"]}
        new[now]["rgb_picture"] = new[now]["rgb_picture"] or touched[then]["rgb_picture"]
        # A string can reach beyond the ground of this run.
        new[now]["members"] = new[now]["members"] + [key for key in touched[then]["members"] if key not in covered]
    kept = [row for row in old if covered.isdisjoint(row["members"])]
    for position in sorted(set(range(len(touched))) - set(links.heirs.values())):
        row = touched[position]
        if row["finding_key"] in protected and position not in links.related:
            kept.append(row)
        elif rest := [key for key in row["members"] if key not in covered]:
            kept.append(row | {"members": rest})
    return kept + new


def renormalised(rows: pd.DataFrame, old_w_m2: pd.Series, new_w_m2: pd.Series, standard: Standard) -> pd.DataFrame:
    """Observations or sightings with their ΔT normalised for a corrected irradiance. Either may be unknown."""
    rescale = (old_w_m2.fillna(1000) / new_w_m2.fillna(1000)) ** standard.area_exponent
    rescale = rescale.where(rows["delta_t_k"].notna(), 1)
    measured_cell_k = rows["cell_delta_t_k"] * (old_w_m2.fillna(1000) / 1000) ** standard.area_exponent
    is_spot = rows["thermal_class"].isin(["hot_spot", "multi_hot_spot"])
    small = (is_spot & (measured_cell_k < WHOLE_CELL_SHARE * rows["delta_t_k"])) | (
        rows["thermal_class"] == "junction_box"
    )
    exponent = np.where(small, standard.spot_exponent, standard.area_exponent)
    scaled = rows.columns.intersection(["cell_delta_t_k", "spot_excess", "area_excess", "usual_excess"])
    return rows.assign(
        delta_t_norm_k=rows["delta_t_k"] * (1000 / new_w_m2) ** exponent, **rows[scaled].mul(rescale, axis=0)
    )
