"""Things that a detector could take for modules: roofs, pipework, cabinets, cars and switchyards."""

from __future__ import annotations

from collections.abc import Callable

import cv2
import numpy as np

from ...geometry.modules import outlines
from ..canvas import View, bar, log_uniform, rotation
from .roofs import add_roof, stripes


def add_boxes(
    image: np.ndarray,
    view: View,
    rng: np.random.Generator,
    centre: np.ndarray,
    axes: np.ndarray,
    size_m: np.ndarray | None = None,
) -> None:
    """A loose row of cars, cabinets, containers or skylights."""
    if size_m is None:
        size_m = np.array([log_uniform(rng, 0.4, 2.6), log_uniform(rng, 0.5, 6)])
    level, pitch_m = image.mean() + rng.normal(0, 7), size_m[0] + rng.uniform(0.5, 2)
    for place in range(rng.integers(1, 7)):
        parts = rng.normal(0, rng.uniform(0.8, 4), rng.integers(2, 6, 2)).astype(np.float32)
        texture = cv2.resize(parts + np.float32(level), (24, 48), interpolation=int(rng.integers(2)))
        middle = centre + axes[0] * place * pitch_m + rng.normal(0, 0.12, 2)
        corners = outlines(middle[None], axes * size_m[:, None])
        image -= rng.uniform(0, 5) * view.mask(corners + rng.uniform(-0.4, 0.4, 2))
        view.paste(image, texture, corners[0])


def _station(image: np.ndarray, view: View, rng: np.random.Generator, centre: np.ndarray, axes: np.ndarray) -> None:
    """Inverters, transformers or huts, wall to wall. Their panels are of a module's size, but no two are alike."""
    level, depth_m, shade_m = image.mean() + rng.normal(4, 6), rng.uniform(1.2, 3), rng.uniform(-1, 1, 2)
    lengths_m = rng.uniform(0.7, 3.2, rng.integers(2, 6))
    middles = centre + np.outer(np.cumsum(lengths_m) - (lengths_m + lengths_m.sum()) / 2, axes[0])
    depths_m = depth_m * np.where(rng.random(len(middles)) < 0.5, 1, rng.uniform(0.3, 1.1, len(middles)))
    middles += np.outer((depth_m - depths_m) * rng.uniform(-0.5, 0.5, len(middles)), axes[1])
    units = outlines(middles, axes * np.column_stack([lengths_m * rng.uniform(0.85, 1), depths_m])[..., None])
    image -= rng.uniform(1, 12) * view.mask(units + shade_m, 0.08)
    for corners in units:
        texture = np.full((48, 48), level + rng.normal(0, 2.5), np.float32)
        if rng.random() < 0.6:  # a ridge, and roof halves that face different ways
            ridge = rng.integers(18, 30)
            texture[ridge:] += rng.normal(0, 2)
            texture[ridge] += rng.normal(-1, 3)
        texture += stripes(rng, rng.uniform(2, 9), 48) * rng.normal(0, 0.8)
        for top, left, height, width in rng.integers(2, 36, (rng.integers(3), 4)):  # hatches and fans
            texture[top : top + height // 2, left : left + width // 2] += rng.normal(0, 4)
        texture += cv2.resize(rng.standard_normal((6, 6), np.float32), (48, 48)) * rng.uniform(0.1, 0.7)
        view.paste(image, texture, corners)


def _pipes(image: np.ndarray, view: View, rng: np.random.Generator, centre: np.ndarray, axes: np.ndarray) -> None:
    """Parallel pipes, rails or busbars, often on cross-beams, with the ground showing between them."""
    count, spacing_m, half_m = rng.integers(1, 7), log_uniform(rng, 0.2, 2.5), rng.uniform(2, 15)
    starts = centre + np.outer(np.cumsum(spacing_m * rng.uniform(0.6, 1.4, count)), axes[1])
    bars = bar(starts - half_m * axes[0], starts + half_m * axes[0], log_uniform(rng, 0.03, 0.4))
    if rng.random() < 0.6:
        places = np.outer(np.arange(-half_m, half_m, log_uniform(rng, 0.5, 4)), axes[0])
        reach = axes[1] * rng.uniform(0.1, 0.8)
        bars = np.concatenate(
            [bars, bar(starts[0] + places - reach, starts[-1] + places + reach, rng.uniform(0.04, 0.2))]
        )
    image -= rng.uniform(0, 4) * view.mask(bars + rng.uniform(-0.6, 0.6, 2), 0.05)
    image += view.mask(bars) * (image.mean() + rng.normal(0, 7) - image)


def _switchyard(image: np.ndarray, view: View, rng: np.random.Generator, centre: np.ndarray, axes: np.ndarray) -> None:
    """A grid of steelwork and its shadow, with insulators at the crossings, and the ground showing through."""
    counts, pitch_m = rng.integers(2, 7, 2), rng.uniform(0.8, 3, 2)
    places = [np.cumsum(pitch * rng.uniform(0.8, 1.2, count)) for count, pitch in zip(counts, pitch_m, strict=True)]
    along, across = (place - place.mean() for place in places)
    nodes = centre + along[:, None, None] * axes[0] + across[:, None] * axes[1]
    beyond = axes * rng.uniform(0, 2.5, (2, 1))
    bars = np.concatenate(
        [
            bar(nodes[0] - beyond[0], nodes[-1] + beyond[0], log_uniform(rng, 0.04, 0.25)),
            bar(nodes[:, 0] - beyond[1], nodes[:, -1] + beyond[1], log_uniform(rng, 0.04, 0.25)),
        ]
    )
    steel_c = image.mean() + rng.normal(-4, 6)
    image -= rng.uniform(0, 5) * view.mask(bars + rng.uniform(-1.5, 1.5, 2), 0.06)
    image += view.mask(bars) * (steel_c - image)
    radius_m, insulator_k = rng.uniform(0.08, 0.25), rng.normal(0, 8)
    for node in nodes.reshape(-1, 2):
        view.blob(image, node + rng.normal(0, 0.1, 2), radius_m, insulator_k * rng.random())


def _road(image: np.ndarray, view: View, rng: np.random.Generator, centre: np.ndarray, axes: np.ndarray) -> None:
    """A track or a road. Its verges are never as sharp and straight as a table's edge."""
    strip = bar(centre - 40 * axes[0], centre + 40 * axes[0], rng.uniform(0.8, 5))
    road = view.mask(strip[None], rng.uniform(0.1, 0.4))
    verges = view.noise(rng, rng.uniform(0.2, 0.8), slope=1) * rng.uniform(0.3, 1.5) * road * (1 - road)
    road = np.clip(2 * (road + verges) - 0.5, 0, 1)
    image += road * rng.uniform(0.5, 0.95) * (image.mean() + rng.normal(3, 5) - image)


# From the lowest to the highest, each with its share.
_THINGS: list[tuple[Callable[..., None], float]] = [
    (_road, 0.12),
    (add_roof, 0.28),
    (add_boxes, 0.15),
    (_station, 0.19),
    (_pipes, 0.14),
    (_switchyard, 0.12),
]


def add_clutter(image: np.ndarray, view: View, rng: np.random.Generator, count: int, angle: float) -> None:
    """Draw `count` things. Most line up with `angle`, as things on one site do."""
    extent_m = np.array(view.shape[::-1]) * view.gsd_m
    drawers, shares = zip(*_THINGS, strict=True)
    for kind in sorted(rng.choice(len(drawers), count, p=shares)):
        centre = np.array([view.west, view.north]) + rng.random(2) * extent_m * (1, -1)
        turn = angle + rng.integers(4) * np.pi / 2 if rng.random() < 0.7 else rng.uniform(0, 2 * np.pi)
        drawers[kind](image, view, rng, centre, rotation(turn).T)
