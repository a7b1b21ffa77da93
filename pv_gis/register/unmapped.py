"""The layer `unmapped`: ground that looks like modules, and for which the register has no outlines."""

from __future__ import annotations

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from .result import Result
from .rows import NEW_FID

# What is left of an unmapped area along the edge of a run is no module.
MIN_AREA_M2 = 1.0
# An unmapped area is drawn this loosely around its modules.
RIM_M = 0.4


def without_modules(unmapped: shapely.Geometry, corners: np.ndarray) -> np.ndarray:
    """List the parts of an unmapped area that neither another flight block nor the register has outlines for."""
    if unmapped.is_empty:
        return np.zeros(0, object)
    outlines = shapely.polygons(corners)
    outlines = outlines[shapely.STRtree(outlines).query(unmapped, predicate="intersects")]
    return shapely.get_parts(unmapped - shapely.union_all(shapely.buffer(outlines, RIM_M, join_style="mitre")))


def update_unmapped(layer: gpd.GeoDataFrame, result: Result) -> gpd.GeoDataFrame:
    """Replace the areas on the ground that a run covered by those that it found."""
    frame = result.move.frame
    old = shapely.make_valid(frame.geometries_in(result.move.apply(layer.geometry)))
    parts, source = shapely.get_parts(np.append(old - result.ground, result.unmapped), return_index=True)
    fids = pd.Index(np.append(layer.index, np.full(len(result.unmapped), NEW_FID))[source])
    # An area that the run cuts in two keeps its row for the first part.
    areas = pd.DataFrame({"area_m2": shapely.area(parts)}, fids.where(~fids.duplicated(), NEW_FID))
    shapes = shapely.transform(parts, lambda xy: frame.to_crs(xy, layer.crs))
    return gpd.GeoDataFrame(areas, geometry=shapes, crs=layer.crs)[areas["area_m2"].to_numpy() >= MIN_AREA_M2]
