"""Evenly warm modules, strings and tables, as one labelling of a whole flight block.

An open circuit adds about the same ΔT everywhere in one flight, it steps exactly at frames, and the cooler side is the
healthy one. Drift, cloud and seams cross modules or change the ground too. A message-passing net
weighs that evidence for each edge of the block's graph. A minimum cut then finds the labelling that agrees best with
all edges at once.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from ..geometry.lattice import components
from ..geometry.modules import Modules
from ..modelfile import SHIPPED, load_onnx
from .module_crops import quantile_of_rows
from .neighbours import ALONG_TIER, Links, kept_apart, nearest_values, string_links
from .readings import Readings, finite_median
from .warmth_features import means
from .warmth_graph import Graph, build_graph

MODEL = SHIPPED / "warmth.onnx"
# Fewer adjoining modules are faults of their own.
STRING_MODULES = 4
# Odds are cut off here, so that no single edge or run decides against many.
MAX_LOG_ODDS = 8.0
# What a run's own odds count for, beside those of its edges.
RUN_WEIGHT = 2.0
# A labelling is listed, and is sure, where it holds against these handicaps on every run, in log odds. Steps get half.
LISTED_MARGIN = 0.7
SURE_MARGIN = 1.0
# What rises by less than the flight's usual ΔT may be a mismatch or a gust. It needs this much more for each share of
# ΔT that it falls short.
SHORTFALL_MARGIN = 6.0
# `maximum_flow` takes whole numbers.
COST_STEPS = 20
# A warm module's ΔT is the median of this many steps at the nearest part of its region's boundary.
BOUNDARY_STEPS = 12


@dataclass(frozen=True)
class Warmth:
    """For each module of a flight block."""

    warm: np.ndarray
    in_string: np.ndarray  # warm together with enough adjoining modules
    doubtful: np.ndarray  # warm, but the image can't tell it from a seam or a cloud
    excess: np.ndarray  # above healthy modules, in the raster's unit; 0 where it is not warm


class Odds(NamedTuple):
    """The net's log odds that each run is off, and that each edge steps from a healthy run up to one that is off."""

    warm: np.ndarray
    step: np.ndarray


def minimum_cut(warm_cost: np.ndarray, source: np.ndarray, target: np.ndarray, step_cost: np.ndarray) -> np.ndarray:
    """Which nodes to call warm, at the least total cost (a graph cut, after Kolmogorov and Zabih, 2004).

    Each warm node costs its `warm_cost`. Each edge from a healthy source to a warm target costs its `step_cost`. Both
    may be negative. The second half of the edges is the first half reversed. Where costs tie, nodes are healthy.
    """
    count, half = len(warm_cost), len(source) // 2
    reverse_cost = np.roll(step_cost, half)
    # An edge's two costs split into a part for any step, and a part that only says which end is the warmer.
    any_step = np.maximum((step_cost + reverse_cost) / 2, 0)
    node_cost = warm_cost + np.bincount(target, (step_cost - reverse_cost) / 2, count)

    warm_end, healthy_end, nodes = count, count + 1, np.arange(count)
    tails = np.concatenate([source, np.full(count, warm_end), nodes])
    heads = np.concatenate([target, nodes, np.full(count, healthy_end)])
    costs = np.concatenate([any_step, np.maximum(-node_cost, 0), np.maximum(node_cost, 0)])
    capacity = csr_array((np.rint(COST_STEPS * costs).astype(np.int32), (tails, heads)), shape=(count + 2, count + 2))
    residual = capacity - maximum_flow(capacity, warm_end, healthy_end).flow
    reached = breadth_first_order(residual > 0, warm_end, return_predecessors=False)
    return np.isin(nodes, reached)


def _log_odds(graph: Graph, model: Path) -> Odds:
    if not len(graph.source):
        return Odds(np.full(len(graph.table), -MAX_LOG_ODDS), np.empty(0))
    session, _ = load_onnx(model, "warmth")
    return Odds(*(odds.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS) for odds in session.run(None, graph.net_inputs())))


def _warm_modules(graph: Graph, odds: Odds, margin: float, run_margins: np.ndarray | float = 0.0) -> np.ndarray:
    """The best labelling that holds against a handicap on every run and step, and a further one on some runs."""
    warm_cost = RUN_WEIGHT * (margin + run_margins - odds.warm)
    return minimum_cut(warm_cost, graph.source, graph.target, margin / 2 - odds.step)[graph.run_of_module]


def _excess(modules: Modules, graph: Graph, region: np.ndarray) -> np.ndarray:
    """Each warm module's ΔT, from the steps up into its region. Those are metres long, so drift doesn't enter."""
    links, warm = graph.links, region >= 0
    boundary = ~warm[links.first] & warm[links.second]
    # Steps within a table are the better measure, where a region has any.
    has_inner = np.isin(region[links.second], region[links.second[boundary & links.within_table]])
    boundary &= links.within_table | ~has_inner
    points = kept_apart(modules.centres, region)
    steps = nearest_values(points[warm], points[links.second[boundary]], graph.link_rise[boundary], BOUNDARY_STEPS)
    excess = np.zeros(len(modules))
    excess[warm] = quantile_of_rows(steps, 0.5)
    return excess


def _mostly(flag: np.ndarray, links: Links) -> np.ndarray:
    """Whether most of the modules that these links join each one to have the flag."""
    group = components(links.first, links.second, len(flag))
    return (np.bincount(group, flag) > np.bincount(group) / 2)[group]


def find_warmth(modules: Modules, readings: Readings, least_excess: float = 0.0, model: Path = MODEL) -> Warmth:
    """Label the addressed modules of one flight block, all of which were seen.

    A stretch of a tier counts as a whole, and only if most of it stands more than `least_excess` above healthy modules.
    """
    graph = build_graph(modules, readings)
    odds = _log_odds(graph, model)
    warm = _warm_modules(graph, odds, LISTED_MARGIN)
    # Whole tables have no step of their own, and are measured with the warm modules that face them.
    among_warm = graph.links[warm[graph.links.first] & warm[graph.links.second]]
    region = np.where(warm, components(among_warm.first, among_warm.second, len(modules)), -1)
    excess = _excess(modules, graph, region)

    along_tiers = among_warm[among_warm.kind == ALONG_TIER]
    warm &= _mostly(excess > least_excess, along_tiers)
    shortfall = np.where(warm, 1 - excess / max(finite_median(excess[warm]), 1e-6), 0).clip(0, 1)
    run_margins = SHORTFALL_MARGIN * means(graph.run_of_module, np.nan_to_num(shortfall))
    # The level of an uneven module is itself a guess.
    sure = _warm_modules(graph, odds, SURE_MARGIN, run_margins) & ~readings.uneven
    doubtful = warm & ~_mostly(sure, along_tiers)
    in_strings = string_links(graph.links, warm)
    string = components(in_strings.first, in_strings.second, len(modules))
    return Warmth(warm, np.bincount(string)[string] >= STRING_MODULES, doubtful, np.where(warm, excess, 0))
