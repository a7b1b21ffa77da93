"""A window of a plant in °C."""

from __future__ import annotations

import cv2
import numpy as np

from ...geometry.modules import sides, upright
from ..canvas import View, bar, repeated, rotation
from ..plant import Plant
from ..textures import Textures
from .module import make_face, render_module

FRAME_M = (19.0, 14.0)  # the part of a camera frame that a mosaic keeps
SHADOW_REACH_M = 4.0
# One random stream for each thing that is drawn, so that none depends on what else the window holds.
GROUND, MODULE, TABLE, WIND, GLINT, WIRE, FLIGHT, SENSOR = range(8)


def stream(plant: Plant, *keys: int) -> np.random.Generator:
    return np.random.default_rng([plant.seed, *(int(key) for key in keys)])


def module_stream(plant: Plant, purpose: int, row: int) -> np.random.Generator:
    return stream(plant, purpose, plant.table[row], plant.tier[row], plant.col[row])


def render_ground(plant: Plant, view: View) -> np.ndarray:
    look, rng = plant.look, stream(plant, GROUND)
    rough = view.noise(rng, look.grain_m, slope=int(rng.integers(2)))
    image = look.ground_c + look.rough_k * rough
    patches = view.noise(rng, look.grain_m * rng.uniform(2, 6), slope=int(rng.integers(1, 3))) + 0.3 * rough
    image += 0.6 * look.rough_k * patches
    if look.plants_k:
        image += look.plants_k * np.clip((patches - rng.uniform(0, 1.3)) * rng.uniform(1, 5), 0, 1)
    if look.tracks_k:
        image += look.tracks_k * view.noise(rng, 2 * look.grain_m, stretch=rng.uniform(5, 40))
    return image.astype(np.float32)


def shadows(plant: Plant, view: View) -> np.ndarray:
    return view.mask(plant.corners + plant.look.shadow_m, plant.look.shadow_blur_m)


def add_modules(image: np.ndarray, plant: Plant, view: View, textures: Textures | None = None) -> None:
    """Draw the modules over the ground, with their shadows and glints."""
    look = plant.look
    if not len(plant):
        return
    image += look.shadow_k * shadows(plant, view)
    corners = upright(plant.corners)
    width, length = np.linalg.norm(sides(corners), axis=2).mean(axis=0)
    face = make_face(look, (width, length), view.gsd_m)
    table_k = {table: look.table_k * stream(plant, TABLE, table).normal() for table in np.unique(plant.table)}
    modules = np.full(view.shape, np.nan, np.float32)
    glints = np.zeros(view.shape, np.float32)
    for row in view.shows(corners, SHADOW_REACH_M):
        rng = module_stream(plant, MODULE, row)
        if rng.random() < look.glints:
            centre = corners[row].mean(axis=0) + rng.uniform(-0.5, 0.5, 2)
            view.blob(glints, centre, rng.uniform(0.4, 1.0), rng.uniform(6, 25))
        texture = render_module(face, plant.thermal_class[row], plant.delta_t_k[row], rng, textures)
        level_c = look.module_c + table_k[plant.table[row]] + look.tier_k * (plant.tier[row] % 2)
        view.paste(modules, texture + np.float32(level_c), corners[row])
    modules += glints + look.wind_k * view.noise(stream(plant, WIND), look.wind_m)
    if look.edge_k:
        outer = plant.corners[plant.tier == 1]
        modules += look.edge_k * view.mask(bar(outer[:, 0], outer[:, 1], 2 * look.edge_m), look.edge_m / 3)
    np.copyto(image, modules, where=~np.isnan(modules))


def add_flight(image: np.ndarray, plant: Plant, view: View) -> None:
    """Overhead wires, the camera's drift, and steps where frames were stitched."""
    look, rng = plant.look, stream(plant, WIRE)
    heading = rotation(rng.uniform(0, np.pi))[:, 0] * np.ptp(np.reshape(plant.bounds, (2, 2)), axis=0).sum()
    through = rng.uniform(plant.bounds[:2], plant.bounds[2:]) / 2 + np.add(plant.bounds[:2], plant.bounds[2:]) / 4
    for _ in range(look.wires):
        through = through + rng.uniform(-1.5, 1.5, 2)
        wire = view.mask(bar(through - heading, through + heading, rng.uniform(0.02, 0.1))[None])
        image += wire * rng.uniform(0.3, 1) * (look.module_c - rng.uniform(3, 15) - image)
    rng = stream(plant, FLIGHT)
    if look.drift_k:
        image += look.drift_k * view.noise(rng, 90.0)
    if look.step_k:
        frames = rng.normal(0, look.step_k / 2**0.5, (16, 16)).astype(np.float32)
        flat = cv2.resize(repeated(frames), None, fx=32, fy=32, interpolation=cv2.INTER_NEAREST)
        image += view.sample(flat, FRAME_M[1] / 32, rng.uniform(0, np.pi), FRAME_M[0] / FRAME_M[1])


def render_thermal(plant: Plant, view: View) -> np.ndarray:
    look = plant.look
    plant = plant[view.shows(plant.corners, SHADOW_REACH_M)]
    image = render_ground(plant, view)
    add_modules(image, plant, view)
    add_flight(image, plant, view)
    if look.blur_px:
        image = cv2.GaussianBlur(image, (0, 0), look.blur_px)
    place = np.array([view.west, view.north]).view(np.uint64)
    return image + np.float32(look.noise_k) * stream(plant, SENSOR, *place).standard_normal(view.shape, np.float32)
