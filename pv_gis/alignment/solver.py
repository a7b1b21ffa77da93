"""Laying one view of a plant over another: the routine behind RGB shifts, drawings, flight blocks and history.

Modules and rows repeat, so most of a plant fits at many shifts, and only its boundary and irregularities tell
them apart. The plant is cut into cells, and each cell scores every shift in reach. `agree` picks the shifts that
score best together while changing slowly from cell to cell, and names those that would do as well. `refine` then
turns what each table measures near that answer into a shift per module.

A shift is the position in the target minus that in the source. A score is minus the area in m² on which the two
contradict each other, so ground that only one of them shows counts for nothing.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from scipy import fft, ndimage
from scipy.sparse import coo_array, csgraph
from scipy.spatial import KDTree

from ..geometry.modules import groups

PX_PER_M = 4
CELL_M = 48
# Beyond the last row, as far as another row would lie.
MARGIN_M = 8
# How much the shifts of two cells may differ: stitching steps, and a raster that is turned or stretched.
MAX_STEP_M, MAX_STRAIN = 0.5, 0.02
# What a difference of one metre between adjacent cells costs. It outweighs noise, but not the ends of a few tables.
SPRING_M2 = 40.0
# A shift this far from the best is another answer, not the same one less exactly.
RIVAL_M = 0.9
# The lead that the best shift needs. Noise grows with the plant, and doubles for shifts a row apart.
MIN_LEAD_M2, LEAD_PER_ROOT_M2, ROW_M = 1.0, 0.25, 6.0
# Views that barely overlap can't contradict each other, which is no sign that they fit.
MIN_OVERLAP = 0.2
SLACK = 0.01
NEIGHBOURS = 16


class View(NamedTuple):
    """A north-up picture at `PX_PER_M`, and where it is known (1) or not (0)."""

    values: np.ndarray
    known: np.ndarray


@dataclass(frozen=True)
class Fit:
    """The shift of each cell, and what to add to them all to get each answer that fits as well."""

    centres: np.ndarray
    shifts_m: np.ndarray
    rivals_m: np.ndarray

    @property
    def ambiguous(self) -> bool:
        return len(self.rivals_m) > 0

    @property
    def typical_m(self) -> np.ndarray:
        return np.median(self.shifts_m, axis=0)

    def at(self, points: np.ndarray) -> np.ndarray:
        cell = KDTree(self.centres).query(points)[1]
        slopes = _trends(self.centres, np.ones(len(self.centres)), self.shifts_m)[:, 1:]
        return self.shifts_m[cell] + np.einsum("ni,nij->nj", points - self.centres[cell], slopes[cell])

    def least(self) -> Fit:
        """Of the answers that fit equally, the one that moves least."""
        offsets = np.vstack([(0, 0), self.rivals_m])
        offset = offsets[np.linalg.norm(self.typical_m + offsets, axis=1).argmin()]
        others = offsets - offset
        return Fit(self.centres, self.shifts_m + offset, others[np.linalg.norm(others, axis=1) > RIVAL_M])


def cell_of(points: np.ndarray) -> np.ndarray:
    """The east and north index of each point's cell."""
    return np.floor(points / CELL_M).astype(np.int64)


def cells_around(points: np.ndarray, thinned: bool = False) -> list[tuple[np.ndarray, np.ndarray]]:
    """The rows of the points in each cell, and the box to compare: those points and the ground beside them.

    A box is west, south, east and north in even metres, so that all pictures share one pixel grid.
    `thinned` leaves out every other cell in the middle of a plant, whose neighbours can speak for it.
    """
    index = cell_of(points)
    members = groups(index)
    taken = {tuple(index[rows[0]]) for rows in members}
    cells = []
    for rows in members:
        x, y = index[rows[0]]
        if thinned and (x + y) % 2 and taken.issuperset(product((x - 1, x, x + 1), (y - 1, y, y + 1))):
            continue
        low, high = points[rows].min(axis=0) - MARGIN_M, points[rows].max(axis=0) + MARGIN_M
        low = np.where([(x - 1, y) in taken, (x, y - 1) in taken], low.clip([x * CELL_M, y * CELL_M]), low)
        ends = [(x + 1) * CELL_M, (y + 1) * CELL_M]
        high = np.where([(x + 1, y) in taken, (x, y + 1) in taken], high.clip(None, ends), high)
        cells.append((rows, 2 * np.concatenate([np.floor(low / 2), np.ceil(high / 2)])))
    return cells


def grown(box: np.ndarray, margin_m: float) -> np.ndarray:
    return box + np.array([-1, -1, 1, 1]) * margin_m


def compare(source: View, target: View, subject: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A cell's score for every shift, and the area of its subject (the modules, say) that the target then shows.

    The target is larger than the source by the reach on every side. Both results are pictures of the shifts,
    with no shift in the middle.
    """
    (a, known_a), (b, known_b) = source, target
    shape = [fft.next_fast_len(size, real=True) for size in b.shape]
    moving = fft.rfft2(np.stack([a * a * known_a, a * known_a, known_a, subject]), shape).conj()
    fixed = fft.rfft2(np.stack([known_b, b * known_b, b * b * known_b]), shape)
    spectra = [2 * moving[1] * fixed[1] - moving[0] * fixed[0] - moving[2] * fixed[2], moving[3] * fixed[0]]
    rows, cols = np.subtract(b.shape, a.shape) + 1
    score, overlap = fft.irfft2(np.stack(spectra), shape)[:, :rows, :cols] / PX_PER_M**2
    return crests(score), overlap


def crests(score: np.ndarray, step: int = 1) -> np.ndarray:
    """The highest score around every `step`th pixel. Otherwise a row that fits at a whole pixel would win."""
    finer = cv2.resize(score, None, fx=3, fy=3, interpolation=cv2.INTER_LANCZOS4)
    return cv2.dilate(finer, np.ones((2 * step + 1,) * 2))[1 :: 3 * step, 1 :: 3 * step]


def levelled(score: np.ndarray, overlap: np.ndarray) -> np.ndarray:
    """The score less what even the best shift gains or loses per m², which would reward more or less overlap.

    Losses well under `SLACK` of the cell's area fade to nothing. So a cell in the regular middle of a plant has
    no say, and the rounding errors of a thousand such cells can't outvote the boundary.
    """
    ample = overlap > max(overlap.max() / 2, 0.5)
    if not ample.any():
        return np.zeros_like(score)
    gain = score - (score[ample] / overlap[ample]).max() * overlap
    return gain * np.abs(gain) / (np.abs(gain) + SLACK * overlap.max())


def to_shift(pixels: np.ndarray, size: int, px_per_m: float = PX_PER_M) -> np.ndarray:
    """The shifts at rows and columns of a picture of shifts."""
    return (pixels[..., ::-1] - size // 2) * np.array([1, -1]) / px_per_m


def agree(centres: np.ndarray, scores: list[np.ndarray], overlap: np.ndarray, whole_m2: float | None = None) -> Fit:
    """The smooth shifts that fit best, from each cell's `levelled` scores and the sum of their overlaps.

    Give the subject's area as `whole_m2` if the target can be expected to show all of it. Among shifts that fit
    equally, one that alone leaves nothing out then wins.
    """
    barred = overlap < MIN_OVERLAP * overlap.max()
    picks = _best_together(centres, scores, barred)
    # The springs resist a raster's turn and stretch too, and may pull a cell on by a module. So take those out.
    for _ in range(2):
        places = (centres - centres.mean(axis=0)) / CELL_M
        slopes = np.linalg.solve(places.T @ places + np.eye(2), places.T @ (picks - picks.mean(axis=0)))
        offsets = np.rint(places @ slopes).astype(int)
        if offsets.any():
            picks = _best_together(centres, map(_moved, scores, offsets), barred) + offsets
    totals, middle = _moved_together(scores, picks)
    totals[barred] = -np.inf
    pixels = np.moveaxis(np.indices(totals.shape), 0, -1)
    apart_m = np.linalg.norm(pixels - middle, axis=-1) / PX_PER_M
    lead_m2 = MIN_LEAD_M2 + LEAD_PER_ROOT_M2 * np.sqrt(max(overlap.max(), 0)) * np.minimum((1 + apart_m / ROW_M) / 2, 1)
    tied = totals > totals[tuple(middle)] - lead_m2
    if whole_m2 and (tied & (apart_m > RIVAL_M)).any() and overlap[tied].max() > 0.95 * whole_m2:
        tied &= overlap > overlap[tied].max() - 2 * MIN_LEAD_M2
        best = pixels[tied][ndimage.minimum_filter(totals, 3)[tied].argmax()]
        picks, middle = picks + best - middle, best
    rivals = pixels[tied & (np.linalg.norm(pixels - middle, axis=-1) > RIVAL_M * PX_PER_M)]
    size = len(overlap)
    return Fit(centres, to_shift(picks, size), to_shift(rivals, size) - to_shift(middle, size))


def _spanning_tree(centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cells in an order that has each after its parent, and those parents."""
    count = len(centres)
    distances, near = KDTree(centres).query(centres, list(range(1, min(count, 9) + 1)))
    # The long way through the first cell joins arrays that lie far apart.
    starts = np.concatenate([np.repeat(np.arange(count), near.shape[1]), np.arange(count)])
    ends = np.concatenate([near.ravel(), np.zeros(count, int)])
    lengths = np.concatenate([distances.ravel(), np.linalg.norm(centres - centres[0], axis=1)]) + 1
    tree = csgraph.minimum_spanning_tree(coo_array((lengths, (starts, ends)), (count, count)))
    return csgraph.breadth_first_order(tree, 0, directed=False)


def _best_together(centres: np.ndarray, scores: Iterable[np.ndarray], barred: np.ndarray) -> np.ndarray:
    """The row and column in each cell's scores that maximise their sum less the springs: Viterbi on a tree."""
    order, parents = _spanning_tree(centres)
    beliefs = [np.where(barred, np.float32(-1e9), score) for score in scores]
    lengths_m = np.maximum(np.linalg.norm(centres - centres[np.maximum(parents, 0)], axis=1), CELL_M / 2)
    for cell in order[:0:-1]:
        most = min(int((MAX_STEP_M + MAX_STRAIN * lengths_m[cell]) * PX_PER_M), len(barred) // 2)
        spring = _spring(np.arange(-most, most + 1), lengths_m[cell])
        message = ndimage.grey_dilation(beliefs[cell], structure=spring[None], mode="nearest")
        message = ndimage.grey_dilation(message, structure=spring[:, None], mode="nearest")
        beliefs[parents[cell]] += message - message.max()
    picks = np.zeros((len(centres), 2), int)
    steps = np.arange(len(barred))
    for cell in order:
        belief = beliefs[cell]
        if cell:
            down, across = _spring(steps - picks[parents[cell], :, None], lengths_m[cell])
            belief = belief + down[:, None] + across
        picks[cell] = np.unravel_index(belief.argmax(), belief.shape)
    return picks


def _spring(steps: np.ndarray, length_m: float) -> np.ndarray:
    return -SPRING_M2 * CELL_M / length_m * (steps / PX_PER_M) ** 2


def _moved_together(scores: list[np.ndarray], picks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The plant's score with all picks moved alike, as a picture of where their median lands; and that median."""
    middle = np.median(picks, axis=0).astype(int).clip(0, len(scores[0]) - 1)
    # A pitch is no whole number of pixels, so each cell may settle by one.
    moved = (_moved(cv2.dilate(score, None), offset) for score, offset in zip(scores, picks - middle, strict=True))
    return sum(moved, np.zeros(scores[0].shape)), middle


def _moved(score: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """The scores with the pixel at this offset from the middle in the middle."""
    rows, cols = np.clip(np.arange(len(score)) + offset[:, None], 0, len(score) - 1)
    return score[rows][:, cols]


def stretch_of(centres: np.ndarray, table: np.ndarray) -> np.ndarray:
    """A number for each table's modules within one cell. A long table bends, so it is measured by stretches."""
    keys = np.column_stack([cell_of(centres), table])
    keys -= keys.min(axis=0)
    return np.unique(np.ravel_multi_index(tuple(keys.T), keys.max(axis=0) + 1), return_inverse=True)[1]


def _trends(centres: np.ndarray, counts: np.ndarray, measured_m: np.ndarray) -> np.ndarray:
    """(N, 3, 2): a plane through the shifts around each centre, as its value there and its slopes east and north."""
    known = np.flatnonzero(np.isfinite(measured_m[:, 0]))
    distances, near = KDTree(centres[known]).query(centres, list(range(1, min(len(known), NEIGHBOURS) + 1)))
    near = known[near]
    weights = counts[near] / (1 + (distances / CELL_M) ** 2)
    weights /= weights.sum(axis=1, keepdims=True)
    terms = np.dstack([np.ones(near.shape), (centres[near] - centres[:, None])])
    weighted = terms.mT * weights[:, None]
    # The ridge keeps the slope level in a direction in which the neighbours have no spread.
    return np.linalg.solve(weighted @ terms + np.diag([0, 1, 1]) * (CELL_M / 10) ** 2, weighted @ measured_m[near])


def refine(points: np.ndarray, stretch: np.ndarray, measured_m: np.ndarray) -> np.ndarray:
    """A shift for each point from that of each stretch: the trend around it, plus what the stretch adds.

    A stretch that measured nothing (NaN) follows its neighbours. At least one must have a shift.
    """
    counts = np.bincount(stretch)
    centres = np.column_stack([np.bincount(stretch, axis) for axis in points.T]) / counts[:, None]
    trend = _trends(centres, counts, measured_m)
    own = np.nan_to_num(measured_m - trend[:, 0]) * (counts / (counts + 3))[:, None]
    along = np.einsum("ni,nij->nj", points - centres[stretch], trend[stretch, 1:])
    return (trend[:, 0] + own)[stretch] + along


def in_words(shift_m: np.ndarray) -> str:
    east, north = shift_m
    return (
        f"{abs(east):.2f} m {'west' if east < 0 else 'east'} and {abs(north):.2f} m {'south' if north < 0 else 'north'}"
    )
