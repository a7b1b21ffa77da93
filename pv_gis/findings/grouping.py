"""Which faulty modules make one finding together: a string, a block of tables, or the reach of weeds or a shadow.

Each function takes `panels` with a row for each module, and returns a group label for each row, or -1 for none.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..geometry.lattice import components
from ..thermal.neighbours import Links, string_links
from ..thermal.warmth import STRING_MODULES

# From this share of its modules, a table or an inverter is off as a whole.
WHOLE_SHARE = 0.8


def _share(chosen: pd.Series, names: pd.Series | list[pd.Series]) -> pd.Series:
    """For each module, the share of chosen ones among those with its name; NaN without a name."""
    return chosen.groupby(names).transform("mean")


def _string_numbers(panels: pd.DataFrame) -> pd.Series:
    """A number for each wired string. Some drawings count the strings of each inverter from 1."""
    return panels.groupby(["inverter", "string_id"], dropna=False).ngroup().where(panels["string_id"].notna())


def _pairs_by_name(names: pd.Series) -> np.ndarray:
    """(2, M) rows that connect all the modules with one name."""
    rows = names.dropna().index.to_series()
    return np.array([rows, rows.groupby(names).transform("first")], dtype=np.intp)


def _labels(count: int, pairs: list[np.ndarray], least_modules: int) -> np.ndarray:
    first, second = np.concatenate(pairs, axis=1)
    label = components(first, second, count)
    return np.where(np.bincount(label)[label] >= least_modules, label, -1)


def with_rest_of_string(panels: pd.DataFrame, shown: pd.Series, look_alikes: tuple[str, ...]) -> pd.Series:
    """Add the modules that must share a string's fault, although they show it less plainly.

    A string carries one current, so if most of a wired one has the fault, all of it has. Without the wiring, that
    holds only for a module that looks faulty too, in a tier that mostly has the fault.
    """
    looks_alike = panels["thermal_class"].isin(look_alikes)
    could_have_it = looks_alike | panels["thermal_class"].isin(["normal"])
    in_faulty_string = _share(shown, _string_numbers(panels)) > 0.5
    in_faulty_tier = _share(shown, [panels["table_id"], panels["tier"]]) > 0.5
    return shown | (in_faulty_string & could_have_it) | (in_faulty_tier & looks_alike)


def group_strings(panels: pd.DataFrame, links: Links, shown: pd.Series) -> np.ndarray:
    """Group the modules that show a string's fault by their wiring, or else by where they lie."""
    strings, inverters = _string_numbers(panels), panels["inverter"]
    whole_inverter = _share(shown, inverters) >= WHOLE_SHARE
    by_wiring = [_pairs_by_name(strings.where(shown)), _pairs_by_name(inverters.where(shown & whole_inverter))]

    in_table = string_links(links, (shown & strings.isna()).to_numpy())
    in_whole_table = (shown & inverters.isna() & (_share(shown, panels["table_id"]) >= WHOLE_SHARE)).to_numpy()
    in_block = links[in_whole_table[links.first] & in_whole_table[links.second]]
    by_place = [np.array([each.first, each.second]) for each in (in_table, in_block)]
    return _labels(len(panels), by_wiring + by_place, STRING_MODULES)


def group_adjoining(links: Links, covered: pd.Series, heated: pd.Series) -> np.ndarray:
    """Group the covered modules that adjoin each other in one table, wherever the cover heats at least one."""
    is_covered = covered.to_numpy()
    links = links[links.within_table & is_covered[links.first] & is_covered[links.second]]
    labels = _labels(len(covered), [np.array([links.first, links.second])], 2)
    return np.where(np.isin(labels, labels[heated]), labels, -1)
