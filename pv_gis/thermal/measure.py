"""The pass over the pixels: each module becomes a few numbers, and the pattern net's opinion of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ..geometry.modules import Modules, groups, sides
from ..raster.crops import batches, read_crops
from ..raster.source import Raster
from ..work import Work
from . import module_crops
from .module_crops import CROP_SHAPE, INSIDE_FRAME, MARGIN_PX, MODULE, Comparison, quantile_of_rows, shrink
from .patterns import net_input, pattern_probabilities
from .readings import ZONES

# The ground is read this far from a table's edge.
GROUND_FROM_M, GROUND_TO_M = 0.3, 1.2
GROUND_SHAPE = (4, 6)
# A crop's pixel is about this wide. A raster that is much finer is sampled more densely and averaged.
CROP_PIXEL_M = 0.04
MAX_SUPERSAMPLING = 4
# A flight block's noise is measured on at most this many modules.
NOISE_SAMPLE = 8000
# The noise of real flights is a few tenths of a kelvin, and 1 to 5 % of the contrast between modules and ground.
MAX_NOISE_K = 0.6
USUAL_NOISE_OF_CONTRAST, MAX_NOISE_OF_CONTRAST = 0.025, 0.07
# A task holds about this many crops at once.
TASK_MODULES = 256


@dataclass(frozen=True)
class Measurements:
    """For each module, in the raster's own unit. What is measured inside a module is NaN where that is not seen."""

    mean: np.ndarray
    median: np.ndarray
    peak: np.ndarray
    spot: np.ndarray  # its warmest patch of about a cell
    band: np.ndarray  # its warmest lengthwise band, over the whole length
    half_band: np.ndarray  # and over either half of it
    zones: np.ndarray  # (N, 4, 4), as `Readings` has them
    frame_depth: np.ndarray  # likewise
    ground: np.ndarray  # (N, 2), likewise
    noise: np.ndarray  # of its flight block's healthy modules
    patterns: np.ndarray  # (N, NET_PATTERNS) probabilities
    covers: np.ndarray  # (N, COVERS) probabilities

    def __getitem__(self, rows: np.ndarray) -> Measurements:
        return Measurements(*(getattr(self, column.name)[rows] for column in fields(self)))


@dataclass(frozen=True)
class _Task:
    """Whole sections that lie together."""

    raster: Raster
    corners: np.ndarray
    section: np.ndarray
    strips: np.ndarray


def ground_strips(modules: Modules) -> tuple[np.ndarray, np.ndarray]:
    """(N, 2, 4, 2) outlines of the ground on both sides of the table, in each module's column; and which are ground.

    On a packed roof the next table lies there instead.
    """
    tiers = pd.Series(modules.tier).groupby(modules.table).transform("max").to_numpy()
    down = sides(modules.corners)[:, 1:]
    length_m = np.linalg.norm(down, axis=2, keepdims=True)
    outward = down / length_m * np.array([GROUND_FROM_M, GROUND_FROM_M, GROUND_TO_M, GROUND_TO_M])[:, None]
    before = modules.corners[:, [0, 1, 1, 0]] - down * (modules.tier - 1)[:, None, None] - outward
    after = modules.corners[:, [3, 2, 2, 3]] + down * (tiers - modules.tier)[:, None, None] + outward
    strips = np.stack([before, after], axis=1)

    distance_m = KDTree(modules.centres, balanced_tree=False).query(strips.mean(axis=2))[0]
    return strips, distance_m > length_m[:, 0] / 2 + GROUND_FROM_M


def _read(raster: Raster, outlines: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    values, valid = read_crops(raster, outlines, shape)
    values[~valid] = np.nan
    return values


def _read_modules(task: _Task) -> tuple[np.ndarray, Comparison]:
    density = int(np.clip(round(CROP_PIXEL_M / task.raster.gsd_m), 1, MAX_SUPERSAMPLING))
    shape = (density * CROP_SHAPE[0], density * CROP_SHAPE[1])
    crops = shrink(_read(task.raster, module_crops.crop_outlines(task.corners), shape), CROP_SHAPE)
    crops[~module_crops.is_seen(crops)] = np.nan
    return module_crops.median_inside(crops), module_crops.compare_with_section(crops, task.section)


def _sample_noise(task: _Task) -> np.ndarray:
    """(3, N): each module's median, roughness and contrast."""
    median, comparison = _read_modules(task)
    return np.array([median, module_crops.roughness(comparison), module_crops.contrast(comparison)])


def _most_noise(contrast: float, in_kelvin: bool) -> float:
    """How rough healthy modules can be. Where even the quietest are rougher, nearly all are faulty."""
    if in_kelvin:
        return max(MAX_NOISE_K, USUAL_NOISE_OF_CONTRAST * contrast)
    return max(MAX_NOISE_OF_CONTRAST * contrast, 1e-6)


def _block_noise(tasks: list[_Task], work: Work) -> float:
    modules = sum(len(task.corners) for task in tasks)
    count = int(np.ceil(len(tasks) * min(NOISE_SAMPLE / modules, 1)))
    spread_out = [tasks[int((index + 0.5) * len(tasks) / count)] for index in range(count)]
    sample = np.concatenate(list(work.map("Measuring the noise", _sample_noise, spread_out)), axis=1)
    median, roughness, contrast = sample[:, np.isfinite(sample[0])]
    if not len(median):
        return 1.0
    # Saturated modules all read the highest value, and have no noise.
    unclipped = (median < median.max()) | (median == median.min())
    noise = module_crops.healthy_noise(roughness[unclipped], contrast[unclipped])
    return min(noise, _most_noise(float(np.median(contrast)), tasks[0].raster.celsius))


def _zones(inside: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Means of upright crops, turned back so that they lie as the modules do in their table."""
    zones = shrink(inside, ZONES)
    along_m, across_m = np.linalg.norm(sides(corners), axis=2).T
    landscape = along_m > across_m
    zones[landscape] = zones[landscape, ::-1].swapaxes(1, 2)
    return zones


def _warmest_band(part: np.ndarray) -> np.ndarray:
    """The level of the warmest lengthwise band, a cell wide, in (N, h, 20) parts of modules."""
    profile = np.sort(part, axis=1)[:, part.shape[1] // 2]
    return np.lib.stride_tricks.sliding_window_view(profile, 4, axis=1).mean(axis=2).max(axis=1)


def _frame_depth(above_module: np.ndarray) -> np.ndarray:
    """How far each crop's frame lies below its cells. The median of the four sides leaves out one on the ground."""
    down, across = above_module[:, :, 8:-8].mean(axis=2), above_module[:, 8:-8].mean(axis=1)
    on_outline = np.s_[:, MARGIN_PX - 1 : MARGIN_PX + 1]
    four_sides = [profile[on_outline].mean(axis=1) for profile in (down, down[:, ::-1], across, across[:, ::-1])]
    return -np.median(four_sides, axis=0)


def _measure(task: _Task, noise: float) -> Measurements:
    median, comparison = _read_modules(task)
    crops = comparison.crop + median[:, None, None]
    inside = crops[INSIDE_FRAME]
    halves = np.split(inside, 2, axis=1)
    ground = _read(task.raster, task.strips.reshape(-1, 4, 2), GROUND_SHAPE)
    opinion = pattern_probabilities(net_input(comparison, noise))
    return Measurements(
        mean=inside.mean(axis=(1, 2)),
        median=median,
        peak=inside.max(axis=(1, 2)),
        spot=shrink(crops[MODULE], (20, 12))[:, 1:-1, 1:-1].max(axis=(1, 2)),
        band=_warmest_band(inside),
        half_band=np.maximum(_warmest_band(halves[0]), _warmest_band(halves[1])),
        zones=_zones(inside, task.corners),
        frame_depth=_frame_depth(comparison.crop),
        ground=quantile_of_rows(ground.reshape(len(ground), -1), 0.5).reshape(-1, 2),
        noise=np.full(len(median), noise),
        patterns=opinion.patterns,
        covers=opinion.covers,
    )


def _rows_of_tasks(raster: Raster, corners: np.ndarray, section: np.ndarray) -> list[np.ndarray]:
    """Split one block's modules into tasks of whole sections, in the order that decodes the file once."""
    members = groups(section)
    middles = pd.DataFrame(corners.mean(axis=1)).groupby(section).mean().to_numpy()
    tasks = []
    for batch in batches(raster, middles[:, None]):
        modules_so_far = np.cumsum([len(members[index]) for index in batch])
        for part in groups(modules_so_far // TASK_MODULES):
            tasks.append(np.concatenate([members[index] for index in batch[part]]))
    return tasks


def measure_modules(rasters: Sequence[Raster], modules: Modules, work: Work) -> Measurements:
    """Measure one or more addressed modules, each in the raster of its flight block."""
    section = module_crops.sections(modules)
    strips, is_ground = ground_strips(modules)
    order: list[np.ndarray] = []
    parts: list[Measurements] = []
    for block in groups(modules.block):
        raster = rasters[modules.block[block[0]]]
        task_rows = [block[rows] for rows in _rows_of_tasks(raster, modules.corners[block], section[block])]
        tasks = [_Task(raster, modules.corners[rows], section[rows], strips[rows]) for rows in task_rows]
        order += task_rows
        parts += work.map("Measuring temperatures", partial(_measure, noise=_block_noise(tasks, work)), tasks)

    by_module = np.argsort(np.concatenate(order))
    columns = {
        column.name: np.concatenate([getattr(part, column.name) for part in parts])[by_module]
        for column in fields(Measurements)
    }
    columns["ground"][~is_ground] = np.nan
    return Measurements(**columns)
