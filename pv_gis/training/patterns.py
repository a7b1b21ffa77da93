"""Train the net that names the uneven pattern of a module, on rendered tables with real crops in them."""

from __future__ import annotations

from functools import partial

import numpy as np
import torch
from torch import nn

from ..files import check_output
from ..jobs import Summary
from ..modelfile import save_onnx
from ..options import TrainPatternsOptions
from ..simulate.chance import Chance
from ..simulate.patterns.examples import Examples, render_examples
from ..simulate.patterns.real_crops import RealCrops, sort_real_crops
from ..thermal.module_crops import CROP_SHAPE
from ..thermal.patterns import COVERS, NET_PATTERNS, pattern_probabilities
from ..work import Progress
from .fitting import fit, to_onnx
from .thermal import read_training_crops

BATCH = 128
STEPS = 22_000
# Rendering an example takes longer than learning from it, so each is shown this often, mirrored at random.
EPOCHS = 7
TEST_SHARE = 0.02
# Examples are kept as bytes, in this many steps to a unit of the net's input.
BYTE_STEPS = 24
COVER_WEIGHT = 0.5


def _convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class PatternNet(nn.Module):
    """`net_input`'s pictures in; a score for each pattern and then for each cover out.

    Where a feature lies matters, since a third is a substring and the rim may be ground. So nothing is pooled.
    """

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_convolution(4, 16, size=4, stride=2), _convolution(16, 32, size=4, stride=2))
        self.middle = _convolution(32, 32)
        self.down = _convolution(32, 48, size=4, stride=2)
        self.coarse = _convolution(48, 48)
        self.head = nn.Sequential(
            nn.Flatten(),
            nn.Linear(48 * 6 * 4, 96, bias=False),
            nn.BatchNorm1d(96),
            nn.ReLU(inplace=True),
            nn.Linear(96, len(NET_PATTERNS) + len(COVERS)),
        )

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        features = self.fine(pictures)
        features = self.down(features + self.middle(features))
        return self.head(features + self.coarse(features))


def render_many(count: int, seed: int, real: RealCrops | None, progress: Progress) -> Examples:
    """`count` examples, with their pictures as bytes."""
    examples = Examples(
        np.empty((count, 4, *CROP_SHAPE), np.int8),
        np.empty((count, len(NET_PATTERNS)), bool),
        np.empty((count, len(COVERS)), bool),
    )
    rng, done = Chance(seed), 0
    while done < count:
        table = render_examples(rng, real)
        if table is None:
            continue
        taken = min(len(table.pictures), count - done)
        examples.pictures[done : done + taken] = np.rint(table.pictures[:taken] * BYTE_STEPS).clip(-127, 127)
        examples.patterns[done : done + taken] = table.patterns[:taken]
        examples.covers[done : done + taken] = table.covers[:taken]
        done += taken
        progress("Rendering tables", done / count)
    return examples


def _partial_label_loss(scores: torch.Tensor, right: np.ndarray) -> torch.Tensor:
    """Cross-entropy where several answers may be right: minus the log of their probabilities' sum."""
    right_scores = scores.masked_fill(~torch.from_numpy(right), -torch.inf)
    return (scores.logsumexp(1) - right_scores.logsumexp(1)).mean()


def _batch_loss(net: PatternNet, examples: Examples, count: int, rng: Chance) -> torch.Tensor:
    rows = rng.integers(count, size=BATCH)
    pictures = torch.from_numpy(examples.pictures[rows]).flip([axis for axis in (2, 3) if rng.happens(0.5)])
    scores = net(pictures.contiguous(memory_format=torch.channels_last).float() / BYTE_STEPS)
    pattern_scores, cover_scores = scores.split([len(NET_PATTERNS), len(COVERS)], dim=1)
    cover_loss = _partial_label_loss(cover_scores, examples.covers[rows])
    return _partial_label_loss(pattern_scores, examples.patterns[rows]) + COVER_WEIGHT * cover_loss


def train_patterns(options: TrainPatternsOptions, progress: Progress) -> Summary:
    """Learn from rendered tables, and score the written file on further ones."""
    check_output(options.output, options.inputs())
    real = None
    if options.data:
        images, causes, split = read_training_crops(options.data)
        real = sort_real_crops(images[split != "test"], causes[split != "test"])
    steps = options.steps or STEPS
    count = max(steps * BATCH // EPOCHS, BATCH)
    examples = render_many(count + max(int(TEST_SHARE * count), BATCH), options.seed, real, progress)

    torch.manual_seed(options.seed)
    net = PatternNet().to(memory_format=torch.channels_last)
    next_loss = partial(_batch_loss, net, examples, count, Chance(options.seed, 1))
    fit(net, next_loss, steps, partial(progress, "Training the pattern net"))
    model = to_onnx(net, {"pictures": torch.zeros(2, 4, *CROP_SHAPE)}, ["scores"])
    save_onnx(model, options.output, "patterns", steps=steps, seed=options.seed)

    named = pattern_probabilities(examples.pictures[count:] / np.float32(BYTE_STEPS), options.output).patterns
    accuracy = float(examples.patterns[count:][np.arange(len(named)), named.argmax(axis=1)].mean())
    lines = [f"Learned from {count:,} rendered modules, and wrote {options.output}."]
    return Summary([*lines, f"On {len(named):,} others: accuracy {accuracy:.3f}."], {"accuracy": accuracy})
