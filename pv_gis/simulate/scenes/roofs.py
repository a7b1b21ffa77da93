"""Bare roofs, whose ribs and joints are the closest look-alike of a table's seams."""

from __future__ import annotations

import cv2
import numpy as np

from ...geometry.modules import outlines
from ..canvas import View, bell, log_uniform

TEXEL_M = 0.04


def stripes(rng: np.random.Generator, count: float, size: int) -> np.ndarray:
    """A profile of `size` texels with `count` evenly spaced lines of height 1."""
    phase = (np.arange(size) * count / size + rng.random()) % 1 - 0.5
    return bell(phase, max(rng.uniform(0.03, 0.25), 0.6 * count / size))


def _lines(rng: np.random.Generator, pitch_m: float, size: int) -> np.ndarray:
    return stripes(rng, size * TEXEL_M / pitch_m, size)


def _patches(rng: np.random.Generator, shape: tuple[int, int], count: int) -> np.ndarray:
    return cv2.resize(rng.standard_normal((count, count), np.float32), shape[::-1], interpolation=cv2.INTER_CUBIC)


def _ribbed(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Ribs from eaves to ridge, which may be as far apart as modules are."""
    return np.tile(_lines(rng, log_uniform(rng, 0.18, 1.3), shape[1]), (shape[0], 1))


def _tiled(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Tiles or slabs, smaller or larger than any module."""
    pitch_m = float(rng.choice([rng.uniform(0.2, 0.45), rng.uniform(3.2, 5)]))
    return np.maximum(_lines(rng, pitch_m, shape[1]), _lines(rng, pitch_m * rng.uniform(0.7, 1.2), shape[0])[:, None])


def _sheeted(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Corrugated sheets on purlins. Laps and purlins make a grid of a module's size, but a patchy and uneven one."""
    height, width = shape
    sheet_m = rng.uniform(0.7, 1.3)
    ribs = _lines(rng, sheet_m / rng.integers(2, 6), width) * rng.uniform(0.15, 0.8)
    laps = _lines(rng, sheet_m, width) * (1 + 0.5 * _patches(rng, shape, 14))
    purlin_m = rng.uniform(0.7, 2.2)
    unevenly = np.arange(height) + cv2.resize(rng.normal(0, 5, (10, 1)), (1, height))[:, 0]
    purlins = np.interp(unevenly, np.arange(height), _lines(rng, purlin_m, height))
    purlins = purlins[:, None] * (1 + 0.7 * _patches(rng, shape, 14)) * rng.uniform(-0.9, 0.9)
    streaks = cv2.resize(rng.standard_normal((5, width // 5), np.float32), (width, height)) * rng.uniform(0.05, 0.3)
    return laps * rng.choice([1, -1], p=[0.75, 0.25]) + ribs + purlins + streaks


def add_roof(
    image: np.ndarray,
    view: View,
    rng: np.random.Generator,
    centre: np.ndarray,
    axes: np.ndarray,
    size_m: np.ndarray | None = None,
) -> None:
    """Draw a roof of ribs, tiles or sheets, with stains and perhaps a ridge."""
    if size_m is None:
        size_m = np.array([rng.uniform(3, 18), rng.uniform(4.5, 18)])
    width, height = (size_m / TEXEL_M).astype(int)
    covering = (_ribbed, _tiled, _sheeted)[rng.choice(3, p=[0.35, 0.2, 0.45])]
    pattern_k = log_uniform(rng, 0.2, 4)
    roof = covering(rng, (height, width)) * pattern_k * rng.choice([1, -1])
    roof += image.mean() + rng.normal(2, 7) + _patches(rng, (height, width), 12) * pattern_k * rng.uniform(0.05, 0.6)
    if size_m[1] > 8 and rng.random() < 0.5:
        roof[height // 2 :] += rng.normal(0, 3)
    view.paste(image, roof.astype(np.float32), outlines(centre[None], axes * size_m[:, None])[0])
