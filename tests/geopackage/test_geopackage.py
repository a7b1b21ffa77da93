import datetime
import shutil
import sqlite3
from contextlib import closing

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
import shapely
from flights import (
    FIELD,
    SPOT,
    edit,
    findings,
    fly,
    ids_of,
    inspect,
    judge,
    panels,
    reported,
    stored,
    validate,
    write_shapes,
)
from osgeo import gdal
from pyproj import CRS

from pv_gis import detect_panels
from pv_gis.errors import AlignmentError, LayerError, OutputError
from pv_gis.geopackage.access import read_layer
from pv_gis.schema import LAYERS

LOCAL_GRID = 'LOCAL_CS["Picture",UNIT["metre",1],AXIS["Easting",EAST],AXIS["Northing",NORTH]]'


def test_gdal_reads_what_was_written(plant):
    assert set(pyogrio.list_layers(plant)[:, 0]) == {*LAYERS, "layer_styles"}
    for layer, columns in LAYERS.items():
        assert set(stored(plant, layer)) - {"geometry"} == set(columns)
    modules = panels(plant)
    assert list(modules.index) == list(ids_of(FIELD))
    assert shapely.hausdorff_distance(modules.geometry.to_numpy(), shapely.polygons(FIELD.corners)).max() < 0.15
    assert set(findings(plant).geom_type) == {"MultiPolygon"}
    assert all(picture.startswith(b"\xff\xd8") for picture in findings(plant)["thermal_picture"])
    assert list(stored(plant, "runs")["format_version"]) == [2]
    assert pyogrio.read_info(plant, layer="panels")["total_bounds"] == pytest.approx(modules.total_bounds)
    validate(plant)


def test_the_file_has_what_geodiff_needs_to_sync_it(plant):
    with closing(sqlite3.connect(plant)) as db:
        for layer in LAYERS:
            assert db.execute("SELECT name FROM pragma_table_info(?) WHERE pk", (layer,)).fetchall() == [("fid",)]
        triggers = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'")]
    assert [name for name in triggers if not name.startswith(("rtree_", "gpkg_")) and "feature_count" not in name] == []


def test_a_plant_without_modules_has_empty_layers_until_it_has_some(june, tmp_path):
    grass, path = fly(tmp_path / "grass.tif", removed=ids_of(FIELD)), tmp_path / "plant.gpkg"
    for raster, count in ((grass, 0), (grass, 0), (june, 96)):
        inspect(raster, path)
        assert len(stored(path, "panels")) == len(read_layer(path, "panels")) == count
        validate(path)


@pytest.mark.parametrize("crs", ["EPSG:32633+5773", "+proj=tmerc +lon_0=14.2 +x_0=500000 +ellps=GRS80", LOCAL_GRID])
def test_any_coordinate_system_is_stored(june, tmp_path, crs):
    path, raster = tmp_path / "plant é 太阳.gpkg", shutil.copy(june, tmp_path)
    with rasterio.open(raster, "r+") as file:
        file.crs = crs
    for _ in range(2):
        inspect(raster, path)
    for read in (stored, read_layer):
        assert read(path, "findings").crs.equals(CRS(crs).to_2d(), ignore_axis_order=True)
    assert len(findings(path)) == 3
    validate(path)


def test_a_picture_without_a_coordinate_system_has_a_register_of_its_own(june, tmp_path):
    with rasterio.open(june) as raster:
        grey = np.nan_to_num((raster.read(1) - 20) * 5, nan=40).clip(0, 255).astype("uint8")
    cv2.imwrite(str(picture := tmp_path / "frame.png"), grey)
    for _ in range(2):
        counts = inspect(picture, path := tmp_path / "plant.gpkg", gsd=0.05, report=tmp_path / "report.html").counts
    assert counts["modules"] == len(panels(path)) == 96 and "drawn" not in set(panels(path)["origin"])
    with pytest.raises(AlignmentError, match="coordinate system is unrelated"):
        inspect(june, path)


def test_a_register_that_was_reprojected_stays_in_its_coordinate_system(next_june, plant):
    stored(plant, "panels").to_crs(4326).to_file(plant, layer="panels")
    inspect(next_june, plant)
    modules = panels(plant)
    assert modules.crs == "EPSG:4326" and "drawn" not in set(modules["origin"])
    assert modules.to_crs(32633).geometry["T001-1-04"].hausdorff_distance(findings(plant).geometry[SPOT]) < 0.001


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:32634"])
def test_a_whole_file_that_was_reprojected_stays_where_it_is(june, plant, crs):
    gdal.VectorTranslate(str(path := plant.with_name("other.gpkg")), str(plant), dstSRS=crs).Close()
    before = panels(path).to_crs(32633)
    assert inspect(june, path).counts["findings"] == 3
    assert panels(path).crs == crs and "drawn" not in set(panels(path)["origin"])
    assert panels(path).to_crs(32633).hausdorff_distance(before).max() < 0.01


def test_the_spatial_index_follows_the_modules_onto_a_new_flight(next_june, plant):
    inspect(next_june, plant)
    modules = panels(plant)
    for shape in modules.geometry[::7]:
        window = shape.centroid.buffer(0.7).envelope
        found = pyogrio.read_dataframe(plant, layer="panels", bbox=window.bounds, columns=["panel_id"])
        assert sorted(found["panel_id"]) == sorted(modules.index[modules.intersects(window)])


def test_given_columns_of_any_name_and_type_are_stored_and_typed_values_stay(june, tmp_path):
    own = {
        'say "hi"; DROP TABLE runs': 1.5,
        "serial": 2**60 + 1,
        "spare": True,
        "fitted": datetime.datetime(2020, 5, 17, 4, 5, 6),
    }
    path = tmp_path / "plant.gpkg"
    for make in ("old", "new"):
        given = write_shapes(
            tmp_path / f"{make}.gpkg",
            shapely.polygons(FIELD.corners),
            **{name: [value] * 96 for name, value in (own | {"Make": make}).items()},
        )
        detect_panels(june, path, panels=given)
        edit(path, "UPDATE panels SET Make = 'typed' WHERE fid = 1")
    module = panels(path).iloc[1]
    assert module[list(own)].tolist() == [1.5, 2**60 + 1, True, pd.Timestamp("2020-05-17 04:05:06Z")]
    assert panels(path)["Make"].tolist() == ["typed"] + ["new"] * 95
    validate(path)


@pytest.mark.parametrize("version", ["1.2", "1.4"])
def test_other_layers_stay_and_a_namesake_is_refused(june, next_june, tmp_path, version):
    path = tmp_path / "project.gpkg"
    fence = gpd.GeoDataFrame({"name": ["north"]}, geometry=[shapely.Point(15, 45, 3)], crs=4326)
    for name in ("fence", "Panels"):
        fence.to_file(path, layer=name, dataset_options={"VERSION": version})
    with pytest.raises(OutputError, match="has a layer `panels` that PV Inspection didn't write"):
        inspect(june, path)
    edit(path, "ALTER TABLE Panels RENAME TO mine")
    for raster in (june, next_june):
        inspect(raster, path)
    for name in ("fence", "mine"):
        assert pyogrio.read_dataframe(path, layer=name, bbox=(14, 44, 16, 46)).equals(fence)
    validate(path)


def test_the_users_view_index_and_columns_outlive_a_run(next_june, plant):
    edit(
        plant,
        "CREATE VIEW warm AS SELECT fid, panel_id FROM panels WHERE thermal_class = 'hot_spot'",
        "CREATE INDEX by_table ON panels (table_id)",
        "ALTER TABLE tables ADD COLUMN washed DATE",
        "UPDATE tables SET washed = '2026-05-01' WHERE fid = 2",
    )
    inspect(next_june, plant)
    assert list(pyogrio.read_dataframe(plant, sql="SELECT * FROM warm")["panel_id"]) == ["T001-1-04"]
    assert stored(plant, "tables", "table_id")["washed"]["T002"] == pd.Timestamp("2026-05-01")
    edit(plant, "DROP INDEX by_table")  # raises if it has gone


def test_shapes_moved_with_an_sql_function_are_read_as_gdal_reads_them(june, plant):
    edit(plant, "UPDATE panels SET geom = ST_Translate(geom, 0.05, 0, 0) WHERE fid < 9")
    moved = stored(plant, "panels").geometry.to_numpy()
    assert shapely.equals(read_layer(plant, "panels").geometry.to_numpy(), moved).all()
    inspect(june, plant)
    assert shapely.equals(stored(plant, "panels").geometry.to_numpy(), moved).all()


def test_a_large_layer_is_read_whole(plant, monkeypatch):
    whole = read_layer(plant, "panels")
    monkeypatch.setattr("pv_gis.geopackage.layers.CHUNK_ROWS", 7)
    assert read_layer(plant, "panels").equals(whole)


def test_detect_leaves_an_inspection_as_it_was(june, plant):
    judge(plant, SPOT, verdict="rejected")
    reported(plant)
    before = findings(plant), panels(plant)
    detect_panels(june, plant)
    assert findings(plant).equals(before[0]) and panels(plant).equals(before[1])


def test_deleting_the_layer_of_findings_rejects_none(june, plant):
    edit(plant, "DROP TABLE findings")
    assert inspect(june, plant).counts["findings"] == 3


def test_a_newer_format_is_refused(june, plant):
    edit(plant, "UPDATE runs SET format_version = 3")
    before = plant.read_bytes()
    with pytest.raises(OutputError, match=r"plant\.gpkg was written by a newer"):
        inspect(june, plant)
    for attempt in (lambda: read_layer(plant, "panels"), lambda: reported(plant)):
        with pytest.raises(LayerError, match="newer"):
            attempt()
    assert plant.read_bytes() == before


def test_reading_names_what_is_missing(june, tmp_path):
    path = tmp_path / "plant.gpkg"
    with pytest.raises(LayerError, match="does not exist"):
        read_layer(path, "panels")
    assert not path.exists()
    detect_panels(june, path)
    with pytest.raises(LayerError, match="no layer `findings`"):
        reported(path)
    path.write_text("These are my notes, and not a database at all.")
    with pytest.raises(LayerError, match="not a GeoPackage"):
        reported(path)
