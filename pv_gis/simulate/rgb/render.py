"""A window of a plant as an RGB camera sees it."""

from __future__ import annotations

from functools import lru_cache

import cv2
import numpy as np

from ...geometry.modules import sides, upright
from ..canvas import View
from ..plant import Plant
from ..thermal.render import GROUND, MODULE, SHADOW_REACH_M, module_stream, shadows, stream
from .module import random_style, render_module

GRASS, SOIL = np.array([[92, 116, 58], [158, 140, 104]], np.float32)
SHADE = 0.55
VARIANTS = 24  # of a healthy module; a faulty one is drawn afresh


@lru_cache(maxsize=4 * VARIANTS)
def _texture(seed: int, fault_class: str, variant: int, shape: tuple[int, int]) -> np.ndarray:
    style = random_style(np.random.default_rng(seed))
    image = render_module(style, fault_class, np.random.default_rng([seed, variant]), shape)
    # Enlarged, so that pasting by nearest pixel doesn't make its edges ragged.
    return cv2.resize(image, None, fx=3, fy=3)


def render_rgb(plant: Plant, view: View) -> np.ndarray:
    plant = plant[view.shows(plant.corners, SHADOW_REACH_M)]
    rng = stream(plant, GROUND, 1)
    tufts = view.noise(rng, 0.15, slope=1)
    bare = np.clip(0.25 + 0.3 * view.noise(rng, 1.5, slope=2) + 0.15 * tufts, 0, 1)
    light = (1 + 0.09 * tufts) * (1 - SHADE * shadows(plant, view))
    image = cv2.merge([cv2.convertScaleAbs((a + (b - a) * bare) * light) for a, b in zip(GRASS, SOIL, strict=True)])
    corners = upright(plant.corners)
    for row in view.shows(corners):
        width, height = np.round(np.linalg.norm(sides(corners[row]), axis=1) / view.gsd_m).astype(int)
        fault_class = plant.fault_class[row]
        variant = module_stream(plant, MODULE, row).integers(VARIANTS if fault_class == "good" else 2**31)
        view.paste(image, _texture(plant.seed, fault_class, variant, (height, width)), corners[row])
    return image
