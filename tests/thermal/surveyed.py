"""Simulated plants, judged with their true outlines, so that no detector is under test."""

from dataclasses import replace

import cv2
import numpy as np
import rasterio
import shapely
from rasterio.features import rasterize

from pv_gis.findings.building import list_findings
from pv_gis.findings.grading import grade
from pv_gis.geometry.modules import Modules
from pv_gis.options import InspectOptions
from pv_gis.raster.source import open_thermal
from pv_gis.register.panels import panels_of
from pv_gis.simulate.files import write_thermal
from pv_gis.thermal.assess import assess_modules
from pv_gis.thermal.standard import load_standard
from pv_gis.work import Work

GSD_M = 0.05


def true_modules(plant):
    return replace(Modules.of(plant.corners), table=plant.table, tier=plant.tier, col=plant.col)


def with_fault(plant, where, pattern, delta_t_k):
    return replace(
        plant,
        thermal_class=np.where(where, pattern, plant.thermal_class),
        delta_t_k=np.where(where, delta_t_k, plant.delta_t_k),
    )


def flown(plant, path, **settings):
    return open_thermal([write_thermal(plant, path, settings.pop("gsd_m", GSD_M), compress=None, **settings)])


def assessed(rasters, modules, **options):
    return assess_modules(rasters, modules, InspectOptions([raster.path for raster in rasters], **options), Work())


def graded(panels, modules, module_watts=None):
    """The findings of these modules, with their size and grades."""
    found = list_findings(panels, modules)
    tables = [len(set(modules.table[rows])) for rows in found["members"]]
    found = found.assign(modules=found["members"].map(len), tables=tables, **{"class": found["detected_class"]})
    return found.join(grade(found, load_standard(), module_watts))


def findings_of(plant, rasters, **options):
    modules = true_modules(plant)
    return graded(panels_of(modules, rasters[0].frame).join(assessed(rasters, modules, **options)[0]), modules)


class Painting:
    """A plant's raster, to paint on by hand. It shares no code with the renderers that the nets learnt from."""

    def __init__(self, plant, path, gsd_m=GSD_M):
        self.plant, self.path = plant, write_thermal(plant, path, gsd_m, compress=None)
        with rasterio.open(self.path) as raster:
            self.celsius, self.transform, self.crs = raster.read(1), raster.transform, raster.crs
        self.celsius[np.isnan(self.celsius)] = np.nanquantile(self.celsius, 0.2)
        rows, cols = np.indices(self.celsius.shape) + 0.5
        self.x, self.y = self.transform * (cols, rows)

    def mask(self, rows, along=(0, 1), down=(0, 1)):
        """1 on that part of these modules, in shares of their sides."""
        corners = self.plant.corners[rows].reshape(-1, 4, 2)
        shares = np.array([[along[0], down[0]], [along[1], down[0]], [along[1], down[1]], [along[0], down[1]]])
        parts = corners[:, :1] + shares @ (corners[:, [1, 3]] - corners[:, :1])
        hard = rasterize(shapely.polygons(parts), self.celsius.shape, transform=self.transform, dtype="float32")
        return cv2.GaussianBlur(hard, (0, 0), 0.6)

    def opened(self, form="celsius"):
        """As °C, or as 8-bit grey without a scale."""
        values = self.celsius.astype("float32")
        if form == "grey":
            values = np.rint(1 + 254 * (values - values.min()) / np.ptp(values)).astype("uint8")
        path = self.path.with_name(f"{form}.tif")
        with rasterio.open(path, "w", "GTiff", *values.shape[::-1], 1, self.crs, self.transform, values.dtype) as out:
            out.write(values, 1)
            out.units = ["degC" if form == "celsius" else ""]
        return open_thermal([path])

    def assessed(self, form="celsius"):
        return assessed(self.opened(form), true_modules(self.plant))[0]
