"""Labelled examples for the pattern net: a rendered table, cropped and compared as an inspection would."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.ndimage import uniform_filter

from ...geometry.modules import outlines, sides
from ...thermal import module_crops
from ...thermal.module_crops import CROP_SHAPE, MODULE_SHAPE, Comparison
from ...thermal.patterns import COVERS, NET_PATTERNS, net_input
from ..chance import Chance
from . import faults, look_alikes
from .camera import photograph
from .faults import Fault
from .real_crops import RealCrops
from .table import FACE_PX, Table, draw_ground, draw_modules, random_table

# How far a fault stands out, in units of the healthy modules' noise. Below the first figure the right answer is
# `normal`, from the second on it is the fault, and in between either will do. A larger area shows sooner.
VISIBLE_FROM = {
    "hot_spot": (6.5, 9),
    "multi_hot_spot": (6.5, 9),
    "junction_box": (11, 16),
    "patchwork": (5, 7.5),
    "half_substring": (5, 7.5),
    "one_substring": (4.5, 7),
    "two_substrings": (4.5, 7),
}
# Likewise for the kelvin of a glint, and for the share of a module that is covered.
GLINT_K = (1.5, 6)
COVERED_SHARE = (0.01, 0.04)


@dataclass(frozen=True)
class Examples:
    """The net's input for each module, and which of its answers count as right."""

    pictures: np.ndarray
    patterns: np.ndarray  # (N, NET_PATTERNS) of bool
    covers: np.ndarray  # (N, COVERS) of bool


@dataclass(frozen=True)
class _Scene:
    """A table before its faults are added."""

    picture_k: np.ndarray
    shown: np.ndarray  # 1 where a module's glass can be seen
    glint_k: np.ndarray  # for each module
    cover: np.ndarray  # for each module, a face of the share that is covered
    cover_name: str


def _healthy_scene(rng: Chance, table: Table, real: RealCrops | None) -> _Scene:
    modules = draw_modules(rng, table, real) + look_alikes.weather(rng, table)
    glint = look_alikes.glint(rng, table) if rng.happens(0.13) else np.zeros_like(modules)
    if rng.happens(0.15):
        modules += look_alikes.specks(rng, table)
    shown = look_alikes.table_mask(rng, table)
    picture = shown * (modules + glint) + (1 - shown) * draw_ground(rng, table)

    cover_name = str(rng.choice(COVERS, p=[0.7, 0.19, 0.11]))
    cover = np.zeros_like(picture)
    if cover_name == "vegetation":
        cover = look_alikes.weeds(rng, table)
        leaves_k = -rng.uniform(4, 16) + rng.uniform(0.5, 3) * rng.blobs(table.shape, 3)
        picture += cover * (leaves_k - picture)
        shown = shown * (1 - cover)
    elif cover_name == "shading":
        cover = look_alikes.shadow(rng, table)
        picture -= rng.uniform(2.5, 9) * cover

    if rng.happens(0.22):
        picture += look_alikes.flight_seams(rng, table)
    if rng.happens(0.08):
        picture += look_alikes.wires(rng, table)
    return _Scene(picture, shown, table.faces_of(glint).max(axis=(1, 2)), table.faces_of(cover), cover_name)


def _random_faults(rng: Chance, table: Table, scene: _Scene, real: RealCrops | None) -> dict[int, Fault]:
    """Faults by module: here and there, of one kind in a whole batch, or even the very same in each module."""
    chosen = {
        int(module): faults.random_painter(rng)(rng, table, real)
        for module in np.flatnonzero(rng.random(len(table)) < rng.uniform(0.1, 0.45))
    }
    if rng.happens(0.14):
        painter = faults.patchwork if rng.happens(0.4) else faults.random_painter(rng)
        identical = painter is not faults.junction_box and rng.happens(0.25)
        fault = painter(rng, table, real)
        for module in np.flatnonzero(rng.random(len(table)) < rng.uniform(0.5, 1.2)):
            chosen[int(module)] = fault if identical else painter(rng, table, real)
    for module in np.flatnonzero(scene.cover.mean(axis=(1, 2)) > 2 * COVERED_SHARE[0]):
        if rng.happens(0.6):
            chosen[int(module)] = faults.covered_cells(rng, table, scene.cover[module])
    return chosen


def _detected_outlines(rng: Chance, table: Table) -> np.ndarray:
    """Outlines as a detector gives them: a little off, and now and then slipped by a cell."""
    count, error_px = len(table), rng.log_uniform(0.3, 1.5)
    centres = table.corners.mean(axis=1) + rng.normal(0, 0.7, 2) + rng.normal(0, error_px, (count, 2))
    centres += (rng.random((count, 1)) < 0.05) * rng.uniform(-6, 6, (count, 2))
    size = rng.uniform(0.92, 1.04, (2, 1)) + rng.normal(0, 0.012 * error_px, (count, 2, 1))
    return outlines(centres, size * sides(table.corners) + rng.normal(0, 0.5 * error_px, (count, 2, 2)))


def _crop(picture: np.ndarray, corners: np.ndarray, to_camera: np.ndarray) -> np.ndarray:
    down, across = (
        (np.arange(crop) - (crop - 1) / 2) / module for crop, module in zip(CROP_SHAPE, MODULE_SHAPE, strict=True)
    )
    steps = np.stack(np.meshgrid(across, down), axis=-1).reshape(-1, 2).astype(np.float32)
    corners = (corners @ to_camera[:, :2].T + to_camera[:, 2]).astype(np.float32)
    places = corners.mean(axis=1)[:, None] + steps @ sides(corners).astype(np.float32)
    crops = cv2.remap(picture, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return crops.reshape(-1, *CROP_SHAPE)


def _visible_heat(healthy_crops: np.ndarray, faulty_crops: np.ndarray) -> np.ndarray:
    """What the picture shows of each fault. Heat that only fills up a cool frame or a shadow shows nothing."""
    above_module = faulty_crops - module_crops.median_inside(healthy_crops)[:, None, None]
    shown = np.nan_to_num(np.minimum(faulty_crops - healthy_crops, 1.3 * above_module))
    # Averaged over most of a cell, so that resampling the picture hardly changes it.
    return uniform_filter(shown, (1, 3, 3))[:, 5:-5, 5:-5].max(axis=(1, 2))


def _right_answers(fault: Fault | None, stands_out: float, glint_k: float) -> set[str]:
    without_fault = {"normal"} if glint_k < GLINT_K[1] else set()
    if glint_k > GLINT_K[0]:
        without_fault.add("glint")
    if fault is None:
        return without_fault
    faint, clear = VISIBLE_FROM[fault.names[0]]
    if stands_out < faint:
        return without_fault
    if stands_out < clear or fault.heat_k.max() < glint_k / 2:
        return without_fault | set(fault.names)
    return set(fault.names)


def _right_covers(scene: _Scene) -> np.ndarray:
    share = scene.cover.mean(axis=(1, 2))
    right = np.zeros((len(share), len(COVERS)), bool)
    # A module that lies wholly in the shade shows no edge of it.
    right[:, 0] = (share < COVERED_SHARE[1]) | (share > 1 - COVERED_SHARE[1])
    right[:, COVERS.index(scene.cover_name)] |= share > COVERED_SHARE[0]
    return right


def _with_healthy_neighbours(faulty: Comparison, healthy: Comparison) -> Comparison:
    """Rendered tables are full of faults, but on real ones a faulty module mostly stands among healthy ones."""
    return replace(faulty, usual=healthy.usual, scatter=healthy.scatter)


def render_examples(rng: Chance, real: RealCrops | None) -> Examples | None:
    """The modules of one random table, or None if the picture shows too little of them."""
    table = random_table(rng)
    scene = _healthy_scene(rng, table, real)
    chosen = _random_faults(rng, table, scene, real)
    heat_k = np.zeros((len(table), *FACE_PX), np.float32)
    for module, fault in chosen.items():
        heat_k[module] = fault.heat_k
    conducted_k = cv2.GaussianBlur(table.assemble(heat_k), (0, 0), rng.log_uniform(0.3, 1.3))
    pictures, to_camera = photograph(rng, scene.picture_k, scene.picture_k + scene.shown * conducted_k)

    corners = _detected_outlines(rng, table)
    healthy_crops, faulty_crops = (_crop(picture, corners, to_camera) for picture in pictures)
    seen = module_crops.is_seen(healthy_crops)
    if not seen.any():
        return None
    is_long = len(table) >= module_crops.MIN_SECTION_MODULES * (table.tier.max() + 1)
    section = table.tier if is_long else np.zeros(len(table), int)
    healthy = module_crops.compare_with_section(healthy_crops, section)
    faulty = module_crops.compare_with_section(faulty_crops, section)
    if len(chosen) < len(table) / 2 and rng.happens(0.7):
        faulty = _with_healthy_neighbours(faulty, healthy)

    # A plant's noise is measured far from this table too, so it is not quite this table's own.
    noise = module_crops.healthy_noise(module_crops.roughness(healthy)[seen], module_crops.contrast(healthy)[seen])
    noise *= rng.log_uniform(0.7, 1.35)
    stands_out = _visible_heat(healthy_crops, faulty_crops) / noise
    patterns = np.zeros((len(table), len(NET_PATTERNS)), bool)
    for module in range(len(table)):
        answers = _right_answers(chosen.get(module), stands_out[module], scene.glint_k[module])
        patterns[module] = [name in answers for name in NET_PATTERNS]
    return Examples(net_input(faulty, noise)[seen], patterns[seen], _right_covers(scene)[seen])
