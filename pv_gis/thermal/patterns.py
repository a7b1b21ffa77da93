"""Uneven patterns within a module, and what covers it, from a small net that sees every module."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from scipy.special import softmax

from ..geometry.modules import Modules
from ..modelfile import SHIPPED, load_onnx
from .module_crops import Comparison
from .neighbours import kept_apart, nearest_values

MODEL = SHIPPED / "patterns.onnx"
SUBSTRINGS = {"half_substring": 0.5, "one_substring": 1.0, "two_substrings": 2.0}
NET_PATTERNS = ("normal", "glint", "hot_spot", "multi_hot_spot", "junction_box", "patchwork", *SUBSTRINGS)
COVERS = ("none", "vegetation", "shading")
BATCH = 64
# A module that the net calls healthy this surely is not looked at again in its mirror images.
SURELY_HEALTHY = 0.99
# Faults are far rarer on a plant than among the examples that the net learnt from, so even odds are not enough.
MIN_FAULT_PROBABILITY = 0.8
# What it adds to the log odds of patchwork or weeds that all of this many neighbours have them.
NEIGHBOURS = 4
NEIGHBOUR_LOG_ODDS = 6.0


@dataclass(frozen=True)
class Probabilities:
    patterns: np.ndarray  # (N, NET_PATTERNS)
    covers: np.ndarray  # (N, COVERS)


@dataclass(frozen=True)
class Patterns:
    """For each module."""

    name: np.ndarray  # `normal`, `glint`, or an uneven pattern of `thermal_class`
    substrings: np.ndarray  # how many are warm, where the pattern is `substring`
    cover: np.ndarray  # `vegetation`, `shading` or None


def _compressed(values: np.ndarray, knee: float) -> np.ndarray:
    """Linear up to about `knee`, and logarithmic beyond: a fault may be 5 or 500 times the noise."""
    # OpenCV's logarithm is several times as fast as NumPy's.
    sizes = cv2.log(1 + np.abs(values).reshape(-1, values.shape[-1]) / np.float32(knee))
    return np.copysign(sizes.reshape(values.shape), values)


def net_input(comparison: Comparison, noise: float) -> np.ndarray:
    """(N, 4, 48, 32) pictures in units of the healthy modules' noise, so that no gain or unit changes them."""
    difference = comparison.crop - comparison.usual
    above_section = difference + comparison.offset[:, None, None]
    pictures = np.stack([comparison.crop, difference, above_section, comparison.scatter], axis=1)
    return _compressed(pictures, 5 * noise)


def _run(pictures: np.ndarray, model: Path) -> np.ndarray:
    session, _ = load_onnx(model, "patterns")
    scores = np.empty((len(pictures), len(NET_PATTERNS) + len(COVERS)), np.float32)
    for start in range(0, len(pictures), BATCH):
        batch = np.ascontiguousarray(pictures[start : start + BATCH], np.float32)
        scores[start : start + BATCH] = session.run(None, {"pictures": batch})[0]
    return scores


def pattern_probabilities(pictures: np.ndarray, model: Path = MODEL) -> Probabilities:
    """The net's answer to `net_input`. Any doubtful one is the mean over four mirror images, so none is favoured."""
    count = len(NET_PATTERNS)
    scores = _run(pictures, model)
    doubtful = softmax(scores[:, :count], axis=1)[:, 0] < SURELY_HEALTHY
    mirrored = [_run(np.flip(pictures[doubtful], axes), model) for axes in ((2,), (3,), (2, 3))]
    scores[doubtful] = np.mean([scores[doubtful], *mirrored], axis=0)
    return Probabilities(softmax(scores[:, :count], axis=1), softmax(scores[:, count:], axis=1))


def _raised_by_neighbours(shares: pd.DataFrame, name: str, modules: Modules) -> pd.DataFrame:
    """Raise the odds of an answer that comes in runs, as far as the nearest modules of the same tier have it too."""
    points = kept_apart(modules.centres, modules.table, modules.tier)
    beside = nearest_values(points, points, shares[name].to_numpy(), NEIGHBOURS + 1)[:, 1:]
    support = np.nan_to_num(beside).mean(axis=1)
    raised = shares.assign(**{name: shares[name] * np.exp(NEIGHBOUR_LOG_ODDS * support)})
    return raised.div(raised.sum(axis=1), axis=0)


def name_patterns(probabilities: Probabilities, modules: Modules) -> Patterns:
    """Decide first whether a module has a fault at all, then of which kind, and then how many spots or substrings."""
    # A short circuit takes in a whole string, and weeds grow along a table.
    share = _raised_by_neighbours(pd.DataFrame(probabilities.patterns, columns=NET_PATTERNS), "patchwork", modules)
    covers = _raised_by_neighbours(pd.DataFrame(probabilities.covers, columns=COVERS), "vegetation", modules)

    spots, substrings = share[["hot_spot", "multi_hot_spot"]], share[list(SUBSTRINGS)]
    kinds = share[["junction_box", "patchwork"]].assign(spots=spots.sum(axis=1), substring=substrings.sum(axis=1))
    kind = kinds.idxmax(axis=1)
    kind = kind.mask(kind == "spots", spots.idxmax(axis=1))
    name = kind.where(kinds.sum(axis=1) >= MIN_FAULT_PROBABILITY, share[["normal", "glint"]].idxmax(axis=1))
    cover = covers.idxmax(axis=1).to_numpy(object)
    return Patterns(
        name.to_numpy(object),
        substrings.idxmax(axis=1).map(SUBSTRINGS).where(name == "substring").to_numpy(),
        np.where(cover == "none", np.array(None), cover),
    )
