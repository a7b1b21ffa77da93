"""Learning from an RGB tile itself what its modules look like, and what its ground and shadows do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..raster.tiles import Tile
from .solver import PX_PER_M, View

# Of brightness, blue against red, green against both, and roughness.
BINS = (16, 12, 6, 3)
# Added before taking logarithms, so that noise in black doesn't pass for a hue.
DARK = 16
# A colour that was seen in fewer pixels than this counts as ground.
RARE_PX = 4


@dataclass(frozen=True)
class Colours:
    """A tile's features at `align.PX_PER_M`, each from about 0 to 1."""

    features: tuple[np.ndarray, ...]
    known: np.ndarray
    origin: tuple[float, float]

    @classmethod
    def of(cls, tile: Tile, roughness: np.ndarray) -> Colours:
        def reduced(picture: np.ndarray) -> np.ndarray:
            scale = PX_PER_M / tile.px_per_m
            return cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)

        red, green, blue = cv2.split(cv2.LUT(reduced(tile.values), np.log1p(np.arange(256, dtype=np.float32) / DARK)))
        features = (
            green / 2.84,
            0.5 + (blue - red) / 1.2,
            0.5 + (2 * green - red - blue) / 0.9,
            cv2.log(1 + reduced(roughness)) / 8,
        )
        return cls(features, (reduced(tile.valid * np.uint8(255)) == 255).astype(np.float32), tile.origin)

    def window(self, box: np.ndarray) -> tuple[slice, slice]:
        left, bottom, right, top = np.rint(np.abs(box - np.tile(self.origin, 2)) * PX_PER_M).astype(int)
        return np.s_[top:bottom, left:right]

    def contrast(self, layout: View, box: np.ndarray) -> np.ndarray:
        """For each place of the layout within the box, how much of it brightness or hue explains, from 0 to 1."""
        window = self.window(box)
        template = _centred(*layout)
        pictures = (_centred(feature[window], self.known[window]) for feature in self.features[:2])
        return np.max([cv2.matchTemplate(picture, template, cv2.TM_CCORR_NORMED) ** 2 for picture in pictures], axis=0)

    def likeness(self, layouts: Sequence[View], boxes: Sequence[np.ndarray]) -> np.ndarray:
        """For each pixel, the share of pixels like it that are modules when the layouts lie in these boxes."""
        bins = np.zeros(self.known.shape, np.int16)
        for feature, count in zip(self.features, BINS, strict=True):
            bins = bins * count + (feature * count).clip(0, count - 1).astype(np.int16)
        on_modules, in_all = np.zeros((2, np.prod(BINS)))
        for layout, window in zip(layouts, map(self.window, boxes), strict=True):
            under, weights = bins[window].ravel(), layout.known * self.known[window]
            on_modules += np.bincount(under, (weights * layout.values).ravel(), len(in_all))
            in_all += np.bincount(under, weights.ravel(), len(in_all))
        return (on_modules / (in_all + RARE_PX)).astype(np.float32)[bins]


def _centred(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    return (values - (values * known).sum() / max(known.sum(), 1)) * known
