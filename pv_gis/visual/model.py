"""A fault model as it is used: one ONNX file from pictures to class probabilities, and what it says of its limits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..modelfile import SHIPPED, load_onnx

Shape = tuple[int, int]

SHIPPED_MODEL = SHIPPED / "faults.onnx"
GOOD = "good"
# The shipped model learns ground as a class of its own, which no result ever shows.
NO_MODULE = "no_module"
BATCH_PX = 100_000


@dataclass(frozen=True)
class FaultModel:
    classes: list[str]
    shapes: list[Shape]  # (h, w) of the pictures that it has learnt from
    margin: float  # the share of each side that it wants to see around a module
    max_gsd_m: dict[str, float]  # the coarsest pixel at which each class can be told
    session: Any

    def predict(self, pictures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities (N, classes) for (N, h, w, 3) uint8 RGB, and novelty: above 1 is unlike anything it knows."""
        step = max(1, 3 * BATCH_PX // pictures[0].size)
        parts = [
            self.session.run(["probabilities", "novelty"], {"pictures": pictures[start : start + step]})
            for start in range(0, len(pictures), step)
        ]
        probabilities, novelty = zip(*parts, strict=True)
        return np.concatenate(probabilities), np.concatenate(novelty)


def load_model(path: Path | None) -> FaultModel:
    """The model in a file, or the shipped one."""
    session, facts = load_onnx(path or SHIPPED_MODEL, "faults")
    shapes = [(height, width) for height, width in facts["shapes"]]
    return FaultModel(facts["classes"], shapes, facts["margin"], facts["max_gsd_m"], session)


def is_tall(shape: Sequence[int]) -> bool:
    """Modules cut from a raster are learnt upright in a tall shape, and photos in a square one."""
    return shape[0] > shape[1]


def nearest_shape(shapes: Sequence[Shape], size_px: Any) -> Shape:
    """The shape that takes the least stretching of a picture with these two sides."""
    stretch = np.log(np.divide(shapes, sorted(size_px, reverse=True)))
    return shapes[int((stretch**2).sum(axis=1).argmin())]


def fitted(picture: np.ndarray, shape: Shape) -> np.ndarray:
    """A picture resized to `shape`. For a tall shape, a lying picture is stood upright first."""
    if is_tall(shape) and picture.shape[0] < picture.shape[1]:
        picture = cv2.rotate(picture, cv2.ROTATE_90_CLOCKWISE)
    shrinks = picture.shape[0] * picture.shape[1] > shape[0] * shape[1]
    return cv2.resize(picture, shape[::-1], interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)
