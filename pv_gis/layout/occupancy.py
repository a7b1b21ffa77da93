"""Which cells of a fitted table hold a module. The others are gaps."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from ..geometry.modules import INFERRED, Modules
from .appearance import mean_of_seen
from .columns import MIN_UNDETECTED_COLUMNS
from .evidence import Evidence
from .pieces import Piece
from .strips import Strip
from .table_map import KNOWN_TO_MAP, OFF_MAP, ON_MAP
from .unrolled import Unrolled

# The share of a cell's pixels that must look like its table, and that share where the map speaks against the cell.
MIN_ALIKE, MIN_ALIKE_AGAINST_MAP = 0.55, 0.75
# The columns and tiers over which it is judged whether the map knows the table around a cell.
NEARBY_CELLS = (7, 3)
# The confidence of a cell that is not on the map.
MIN_CONFIDENCE = 0.5


def _share_alike(unrolled: Unrolled, seams_m: np.ndarray, tiers: int) -> np.ndarray:
    """(columns, tiers): the share of each cell's pixels that look like the table."""
    tier_of = np.floor((unrolled.shares + 0.5) * tiers)
    by_tier = [mean_of_seen(unrolled.alike[:, tier_of == tier], axis=1) for tier in range(tiers)]
    return unrolled.mean_by_column(np.column_stack(by_tier), seams_m)


def _ruled_out(on_map: np.ndarray, alike: np.ndarray, strip: Strip, piece: Piece) -> np.ndarray:
    """The cells that the map leaves out of a table which it knows."""
    off_map = on_map < OFF_MAP
    # Where the detector saw plainly, only the shape of the plant's other tables can speak against it.
    has_usual_tiers = piece.make is not None and not piece.is_tier and strip.tiers == piece.make.tiers
    if piece.is_sure and not has_usual_tiers:
        return off_map
    map_knows = ndimage.median_filter(on_map, NEARBY_CELLS, mode="reflect") > KNOWN_TO_MAP
    return off_map & map_knows & (alike < MIN_ALIKE_AGAINST_MAP)


def occupied_cells(seams_m: np.ndarray, strip: Strip, unrolled: Unrolled, piece: Piece, evidence: Evidence) -> Modules:
    """Make a module of each cell between the seams that is on the table map, or that looks like its table."""
    corners = strip.cells(seams_m).reshape(-1, 4, 2)
    on_map = evidence.on_map(corners).reshape(-1, strip.tiers)
    holds_module = on_map > ON_MAP
    if len(on_map) >= MIN_UNDETECTED_COLUMNS:
        alike = _share_alike(unrolled, seams_m, strip.tiers)
        holds_module |= (alike > MIN_ALIKE) & ~_ruled_out(on_map, alike, strip, piece)
    cells = Modules.of(corners, np.maximum(on_map.ravel(), MIN_CONFIDENCE), INFERRED)
    return cells[holds_module.ravel() & evidence.seen(corners)]
