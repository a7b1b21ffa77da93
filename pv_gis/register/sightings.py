"""The log of what each survey saw, and the one matcher for findings.

A sighting is a finding as one survey saw it: its evidence, and its `members`, the keys of its modules.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pandas as pd

from ..schema import EVIDENCE, MISSING, PICTURES
from ..thermal.standard import FULL_SUN_W_M2, Standard
from .rows import FID, NEW_FID, Row, records

# What a string's fault can look like, in whole or in part.
EVEN_WARMTH = ("warm_string", "warm_module", "patchwork")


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


def sightings_of(findings: pd.DataFrame, panels: pd.DataFrame) -> list[Row]:
    """List the sightings of a run, from its findings and the `module_key` of its modules."""
    keys = panels["module_key"].to_numpy(int)
    evidence = records(findings[list(EVIDENCE)])
    return [row | {"members": keys[rows].tolist()} for row, rows in zip(evidence, findings["members"], strict=True)]


def missing_sightings(keys: pd.Series) -> list[Row]:
    missing = dict.fromkeys([*EVIDENCE, *PICTURES]) | {"source": "history", "detected_class": MISSING}
    return [missing | {"members": [key]} for key in keys.tolist()]


def with_usual_excess(observations: pd.DataFrame) -> pd.DataFrame:
    """Add each flight block's usual temperature, and its usual excess, which scales a raster without a unit."""
    excess = observations[["spot_excess", "area_excess"]].astype(float).max(axis=1)
    usual = pd.DataFrame({"usual_excess": excess, "usual_t_c": observations["t_mean_c"].astype(float)})
    return observations.assign(**usual.groupby(observations["block"].fillna(0)).transform("median"))


def replace_sightings(old: list[Row], new: list[Row], covered: set[int], protected: Collection[int]) -> list[Row]:
    """List a survey's sightings after a run that `covered` these modules.

    Each new one takes over its forerunner's row and finding. That of a `protected` finding, by its key, stays even if
    this run doesn't find it.
    """
    touched = [row for row in old if not covered.isdisjoint(row["members"])]
    kept = [row for row in old if covered.isdisjoint(row["members"])]
    links, new = link(touched, new), [row | {FID: NEW_FID} for row in new]
    heir_of = {then: new[now] for now, then in links.heirs.items()}
    for position, row in enumerate(touched):
        # A string can reach beyond the ground of this run.
        beyond = [key for key in row["members"] if key not in covered]
        if heir := heir_of.get(position):
            heir |= {FID: row[FID], "finding_key": row["finding_key"], "members": heir["members"] + beyond}
            heir["rgb_picture"] = heir["rgb_picture"] or row["rgb_picture"]
        elif row["finding_key"] in protected and position not in links.related:
            kept.append(row)
        elif beyond:
            kept.append(row | {"members": beyond})
    return kept + new


def renormalised(rows: pd.DataFrame, old_w_m2: pd.Series, new_w_m2: pd.Series, standard: Standard) -> pd.DataFrame:
    """Normalise the ΔT of observations or sightings for a corrected irradiance. Either irradiance may be unknown."""
    old_sun, new_sun = ((each / FULL_SUN_W_M2).fillna(1) ** standard.area_exponent for each in (old_w_m2, new_w_m2))
    measured_cell_k = rows["cell_delta_t_k"] * old_sun
    normalised_k = standard.normalised_k(rows["thermal_class"], rows["delta_t_k"], measured_cell_k, new_w_m2)
    scaled = rows.columns.intersection(["cell_delta_t_k", "spot_excess", "area_excess", "usual_excess"])
    factor = (old_sun / new_sun).where(rows["delta_t_k"].notna(), 1)  # A raster without a unit is never normalised.
    return rows.assign(delta_t_norm_k=normalised_k, **rows[scaled].mul(factor, axis=0))
