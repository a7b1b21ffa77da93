"""What lies under and around a scene's tables."""

from __future__ import annotations

import cv2
import numpy as np

from ..canvas import View, log_uniform, rotation
from ..plant import Plant
from ..textures import Textures
from ..thermal.render import render_ground
from .clutter import add_boxes, add_clutter
from .roofs import add_roof
from .sites import Site


def _real_ground(textures: Textures, view: View, rng: np.random.Generator) -> np.ndarray:
    """A piece of a real frame, turned and scaled, in grey levels about its mean."""
    frame = textures.grounds[rng.integers(len(textures.grounds))]
    matrix = rotation(rng.uniform(0, 2 * np.pi)) * view.gsd_m / log_uniform(rng, 0.025, 0.11)
    start = rng.uniform(0.15, 0.85, 2) * frame.shape[::-1] - matrix @ view.shape[::-1] / 2
    flags, border = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REFLECT
    part = cv2.warpAffine(frame, np.column_stack([matrix, start]), view.shape[::-1], flags=flags, borderMode=border)
    return (part - part.mean()).astype(np.float32)


def render_site(
    site: Site, plant: Plant, view: View, angle: float, rng: np.random.Generator, textures: Textures | None
) -> np.ndarray:
    """The scene without its tables, in °C. `angle` is the direction of the rows."""
    image = render_ground(plant, view)
    has_modules = len(plant) > 0
    if site is Site.FLOATING and has_modules:
        return image
    if textures and rng.random() < (0.3 if has_modules else 0.55):
        ground_c = np.float32(plant.look.ground_c)
        real_k = _real_ground(textures, view, rng) * log_uniform(rng, 0.04, 0.2)
        image = ground_c + real_k + (image - ground_c) * float(rng.choice([0, 0.3]))

    axes = rotation(angle + rng.integers(4) * np.pi / 2).T
    if site in (Site.ROOF, Site.SMALL_ROOF, Site.EAST_WEST):
        add_roof(image, view, rng, rng.uniform(-4, 4, 2), axes, size_m=rng.uniform(10, 20, 2))
    if site is Site.CARPORT:
        add_boxes(image, view, rng, rng.uniform(-4, 4, 2), axes, size_m=np.array([1.8, 4.4]))
    things = rng.choice([0, 0, 0, 1, 1, 2] if has_modules else [0, 1, 1, 2, 3, 6])
    add_clutter(image, view, rng, int(things), angle)
    return image
