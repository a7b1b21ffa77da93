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
CAUSES = ("vegetation", "shading")  # classes of findings that are named for what warms the modules
_NUMBERS = ("min_irradiance_w_m2", "max_gsd_m", "area_exponent", "spot_exponent", "safety_cell_k", "safety_max_c")
_INHERITED_KEYS = ("safety_cell_k", "safety_max_c", "safety_action")
SPOTS = ("hot_spot", "multi_hot_spot")
FULL_SUN_W_M2 = 1000
# A spot whose cell averages less than this share of its peak is smaller than the cell.
WHOLE_CELL_SHARE = 0.6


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
    safety_cell_k: float
    safety_max_c: float
    safety_action: str
    rules: tuple[Rule, ...]

    def rules_of(self, kind: str) -> list[Rule]:
        """A class's rules, from the coolest to the hottest."""
        return [rule for rule in self.rules if rule.kind == kind]

    def is_dangerous(self, temperatures: pd.DataFrame) -> pd.Series:
        """Which rows are safety matters by their `cell_delta_t_k` or their `t_max_c`, whatever their pattern."""
        return (temperatures["cell_delta_t_k"] >= self.safety_cell_k) | (temperatures["t_max_c"] > self.safety_max_c)

    def least_k(self, pattern: str) -> float:
        """The normalised ΔT from which a pattern counts."""
        return min(rule.from_k for rule in self.rules_of(pattern))

    def normalised_k(self, pattern: Any, delta_k: Any, cell_k: Any, irradiance_w_m2: Any) -> Any:
        """Scale each ΔT to full sun. `cell_k` is the measured ΔT of the hottest cell. All may be arrays."""
        small_spot = np.isin(pattern, SPOTS) & (cell_k < WHOLE_CELL_SHARE * delta_k)
        exponent = np.where(small_spot | (pattern == "junction_box"), self.spot_exponent, self.area_exponent)
        return delta_k * (FULL_SUN_W_M2 / irradiance_w_m2) ** exponent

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


def _with_inherited(table: dict[str, Any]) -> dict[str, Any]:
    """Complete a table from the shipped one, so that an older table knows newer classes and safety limits."""
    shipped = tomllib.loads(SHIPPED.read_text(encoding="utf-8"))
    own_classes = {entry["class"] for entry in table["rules"]}
    inherited_rules = [entry for entry in shipped["rules"] if entry["class"] not in (*own_classes, *PATTERNS)]
    inherited_keys = {key: shipped[key] for key in _INHERITED_KEYS}
    return inherited_keys | table | {"rules": [*table["rules"], *inherited_rules]}


def parse_standard(text: str, source: Path) -> Standard:
    """The table in `text`. An error names `source`."""
    try:
        table = _with_inherited(tomllib.loads(text))
        rules = tuple(sorted(map(_rule, table["rules"]), key=lambda rule: rule.from_k))
        if absent := set(PATTERNS) - {rule.kind for rule in rules}:
            raise ValueError(f"it has no rule for {min(absent)}")
        numbers = {name: float(table[name]) for name in _NUMBERS}
        return Standard(text, str(table["name"]), safety_action=str(table["safety_action"]), rules=rules, **numbers)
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
