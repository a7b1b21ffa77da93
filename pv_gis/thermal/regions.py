"""Modules, strings and whole blocks that are evenly warm.

An electrical fault ends at a module's frame. Drift, wind and glint change smoothly, and a stitching step cuts through
modules and ground alike. So modules are joined into regions wherever no jump lies between them, and a region's ΔT is
the jump at its boundary: a block of any size is compared with modules a few metres away.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..geometry.modules import Modules
from .measure import Faces
from .neighbours import ACROSS_TABLES, ACROSS_TIERS, ALONG_TIER, Crowds, Links, find_peers, pick, places, quantiles

# A jump counts from this many times the usual one. Whole tables get less, since many links agree on them.
JUMP_SCATTERS = {ALONG_TIER: 10, ACROSS_TIERS: 10, ACROSS_TABLES: 8}
# Regions join in rounds, the most alike first, up to these shares of a jump that counts.
ROUNDS = (0.25, 0.5, 0.75)
MAX_REPEATS = 20
GOLDEN_RATIO = (1 + 5**0.5) / 2
# The largest region is the healthy one, unless cooler ones of this size make up this share of the flight block.
HEALTHY_SHARE, HEALTHY_MODULES = 0.2, 100
STRING_MODULES = 4
# A healthy module in a warm string in a cloud's shadow is three regions deep.
NESTING = 4


def components(count: int, pairs: np.ndarray) -> np.ndarray:
    """A label for each of `count` rows, shared by those that `pairs` connect."""
    return connected_components(coo_array((np.ones(len(pairs), bool), pairs.T), (count, count)), directed=False)[1]


def _jumps(faces: Faces, modules: Modules, links: Links, least: np.ndarray) -> pd.DataFrame:
    """A row per link: `rise` from the first module's level to the second's, and `jump` in units of what counts."""
    first, second = links.pairs.T
    edges = faces.edges().mean(axis=2)
    rise = faces.level[second] - faces.level[first]
    at_frame = rise + edges[second, links.sides[:, 1]] - edges[first, links.sides[:, 0]]
    # Upper tiers run warmer, so each pair of tiers has its own usual rise.
    tiers = np.where(links.kind == ALONG_TIER, 0, modules.tier[first] - modules.tier[second])
    tiers = np.where(links.kind == ACROSS_TIERS, modules.tier[first], tiers)
    crowds = Crowds(places(modules.centres[first], modules.block[first], links.kind, tiers))
    rise, at_frame = (each - np.clip(0, *crowds.quantiles(each, (0.25, 0.75))) for each in (rise, at_frame))
    # Modules cool toward their frames, so a real jump is smaller there.
    at_frame *= 1.5
    jump = np.clip(0, np.minimum(rise, at_frame), np.maximum(rise, at_frame))
    scatter = crowds.quantiles(np.abs(rise), (0.4,))[0] * np.array(list(JUMP_SCATTERS.values()))[links.kind]
    known = least[first] > 0
    limit = np.where(known, np.clip(scatter, least[first], 1.5 * least[first]), scatter)
    # Few grey levels can make most rises exactly 0.
    limit = np.fmax(limit, 4 * crowds.usual(faces.roughness[first]) + 1e-9)
    # A module above all that adjoin it is behind no step, however its frame looks.
    inside, lowest = links.kind != ACROSS_TABLES, np.full(len(modules), np.inf)
    weighted = (rise / limit * np.where(links.kind == ACROSS_TIERS, 2, 1))[inside]
    np.fmin.at(lowest, links.pairs[inside], weighted[:, None] * (-1, 1))
    alone = (lowest > 1) & (np.bincount(links.pairs[inside].ravel(), minlength=len(modules)) > 1)
    jump = np.where(alone[links.pairs].any(axis=1), rise, jump)
    columns = {"rise": rise, "jump": jump / limit, "limit": limit}
    return pd.DataFrame({"first": first, "second": second, "kind": links.kind, **columns}).dropna()


def _boundaries(jumps: pd.DataFrame, region: np.ndarray) -> pd.DataFrame:
    """The links between regions, seen from the `small` one: positive where it is warmer than the `large` one."""
    one, other = region[jumps["first"]], region[jumps["second"]]
    size = np.bincount(region)
    # Equal regions are ranked in a scattered order, so that many of them can join in one round.
    rank = size + np.arange(len(size)) * GOLDEN_RATIO % 1
    sign = np.where(rank[one] > rank[other], 1, -1)
    small, large = np.where(sign > 0, (other, one), (one, other))
    return jumps.assign(small=small, large=large, sign=sign)[one != other]


def _joined(region: np.ndarray, unlike: pd.Series) -> np.ndarray:
    """Small regions join the large one that is least unlike them, if that stays put: no chain crosses a boundary."""
    small, large = (unlike.sort_values().index.get_level_values(name).to_numpy() for name in ("small", "large"))
    best = np.unique(small, return_index=True)[1]
    best = best[~np.isin(large[best], small)]
    target = np.arange(region.max() + 1)
    target[small[best]] = large[best]
    return target[region]


def _merge(jumps: pd.DataFrame, region: np.ndarray, doubt: float) -> np.ndarray:
    """Join regions with no jump between them. `doubt` is added to a jump that only one link vouches for."""
    for share in ROUNDS:
        for _ in range(MAX_REPEATS):
            jumps = _boundaries(jumps, region)
            pairs = (jumps["jump"] * jumps["sign"]).groupby([jumps["small"], jumps["large"]])
            step = pairs.median().abs() + doubt / pairs.size() ** 0.5
            if not (step < share).any():
                break
            region = _joined(region, step[step < share])
    return region


def _segment(jumps: pd.DataFrame, count: int) -> np.ndarray:
    """Within tables first, where a stitching step can't hide in a gap."""
    runs = jumps[(jumps["kind"] == ALONG_TIER) & (jumps["jump"].abs() < ROUNDS[0])]
    region = components(count, runs[["first", "second"]].to_numpy())
    return _merge(jumps, _merge(jumps[jumps["kind"] != ACROSS_TABLES], region, 0), 0.3)


def _without_seams(jumps: pd.DataFrame, region: np.ndarray, ground: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Join regions between which the ground steps as the modules do."""
    boundaries = _boundaries(jumps, region)
    boundaries = boundaries[np.bincount(region)[boundaries["small"]] >= STRING_MODULES]
    rows, index = np.unique(boundaries[["first", "second"]].to_numpy().ravel(), return_inverse=True)
    rise = np.diff(ground(rows)[index.reshape(-1, 2)], axis=1)[:, 0]
    boundaries = boundaries.assign(unlike=(rise / boundaries["rise"] - 1).abs())
    unlike = boundaries.groupby(["small", "large"])["unlike"].median()
    return _joined(region, unlike[unlike < 0.6])


def _excess(jumps: pd.DataFrame, region: np.ndarray, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each module, how far its region lies above the healthy one of its flight block, and how far would count."""
    size, boundaries = np.bincount(region), _boundaries(jumps, region)
    # Where a good part of a boundary runs within tables, that part is the better measure.
    inside = boundaries["kind"] != ACROSS_TABLES
    boundaries = boundaries[inside | (inside.groupby(boundaries["small"]).transform("mean") < 0.25)]
    limits = boundaries.groupby("small")["limit"].median()
    excess, limit = np.zeros(len(size)), limits.reindex(range(len(size)), fill_value=jumps["limit"].median()).to_numpy()
    for _ in range(NESTING):
        above = (boundaries["rise"] * boundaries["sign"] + excess[boundaries["large"]]).groupby(boundaries["small"])
        # A region that is warmer on one side and cooler on the other lies on a slope.
        excess[limits.index] = above.median().where(above.quantile(0.2) * above.quantile(0.8) > 0, 0)
        excess[np.abs(excess) < limit] = 0
    cooler = pd.Series(excess[region]).where((excess[region] < 0) & (size[region] >= HEALTHY_MODULES)).groupby(block)
    healthy = cooler.transform("median").where(
        cooler.transform("count") >= HEALTHY_SHARE * np.bincount(block)[block], 0
    )
    return excess[region] - healthy.to_numpy(), limit[region]


def warm_regions(
    faces: Faces, modules: Modules, links: Links, least: np.ndarray, ground: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """For each module, how much its region is warmer than healthy modules (0 if it is not), and the region's size.

    `least` is the smallest ΔT that counts, or 0 without temperatures. `ground` gives the ground's level beside rows.
    """
    if not np.isfinite(faces.level[links.pairs]).all(axis=1).any():
        return np.zeros(len(modules)), np.ones(len(modules))
    jumps = _jumps(faces, modules, links, least)
    region = _without_seams(jumps, _segment(jumps, len(modules)), ground)
    excess, limit = _excess(jumps, region, modules.block)
    # The middle of a glint may stand above all its neighbours too, but it is not even.
    spread = np.ptp(faces.body[:, 2:-2, 1:-1], axis=(1, 2))
    spread = pd.Series(spread - np.nanmedian(spread)).groupby(region).transform("median").to_numpy()
    warm = (excess >= limit) & (excess > 3 * spread)
    # A few cool modules at the ends of tables make a boundary too, so the rim must also stand above its peers.
    rim = np.unique(_boundaries(jumps, region)[["first", "second"]])
    rim = rim[warm[rim]]
    peers = find_peers(modules, rim, ~warm & np.isfinite(faces.level))
    above = pd.Series(faces.level[rim] - quantiles(pick(faces.level, peers))[0]).groupby(region[rim]).median()
    return np.where(warm & ~(above.reindex(region).to_numpy() < limit / 2), excess, 0), np.bincount(region)[region]
