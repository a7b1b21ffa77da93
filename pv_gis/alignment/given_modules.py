"""Modules that the user gives, placed on the rasters."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import shapely
from scipy.spatial import cKDTree

from ..geometry.modules import Modules
from ..layout.address import address, locate
from .flight_blocks import Joined
from .layouts import align_given


def place_given(given: Modules, joined: Joined) -> tuple[Modules, list[str]]:
    """The given modules in their own order, with addresses and blocks. Detected ones serve only to align them."""
    modules, notes = align_given(given, address(joined.modules), joined.footprint)
    centres = modules.centres
    inside = np.array([shapely.contains_xy(shapely.Polygon(raster.outline), centres) for raster in joined.rasters])
    block = inside.argmax(axis=0)
    if len(joined.modules):
        # Where blocks overlap, the detected modules know which one sees best.
        best = joined.modules.block[cKDTree(joined.modules.centres).query(centres)[1]]
        block = np.where(inside[best, np.arange(len(best))], best, block)
    return locate(replace(modules, block=block.astype(np.int32))), notes
