"""Where a finding is: its address and outline from its modules, or its modules from what a person drew."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from ..geometry.frame import LONLAT, reproject
from ..schema import ADDRESS, GEOMETRY, PLACE, WIRING
from .baselines import Row

# The outline of a group clears its modules by this share of their size, about 5 cm, which joins its tiers.
CLEARANCE = 0.035


class Places:
    """The modules by `module_key`. One that a person drew since the last run has minus its `fid` for a key."""

    def __init__(self, panels: gpd.GeoDataFrame) -> None:
        keys = panels["module_key"].mask(panels["module_key"].duplicated())
        self.keys = pd.Index(np.where(keys.isna(), -panels.index, keys.fillna(0)).astype(int))
        self._panels = panels
        self._cells = {name: panels[name].to_numpy(object, na_value=None) for name in (*ADDRESS, *WIRING, "lat", "lon")}
        self._shapes = panels.geometry.to_numpy()

    @cached_property
    def existing(self) -> set[int]:
        return set(self.keys.tolist())

    def under(self, finding: Row, panel_id: str | None) -> list[int]:
        """The modules of a drawn finding: the one that a person named, or else those that it is drawn over."""
        if panel_id and (named := self.keys[self._cells["panel_id"] == panel_id].tolist()):
            return named[:1]
        if finding[GEOMETRY] is None:
            return []
        shape = shapely.make_valid(finding[GEOMETRY])
        rows = self._panels.sindex.query(shape, predicate="intersects", sort=True)
        touched = shapely.make_valid(self._shapes[rows])
        # A rough outline brushes the neighbours, and a small mark covers little of its module.
        inside = shapely.area(shapely.intersection(shape, touched)) >= 0.5 * np.minimum(
            shapely.area(touched), shape.area
        )
        return self.keys[rows[inside]].tolist()

    def describe(self, members: list[int], drawn: shapely.Geometry | None = None) -> Row:
        """The `PLACE` columns and the outline of a finding on these modules. Without any, it lies as `drawn`."""
        if not members:
            return dict.fromkeys(PLACE) | self._position(drawn)
        modules = [
            {name: cells[row] for name, cells in self._cells.items()} | {GEOMETRY: self._shapes[row]}
            for row in map(self.keys.get_loc, members)
        ]
        modules.sort(key=lambda module: (str(module["table_id"]), module["tier"] or 0, module["col"] or 0))
        first, last = modules[0], modules[-1]
        place = {name: first[name] for name in ("table_id", "lat", "lon")} | {"modules": len(modules)}
        for name in WIRING:
            names = {module[name] for module in modules} - {None}
            place[name] = names.pop() if len(names) == 1 else None
        if len(modules) == 1:
            return place | {"panel_id": first["panel_id"], "extent": None, "tables": None, GEOMETRY: first[GEOMETRY]}
        tables = len({module["table_id"] for module in modules})
        extent = f"{first['panel_id']} to {last['panel_id']}"
        if tables > 1:
            extent = f"{tables} tables, {first['table_id']} to {last['table_id']}"
        return place | {"panel_id": None, "extent": extent, "tables": tables, GEOMETRY: _outline(modules)}

    def first_id(self, members: list[int]) -> str:
        return str(min(str(self._cells["panel_id"][self.keys.get_loc(key)]) for key in members))

    def _position(self, shape: shapely.Geometry | None) -> Row:
        crs = self._panels.crs
        if shape is None or crs is None or crs.geodetic_crs is None:
            return {}
        lon, lat = reproject(shapely.get_coordinates(shape.centroid), crs, LONLAT)[0].round(8).tolist()
        return {"lon": lon, "lat": lat} if np.isfinite(lon) else {}


def _outline(modules: list[Row]) -> shapely.Geometry | None:
    tiers = defaultdict(list)
    for module in modules:
        if module[GEOMETRY] is not None:
            tiers[module["table_id"], module["tier"]].append(module[GEOMETRY])
    if not tiers:
        return None
    hulls = shapely.convex_hull([shapely.geometrycollections(shapes) for shapes in tiers.values()])
    clearance = CLEARANCE * np.sqrt(next(iter(tiers.values()))[0].area)
    return shapely.union_all(shapely.buffer(hulls, clearance, join_style="mitre"))
