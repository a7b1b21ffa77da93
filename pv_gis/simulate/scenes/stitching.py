"""What making a mosaic does to tables: rounded corners, waves, jumps, ghosts and a smeared rim."""

from __future__ import annotations

import cv2
import numpy as np

from ..canvas import View, rotation
from ..plant import Plant
from ..thermal.render import shadows


def round_corners(image: np.ndarray, ground: np.ndarray, plant: Plant, view: View, rng: np.random.Generator) -> None:
    """A coarse surface model rounds the tables off and nibbles at their edges, and the ground shows there."""
    tables = view.mask(plant.corners)
    reach_px = round(rng.uniform(0.5, 1.3) / view.gsd_m)
    nearness = cv2.blur(cv2.blur(tables, (reach_px, reach_px)), (reach_px, reach_px))
    nibbled = nearness + view.noise(rng, rng.uniform(1, 3)) * rng.uniform(0, 0.06)
    lost = tables * np.clip((0.5 - nibbled) * 20, 0, 1)
    image += lost * (ground + plant.look.shadow_k * shadows(plant, view) - image)


def _smooth_noise(rng: np.random.Generator, size_px: int, knots: int, channels: int = 1) -> np.ndarray:
    values = rng.standard_normal((knots, knots, channels), np.float32)
    return cv2.resize(values, (size_px, size_px), interpolation=cv2.INTER_CUBIC)


def _with_ghost(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Frames that were blended out of register: slightly everywhere, or by much in places."""
    if rng.random() < 0.5:
        share, shift_px = np.full_like(image, 0.4), rng.integers(-3, 4, 2)
    else:
        share, shift_px = np.clip(0.2 + 0.25 * _smooth_noise(rng, len(image), 4), 0, 0.42), rng.integers(-8, 9, 2)
    move = np.column_stack([np.eye(2), shift_px])
    ghost = cv2.warpAffine(image, move, image.shape[::-1], flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    return image + share * (ghost - image)


def _displacement(rng: np.random.Generator, size_px: int) -> np.ndarray:
    """(H, W, 2) pixels: ripples and long waves where the surface model is wrong, and a jump at a stitching line."""
    ripples = _smooth_noise(rng, size_px, int(rng.integers(8, 24)), 2) * rng.uniform(0.2, 1.6)
    waves = _smooth_noise(rng, size_px, int(rng.integers(3, 7)), 2) * rng.uniform(0, 4)
    rows, cols = np.ogrid[:size_px, :size_px]
    x, y = rotation(rng.uniform(0, np.pi))[0]
    beyond_line = (cols - rng.uniform(0, size_px)) * x + (rows - rng.uniform(0, size_px)) * y > 0
    return ripples + waves + beyond_line[..., None] * rng.uniform(-3, 3, 2).astype(np.float32)


def stitch(image: np.ndarray, corners: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The square image as a mosaic may show it, and the corners, in its pixels, moved along with it."""
    if rng.random() < 0.18:
        image = _with_ghost(image, rng)
    if rng.random() < 0.2:
        displacement = _displacement(rng, len(image))
        sources = np.indices(image.shape, np.float32)[::-1].transpose(1, 2, 0) + displacement
        image = cv2.remap(image, sources, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        at = corners.astype(int).clip(0, len(image) - 1)
        corners = corners - displacement[at[..., 1], at[..., 0]]
    return image, corners


def random_footprint(rng: np.random.Generator, size_px: int) -> np.ndarray:
    """Where a scene is valid: everywhere, or within one or two straight edges of the flight."""
    valid = np.ones((size_px, size_px), bool)
    if rng.random() < 0.22:
        rows, cols = np.ogrid[:size_px, :size_px]
        angle = rng.choice([0, rng.uniform(0, np.pi)])
        for quarter in rng.choice(4, rng.integers(1, 3), replace=False):
            x, y = rotation(angle + quarter * np.pi / 2)[0]
            valid &= (cols - size_px / 2) * x + (rows - size_px / 2) * y < rng.uniform(0.1, 0.45) * size_px
    return valid


def smear_rim(image: np.ndarray, valid: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Near its edge a mosaic has only slanting views, and is drawn out into streaks."""
    inward_px = cv2.distanceTransform(valid.astype(np.uint8), cv2.DIST_L2, 3)
    share = np.clip(1.3 - inward_px / rng.uniform(10, 35), 0, 1)
    streak = np.zeros((11, 11), np.float32)
    reach = np.rint(rotation(rng.uniform(0, np.pi))[0] * rng.uniform(2, 5)).astype(int)
    cv2.line(streak, (5 - reach).tolist(), (5 + reach).tolist(), 1)
    return image + share * (cv2.filter2D(image, -1, streak / streak.sum()) - image)
