"""The one table of thresholds, classes of abnormality, losses and actions."""

from __future__ import annotations

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..errors import OptionError

SHIPPED = Path(__file__).with_name("standard.toml")
PATTERNS = ("hot_spot", "multi_hot_spot", "substring", "patchwork", "warm_module", "warm_string", "junction_box")
GRADES = ["coa", "loss_modules", "loss_kw", "action"]
UNKNOWN_ACTION = "Have it checked on site."


@dataclass(frozen=True)
class Rule:
    kind: str
    coa: int
    action: str
    from_k: float
    loss: float
    over_cell: bool


@dataclass(frozen=True)
class Standard:
    """`text` is the table as its file has it. A run stores it, so that a report grades as the run did."""

    text: str
    name: str
    min_irradiance_w_m2: float
    max_gsd_m: float
    area_exponent: float
    spot_exponent: float
    rules: tuple[Rule, ...]

    def least_k(self, pattern: str) -> float:
        """The normalised ΔT from which a pattern counts."""
        return min(rule.from_k for rule in self.rules if rule.kind == pattern)

    def shortfalls(self, irradiance_w_m2: Sequence[float], gsd_m: float) -> list[str]:
        """A sentence for each flight block's irradiance, and for a pixel size, that the standard doesn't accept."""
        sentences = [
            f"The irradiance{f' of flight block {block}' * (len(irradiance_w_m2) > 1)}, {value:g} W/m², is below the "
            f"standard's {self.min_irradiance_w_m2:g} W/m², so faults may not show."
            for block, value in enumerate(irradiance_w_m2, 1)
            if value < self.min_irradiance_w_m2
        ]
        if round(gsd_m, 3) > self.max_gsd_m:
            sentences.append(
                f"The resolution, {100 * gsd_m:.1f} cm a pixel, is coarser than the standard's "
                f"{100 * self.max_gsd_m:g} cm, so small hot spots may read too cool or not show."
            )
        return sentences

    def grade(self, findings: pd.DataFrame, module_watts: float | None) -> pd.DataFrame:
        """The `GRADES` of findings. Without temperatures, `coa` is empty for a class whose rules differ in it."""
        numbers = findings.reindex(columns=["delta_t_k", "delta_t_norm_k", "cell_delta_t_k", "modules", "substrings"])
        numbers = numbers.astype(float)
        peak_k = numbers["delta_t_norm_k"].fillna(numbers["delta_t_k"])
        cell_k = numbers["cell_delta_t_k"].fillna(peak_k)
        grades = pd.DataFrame({"coa": np.nan, "loss_modules": np.nan, "action": UNKNOWN_ACTION}, findings.index)
        for kind in dict.fromkeys(rule.kind for rule in self.rules):
            rules, here = [rule for rule in self.rules if rule.kind == kind], findings["class"].isin([kind])
            for rule in rules:
                reached = (cell_k if rule.over_cell else peak_k) >= rule.from_k
                grades.loc[here & (reached | (rule is rules[0]))] = rule.coa, rule.loss, rule.action
            if len({rule.coa for rule in rules}) > 1:
                middle = rules[len(rules) // 2]
                grades.loc[here & peak_k.isna()] = np.nan, middle.loss, middle.action
        grades["loss_modules"] *= numbers["modules"].fillna(1)
        grades["loss_modules"] *= numbers["substrings"].where(findings["class"].isin(["substring"])).fillna(1)
        # Visible damage on a module that is warm too counts at once. The thermal action stays, in case it is not real.
        visible = findings.get("fault_class", pd.Series(None, findings.index, object))
        for rule in self.rules:
            graver = visible.isin([rule.kind]) & findings["class"].isin(PATTERNS)
            graver &= rule.coa > grades["coa"].fillna(1)
            grades.loc[graver, "coa"] = rule.coa
            grades.loc[graver, "action"] += (
                f" If the RGB picture bears out {rule.kind.replace('_', ' ')}: {rule.action}"
            )
        grades["loss_kw"] = grades["loss_modules"] * (module_watts or np.nan) / 1000
        return grades[GRADES].round(4)


def _rule(entry: dict[str, Any]) -> Rule:
    if unknown := set(entry) - {"class", "coa", "action", "from_k", "loss", "over_cell"}:
        raise ValueError(f"a rule has the unknown key {min(unknown)!r}")
    rule = Rule(
        str(entry["class"]),
        entry["coa"],
        str(entry["action"]),
        float(entry.get("from_k", 0)),
        float(entry.get("loss", np.nan)),
        bool(entry.get("over_cell")),
    )
    if rule.coa not in (1, 2, 3) or rule.loss < 0 or rule.loss > 1 or not rule.from_k >= 0:
        raise ValueError(f"a rule for {rule.kind} needs a coa of 1, 2 or 3, a loss from 0 to 1 and a from_k from 0")
    return rule


def parse_standard(text: str, source: Path) -> Standard:
    """The table in `text`. An error names `source`."""
    try:
        table = tomllib.loads(text)
        rules = tuple(sorted(map(_rule, table["rules"]), key=lambda rule: rule.from_k))
        if absent := set(PATTERNS) - {rule.kind for rule in rules}:
            raise ValueError(f"it has no rule for {min(absent)}")
        numbers = ("min_irradiance_w_m2", "max_gsd_m", "area_exponent", "spot_exponent")
        return Standard(text, str(table["name"]), rules=rules, **{name: float(table[name]) for name in numbers})
    except (KeyError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise OptionError(f"{source} is not a table of thresholds: {cause}. Start from a copy of {SHIPPED}.") from error


def load_standard(path: Path | None = None) -> Standard:
    """The user's table, or the shipped one."""
    path = path or SHIPPED
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise OptionError(f"{path} can't be read: {error.strerror}. Give --standard a copy of {SHIPPED}.") from error
    return parse_standard(text, path)
