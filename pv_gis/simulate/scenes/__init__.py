"""Small scenes of every kind of plant, flight and camera, to train detectors on."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from ...geometry.modules import points_in
from ..canvas import View, log_uniform, rotation
from ..plant import Plant, furnish
from ..textures import Textures
from ..thermal.render import add_flight, add_modules
from .annotations import add_annotations
from .camera import photograph
from .fading import fade_seams
from .fittings import add_floats, add_structure, add_weeds
from .grounds import render_site
from .layouts import bend, random_field
from .looks import random_look
from .sites import Site, random_mounting, random_site
from .stitching import random_footprint, round_corners, smear_rim, stitch

RENDER_PX_PER_M = 32
SHARE_WITHOUT_MODULES = 0.17
# A module of which this much has one grey level is saturated, seams and all.
MAX_FLAT_SHARE = 0.82


@dataclass(frozen=True)
class Scene:
    """A square float32 image in any unit, where it is valid, and the modules that reach into it.

    Outlines are (N, 4, 2) in pixels. `corners` has the modules that can be told apart. `seamless` has those of which
    the image shows only the table.
    """

    image: np.ndarray
    valid: np.ndarray
    corners: np.ndarray
    seamless: np.ndarray = field(default_factory=lambda: np.empty((0, 4, 2)))


def _random_plant(rng: np.random.Generator, site: Site, view: View, angle: float) -> Plant:
    half_m = view.north
    radius_m = np.sqrt(2) * half_m
    corners, address = random_field(rng, site, random_mounting(rng, site), radius_m)
    corners = bend(corners, rng, radius_m) @ rotation(angle).T
    shown = view.shows(corners, 1.0)
    if rng.random() < SHARE_WITHOUT_MODULES:
        shown = shown[:0]
    fault_share = log_uniform(rng, 0.005, 0.2)
    plant = furnish(corners[shown], address[shown], random_look(rng, site), int(rng.integers(2**31)), fault_share)
    return replace(plant, bounds=(-half_m, -half_m, half_m, half_m))


def _add_tables(
    image: np.ndarray, plant: Plant, site: Site, view: View, rng: np.random.Generator, textures: Textures | None
) -> np.ndarray:
    """Draw the tables over the ground. Returns which modules were left without seams."""
    if site is Site.FLOATING:
        add_floats(image, plant, view, rng)
    elif rng.random() < 0.35:
        add_structure(image, plant, view, rng)
    ground = image.copy()
    add_modules(image, plant, view, textures if rng.random() < 0.6 else None)
    # Tables that lie close together leave nothing to know them by once their seams are gone.
    stand_apart = site in (Site.FIELD, Site.DESERT, Site.THIN_FILM, Site.CARPORT)
    seamless = fade_seams(image, plant, view, rng) if stand_apart else np.zeros(len(plant), bool)
    if rng.random() < 0.15:
        round_corners(image, ground, plant, view, rng)
    if site is Site.FIELD and rng.random() < 0.2:
        add_weeds(image, plant, view, rng)
    return seamless


def _saturated(image: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Which outlines, in pixels, lie on one grey level."""
    flat = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) == 0
    places = np.floor(points_in(corners, 16)).astype(int)
    seen = ((places >= 0) & (places < len(image))).all(axis=2)
    places = places.clip(0, len(image) - 1)
    return (flat[places[..., 1], places[..., 0]] & seen).sum(axis=1) > MAX_FLAT_SHARE * seen.sum(axis=1)


def random_scene(rng: np.random.Generator, size_px: int, px_per_m: float, textures: Textures | None = None) -> Scene:
    """Render a random site, stitch it as a mosaic might be stitched, and photograph it with a random camera."""
    extent_m = size_px / px_per_m
    render_px = round(extent_m * RENDER_PX_PER_M)
    view = View(-extent_m / 2, extent_m / 2, extent_m / render_px, (render_px, render_px))
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.7 else rng.integers(4) * np.pi / 2 + rng.normal(0, 0.03)
    site = random_site(rng)
    plant = _random_plant(rng, site, view, angle)

    image = render_site(site, plant, view, angle, rng, textures)
    seamless = _add_tables(image, plant, site, view, rng, textures) if len(plant) else np.zeros(0, bool)
    add_flight(image, plant, view)
    shown = view.shows(plant.corners)
    image, corners = stitch(image.astype(np.float32), view.to_pixels(plant.corners[shown]), rng)
    corners = (corners + 0.5) * size_px / render_px

    image = photograph(image, rng, size_px, extent_m, plant.look)
    seamless = seamless[shown] | _saturated(image, corners)
    valid = random_footprint(rng, size_px)
    if not valid.all() and rng.random() < 0.3:
        image = smear_rim(image, valid, rng)
    corners_shown = add_annotations(image, corners, rng)
    return Scene(image * valid, valid, corners[corners_shown & ~seamless], corners[corners_shown & seamless])
