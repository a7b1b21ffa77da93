"""The message-passing net that tells the steps of open circuits from those of drift, cloud and seams.

It makes a first guess from differences in units of the scatter. From the steps that it believes, it then estimates the
ΔT of an open circuit in this flight, reads every difference again in that unit, and guesses anew.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTH = 32
ROUNDS = 2  # of messages before each guess
REVISIONS = 2
# No open circuit steps by less than this many times the scatter, and those of one flight differ by about this share.
LEAST_RISE = 1.5
DELTA_T_TOLERANCE = 0.25
# In units of ΔT, all that lies beyond this is alike.
MAX_RATIO = 2.5


class Graph(NamedTuple):
    """The arrays of `warmth_graph.Graph.net_inputs`."""

    run_differences: Tensor
    run_traits: Tensor
    edge_differences: Tensor
    edge_traits: Tensor
    edge_length: Tensor
    source: Tensor
    target: Tensor
    table: Tensor
    block: Tensor


class Guess(NamedTuple):
    """The log odds that each run is off, and that each edge steps from a healthy run up to one that is off."""

    warm_odds: Tensor
    step_odds: Tensor


def _sums(values: Tensor, group: Tensor, graph: Graph) -> Tensor:
    """The sum of each group's rows. There are never more groups than runs."""
    sums = values.new_zeros(graph.block.shape[0], values.shape[1])
    return sums.scatter_add(0, group[:, None].expand_as(values), values)


def _weighted_means(values: Tensor, weights: Tensor, group: Tensor, graph: Graph, prior: float = 0.1) -> Tensor:
    """The mean of each group's rows. It shrinks to 0 where the group has no more weight than `prior`."""
    sums = _sums(torch.cat([values * weights, weights], dim=1), group, graph)
    return sums[:, :-1] / (sums[:, -1:] + prior)


def _squashed(values: Tensor) -> Tensor:
    return values.sign() * (1 + values.abs() / 2).log() / 1.5


def _bell(distance: Tensor, width: float) -> Tensor:
    return torch.exp(-0.5 * (distance / width) ** 2)


def _two_layers(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, 2 * WIDTH), nn.ReLU(inplace=True), nn.Linear(2 * WIDTH, outputs))


class Round(nn.Module):
    """Each edge hears from its two runs. Each run then hears from its edges, its table and its whole block."""

    def __init__(self) -> None:
        super().__init__()
        self.from_source = nn.Linear(WIDTH, WIDTH, bias=False)
        self.from_target = nn.Linear(WIDTH, WIDTH, bias=False)
        self.from_edge = nn.Linear(WIDTH, WIDTH)
        self.edge_update = nn.Linear(WIDTH, WIDTH)
        self.edge_weight = nn.Linear(WIDTH, 1)
        self.run_weight = nn.Linear(WIDTH, 2)
        self.run_update = _two_layers(4 * WIDTH, WIDTH)
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, runs: Tensor, edges: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
        heard = self.from_edge(edges) + self.from_source(runs).index_select(0, graph.source)
        heard = functional.relu(heard + self.from_target(runs).index_select(0, graph.target))
        edges = edges + self.edge_update(heard)

        edge_weight = self.edge_weight(heard).sigmoid() * graph.edge_length[:, None].sqrt()
        context = [runs, _weighted_means(heard, edge_weight, graph.target, graph)]
        weights = self.run_weight(runs).sigmoid().split(1, dim=1)
        for group, weight in zip((graph.table, graph.block), weights, strict=True):
            context.append(_weighted_means(runs, weight, group, graph).index_select(0, group))
        return self.norm(runs + self.run_update(torch.cat(context, dim=1))), edges


class Stage(nn.Module):
    """Read some features into the state of the runs and edges, pass messages, and guess."""

    def __init__(self, run_features: int, edge_features: int) -> None:
        super().__init__()
        self.read_runs = _two_layers(run_features, WIDTH)
        self.read_edges = _two_layers(edge_features, WIDTH)
        self.rounds = nn.ModuleList(Round() for _ in range(ROUNDS))
        self.warm_odds = nn.Linear(WIDTH, 1)
        self.from_ends = nn.Linear(WIDTH, 2)
        self.step_odds = nn.Linear(WIDTH, 1)

    def forward(
        self, runs: Tensor, edges: Tensor, features: tuple[Tensor, Tensor], graph: Graph
    ) -> tuple[Tensor, Tensor, Guess]:
        runs, edges = runs + self.read_runs(features[0]), edges + self.read_edges(features[1])
        for one_round in self.rounds:
            runs, edges = one_round(runs, edges, graph)
        as_source, as_target = self.from_ends(runs).unbind(1)
        from_ends = as_source.index_select(0, graph.source) + as_target.index_select(0, graph.target)
        return runs, edges, Guess(self.warm_odds(runs)[:, 0], self.step_odds(edges)[:, 0] + from_ends)


def _estimate_delta_t(guess: Guess, graph: Graph) -> tuple[Tensor, Tensor]:
    """For each run: its block's ΔT, and a few measures of how well that is known."""
    block, table = graph.block.index_select(0, graph.target), graph.table.index_select(0, graph.target)
    log_rise = graph.edge_differences[:, :1].clamp(min=LEAST_RISE).log()
    belief = guess.step_odds.sigmoid() ** 2 * graph.edge_length.sqrt() * (graph.edge_differences[:, 0] > LEAST_RISE)
    weight = belief[:, None] + 1e-8
    log_delta_t = _weighted_means(log_rise, weight, block, graph, prior=1e-12)
    misfit = log_rise - log_delta_t.index_select(0, block)
    spread = _weighted_means(misfit.abs(), weight, block, graph)

    # Once more without the outliers.
    weight = weight * (_bell(misfit, 2 * DELTA_T_TOLERANCE) + 1e-3)
    log_delta_t = _weighted_means(log_rise, weight, block, graph, prior=1e-16).index_select(0, graph.block)
    support = _sums(weight, block, graph).index_select(0, graph.block)
    # A lone step agrees with the ΔT that it gave itself, so only other tables confirm it.
    from_others = (support - _sums(weight, table, graph).index_select(0, graph.table)).clamp(min=0)
    supports = ((1 + torch.cat([support, from_others], dim=1)).log() / 2).clamp(max=2.5)
    return log_delta_t.exp(), torch.cat([log_delta_t / 2, supports, 3 * spread.index_select(0, graph.block)], dim=1)


def _in_units_of_delta_t(guess: Guess, graph: Graph) -> tuple[Tensor, Tensor]:
    """The features of runs and edges for a revision: their differences, and what the last guess leaves unexplained."""
    delta_t, certainty = _estimate_delta_t(guess, graph)
    warm = guess.warm_odds.sigmoid()[:, None]
    of_runs = graph.run_differences / delta_t
    if_healthy = torch.cat([of_runs[:, :1] - warm, warm], dim=1)
    unexplained = [
        if_healthy - _weighted_means(if_healthy, torch.ones_like(warm), group, graph).index_select(0, group)
        for group in (graph.table, graph.block)
    ]
    run_features = torch.cat([of_runs, warm, *unexplained, certainty], dim=1)

    of_edges = graph.edge_differences / delta_t.index_select(0, graph.target)
    rise = of_edges[:, :1]
    fits = [_bell(rise - step, DELTA_T_TOLERANCE) for step in (-1, 0, 1)]
    residual = rise - (warm.index_select(0, graph.target) - warm.index_select(0, graph.source))
    edge_features = torch.cat([of_edges, *fits, residual, certainty.index_select(0, graph.target)], dim=1)
    return run_features.clamp(-MAX_RATIO, MAX_RATIO), edge_features.clamp(-MAX_RATIO, MAX_RATIO)


def _in_units_of_scatter(graph: Graph) -> tuple[Tensor, Tensor]:
    runs = torch.cat([_squashed(graph.run_differences), graph.run_traits], dim=1)
    return runs, torch.cat([_squashed(graph.edge_differences), graph.edge_traits], dim=1)


class WarmthNet(nn.Module):
    def __init__(self, sample: Graph) -> None:
        """`sample` sets the number of features."""
        super().__init__()
        undecided = Guess(torch.zeros(len(sample.block)), torch.zeros(len(sample.source)))
        first, later = _in_units_of_scatter(sample), _in_units_of_delta_t(undecided, sample)
        features = [first, *[later] * REVISIONS]
        self.stages = nn.ModuleList(Stage(runs.shape[1], edges.shape[1]) for runs, edges in features)

    def guesses(self, graph: Graph) -> list[Guess]:
        """The first guess and each revision of it. All of them are trained toward the truth."""
        runs = edges = torch.zeros(1, WIDTH)
        guesses: list[Guess] = []
        for stage in self.stages:
            with torch.no_grad():
                features = _in_units_of_delta_t(guesses[-1], graph) if guesses else _in_units_of_scatter(graph)
            runs, edges, guess = stage(runs, edges, features, graph)
            guesses.append(guess)
        return guesses

    def forward(self, *arrays: Tensor) -> Guess:
        return self.guesses(Graph(*arrays))[-1]
