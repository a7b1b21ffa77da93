"""The register that a flight continues: the file given with --previous, or else the output as it stands."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from ..raster.pixels import open_dataset

# What a module keeps while no flight sees it.
LASTING = ["panel_id", "table_id", "tier", "col", "inverter", "string_id", "origin"]
# What a survey found of a module.
EXCESS = ["spot_excess", "area_excess"]
SEEN = ["presence", "confidence", "block", "finding_id", "good_view", "t_mean_c", *EXCESS]
# A larger file is hashed in this many pieces, evenly spread.
PIECES, PIECE_BYTES = 4096, 2**16
# QGIS writes these beside a raster that it merely shows.
SIDECARS = (".xml", ".ovr", ".aux")


@dataclass(frozen=True)
class Previous:
    """Geometry is in the new flight's metres, but not yet aligned with it. Row i of `panels` has `corners[i]`."""

    path: Path
    asked_for: bool  # by --previous
    panels: pd.DataFrame
    corners: np.ndarray
    footprint: shapely.Geometry | None  # all the ground that its surveys have seen
    findings: pd.DataFrame  # the product's own, without what the user typed
    surveys: int
    same_rasters: bool
    same_flight: bool  # the same rasters, written into the same file


def _digest(files: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        size = path.stat().st_size
        with path.open("rb") as file:
            for start in range(0, size, max(PIECE_BYTES, size // PIECES)):
                file.seek(start)
                digest.update(file.read(PIECE_BYTES))
    return digest.hexdigest()[:16]


def flight_of(thermal: Sequence[Path]) -> str:
    """A word for each raster that follows from its bytes, and those of a VRT's sources, whatever their names."""
    words = []
    for path in thermal:
        with open_dataset(path) as data:
            files = [Path(name) for name in data.files]
        words.append(_digest([file for file in files if file.suffix.lower() not in SIDECARS and file.is_file()]))
    return " ".join(sorted(words))
