"""Simulated plants, judged with their true outlines, so that no detector is under test."""

from dataclasses import replace

import numpy as np

from pv_gis.geometry.modules import Modules
from pv_gis.options import InspectOptions
from pv_gis.raster.source import open_thermal
from pv_gis.simulate.files import write_thermal
from pv_gis.thermal.assess import assess_modules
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
