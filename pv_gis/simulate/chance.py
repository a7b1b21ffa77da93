"""The random draws that simulated examples are made of."""

from __future__ import annotations

import cv2
import numpy as np


class Chance(np.random.Generator):
    """NumPy's generator, with the draws that describe how flights and plants vary."""

    def __init__(self, *seed: int) -> None:
        super().__init__(np.random.PCG64(seed))

    def happens(self, probability: float) -> bool:
        return self.random() < probability

    def log_uniform(self, low: float, high: float) -> float:
        return float(low * (high / low) ** self.random())

    def sometimes(self, probability: float, low: float, high: float) -> float:
        """A uniform draw with that probability, and otherwise 0."""
        return self.uniform(low, high) if self.happens(probability) else 0.0

    def sign(self, positive: float = 0.5) -> int:
        return 1 if self.happens(positive) else -1

    def blobs(self, shape: tuple[int, ...], size_px: float, stretch: float = 1.0) -> np.ndarray:
        """A picture of smooth noise of about unit variance. Its blobs are `stretch` times as tall as wide."""
        knots = (int(shape[0] / (size_px * stretch)) + 2, int(shape[1] / size_px) + 2)
        return cv2.resize(self.standard_normal(knots, np.float32), shape[::-1], interpolation=cv2.INTER_CUBIC)
