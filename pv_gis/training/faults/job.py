"""`pv-gis train faults`."""

from __future__ import annotations

import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from torch import nn

from ...errors import OptionError
from ...files import check_output
from ...jobs import Summary
from ...modelfile import save_onnx
from ...options import TrainFaultsOptions
from ...visual.model import is_tall
from ...work import Progress
from .augment import crop_view, paper_view, photo_view, view_counts
from .backbones import ALEXNET, ALEXNET_SHAPE, COMPACT, LARGE, extract, load_backbone
from .duplicates import find_scenes
from .examples import Examples, check_counts, from_folder, from_raster
from .export import to_onnx
from .rendered import GSDS_M, rendered_examples, train_on_renderings
from .scores import draw_confusion, score_lines
from .stacks import PAPER_STACK, Recipe, Rows, Scores, Stack, cross_validate, fit_stack

# A model that has learnt from a raster is trusted on pixels up to this many times as large.
GSD_SLACK = 1.5


def read_examples(options: TrainFaultsOptions, progress: Progress) -> Examples:
    shape = ALEXNET_SHAPE if options.preset == "paper" else None
    if not options.data:
        return rendered_examples(shape, options.seed)
    if len(options.data) == 2:
        raster, polygons = options.data
        return from_raster(raster, polygons, options.class_column, shape, options.seed, progress)
    if len(options.data) > 2 or options.data[0].is_file():
        raise OptionError(
            f"Can't learn from {', '.join(map(str, options.data))}. Give one folder with a subfolder of photos per "
            "class, or an RGB raster followed by a polygon layer with a class column."
        )
    return from_folder(options.data[0], shape, options.seed, progress)


def default_backbone(examples: Examples, paper: bool) -> str:
    """A model for crops has a whole plant to get through, so it gets the fast backbone."""
    return ALEXNET if paper else COMPACT if is_tall(examples.shape) else LARGE


def feature_rows(examples: Examples, backbone: nn.Module, recipe: Recipe, progress: Progress) -> Rows:
    """The features of every picture and its augmented views, with near-duplicates in one scene."""
    labels = np.unique(examples.names, return_inverse=True)[1]
    crops, rng = is_tall(examples.shape), np.random.default_rng(recipe.seed)
    counts = view_counts(labels, recipe.paper, crops)
    view = paper_view if recipe.paper else crop_view if crops else photo_view
    picture = np.repeat(np.arange(len(labels)), counts)
    numbers = np.concatenate([np.arange(count) for count in counts])
    views = (view(examples.pictures[row], number, rng) for row, number in zip(picture, numbers, strict=True))
    features = extract(backbone, views, lambda done: progress("Describing pictures", done / len(picture)))
    # A raster shows each module once.
    once = examples.gsd_m is not None
    scenes = np.arange(len(labels)) if once else find_scenes(examples.pictures, features[numbers == 0], labels)
    check_counts(
        examples.source, pd.Series(scenes).groupby(examples.names).nunique(), "scenes (near-duplicates are one)"
    )
    return Rows(features, labels[picture], scenes[picture], numbers == 0)


def choose_stack(recipe: Recipe, rows: Rows, progress: Progress) -> tuple[Stack, Scores]:
    scores = cross_validate(recipe, rows, partial(progress, "Comparing learners"))
    return PAPER_STACK if recipe.paper else scores.ranked(scores.stacks)[0], scores


def _train_on_examples(options: TrainFaultsOptions, progress: Progress) -> Summary:
    recipe, examples = Recipe(options.preset == "paper", options.seed), read_examples(options, progress)
    check_counts(examples.source, pd.Series(examples.names).value_counts())
    source = options.backbone or default_backbone(examples, recipe.paper)
    progress("Loading the backbone", 0)
    backbone = load_backbone(source, examples.shape, pooled=not recipe.paper)
    rows = feature_rows(examples, backbone, recipe, progress)
    stack, scores = choose_stack(recipe, rows, progress)

    progress("Writing the model", 0)
    classes, accuracy = np.unique(examples.names).tolist(), scores.accuracy(stack)
    limit_m = GSD_SLACK * examples.gsd_m if examples.gsd_m else max(GSDS_M)
    model = to_onnx(backbone, fit_stack(stack, recipe, rows), rows, [examples.shape])
    limits = {"shapes": [examples.shape], "margin": 0, "max_gsd_m": dict.fromkeys(classes, limit_m)}
    save_onnx(model, options.output, "faults", classes=classes, **limits, stack=str(stack), accuracy=accuracy)
    said = scores.probabilities[stack].argmax(axis=1)
    picture = draw_confusion(scores.labels, said, classes, str(stack), options.output)
    scenes = len(np.unique(rows.scenes))
    return Summary(
        [
            *examples.notes,
            f"{len(examples.names)} pictures of {scenes} scenes in {len(classes)} classes, described by {source}.",
            *score_lines(scores),
            f"{'The paper’s' if recipe.paper else 'The best'} stack, {stack}, has an accuracy of {accuracy:.3f}.",
            f"Wrote {options.output} and {picture}",
        ],
        {"accuracy": accuracy, "pictures": len(examples.names), "scenes": scenes, "classes": len(classes)},
    )


def train_faults(options: TrainFaultsOptions, progress: Progress) -> Summary:
    """With no data and no other recipe, this makes the shipped model."""
    check_output(options.output, options.inputs())
    own = options.data or options.backbone or options.preset == "paper"
    # Learners are given a fixed effort, and cross-validation shows what came of it.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return (_train_on_examples if own else train_on_renderings)(options, progress)
