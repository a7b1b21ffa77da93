"""How well the edges in an RGB tile follow the outlines of a table, whatever the colours on either side."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from ..geometry.modules import sides
from ..raster.tiles import Tile
from .solver import to_shift

PX_PER_M = 8
POINTS_PER_SIDE = 8
# A gradient's square in grey levels a pixel, below which it is noise.
NOISE = 9.0
# More than the places in reach at which a regular array fits: 3 rows × 27 modules, and one tier off.
MAX_PEAKS = 256
# A module on its outline scores about 0.4. Grass stays under this, and under twice as much for a single module.
MIN_STRENGTH = 0.15


@dataclass(frozen=True)
class Edges:
    """The direction of each pixel's edge as the cosine and sine of twice its angle.

    Doubling makes both sides of a frame agree, and lets the edges of grass and gravel cancel out.
    """

    tile: Tile
    cos: np.ndarray
    sin: np.ndarray
    energy: np.ndarray

    @classmethod
    def of(cls, tile: Tile) -> Edges:
        inner = cv2.erode(tile.valid.view(np.uint8), None)
        red, green, blue = cv2.split(tile.values)
        xx, yy, xy = np.zeros((3, *inner.shape), np.float32)
        # Blue modules on grass may differ from it in hue alone.
        for band in (green, cv2.addWeighted(blue, 0.5, red, -0.5, 128)):
            dx, dy = (cv2.Scharr(band, cv2.CV_32F, x, 1 - x, scale=1 / 32) for x in (1, 0))
            cv2.accumulateSquare(dx, xx, inner)
            cv2.accumulateSquare(dy, yy, inner)
            cv2.accumulateProduct(dx, dy, xy, inner)
        energy, cos, sin = (cv2.GaussianBlur(part, (5, 5), 0.9) for part in (xx + yy, xx - yy, 2 * xy))
        # Against the energy around it, a faint seam counts like a table's edge, and each stays a ridge.
        scale = 1 / (energy + cv2.blur(energy, (7, 7)) + NOISE)
        return cls(tile, cos * scale, sin * scale, energy)

    def match(self, corners: np.ndarray, reach_m: int) -> np.ndarray:
        """For each shift in reach, the number of these parallel modules whose outlines lie on edges, roughly."""
        corners = self.tile.to_pixels(corners) - 0.5
        vectors = sides(corners)
        doubled = (vectors[..., 0] + 1j * vectors[..., 1]) ** 2
        doubled /= np.abs(doubled)
        direction = doubled[len(doubled) // 2, 0]
        # A gradient is at right angles to its edge, which doubling turns into a change of sign.
        signs = np.tile(-(doubled * direction.conj()).real, 2)
        along = (np.arange(POINTS_PER_SIDE)[:, None] + 0.5) / POINTS_PER_SIDE
        points = corners[:, :, None] + along * (np.roll(corners, -1, axis=1) - corners)[:, :, None]
        weights = np.repeat(signs, POINTS_PER_SIDE) / (2 * POINTS_PER_SIDE)
        (left, top), template = _splat(points.reshape(-1, 2), weights)
        reach, (height, width) = reach_m * PX_PER_M, template.shape
        window = np.s_[top - reach : top + height + reach, left - reach : left + width + reach]
        picture = cv2.addWeighted(self.cos[window], direction.real, self.sin[window], direction.imag, 0)
        return cv2.matchTemplate(picture, template, cv2.TM_CCORR)

    def peaks(self, strength: np.ndarray, corners: np.ndarray) -> np.ndarray:
        """East, north and height of the clear maxima in these modules' `match`, to a fraction of a pixel."""
        highest = (strength == cv2.dilate(strength, np.ones((5, 5), np.uint8))) & (strength > MIN_STRENGTH)
        rows, cols = np.argwhere(highest[1:-1, 1:-1]).T + 1
        best = np.argsort(-strength[rows, cols])[:MAX_PEAKS]
        rows, cols = rows[best], cols[best]
        top = strength[rows, cols]
        before = np.column_stack([strength[rows - 1, cols], strength[rows, cols - 1]])
        after = np.column_stack([strength[rows + 1, cols], strength[rows, cols + 1]])
        pixels = np.column_stack([rows, cols]) + (after - before) / (2 * (2 * top[:, None] - before - after) + 1e-9)
        shifts_m = to_shift(pixels, len(strength), PX_PER_M)
        x, y = np.moveaxis(self.tile.to_pixels(corners.mean(axis=1) + shifts_m[:, None]).astype(int), -1, 0)
        shown = self.tile.valid[y, x].sum(axis=1).clip(1)
        return np.column_stack([shifts_m, top]).astype(np.float32)[top > MIN_STRENGTH * (shown + np.sqrt(shown))]


def _splat(points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first pixel of the smallest picture that holds the points, and their weights shared among its pixels."""
    origin = np.floor(points.min(axis=0)).astype(int)
    whole, part = np.divmod(points - origin, 1)
    width, height = whole.max(axis=0).astype(int) + 2
    index = (whole @ [1, width]).astype(int) + np.array([[0], [1], [width], [width + 1]])
    x, y = part.T
    shares = np.stack([(1 - x) * (1 - y), x * (1 - y), (1 - x) * y, x * y]) * weights
    return origin, np.bincount(index.ravel(), shares.ravel(), height * width).reshape(height, width).astype(np.float32)
