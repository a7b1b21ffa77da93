"""One plant from several flight blocks that overlap and are a little out of register."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import shapely
from scipy.spatial import KDTree

from ..detectors.filters import local_mean
from ..geometry.modules import Modules, sides
from ..raster.footprint import covers, merged
from ..raster.source import Raster
from ..raster.tiles import patch_around, read_tile
from ..work import Work
from . import solver

REACH_M = 8
# Blocks that share a narrower strip only touch, and slid into each other their rows would seem to fit.
MIN_STRIP_M = 2.0
# A block moves as a whole, so a long overlap needs only sampling.
MAX_CELLS = 16
# Short enough that the ground's own pattern, which doesn't repeat, is as strong as the tables' edges.
CONTRAST_WINDOW_PX = 9
MIN_CORRELATION = 0.2
# A module this near the edge of its block may be cut, and has its centre in the wrong place.
WHOLE_M = 0.5


@dataclass(frozen=True)
class Joined:
    """The rasters shifted into register with the first, and each module once, without an address."""

    rasters: list[Raster]
    modules: Modules
    footprint: shapely.Geometry
    notes: list[str]


@dataclass(frozen=True)
class _Block:
    raster: Raster
    modules: Modules
    footprint: shapely.Geometry

    def moved(self, shift_m: np.ndarray) -> _Block:
        modules = replace(self.modules, corners=self.modules.corners + shift_m)
        return _Block(
            self.raster.shifted(*shift_m), modules, shapely.transform(self.footprint, lambda xy: xy + shift_m)
        )

    def whole_centres(self) -> np.ndarray:
        return self.modules.centres[covers(self.footprint.buffer(-WHOLE_M), self.modules.corners)]


def join_blocks(
    rasters: Sequence[Raster], found: Sequence[Modules], footprints: Sequence[shapely.Geometry], work: Work
) -> Joined:
    """Bring the blocks into register, each with the one that it overlaps most of those already placed."""
    blocks = [
        _Block(raster, replace(modules, block=np.full(len(modules), index, np.int32)), footprint)
        for index, (raster, modules, footprint) in enumerate(zip(rasters, found, footprints, strict=True))
    ]
    if len(blocks) == 1:
        return Joined(list(rasters), blocks[0].modules, footprints[0], [])
    outlines = np.array(footprints)
    shared_m2 = shapely.area(shapely.buffer(shapely.intersection(outlines[:, None], outlines), -MIN_STRIP_M / 2))
    placed, notes = np.arange(len(blocks)) == 0, []
    while not placed.all():
        open_m2 = np.where(placed[:, None] & ~placed, shared_m2, -1)
        anchor, next_one = np.unravel_index(open_m2.argmax(), open_m2.shape)
        if open_m2.max() > 0:
            blocks[next_one], note = _register(blocks[next_one], blocks[anchor], work)
            notes += note
        placed[next_one] = True
    footprint = merged(block.footprint for block in blocks)
    return Joined([block.raster for block in blocks], _best_seen(blocks), footprint, notes)


def _view(raster: Raster, box: np.ndarray) -> solver.View:
    tile = read_tile(raster, patch_around(box, solver.PX_PER_M))
    (left, top), (right, bottom) = np.rint(tile.to_pixels([box[[0, 3]], box[[2, 1]]])).astype(int)
    detail = tile.values - local_mean(tile.values, tile.valid, CONTRAST_WINDOW_PX)
    # At a variance of a half, unrelated pictures differ by 1 a pixel, like a module and bare ground.
    values = detail * tile.valid / np.sqrt(2 * local_mean(detail**2, tile.valid, CONTRAST_WINDOW_PX).clip(1e-6))
    return solver.View(values[top:bottom, left:right], tile.valid[top:bottom, left:right].astype(np.float32))


def _compare(source: Raster, target: Raster, box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    view = _view(source, box)
    return solver.compare(view, _view(target, solver.grown(box, REACH_M)), view.known)


def _register(block: _Block, anchor: _Block, work: Work) -> tuple[_Block, list[str]]:
    """The pictures themselves are compared, since a strip across a plant may show no end of a table."""
    name, other = block.raster.path.name, anchor.raster.path.name
    shared = (block.footprint & anchor.footprint.buffer(MIN_STRIP_M)).buffer(0)
    points = shapely.get_coordinates(shapely.segmentize(shared, solver.MARGIN_M))
    boxes = [box for _, box in solver.cells_around(points)]
    boxes = boxes[:: 1 + (len(boxes) - 1) // MAX_CELLS]
    compared = list(work.map("Joining flight blocks", partial(_compare, block.raster, anchor.raster), boxes))
    score, overlap = np.sum(compared, axis=0)
    ample = overlap > max(solver.MIN_OVERLAP * overlap.max(), 1)
    if not ample.any() or 1 + (score[ample] / overlap[ample]).max() < MIN_CORRELATION:
        return block, [f"{name} and {other} look different where they overlap, and were joined as they lie."]
    centres = np.reshape(boxes, (-1, 2, 2)).mean(axis=1)
    fit = solver.agree(centres, [solver.levelled(*pair) for pair in compared], overlap)
    if fit.ambiguous:
        note = (
            f"{name} fits {other} equally well at several shifts, and was joined as it lies, so modules in their "
            f"overlap may be doubled. Check that they overlap and are less than {REACH_M} m out of register."
        )
        return block, [note]
    shift_m, own, others = fit.typical_m, block.whole_centres(), anchor.whole_centres()
    distances, nearest = KDTree(others).query(own + shift_m, distance_upper_bound=solver.RIVAL_M / 2)
    if (near := np.isfinite(distances)).any():
        shift_m = np.median(others[nearest[near]] - own[near], axis=0)
    if np.linalg.norm(shift_m) < block.raster.gsd_m:
        return block, []
    return block.moved(shift_m), [f"{name} was moved {solver.in_words(shift_m)} to fit {other}."]


def _best_seen(blocks: list[_Block]) -> Modules:
    """Of outlines that hold each other's centre, the one with the most pixels between it and its block's edge."""
    modules = Modules.concatenate([block.modules for block in blocks])
    centres = modules.centres
    pairs = KDTree(centres, balanced_tree=False).query_pairs(1.3, output_type="ndarray")
    pairs = pairs[np.ptp(modules.block[pairs], axis=1) > 0]
    offsets = centres[pairs[:, ::-1]] - centres[pairs]
    apart = offsets[:, :, None] @ np.linalg.inv(sides(modules.corners[pairs]))
    pairs = pairs[np.abs(apart).max(axis=(2, 3)).min(axis=1) < 0.5]
    depth_px, doubled = np.zeros(len(modules)), np.unique(pairs)
    for index, block in enumerate(blocks):
        rows = doubled[modules.block[doubled] == index]
        depth_px[rows] = shapely.distance(block.footprint.boundary, shapely.points(centres[rows])) / block.raster.gsd_m
    first, second = pairs.T
    return modules[np.delete(np.arange(len(modules)), np.where(depth_px[first] < depth_px[second], first, second))]
