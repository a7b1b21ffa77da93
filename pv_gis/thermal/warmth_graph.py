"""A flight block as the warmth net sees it: a graph of numbers, without pixels.

A node is a *run*: adjoining modules of one tier with no step between them. An edge joins two runs that lie side by
side. The second half of the edges is the first half reversed.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..geometry.lattice import components
from ..geometry.modules import Modules
from .neighbours import ALONG_TIER, Links, link
from .readings import Readings, Scaled, in_units_of_scatter
from .warmth_features import Features, edge_features, run_features, usual_rise

# A run ends at a step of this many standard deviations. Ending one needlessly does no harm.
RUN_STEP = 2.0


@dataclass(frozen=True)
class Graph:
    run_of_module: np.ndarray
    table: np.ndarray  # of each run, from 0
    runs: Features
    source: np.ndarray
    target: np.ndarray
    edges: Features
    edge_length: np.ndarray  # in links
    links: Links  # of the modules, both ways
    link_rise: np.ndarray  # beyond the usual one, in the raster's unit

    def net_inputs(self) -> dict[str, np.ndarray]:
        """The arrays that the net takes, by name. `block` is there so that it can learn from several at once."""
        return {
            "run_differences": np.column_stack(self.runs.differences).astype(np.float32),
            "run_traits": np.column_stack(self.runs.traits).astype(np.float32),
            "edge_differences": np.column_stack(self.edges.differences).astype(np.float32),
            "edge_traits": np.column_stack(self.edges.traits).astype(np.float32),
            "edge_length": self.edge_length.astype(np.float32),
            "source": self.source,
            "target": self.target,
            "table": self.table.astype(np.int64),
            "block": np.zeros(len(self.table), np.int64),
        }


def _runs(block: Scaled, readings: Readings, links: Links) -> np.ndarray:
    along = links[links.kind == ALONG_TIER]
    joined = np.abs(block.level[along.second] - block.level[along.first]) < RUN_STEP
    for flag in (readings.uneven, readings.glint, readings.saturated):
        joined &= flag[along.first] == flag[along.second]
    return components(along.first[joined], along.second[joined], len(block.modules)).astype(np.int64)


def _number_edges(first: np.ndarray, second: np.ndarray, runs: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From the runs at the ends of links: each link's edge, and each edge's source and target."""
    pairs, pair = np.unique(np.minimum(first, second) * runs + np.maximum(first, second), return_inverse=True)
    edge = np.where(first < second, pair, pair + len(pairs))
    low, high = np.divmod(pairs, runs)
    return edge, np.append(low, high), np.append(high, low)


def build_graph(modules: Modules, readings: Readings) -> Graph:
    """The graph of one flight block's addressed modules, all of which were seen."""
    links = link(modules)
    block = in_units_of_scatter(modules, readings, links)
    run = _runs(block, readings, links)
    first_of_run = np.unique(run, return_index=True)[1]

    links = links.both_ways()
    usual = usual_rise(block, links)
    between_runs = run[links.first] != run[links.second]
    between = links[between_runs]
    edge, source, target = _number_edges(run[between.first], run[between.second], len(first_of_run))
    return Graph(
        run_of_module=run,
        table=np.unique(modules.table[first_of_run], return_inverse=True)[1],
        runs=run_features(block, readings, run),
        source=source,
        target=target,
        edges=edge_features(block, between, usual[between_runs], edge),
        edge_length=np.bincount(edge),
        links=links,
        link_rise=(block.level[links.second] - block.level[links.first] - usual.median) * block.scatter,
    )
