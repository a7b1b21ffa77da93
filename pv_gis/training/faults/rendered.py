"""The shipped model: a compact backbone tuned on rendered faults, the paper's stack, and its measured limits."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import Generator
from sklearn.pipeline import Pipeline
from torch import nn

from ...errors import DataError
from ...jobs import Summary
from ...modelfile import save_onnx
from ...options import TrainFaultsOptions
from ...simulate.rgb.module import FAULT_CLASSES
from ...simulate.rgb.views import Photos, aerial_crop, close_up
from ...visual.model import NO_MODULE, Shape, fitted, nearest_shape
from ...visual.photos import list_photos, read_photo, unreadable
from ...work import Progress
from .backbones import COMPACT, extract, load_backbone
from .examples import Examples
from .export import to_onnx
from .stacks import PAPER_STACK, Recipe, Rows, fit_stack
from .tuning import fine_tune

CLASSES = [*FAULT_CLASSES, NO_MODULE]
# With a strip of its neighbours in view, a module's own stain can be told from a colour cast or the sky's sheen.
MARGIN = 0.15
GSDS_M = (0.01, 0.015, 0.02, 0.03, 0.045, 0.06, 0.08, 0.1)
# A class counts as visible down to the pixel size at which this share of its renderings is still named rightly.
MIN_RECALL = 0.7
EPOCHS = 2.5
STACK_SHARE = 0.18
TESTS_PER_CELL = 100
PAPER_PHOTOS_PER_CLASS = 100


@dataclass(frozen=True)
class View:
    """One way of seeing modules: from above at some pixel sizes, or without `gsd_m` in close-ups."""

    shape: Shape
    gsd_m: tuple[float, float] | None
    pictures: int
    weights: tuple[float, ...]  # how often each of CLASSES is drawn

    def render(self, rng: Generator, count: int, ground: Photos, told: Progress) -> tuple[np.ndarray, np.ndarray]:
        labels = rng.choice(len(CLASSES), count, p=np.divide(self.weights, sum(self.weights)))
        pictures = np.zeros((count, *self.shape, 3), np.uint8)
        for row, label in enumerate(labels):
            told("Rendering faults", row / count)
            if self.gsd_m:
                gsd_m = np.exp(rng.uniform(*np.log(self.gsd_m)))
                pictures[row] = fitted(aerial_crop(rng, CLASSES[label], gsd_m, MARGIN, ground), self.shape)
            else:
                pictures[row] = close_up(rng, CLASSES[label], self.shape[0], ground)
        return pictures, labels


# Nearly every module is good, so `good` is drawn most. Snail trails are thinner than the small crop's pixels.
VIEWS = (
    View((96, 48), (0.017, 0.1), 13_000, (4, 1, 1.4, 1.2, 1, 0, 1, 0.8)),
    View((192, 96), (0.007, 0.021), 1_600, (3, 1, 1, 1, 1, 1.6, 1, 0.6)),
    View((192, 192), None, 2_200, (2.4, 1, 1, 1, 1, 1, 1.3, 0)),
)
SHAPES = [view.shape for view in VIEWS]


def rendered_examples(shape: Shape | None, seed: int) -> Examples:
    """Close-ups, as many as the paper took, for a recipe that has been given no data."""
    rng, names = np.random.default_rng(seed), np.repeat(FAULT_CLASSES, PAPER_PHOTOS_PER_CLASS)
    side_px = shape[0] if shape else 224
    return Examples("The simulator", np.stack([close_up(rng, name, side_px) for name in names]), names)


def _ground_photos(folder: Path | None) -> Photos:
    photos = []
    for path in list_photos(folder) if folder else []:
        if (photo := read_photo(path)) is None:
            raise DataError(unreadable([path]))
        photos.append(photo)
    return photos


def recall_by_resolution(
    net: nn.Module, stack: Pipeline, rng: Generator, count: int, progress: Progress
) -> pd.DataFrame:
    """A row per class and a column per pixel size, on `count` new renderings each."""
    recall = pd.DataFrame(0.0, FAULT_CLASSES, GSDS_M)
    labels = np.repeat(np.arange(len(FAULT_CLASSES)), count)
    for done, gsd_m in enumerate(GSDS_M):
        progress("Measuring the limits", done / len(GSDS_M))
        crops = [aerial_crop(rng, CLASSES[label], gsd_m, MARGIN) for label in labels]
        shape = nearest_shape(SHAPES[:2], np.median([crop.shape[:2] for crop in crops], axis=0))
        said = stack.predict(extract(net, (fitted(crop, shape) for crop in crops)))
        recall[gsd_m] = (said == labels).reshape(-1, count).mean(axis=1)
    return recall


def resolution_limits(recall: pd.DataFrame) -> dict[str, float]:
    """Each class's coarsest pixel size that reaches `MIN_RECALL`, as every finer one does. 0 if none does."""
    reached = (recall >= MIN_RECALL).cummin(axis=1)
    return (reached * recall.columns).max(axis=1).to_dict()


def train_on_renderings(options: TrainFaultsOptions, progress: Progress, size: float = 1.0) -> Summary:
    """`size` scales the number of pictures, and so the time."""
    rng, ground = np.random.default_rng(options.seed), _ground_photos(options.textures)
    backbone = load_backbone(COMPACT, SHAPES[0], pooled=True)
    sets = [view.render(rng, int(size * view.pictures), ground, progress) for view in VIEWS]
    net = fine_tune(backbone, sets, EPOCHS, rng, progress)

    # The stack learns from new pictures, on which the backbone is as unsure as it will be in use.
    counts = np.array([2, 1, 1]) * max(60, int(size * STACK_SHARE * sum(view.pictures for view in VIEWS) / 4))
    sets = [view.render(rng, count, ground, progress) for view, count in zip(VIEWS, counts, strict=True)]
    features = np.concatenate([extract(net, pictures) for pictures, _ in sets])
    labels = np.concatenate([labels for _, labels in sets])
    rows = Rows(features, labels, np.arange(len(labels)), np.ones(len(labels), bool))
    stack = fit_stack(PAPER_STACK, Recipe(seed=options.seed, components=24), rows)

    recall = recall_by_resolution(net, stack, rng, max(1, int(size * TESTS_PER_CELL)), progress)
    limits = {"shapes": SHAPES, "margin": MARGIN, "max_gsd_m": resolution_limits(recall)}
    model = to_onnx(net, stack, rows, SHAPES)
    save_onnx(model, options.output, "faults", classes=CLASSES, **limits, stack=str(PAPER_STACK))
    table = recall.rename(columns=lambda gsd_m: f"{100 * gsd_m:g} cm").to_string(float_format="{:.2f}".format)
    return Summary(["Recall on new renderings:", *table.splitlines(), f"Wrote {options.output}"])
