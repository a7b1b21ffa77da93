"""A small simulated plant, flights over it, and edits of its register made the way QGIS makes them: through GDAL."""

import sqlite3
from contextlib import closing, contextmanager
from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely
from osgeo import gdal, ogr
from osgeo_utils.samples import validate_gpkg
from plain_layouts import regular

from pv_gis.api import run_survey
from pv_gis.options import InspectOptions
from pv_gis.report import write_report
from pv_gis.simulate.appearance import Look
from pv_gis.simulate.files import write_thermal
from pv_gis.simulate.plant import CRS, furnish
from pv_gis.work import silent

gdal.UseExceptions()
WATTS = 400


def make_field(rows=4, per_row=1, cols=12):
    address = np.indices((rows * per_row, 2, cols)).reshape(3, -1).T + 1
    return furnish(regular(rows=rows, per_row=per_row, cols=cols), address, Look(), 1, 0)


# Four tables of 2 × 12 modules, from north to south.
FIELD = make_field()
FAULTS = {"T001-1-04": ("hot_spot", 16), "T002-1": ("warm_string", 5), "T004-2-06": ("substring", 5)}
SPOT, STRING, SUBSTRING = "F-T001-1-04", "S-T002-1-01", "F-T004-2-06"


def ids_of(plant):
    return np.array([f"T{t:03}-{r}-{c:02}" for t, r, c in zip(plant.table, plant.tier, plant.col, strict=True)])


def outline(panel_id, plant=FIELD):
    return shapely.Polygon(plant.corners[ids_of(plant) == panel_id][0])


def fly(path, faults=None, plant=FIELD, removed=(), cut=(0, 0, 0, 0), shift_m=(0, 0), seed=1):
    """`faults` has a pattern and ΔT by the start of module ids, so "T002-1" is a tier. `cut` moves the bounds."""
    ids = ids_of(plant)
    plant = replace(plant, seed=seed, thermal_class=plant.thermal_class.copy(), delta_t_k=plant.delta_t_k.copy())
    for start, (pattern, delta_t_k) in (faults or {}).items():
        rows = np.char.startswith(ids, start)
        plant.thermal_class[rows], plant.delta_t_k[rows] = pattern, delta_t_k
    bounds = tuple(np.add(plant.bounds, cut))
    return write_thermal(plant[~np.isin(ids, removed)], path, 0.05, bounds, shift_m, compress=None)


def inspect(thermal, output, **options):
    """The summary of an inspection."""
    return run_survey(InspectOptions(thermal=thermal, output=output, workers=1, **options), silent)


def write_shapes(path, shapes, **columns):
    gpd.GeoDataFrame(columns, geometry=list(shapes), crs=CRS).to_file(path)
    return path


@contextmanager
def opened(path):
    with gdal.OpenEx(str(path), gdal.OF_UPDATE | gdal.OF_VECTOR) as dataset:
        yield dataset


def edit(path, *statements):
    with opened(path) as dataset:
        for statement in statements:
            dataset.ExecuteSQL(statement)


def judge(path, finding_id, /, **values):
    """`class_` stands for `class`."""
    settings = ", ".join(f"{name.rstrip('_')} = {value!r}" for name, value in values.items())
    edit(path, f"UPDATE findings SET {settings} WHERE finding_id = '{finding_id}'")


def draw(path, layer, shape, where=None, **values):
    """Add a feature, or give the one `where` this shape."""
    with opened(path) as dataset:
        target = dataset.GetLayer(layer)
        target.SetAttributeFilter(where)
        feature = target.GetNextFeature() if where else ogr.Feature(target.GetLayerDefn())
        feature.SetGeometry(ogr.ForceTo(ogr.CreateGeometryFromWkb(shape.wkb), target.GetGeomType()))
        for name, value in values.items():
            feature[name.rstrip("_")] = value
        (target.SetFeature if where else target.CreateFeature)(feature)
        target.ResetReading()


def stored(path, layer, key=None):
    """A layer as GDAL reads it."""
    frame = pyogrio.read_dataframe(path, layer=layer, fid_as_index=True)
    return frame.set_index(key) if key else frame


def findings(path):
    return stored(path, "findings", "finding_id")


def panels(path):
    return stored(path, "panels", "panel_id")


def open_findings(path):
    """The findings that count, by the manual's rule."""
    rows = findings(path)
    rejected = (rows["verdict"].isin(["rejected"]) | rows["class"].isin(["normal"])) & ~rows["needs_review"].isin([1])
    return rows[~rejected & ~rows["history"].isin(["resolved"]) & rows["part_of"].isna()]


def reported(path):
    """The report's totals, and its table of findings."""
    counts = write_report(path, path.with_suffix(".csv")).counts
    return counts, pd.read_csv(path.with_suffix(".csv"), index_col="finding_id")


def validate(path):
    assert validate_gpkg.check(str(path), abort_at_first_error=False, extra_checks=True, warning_as_error=True) == []
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]  # R-trees too
