"""False colours back to intensities.

A palette is a curve through colour space, and a pixel's intensity is its place on that curve. The curve is a known
family's, bent to fit the image, or else is traced through the image's own colours.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from .palette_families import CURVE_POINTS, along, families

LUMA = np.array([0.299, 0.587, 0.114])
# JPEG keeps luma and smears chroma, so distances are taken in YCbCr with chroma at half weight.
_METRIC = np.array([LUMA, 0.5 * 0.564 * ([0, 0, 1] - LUMA), 0.5 * 0.713 * ([1, 0, 0] - LUMA)]).T
FIT_COLOURS = 4000
# Mean distances from a curve, in that metric: as good as lossless; a clean JPEG; a poor one; a rainbow in a poor one.
EXACT_FIT, CLOSE_FIT, FAIR_FIT, LOOSE_FIT = 0.6, 4.0, 7.0, 11.0
GREY_CHROMA, TINT_CHROMA = 4, 10
TRACE_NODES = 28
CUBE_BITS = 6


@dataclass(frozen=True, eq=False)
class Palette:
    """Intensities from 0 to 255: by luma, which JPEG keeps sharp, where it rises along the palette; else by colour."""

    name: str | None  # the family that it resembles, if any
    table: np.ndarray  # (256,) by luma, or a flat cube of `CUBE_BITS` a channel

    def decode(self, rgb: np.ndarray) -> np.ndarray:
        """(3, H, W) uint8 as (H, W) float32."""
        if len(self.table) == 256:
            return cv2.LUT(cv2.cvtColor(cv2.merge(list(rgb)), cv2.COLOR_RGB2GRAY), self.table)
        red, green, blue = rgb >> (8 - CUBE_BITS)
        return self.table.take((red.astype(np.int32) << CUBE_BITS | green) << CUBE_BITS | blue)


GREY = Palette("grey", np.arange(256, dtype=np.float32))


def _squared_distances(colours: np.ndarray, curve: np.ndarray) -> np.ndarray:
    a, b = ((points @ _METRIC - (128, 0, 0)).astype(np.float32) for points in (colours, curve))
    distances = a @ (-2 * b.T)
    distances += (b**2).sum(axis=1)
    distances += (a**2).sum(axis=1)[:, None]
    return distances


def _misfit(colours: np.ndarray, curve: np.ndarray) -> float:
    """The mean distance from the curve. A logo or a legend counts for no more than its area."""
    gap = np.linalg.norm(np.diff(curve @ _METRIC, axis=0), axis=1).mean()
    squared = _squared_distances(colours, curve).min(axis=1) - gap**2 / 12
    return float(np.sqrt(squared.clip(0, 40**2)).mean())


def _bend(curve: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """The curve, drawn smoothly towards the colours near it. It stays as it is where there are none."""
    index = np.arange(CURVE_POINTS)
    kernel = np.exp(-0.5 * ((index[:, None] - index) / 3) ** 2)
    for _ in range(4):
        nearest = _squared_distances(colours, curve).argmin(axis=1)
        pull = np.column_stack([np.bincount(nearest, offset, CURVE_POINTS) for offset in (colours - curve[nearest]).T])
        curve = curve + kernel @ pull / (kernel @ np.bincount(nearest, minlength=CURVE_POINTS) + 10)[:, None]
    return curve


def _distinct(colours: np.ndarray) -> np.ndarray:
    """The colours, thinned so that a rare hot spot has nearly as much say as the ground."""
    voxels = (colours >> 3).astype(np.int32) @ [1 << 10, 1 << 5, 1]
    _, voxel, counts = np.unique(voxels, return_inverse=True, return_counts=True)
    chance = counts[voxel] ** -0.7
    return colours[np.random.default_rng(0).random(len(colours)) < chance * FIT_COLOURS / chance.sum()].astype(float)


def _trace(colours: np.ndarray) -> np.ndarray:
    """The longest path through the colours' clusters that keeps to where colours are, from its cold end."""
    from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path

    nodes = colours[:1]
    for _ in range(TRACE_NODES - 1):
        nodes = np.vstack([nodes, colours[_squared_distances(colours, nodes).min(axis=1).argmax()]])
    for _ in range(8):
        nearest = _squared_distances(colours, nodes).argmin(axis=1)
        nodes = np.array([colours[nearest == node].mean(axis=0) for node in np.unique(nearest)])
    if len(nodes) < 2:
        return along(nodes[[0, 0]], np.arange(2))
    # Two clusters are neighbours on the curve if many colours lie between them.
    between = np.zeros((len(nodes), len(nodes)))
    np.add.at(between, tuple(np.sort(_squared_distances(colours, nodes).argsort(axis=1)[:, :2]).T), 1)
    lengths = np.linalg.norm(nodes[:, None] - nodes, axis=2)
    tree = minimum_spanning_tree(lengths / np.sqrt(1 + between + between.T)).toarray() > 0
    spans, previous = shortest_path(tree * lengths, directed=False, return_predecessors=True)
    start, end = np.unravel_index(np.where(np.isfinite(spans), spans, 0).argmax(), spans.shape)
    path = [end]
    while path[-1] != start:
        path.append(previous[start, path[-1]])
    points = nodes[path]
    # Clusters' centres stop short of the ends.
    points = np.vstack([1.5 * points[0] - 0.5 * points[1], points, 1.5 * points[-1] - 0.5 * points[-2]])
    curve = along(points, np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()])
    # In every family, hot is brighter or redder, and cold darker or bluer.
    warmth = curve @ (LUMA + np.array([0.5, 0, -0.5]))
    return curve if warmth @ np.linspace(-1, 1, CURVE_POINTS) > 0 else curve[::-1]


def _luma_table(curve: np.ndarray) -> np.ndarray | None:
    """The place on the curve for each luma, if luma rises all along it."""
    luma = curve @ LUMA
    if (np.maximum.accumulate(luma) - luma).max() > 3 or luma[-1] - luma[0] < 32:
        return None
    # Through the slope, bounded and smoothed, so that a nearly level stretch of luma doesn't turn noise into edges.
    places = np.interp(np.arange(257) - 0.5, np.maximum.accumulate(luma), np.linspace(0, 255, CURVE_POINTS))
    slope = np.diff(places)
    slope = np.where(slope > 0, slope, 1).clip(0.3, 4)
    table = cv2.GaussianBlur(slope[None], (0, 0), 4, borderType=cv2.BORDER_REPLICATE)[0].cumsum()
    return ((table - table[0]) * 255 / (table[-1] - table[0])).astype(np.float32)


def _colour_table(curve: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """For each colour, the mean of the places on the curve that it may have come from: smooth also off the curve."""
    noise = max(2.5, _misfit(colours, curve))
    distances = _squared_distances(colours, curve)
    # A damaged colour more likely comes from a stretch of the curve that the image uses.
    seen = np.bincount(distances.argmin(axis=1), distances.min(axis=1) < noise**2, CURVE_POINTS)
    prior = cv2.GaussianBlur(seen[None] / max(seen.mean(), 1), (0, 0), 6)[0].clip(0.003, 0.3).astype(np.float32)
    side = 1 << (CUBE_BITS - 1)
    levels = np.linspace(1.5, 253.5, side)
    table = np.empty((side, side, side), np.float32)
    plane = np.stack(np.meshgrid(0, levels, levels, indexing="ij"), axis=-1).reshape(-1, 3)
    for index, red in enumerate(levels):
        distances = _squared_distances(plane + np.array([red, 0, 0]), curve)
        least = distances.min(axis=1, keepdims=True)
        weights = np.exp(((least - distances) / (2 * noise**2 + least)).clip(-40)) * prior
        table[index] = (weights @ np.linspace(0, 255, CURVE_POINTS, dtype="f4") / weights.sum(axis=1)).reshape(side, -1)
    finer = np.array([np.interp(np.linspace(0, side - 1, 2 * side), np.arange(side), row) for row in np.eye(side)])
    for _ in range(3):
        table = np.tensordot(table, finer, (0, 0))
    return table.astype(np.float32).ravel()


def _by_luma(colours: np.ndarray) -> np.ndarray:
    """The curve of the mean colour at each luma."""
    levels, level, counts = np.unique(colours @ LUMA // 4, return_inverse=True, return_counts=True)
    return along(np.column_stack([np.bincount(level, channel) / counts for channel in colours.T]), levels)


def _nearest_family(colours: np.ndarray) -> tuple[str, np.ndarray]:
    # Frames from a video stream use only the levels from 16 to 235.
    known = [(name, low + curve * (1 - low / 114)) for name, curve in families().items() for low in (0, 16)]
    return min(known, key=lambda entry: _misfit(colours, entry[1]))


def _is_photograph(colours: np.ndarray, as_family: float, as_luma: float) -> bool:
    """Palettes keep to the faces of the colour cube, or to pure grey. Soil, grass and glass lie in between."""
    chroma = np.ptp(colours, axis=1)
    vivid = ((chroma > 50) & ((colours.min(axis=1) < 0.3 * colours.max(axis=1)) | (colours.max(axis=1) > 230))).mean()
    like_a_family = as_family < (LOOSE_FIT if vivid > 0.25 else FAIR_FIT if np.median(chroma) > 50 else 0)
    grey_with_highlights = (chroma <= 1).mean() > 0.2 and vivid > 0.2 * (chroma > TINT_CHROMA).mean()
    tinted_grey = (chroma <= TINT_CHROMA).mean() > 0.98 or as_luma < EXACT_FIT
    return not (vivid > 0.45 or like_a_family or grey_with_highlights or tinted_grey)


def find_palette(colours: np.ndarray) -> Palette | None:
    """The palette of (N, 3) uint8 pixels, or None if they are a true-colour photograph's."""
    red, green, blue = colours.T.astype(np.int16)
    if (np.maximum(abs(red - green), abs(blue - green)) > GREY_CHROMA).sum() <= 0.002 * len(colours):
        return GREY
    # Grey with a little green or blue has captions on it. With red alone, it may be a palette that marks the hottest.
    mostly_grey = (np.ptp(colours, axis=1) <= GREY_CHROMA).mean() > 0.8
    if mostly_grey and (np.maximum(green, blue) - red > 100).mean() > 0.0005:
        return GREY
    distinct = _distinct(colours)
    common = colours[np.random.default_rng(0).integers(len(colours), size=FIT_COLOURS // 4)].astype(float)
    sample = np.vstack([common, distinct[::4]])
    name, family = _nearest_family(sample)
    as_family, as_luma = _misfit(sample, family), _misfit(sample, _by_luma(sample))
    if _is_photograph(common, as_family, as_luma):
        return None
    known = name if as_family < LOOSE_FIT and "grey" not in name else None
    # The simplest account that is about as good as the others: a family, brightness, a bent family, a new curve.
    curve = _bend(family, distinct)
    if as_family > min(1.3 * as_luma + 1, CLOSE_FIT + _misfit(sample, curve)):
        traced = _bend(_trace(distinct), distinct)
        as_bent, as_traced = _misfit(sample, curve), _misfit(sample, traced)
        if as_luma < 1.4 * min(as_bent, as_traced) + 0.5:
            return Palette(known, GREY.table)
        # Any family can be bent to pass near the colours, but one that was far off passes them in the wrong order.
        if as_traced < (0.8 if as_family < LOOSE_FIT else 1.2) * as_bent:
            return Palette(None, _colour_table(traced, sample))
    table = _luma_table(family)
    return Palette(known, _colour_table(curve, sample) if table is None else table)
