"""Small scenes of every kind of plant, flight and camera, to train detectors on."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from ..geometry.modules import groups
from .appearance import Look, random_look
from .canvas import View, bar, log_uniform, rotation
from .clutter import add_clutter
from .plant import Mounting, Plant, furnish
from .textures import Textures
from .thermal.render import add_flight, add_modules, render_ground

RENDER_PX_PER_M = 32
COARSEST_GSD_M = 0.12


def _random_mounting(rng: np.random.Generator) -> Mounting:
    # Framed modules from 60 cells to the largest sold, and small thin-film ones.
    width = 0.6 if rng.random() < 0.08 else rng.uniform(0.95, 1.15)
    length = width * rng.uniform(1.9 if width < 0.9 else 1.55, 2.15)
    # In an oblique frame, near modules look larger and far ones smaller.
    scale = rng.uniform(0.85, 1.15) if rng.random() < 0.7 or width < 0.9 else rng.uniform(0.68, 1.45)
    portrait = rng.random() < 0.62
    along, across = (width, length) if portrait else (length, width)
    tilt = rng.uniform(0.8, 1) if rng.random() < 0.62 or width < 0.9 else rng.uniform(0.5 if portrait else 0.65, 0.8)
    tiers = rng.choice([1, 2, 3, 4, 8], p=[0.3, 0.42, 0.1, 0.1, 0.08] if portrait else [0.12, 0.2, 0.25, 0.3, 0.13])
    return Mounting(
        module_m=(along * scale, across * scale * tilt),
        tiers=int(tiers),
        cols=int(rng.integers(2, 12) if rng.random() < 0.55 else rng.integers(12, 30)),
        gap_m=(rng.uniform(0.02, 0.1) * (rng.random() < 0.12), rng.uniform(0.02, 0.25) * (rng.random() < 0.2)),
        table_gap_m=log_uniform(rng, 0.12, 1.2) if rng.random() < 0.75 else rng.uniform(1, 6),
        row_gap_m=log_uniform(rng, 0.3, 2) if rng.random() < 0.3 else rng.uniform(1.5, 6),
    )


def _bend(points: np.ndarray, rng: np.random.Generator, radius_m: float) -> np.ndarray:
    """Slope, perspective and lens, as one smooth warp about the origin."""
    shear = rng.normal(0, 0.05) if rng.random() < 0.75 else rng.uniform(-0.6, 0.6)  # tilted tables, seen from aside
    points = points @ np.array([[1, rng.normal(0, 0.04)], [shear, 1]])
    if rng.random() < 0.5:
        near = np.clip(points, -1.5 * radius_m, 1.5 * radius_m)
        points = points / (1 + near @ rng.uniform(-0.12, 0.12, 2) / radius_m)[..., None]
        points = points + np.square(near[..., ::-1]) * rng.normal(0, rng.choice([0.02, 0.07]), 2) / radius_m
    return points


def _random_field(rng: np.random.Generator, radius_m: float) -> tuple[np.ndarray, np.ndarray]:
    """Tables around the origin, along the x axis: their modules' corners and addresses."""
    mounting = _random_mounting(rng)
    reach = np.ceil(radius_m / mounting.pitch_m).astype(int) + 1
    places = np.indices(tuple(2 * reach + 1)).reshape(2, -1).T - reach
    starts = (places + rng.random(2)) * mounting.pitch_m
    starts[:, 0] += places[:, 1] * rng.choice([0, rng.uniform(-2, 2)])
    starts[:, 1] += rng.normal(0, rng.choice([0.01, 0.12]), len(starts))
    corners, address = mounting.corners(starts)
    centres = corners.mean(axis=1)
    kept = np.linalg.norm(centres, axis=1) < 1.25 * radius_m + 2
    for _ in range(rng.choice(3, p=[0.55, 0.3, 0.15])):  # the plant's boundary, by tables or stepped as on a roof
        places_m = centres if rng.random() < 0.5 else starts[address[:, 0] - 1]
        kept &= places_m @ rotation(rng.uniform(0, 2 * np.pi))[0] < rng.uniform(-0.1, 0.6) * radius_m
    if rng.random() < (0.7 if mounting.tiers > 2 else 0.35):
        kept &= rng.random(len(kept)) > log_uniform(rng, 0.02, 0.15)
    if rng.random() < 0.15:  # a chimney or a skylight
        kept &= (np.abs(centres - rng.uniform(-0.5, 0.5, 2) * radius_m) > rng.uniform(0.6, 2.5, 2)).any(axis=1)
    return corners[kept], address[kept]


def _real_ground(textures: Textures, view: View, rng: np.random.Generator) -> np.ndarray:
    frame = textures.grounds[rng.integers(len(textures.grounds))]
    matrix = rotation(rng.uniform(0, 2 * np.pi)) * view.gsd_m / log_uniform(rng, 0.025, 0.11)
    start = rng.uniform(0.15, 0.85, 2) * frame.shape[::-1] - matrix @ view.shape[::-1] / 2
    flags, border = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REFLECT
    part = cv2.warpAffine(frame, np.column_stack([matrix, start]), view.shape[::-1], flags=flags, borderMode=border)
    return part.astype(np.float32)


def _add_structure(image: np.ndarray, plant: Plant, view: View, rng: np.random.Generator) -> None:
    """Torque tubes or rails, which show between tables and where a module is missing."""
    single, overhang_m = rng.random() < 0.5, rng.uniform(0.1, 1.0)
    shares = np.array([[0.5]] if single else [[0.25], [0.75]])
    beams = []
    for rows in groups(np.column_stack([plant.table, plant.tier])):
        first, last = plant.corners[rows[0]], plant.corners[rows[-1]]
        starts, ends = first[0] + shares * (first[3] - first[0]), last[1] + shares * (last[2] - last[1])
        out = (ends - starts) / np.linalg.norm(ends - starts, axis=1, keepdims=True) * overhang_m
        beams.append(bar(starts - out, ends + out, 0.16 if single else 0.05))
    image += view.mask(np.concatenate(beams)) * (plant.look.module_c - rng.uniform(2, 14) - image)


def _add_weeds(image: np.ndarray, plant: Plant, view: View, rng: np.random.Generator) -> None:
    """Growth over the lower edge of the tables."""
    lowest = plant.corners[plant.tier == plant.tier.max()]
    near_edge = view.mask(bar(lowest[:, 3], lowest[:, 2], rng.uniform(0.3, 0.9)), 0.15)
    cover = np.clip((view.noise(rng, 0.25, slope=1) + 2.2 * near_edge - 2.6) * 3, 0, 1) * (near_edge > 0)
    image += cover * (plant.look.module_c + rng.uniform(-14, 6) - image)


def _wobbled(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An orthomosaic's wavy edges, where its surface model is wrong, and a jump at a stitching line."""
    knots = rng.standard_normal((*[rng.integers(4, 24)] * 2, 2), np.float32) * np.float32(rng.uniform(0.3, 1.3))
    places = np.indices(image.shape, np.float32)[::-1].transpose(1, 2, 0)
    beyond = (places - rng.uniform(0, len(image), 2)) @ rotation(rng.uniform(0, np.pi))[0] > 0
    places = places + cv2.resize(knots, image.shape[::-1], interpolation=cv2.INTER_CUBIC)
    places[beyond] += rng.uniform(-2.5, 2.5, 2).astype(np.float32)
    return cv2.remap(image, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _photograph(image: np.ndarray, rng: np.random.Generator, size_px: int, extent_m: float, look: Look) -> np.ndarray:
    """Optics, sensor, the camera's tone curve and compression, then resampling to the detector's scale."""
    if rng.random() < 0.15:  # motion, or frames that were blended out of register
        ghost = np.roll(image, rng.integers(-3, 4, 2), axis=(0, 1))
        image = cv2.addWeighted(image, 0.6, ghost, 0.4, 0)
    if rng.random() < 0.15:
        image = _wobbled(image, rng)
    gsd_m = 1 / RENDER_PX_PER_M if rng.random() < 0.35 else rng.uniform(0.035, COARSEST_GSD_M)
    image = cv2.GaussianBlur(image, (0, 0), min(gsd_m * rng.uniform(0.2, 0.9), 0.065) * RENDER_PX_PER_M)
    native_px = round(extent_m / gsd_m)
    image = cv2.resize(image, (native_px, native_px), interpolation=cv2.INTER_AREA)
    seam_k = max(abs(look.long_seam_k), abs(look.short_seam_k))
    noise_k = seam_k * log_uniform(rng, 0.004, 0.06)
    image += noise_k * rng.standard_normal(image.shape, np.float32)
    if rng.random() < 0.25:
        image += 0.7 * noise_k * rng.standard_normal(native_px, np.float32)
    if rng.random() < 0.35:  # cameras sharpen, which puts a halo on every edge
        image += rng.uniform(0.3, 2) * (image - cv2.GaussianBlur(image, (0, 0), rng.uniform(0.8, 3)))
    if rng.random() < 0.65:
        sample = np.sort(image[::3, ::3], axis=None)
        tails = [log_uniform(rng, 0.0005, 0.12), 1 - log_uniform(rng, 0.0005, 0.3)]
        low, high = sample[(np.array(tails) * len(sample)).astype(int)] + (-rng.exponential(1), rng.exponential(0.7))
        # Tables may saturate, but not so far that their seams go too.
        low, high = min(low, look.module_c - 0.5 * seam_k), max(high, look.module_c - 0.1 * seam_k)
        levels = np.clip((image - low) / (high - low + 1e-3), 0, 1) ** log_uniform(rng, 0.6, 1.7)
        grey = (255 * levels + 0.5).astype(np.uint8)
        if rng.random() < 0.25:
            grey = cv2.addWeighted(grey, 0.4, cv2.equalizeHist(grey), 0.6, 0)
        if rng.random() < 0.5:
            grey = cv2.imdecode(cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 96))])[1], 0)
        image = grey.astype(np.float32)
    shrink = native_px > size_px and rng.random() < 0.7
    return cv2.resize(image, (size_px, size_px), interpolation=cv2.INTER_AREA if shrink else cv2.INTER_LINEAR)


def _footprint(rng: np.random.Generator, size_px: int) -> np.ndarray:
    valid = np.ones((size_px, size_px), bool)
    if rng.random() < 0.25:
        rows, cols = np.ogrid[:size_px, :size_px]
        angle = rng.choice([0, rng.uniform(0, np.pi)])
        for quarter in rng.choice(4, rng.integers(1, 3), replace=False):
            x, y = rotation(angle + quarter * np.pi / 2)[0]
            valid &= (cols - size_px / 2) * x + (rows - size_px / 2) * y < rng.uniform(0.1, 0.45) * size_px
    return valid


def random_scene(
    rng: np.random.Generator, size_px: int, px_per_m: float, textures: Textures | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A square image in any unit, where it is valid, and the corners in pixels of the modules that reach into it."""
    extent_m = size_px / px_per_m
    render_px = round(extent_m * RENDER_PX_PER_M)
    view = View(-extent_m / 2, extent_m / 2, extent_m / render_px, (render_px, render_px))
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.7 else rng.integers(4) * np.pi / 2 + rng.normal(0, 0.03)
    corners, address = _random_field(rng, 0.71 * extent_m)
    corners = _bend(corners, rng, 0.71 * extent_m) @ rotation(angle).T
    empty = rng.random() < 0.17
    shown = view.shows(corners, 1.0)[: 0 if empty else None]
    look = random_look(rng)
    plant = furnish(corners[shown], address[shown], look, int(rng.integers(2**31)), log_uniform(rng, 0.005, 0.2))
    plant = replace(plant, bounds=(-extent_m / 2, -extent_m / 2, extent_m / 2, extent_m / 2))

    image = render_ground(plant, view)
    if textures and rng.random() < (0.7 if empty else 0.35):
        real = _real_ground(textures, view, rng)
        real = (real - real.mean()) * log_uniform(rng, 0.04, 0.2)
        image = look.ground_c + real + (image - look.ground_c) * rng.choice([0, 0.3])
    add_clutter(image, view, rng, int(rng.choice([0, 1, 2, 3, 6] if empty else [0, 0, 1, 1, 2])), angle)
    if len(plant) and rng.random() < 0.4:
        _add_structure(image, plant, view, rng)
    add_modules(image, plant, view, textures if rng.random() < 0.6 else None)
    if len(plant) and rng.random() < 0.15:
        _add_weeds(image, plant, view, rng)
    add_flight(image, plant, view)

    image = _photograph(image.astype(np.float32), rng, size_px, extent_m, look)
    valid = _footprint(rng, size_px)
    pixels = (plant.corners[view.shows(plant.corners)] - (view.west, view.north)) * (px_per_m, -px_per_m)
    return image * valid, valid, pixels
