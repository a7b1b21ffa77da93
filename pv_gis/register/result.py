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
from .baselines import Row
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
    seen_in_rgb: pd.DataFrame  # the RGB classes that this flight's earlier runs gave, by `module_key`


@dataclass(frozen=True)
class Move:
    """How far the register moves to lie on a new flight: by `moves_m` at each of its modules' `centres`."""

    frame: Frame
    centres: np.ndarray
    moves_m: np.ndarray

    def apply_in_metres(self, shapes: np.ndarray) -> np.ndarray:
        """Move each shape as its nearest module moves."""
        if not self.moves_m.any() or not len(shapes):
            return shapes
        middles = np.nan_to_num(shapely.bounds(shapes).reshape(-1, 2, 2).mean(axis=1))
        nearest = KDTree(self.centres, balanced_tree=False).query(middles)[1]
        moves_m = np.repeat(self.moves_m[nearest], shapely.get_num_coordinates(shapes), axis=0)
        return shapely.transform(shapes, lambda xy: xy + moves_m)

    def apply(self, shapes: GeoSeries) -> np.ndarray:
        """The same for shapes in any coordinate system."""
        if not self.moves_m.any():
            return shapes.to_numpy()
        moved = self.apply_in_metres(self.frame.geometries_in(shapes))
        return shapely.transform(moved, lambda xy: self.frame.to_crs(xy, shapes.crs))


@dataclass(frozen=True)
class Inspection:
    """What one run saw. It replaces its survey's log of the same modules."""

    observations: pd.DataFrame
    sightings: list[Row]
    rgb_shifts_m: pd.DataFrame  # by `table_id`
    drawn_pictures: dict[int, Row] = field(default_factory=dict)  # by the `fid` of a finding that a person drew


@dataclass(frozen=True)
class Result:
    """`panels` and `mapped` are the `Stored` layers as they are to be, with a `fid` of -1 for new rows."""

    run: Row
    panels: GeoDataFrame
    mapped: GeoDataFrame
    dropped: list[int]  # the keys of modules that were never there
    move: Move
    ground: shapely.Geometry  # what this run covered, in the register's metres, like `unmapped`
    unmapped: np.ndarray
    inspection: Inspection | None  # None after `detect`
    notes: list[str]
