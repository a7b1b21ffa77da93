"""Drawing in metres. Whatever is drawn depends on its place alone, so windows of one plant fit together."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np

NOISE_PX = 512
REPEATS = 3
_SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class View:
    """A north-up window on the ground."""

    west: float
    north: float
    gsd_m: float
    shape: tuple[int, int]

    def to_pixels(self, xy: np.ndarray) -> np.ndarray:
        """In OpenCV's convention, where whole numbers are pixel centres."""
        return (xy - (self.west, self.north)) / (self.gsd_m, -self.gsd_m) - 0.5

    def shows(self, outlines: np.ndarray, margin_m: float = 0.0) -> np.ndarray:
        """The rows of the outlines (N, K, 2) that may reach into the window."""
        pixels, margin = self.to_pixels(outlines), margin_m / self.gsd_m + 1
        inside = (pixels.max(axis=1) > -margin) & (pixels.min(axis=1) < np.add(self.shape[::-1], margin))
        return np.flatnonzero(inside.all(axis=1))

    def sample(
        self, texture: np.ndarray, texel_m: float, angle: float = 0.0, stretch: float = 1.0, phase: Any = 0
    ) -> np.ndarray:
        """The window's part of a `repeated` texture that covers all the ground."""
        to_texels = rotation(angle) / [[texel_m * stretch], [texel_m]]
        start = to_texels @ (self.west + self.gsd_m / 2, self.north - self.gsd_m / 2) + phase
        period = np.array(texture.shape[1::-1]) // REPEATS
        matrix = np.column_stack([to_texels * (self.gsd_m, -self.gsd_m), start % period + period])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(texture, matrix, self.shape[::-1], flags=flags, borderMode=cv2.BORDER_WRAP)

    def noise(self, rng: np.random.Generator, grain_m: float, stretch: float = 1.0, slope: int = 0) -> np.ndarray:
        """Noise of unit variance. A `slope` of 0 gives blobs of about `grain_m`; 1 and 2 add ever larger ones."""
        return self.sample(_noise(slope), grain_m / 4, rng.uniform(0, np.pi), stretch, rng.uniform(0, NOISE_PX, 2))

    def mask(self, outlines: np.ndarray, blur_m: float = 0.0) -> np.ndarray:
        """1 inside the convex outlines and 0 outside."""
        mask = np.zeros(self.shape, np.uint8)
        for outline in self.to_pixels(outlines[self.shows(outlines)]):
            cv2.fillConvexPoly(mask, (outline * 2**_SUBPIXEL_BITS).astype(np.int32), 1, shift=_SUBPIXEL_BITS)
        width = 2 * round(blur_m / self.gsd_m) + 1
        return cv2.blur(mask.astype(np.float32), (width, width))

    def paste(self, image: np.ndarray, texture: np.ndarray, corners: np.ndarray) -> None:
        """Stretch a texture over a quadrilateral, with its top left at corner 0. Neighbours leave no gap."""
        pixels = self.to_pixels(corners)
        left, top = np.maximum(np.floor(pixels.min(axis=0)), 0).astype(int)
        right, bottom = np.minimum(np.ceil(pixels.max(axis=0)) + 1, self.shape[::-1]).astype(int)
        if right <= left or bottom <= top:
            return
        height, width = texture.shape[:2]
        frame = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32) - 0.5
        matrix = cv2.getPerspectiveTransform((pixels - (left, top)).astype(np.float32), frame)
        part = image[top:bottom, left:right]
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        cv2.warpPerspective(texture, matrix, part.shape[1::-1], part, flags, cv2.BORDER_TRANSPARENT)

    def blob(self, image: np.ndarray, centre: np.ndarray, radius_m: float, height: float) -> None:
        """Add a Gaussian bump."""
        middle, sigma = self.to_pixels(centre), radius_m / self.gsd_m
        low = np.clip(middle - 4 * sigma, 0, self.shape[::-1]).astype(int)
        high = np.clip(middle + 4 * sigma, 0, self.shape[::-1]).astype(int)
        across, down = (bell(np.arange(low[axis], high[axis]) - middle[axis], sigma) for axis in (0, 1))
        image[low[1] : high[1], low[0] : high[0]] += height * np.outer(down, across)


def repeated(texture: np.ndarray) -> np.ndarray:
    """A texture among copies of itself, because OpenCV is slow to wrap around an edge."""
    return np.tile(texture, (REPEATS, REPEATS))


def rotation(angle: float) -> np.ndarray:
    """The matrix that turns column vectors anticlockwise by `angle` radians."""
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def bell(distance: np.ndarray, sigma: float) -> np.ndarray:
    return np.exp(-0.5 * np.minimum(np.square(distance / sigma), 50)).astype(np.float32)


def bar(start: np.ndarray, end: np.ndarray, width_m: float) -> np.ndarray:
    """The corners (..., 4, 2) of straight strips."""
    along = end - start
    across = along[..., ::-1] * (-1, 1) / np.linalg.norm(along, axis=-1, keepdims=True) * width_m / 2
    return np.stack([start - across, end - across, end + across, start + across], axis=-2)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


@cache
def _noise(slope: int) -> np.ndarray:
    frequency = np.hypot(np.fft.fftfreq(NOISE_PX)[:, None], np.fft.rfftfreq(NOISE_PX))
    spectrum = np.fft.rfft2(np.random.default_rng(slope).normal(size=(NOISE_PX, NOISE_PX)))
    spectrum *= bell(frequency, 0.12) / (frequency + 0.008) ** (0.75 * slope)
    field = np.fft.irfft2(spectrum)
    return repeated(((field - field.mean()) / field.std()).astype(np.float32))
