"""Where a finding is: its address and outline from its modules, or its modules from what a person drew."""

from __future__ import annotations

from collections import defaultdict

import geopandas as gpd
import numpy as np
import shapely

from ..geometry.frame import LONLAT, reproject
from ..schema import ADDRESS, GEOMETRY, PLACE, WIRING
from .rows import Row, is_reshaped, remember, typed_over

# The outline of a group clears its modules by this share of their size, about 5 cm, which joins its tiers.
CLEARANCE = 0.035
# A rough outline brushes the neighbours, and a small mark covers little of its module. So a module is under a drawn
# shape if they have this share of the smaller one in common.
UNDER_SHARE = 0.5


class Places:
    """The modules by `module_key`. One that a person drew since the last run has minus its `fid` for a key."""

    def __init__(self, panels: gpd.GeoDataFrame) -> None:
        keys = panels["module_key"].mask(panels["module_key"].duplicated())
        self.keys = np.where(keys.isna(), -panels.index, keys.fillna(0)).astype(int)
        self._row_of = {key: row for row, key in enumerate(self.keys.tolist())}
        self._panels = panels
        columns = (*ADDRESS, *WIRING, "lat", "lon", GEOMETRY)
        self._cells = {name: panels[name].to_numpy(object, na_value=None) for name in columns}

    def existing(self, members: list[int]) -> list[int]:
        return [key for key in members if key in self._row_of]

    def _modules(self, members: list[int]) -> list[Row]:
        return [{name: cells[self._row_of[key]] for name, cells in self._cells.items()} for key in members]

    def first_id(self, members: list[int]) -> str:
        return min(str(module["panel_id"]) for module in self._modules(members))

    def _under(self, shapes: list[shapely.Geometry | None]) -> list[list[int]]:
        drawn = shapely.make_valid(np.array(shapes, object))
        which, rows = self._panels.sindex.query(drawn, predicate="intersects", sort=True)
        drawn, touched = drawn[which], shapely.make_valid(self._cells[GEOMETRY][rows])
        smaller_area = np.minimum(shapely.area(drawn), shapely.area(touched))
        is_under = shapely.area(shapely.intersection(drawn, touched)) >= UNDER_SHARE * smaller_area
        members: list[list[int]] = [[] for _ in shapes]
        for position, key in zip(which[is_under], self.keys[rows[is_under]].tolist(), strict=True):
            members[position].append(key)
        return members

    def of_drawn(self, findings: list[Row]) -> list[list[int]]:
        """Find the modules of drawn findings: the one that a person named, or else those under the shape.

        The form fills in an address from the shape. That says no more than the shape, and becomes the product's.
        """
        if not findings:
            return []
        key_of = dict(zip(self._cells["panel_id"], self.keys.tolist(), strict=True))
        found = []
        for row, under in zip(findings, self._under([row[GEOMETRY] for row in findings]), strict=True):
            members = under if is_reshaped(row) else self.existing(row["members"])
            address = self._address(members)
            remember(row, [name for name, value in address.items() if row[name] == value])
            is_named = typed_over(row, ["panel_id"]) and row["panel_id"] in key_of
            found.append([key_of[row["panel_id"]]] if is_named else members)
        return found

    def _address(self, members: list[int]) -> Row:
        if not members:
            return dict.fromkeys(PLACE)
        modules = self._modules(members)
        modules.sort(key=lambda module: (str(module["table_id"]), module["tier"] or 0, module["col"] or 0))
        first, last, tables = modules[0], modules[-1], len({module["table_id"] for module in modules})
        address = {name: first[name] for name in ("table_id", "lat", "lon")} | {"modules": len(modules)}
        for name in WIRING:
            names = {module[name] for module in modules} - {None}
            address[name] = names.pop() if len(names) == 1 else None
        if len(modules) == 1:
            return address | {"panel_id": first["panel_id"], "extent": None, "tables": None}
        extent = f"{first['panel_id']} to {last['panel_id']}"
        if tables > 1:
            extent = f"{tables} tables, {first['table_id']} to {last['table_id']}"
        return address | {"panel_id": None, "extent": extent, "tables": tables}

    def describe(self, members: list[int], drawn: shapely.Geometry | None = None) -> Row:
        """Work out the `PLACE` columns and the outline of a finding on these modules. Without any, it is as `drawn`."""
        address, crs = self._address(members), self._panels.crs
        if members:
            return address | {GEOMETRY: _outline(self._modules(members))}
        if drawn is not None and crs.geodetic_crs is not None:
            lon, lat = reproject(shapely.get_coordinates(drawn.centroid), crs, LONLAT)[0].round(8).tolist()
            address |= {"lon": lon, "lat": lat} if np.isfinite(lon) else {}
        return address


def _outline(modules: list[Row]) -> shapely.Geometry | None:
    shapes = [module[GEOMETRY] for module in modules if module[GEOMETRY] is not None]
    if len(shapes) < 2:
        return shapes[0] if shapes else None
    tiers = defaultdict(list)
    for module in modules:
        tiers[module["table_id"], module["tier"]].append(module[GEOMETRY])
    hulls = shapely.convex_hull([shapely.geometrycollections(tier) for tier in tiers.values()])
    return shapely.union_all(shapely.buffer(hulls, CLEARANCE * np.sqrt(shapes[0].area), join_style="mitre"))
