"""What a run starts from, and what it hands to the GeoPackage."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame, GeoSeries
from scipy.spatial import KDTree

from ..geometry.frame import Frame
from ..geometry.modules import Modules
from .rows import Row
from .surveys import Survey


@dataclass(frozen=True)
class Stored:
    """The register as a run finds it. Layers are indexed by `fid`, and each is in its own coordinate system."""

    path: Path
    version: int  # its format in the file, or 0 if there is none yet
    revision: str  # changes whenever a run or a person changes the layout or the settings
    runs: list[Row]
    survey: Survey  # that of the run
    panels: GeoDataFrame  # without the measurements
    mapped: GeoDataFrame
    tables: GeoDataFrame
    findings: GeoDataFrame  # without the pictures
    sighted: pd.DataFrame  # `module_key`, `survey`, `confidence` and `looks_bare` of each module present in a survey
    seen_in_rgb: pd.DataFrame  # the RGB classes that this flight's earlier runs gave, with `module_key`


@dataclass(frozen=True)
class Move:
    """A move between the register and a flight: by `moves_m` at each of the modules' `centres`."""

    frame: Frame
    centres: np.ndarray
    moves_m: np.ndarray

    def at(self, points: np.ndarray) -> np.ndarray:
        """Return how far each of these points in metres moves: as far as its nearest module."""
        if not self.moves_m.any():
            return np.zeros_like(points)
        return self.moves_m[KDTree(self.centres, balanced_tree=False).query(np.nan_to_num(points))[1]]

    def apply(self, shapes: GeoSeries) -> GeoSeries:
        """Move each shape, in any coordinate system, as its middle moves."""
        if not self.moves_m.any():
            return shapes
        frame, crs = self.frame, shapes.crs
        middles = frame.from_crs(shapes.bounds.to_numpy().reshape(-1, 2, 2).mean(axis=1), crs)
        moves_m = np.repeat(self.at(middles), shapes.count_coordinates(), axis=0)
        return shapes.transform(lambda xy: frame.to_crs(frame.from_crs(xy, crs) + moves_m, crs))


@dataclass(frozen=True)
class Log:
    """What a run saw. It replaces what its survey had logged of the same modules."""

    observations: pd.DataFrame
    sightings: list[Row]


@dataclass(frozen=True)
class Result:
    """`panels` and `mapped` are the rows of the `Stored` layers as they are to be, with `NEW_FID` for new ones."""

    run: Row
    panels: GeoDataFrame
    mapped: GeoDataFrame
    dropped: list[int]  # the keys of modules that were never there
    move: Move
    ground: shapely.Geometry  # what this run covered, in the register's metres, like `unmapped`
    unmapped: np.ndarray
    notes: list[str]
    # The rest stays empty after `detect`.
    logs: list[tuple[Row, Log]] = field(default_factory=list)  # each with the run that saw it
    rgb_shifts_m: dict[str, Row] = field(default_factory=dict)  # by `table_id`
    drawn_pictures: dict[int, Row] = field(default_factory=dict)  # by the `fid` of a finding that a person drew


@dataclass(frozen=True)
class Merged:
    """A run's result without its inspection, and the modules to inspect. Row i of `panels` is module i."""

    result: Result
    modules: Modules
    panels: GeoDataFrame
