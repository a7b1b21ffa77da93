"""Train the warmth net on simulated plants."""

from __future__ import annotations

from functools import partial

import numpy as np
import torch
from torch.nn import functional

from ..files import check_output
from ..jobs import Summary
from ..modelfile import save_onnx
from ..options import TrainWarmthOptions
from ..simulate.chance import Chance
from ..simulate.warmth.examples import Example, random_example
from ..thermal.warmth import find_warmth
from ..thermal.warmth_graph import build_graph
from ..work import Progress
from .fitting import fit, to_onnx
from .warmth_net import Graph, Guess, WarmthNet

STEPS = 16_000
PLANTS_PER_BATCH = 6
# Making a plant takes longer than learning from it, so each is shown this often.
EPOCHS = 7
TEST_PLANTS = 100
# From a single frame of a roof to a plant of a few megawatts.
PLANT_MODULES = (40, 7000)
# The last guess is the one that is used. The earlier ones count for this much beside it.
EARLIER_GUESS_WEIGHT = 0.3

Lesson = dict[str, torch.Tensor]
"""One or several plants: the net's inputs, each run's `modules` and whether it is `off`, and each edge's `reverse`."""


def _random_plant(rng: Chance) -> Example:
    return random_example(rng, round(rng.log_uniform(*PLANT_MODULES)))


def make_lesson(example: Example) -> Lesson:
    graph = build_graph(example.modules, example.readings)
    modules = np.bincount(graph.run_of_module).astype(np.float32)
    off = np.bincount(graph.run_of_module, example.off) > modules / 2
    reverse = np.roll(np.arange(len(graph.source)), len(graph.source) // 2)
    arrays = graph.net_inputs() | {"modules": modules, "off": off, "reverse": reverse}
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def _joined(lessons: list[Lesson]) -> Lesson:
    """Several plants as one graph, in which each is a flight block."""
    renumbered, nodes, edges = [], 0, 0
    for block, lesson in enumerate(lessons):
        offsets = {"source": nodes, "target": nodes, "table": nodes, "block": block, "reverse": edges}
        renumbered.append(lesson | {name: lesson[name] + offset for name, offset in offsets.items()})
        nodes, edges = nodes + len(lesson["off"]), edges + len(lesson["reverse"])
    return {name: torch.cat([lesson[name] for lesson in renumbered]) for name in lessons[0]}


def _mean_over_plants(losses: torch.Tensor, sizes: torch.Tensor, block: torch.Tensor) -> torch.Tensor:
    """A large plant counts for more than a small one, but not in proportion."""
    weights = sizes / (torch.bincount(block, sizes)[block] + 200).sqrt()
    return (losses * weights).sum() / weights.sum().clamp(min=1e-6)


def _graph_of(lesson: Lesson) -> Graph:
    return Graph(*(lesson[name] for name in Graph._fields))


def _loss(guess: Guess, batch: Lesson) -> torch.Tensor:
    # An edge is level, steps up, or steps down, which is the step up of its reverse.
    scores = torch.stack([torch.zeros_like(guess.step_odds), guess.step_odds, guess.step_odds[batch["reverse"]]])
    off = batch["off"].long()
    true_step = (off[batch["target"]] - off[batch["source"]]) % 3
    edge_losses = functional.cross_entropy(scores[None], true_step[None], reduction="none")[0]
    run_losses = functional.binary_cross_entropy_with_logits(guess.warm_odds, off.float(), reduction="none")
    # Long strings matter more than the many short runs of a noisy table.
    edge_loss = _mean_over_plants(edge_losses, batch["edge_length"].sqrt(), batch["block"][batch["source"]])
    return 2 * edge_loss + _mean_over_plants(run_losses, batch["modules"].sqrt(), batch["block"])


def _batch_loss(net: WarmthNet, lessons: list[Lesson], rng: Chance) -> torch.Tensor:
    batch = _joined([lessons[index] for index in rng.integers(len(lessons), size=PLANTS_PER_BATCH)])
    *earlier, last = (_loss(guess, batch) for guess in net.guesses(_graph_of(batch)))
    return last + EARLIER_GUESS_WEIGHT * sum(earlier)


def train_warmth(options: TrainWarmthOptions, progress: Progress) -> Summary:
    """Learn from simulated plants, and score the written file on further ones."""
    check_output(options.output, options.inputs())
    steps, rng = options.steps or STEPS, Chance(options.seed)
    count = max(steps * PLANTS_PER_BATCH // EPOCHS, PLANTS_PER_BATCH)
    lessons = []
    for done in range(count):
        lessons.append(make_lesson(_random_plant(rng)))
        progress("Simulating plants", (done + 1) / count)

    torch.manual_seed(options.seed)
    sample = _graph_of(_joined(lessons[:PLANTS_PER_BATCH]))
    net = WarmthNet(sample)
    fit(net, partial(_batch_loss, net, lessons, rng), steps, partial(progress, "Training the warmth net"))
    model = to_onnx(net, sample._asdict(), list(Guess._fields))
    save_onnx(model, options.output, "warmth", steps=steps, seed=options.seed)

    plants = [_random_plant(rng) for _ in range(min(TEST_PLANTS, count))]
    off = np.concatenate([plant.off for plant in plants])
    warm = np.concatenate([find_warmth(plant.modules, plant.readings, model=options.output).warm for plant in plants])
    figures = {"found": float(warm[off].mean()), "false": float(warm[~off].mean())}
    told = f"{figures['found']:.1%} of open circuits found, and {figures['false']:.2%} of healthy modules flagged"
    lines = [f"Learned from {count:,} simulated plants, and wrote {options.output}."]
    return Summary([*lines, f"On {len(plants)} others: {told}."], figures)
