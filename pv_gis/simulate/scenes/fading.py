"""Tables whose seams fade or are gone, as where many frames were averaged."""

from __future__ import annotations

import cv2
import numpy as np

from ..canvas import View, rotation
from ..plant import Plant

SHARE_FADED, SHARE_SEAMLESS = 0.12, 0.14
# A module that has faded further than this can't be told from its neighbours.
MAX_FADE = 0.93
JOINT_M = 0.2


def _without_seams(image: np.ndarray, tables: np.ndarray, reach_px: int) -> np.ndarray:
    """The image averaged within the tables, so that their edges stay sharp."""
    window = (reach_px, reach_px)
    total, weight = (cv2.blur(cv2.blur(layer, window), window) for layer in (image * tables, tables))
    return total / np.maximum(weight, 1e-4)


def _beyond_a_line(view: View, rng: np.random.Generator) -> np.ndarray:
    """0 on one side of a random line and 1 on the other, with a ramp between."""
    rows, cols = np.ogrid[: view.shape[0], : view.shape[1]]
    x, y = rotation(rng.uniform(0, 2 * np.pi))[0]
    distance_m = ((cols - view.shape[1] / 2) * x + (rows - view.shape[0] / 2) * y) * view.gsd_m
    return np.clip((distance_m + rng.uniform(-1, 3)) / rng.uniform(0.3, 3), 0, 1).astype(np.float32)


def fade_seams(image: np.ndarray, plant: Plant, view: View, rng: np.random.Generator) -> np.ndarray:
    """In some scenes, fade the seams of all tables or of a part. Returns which modules are left without any."""
    draw = rng.random()
    if draw > SHARE_FADED + SHARE_SEAMLESS:
        return np.zeros(len(plant), bool)
    depth = 1.0 if draw < SHARE_SEAMLESS else rng.uniform(0.5, 0.85)
    everywhere = depth == 1 and rng.random() < 0.65
    fade = depth * (np.ones(view.shape, np.float32) if everywhere else _beyond_a_line(view, rng))

    joint_px = round(JOINT_M / view.gsd_m) | 1
    tables = cv2.morphologyEx(view.mask(plant.corners), cv2.MORPH_CLOSE, np.ones((joint_px, joint_px), np.uint8))
    smooth = _without_seams(image.astype(np.float32), tables, round(rng.uniform(1.5, 4) / view.gsd_m))
    if depth == 1 and rng.random() < 0.5:
        smooth += view.noise(rng, rng.uniform(0.06, 0.5)) * plant.look.mottle_k * rng.uniform(0.3, 1.5)
    image += tables * fade * (smooth - image)

    x, y = view.to_pixels(plant.corners.mean(axis=1)).astype(int).clip(0, len(fade) - 1).T
    return fade[y, x] > MAX_FADE
