"""Small results with known contents, and edits made the way QGIS makes them: through GDAL."""

import sqlite3
from contextlib import closing, contextmanager

import geopandas as gpd
import numpy as np
import pyogrio
import shapely
from osgeo import gdal, ogr
from osgeo_utils.samples import validate_gpkg

from pv_gis.register.result import Result

gdal.UseExceptions()
COLS = 10
FAULTS = {"hot_spot": [[3], [25]], "warm_string": [range(10, 20)]}
PICTURE = b"\xff\xd8\x00\x01picture"


def survey(modules=40, faults=FAULTS, flight="june", shift_m=0.0, crs=32633, **flags):
    """Tables of 2 × 10 modules. `faults` gives each class's findings as rows of `panels`; None is `detect`."""
    row = np.arange(modules)
    table, tier, col = row // (2 * COLS), row // COLS % 2, row % COLS
    x, y = 500_000 + shift_m + table % 40 * 12 + col * 1.02, 5_000_000 - table // 40 * 6 - tier * 2.02
    ids = [f"T{t + 1:03d}-{r + 1}-{c + 1:02d}" for t, r, c in zip(table, tier, col, strict=True)]
    columns = {"panel_id": ids, "table_id": [name.split("-")[0] for name in ids], "tier": tier + 1, "col": col + 1}
    panels = gpd.GeoDataFrame(columns | {"origin": "detected"}, geometry=shapely.box(x, y, x + 1, y + 2), crs=32633)
    tables = panels[["table_id", "geometry"]].dissolve("table_id", as_index=False)
    tables = tables.set_geometry(tables.envelope)
    findings = None
    if faults is not None:
        panels = panels.assign(t_mean_c=np.float32(40.3) + row % 7, thermal_class="normal", finding_id=None)
        listed = []
        for name, groups in faults.items():
            for rows in map(list, groups):
                finding = ("F-" if len(rows) == 1 else "S-") + ids[rows[0]]
                panels.loc[rows, ["thermal_class", "finding_id"]] = name, finding
                place = (ids[rows[0]] if len(rows) == 1 else None, panels.table_id[rows[0]])
                listed.append((finding, *place, name, 2, "thermal", PICTURE, panels.geometry[rows].union_all()))
        names = ["finding_id", "panel_id", "table_id", "class", "coa", "source", "thermal_picture", "geometry"]
        findings = gpd.GeoDataFrame(listed, columns=names, crs=32633).to_crs(crs)
    run = {"job": "detect" if faults is None else "inspect", "flight": flight, "survey_time": flight}
    return Result(panels.to_crs(crs), tables.to_crs(crs), findings, run, **flags)


def again(**changes):
    """The same flight, inspected once more."""
    return survey(continues=True, same_flight=True, **changes)


def next_year(flight="next june", **changes):
    return survey(continues=True, flight=flight, **{"shift_m": 3.0} | changes)


@contextmanager
def opened(path):
    with gdal.OpenEx(str(path), gdal.OF_UPDATE | gdal.OF_VECTOR) as dataset:
        yield dataset


def edit(path, *statements):
    with opened(path) as dataset:
        for statement in statements:
            dataset.ExecuteSQL(statement)


def draw(path, layer, shape, **values):
    with opened(path) as dataset:
        target = dataset.GetLayer(layer)
        feature = ogr.Feature(target.GetLayerDefn())
        feature.SetGeometry(ogr.ForceTo(ogr.CreateGeometryFromWkb(shape.wkb), target.GetGeomType()))
        for name, value in values.items():
            feature[name] = value
        target.CreateFeature(feature)


def stored(path, layer, key=None):
    """A layer as GDAL reads it."""
    frame = pyogrio.read_dataframe(path, layer=layer, fid_as_index=True)
    return frame.set_index(key) if key else frame


def layers(path):
    return set(pyogrio.list_layers(path)[:, 0]) - {"layer_styles"}


def kept(path):
    return {name for name in layers(path) if "_kept" in name}


def validate(path):
    assert validate_gpkg.check(str(path), abort_at_first_error=False, extra_checks=True, warning_as_error=True) == []
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]  # R-trees too
