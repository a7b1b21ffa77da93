"""Uneven patterns within a module, and what covers it, from a small net that sees every module."""

from __future__ import annotations

from collections.abc import Iterator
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
# A module that the net calls healthy this surely is not looked at again.
SURELY_HEALTHY = 0.99
# Faults are far rarer on a plant than among the examples that the net learnt from, so even odds are not enough.
MIN_FAULT_PROBABILITY = 0.8
# Patchwork costs a whole module, so a fault that is not this surely patchwork counts as spots.
MIN_PATCHWORK_SHARE = 0.75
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


def _other_views(pictures: np.ndarray) -> Iterator[np.ndarray]:
    """The three mirror images, and all four again a pixel aside, where the net's strides fall differently."""
    for axes in ((), (2,), (3,), (2, 3)):
        mirrored = np.flip(pictures, axes)
        if axes:
            yield mirrored
        yield np.pad(mirrored, ((0, 0), (0, 0), (1, 0), (1, 0)), mode="edge")[:, :, :-1, :-1]


def pattern_probabilities(pictures: np.ndarray, model: Path = MODEL) -> Probabilities:
    """The net's answer to `net_input`. Any doubtful one is the mean over eight views, so that none is favoured."""
    count = len(NET_PATTERNS)
    scores = _run(pictures, model)
    doubtful = softmax(scores[:, :count], axis=1)[:, 0] < SURELY_HEALTHY
    others = [_run(view, model) for view in _other_views(pictures[doubtful])]
    scores[doubtful] = np.mean([scores[doubtful], *others], axis=0)
    return Probabilities(softmax(scores[:, :count], axis=1), softmax(scores[:, count:], axis=1))


def _raised_by_neighbours(shares: pd.DataFrame, name: str, evidence: pd.Series, modules: Modules) -> pd.DataFrame:
    """Raise the odds of an answer that comes in runs, by the `evidence` for it on the nearest modules of the tier."""
    points = kept_apart(modules.centres, modules.table, modules.tier)
    beside = nearest_values(points, points, evidence.to_numpy(), NEIGHBOURS + 1)[:, 1:]
    support = np.nan_to_num(beside).mean(axis=1)
    raised = shares.assign(**{name: shares[name] * np.exp(NEIGHBOUR_LOG_ODDS * support)})
    return raised.div(raised.sum(axis=1), axis=0)


def _name_covers(probabilities: Probabilities, modules: Modules) -> np.ndarray:
    """Weeds grow along a table, and cast shadows there too."""
    shares = pd.DataFrame(probabilities.covers, columns=COVERS)
    shares = _raised_by_neighbours(shares, "vegetation", shares["vegetation"], modules)
    likelier = shares[["vegetation", "shading"]].idxmax(axis=1).to_numpy(object)
    return np.where(shares["none"] < 0.5, likelier, np.array(None))


def name_patterns(probabilities: Probabilities, modules: Modules) -> Patterns:
    """Decide first whether a module has a fault at all, then of which kind, and then how many spots or substrings."""
    share = pd.DataFrame(probabilities.patterns, columns=NET_PATTERNS)
    # A short circuit takes in a whole string. Neighbours that are in doubt themselves don't vouch for it.
    share = _raised_by_neighbours(share, "patchwork", (2 * share["patchwork"] - 1).clip(lower=0), modules)
    fault = 1 - share["normal"] - share["glint"]

    spots, substrings = share[["hot_spot", "multi_hot_spot"]], share[list(SUBSTRINGS)]
    kinds = share[["junction_box"]].assign(spots=spots.sum(axis=1), substring=substrings.sum(axis=1))
    kind = kinds.idxmax(axis=1)
    kind = kind.mask(kind == "spots", spots.idxmax(axis=1))
    kind = kind.mask(share["patchwork"] >= MIN_PATCHWORK_SHARE * fault, "patchwork")
    name = kind.where(fault >= MIN_FAULT_PROBABILITY, share[["normal", "glint"]].idxmax(axis=1))
    return Patterns(
        name.to_numpy(object),
        substrings.idxmax(axis=1).map(SUBSTRINGS).where(name == "substring").to_numpy(),
        _name_covers(probabilities, modules),
    )
