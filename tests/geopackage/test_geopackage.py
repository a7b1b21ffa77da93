import datetime
from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pyproj import CRS
from registers import PICTURE, again, draw, edit, kept, layers, stored, survey, validate

from pv_gis.errors import LayerError, OutputError
from pv_gis.geopackage.access import check_geopackage, read_layer, read_run, write_result

LOCAL_GRID = 'LOCAL_CS["Picture",UNIT["metre",1],AXIS["Easting",EAST],AXIS["Northing",NORTH]]'


def test_gdal_reads_what_was_written(plant):
    result, panels, findings = survey(), stored(plant, "panels"), stored(plant, "findings")
    assert layers(plant) == {"panels", "tables", "findings", "observations", "runs"}
    assert list(panels.panel_id) == list(result.panels.panel_id)
    assert shapely.equals_exact(panels.geometry.to_numpy(), result.panels.geometry.to_numpy(), 0).all()
    assert panels.t_mean_c.iloc[0] == 40.3
    assert panels.t_max_c.isna().all()
    assert set(findings.geom_type) == {"MultiPolygon"}
    assert list(findings.thermal_picture) == [PICTURE] * 3
    assert list(stored(plant, "runs").format_version) == [1]
    assert tuple(pyogrio.read_info(plant, layer="panels")["total_bounds"]) == tuple(result.panels.total_bounds)
    validate(plant)


def test_a_plant_without_modules_has_empty_layers(tmp_path):
    path = tmp_path / "grass.gpkg"
    for result in (survey(0, {}), survey(0, {}), again(modules=0, faults={}), survey()):
        write_result(result, path)
        assert len(stored(path, "panels")) == len(read_layer(path, "panels")) == len(result.panels)
        assert len(stored(path, "findings")) == len(result.findings)
        validate(path)
    assert not kept(path)


@pytest.mark.parametrize(
    "crs",
    ["EPSG:4326", "EPSG:2263", "EPSG:32633+5773", "ESRI:54009", "+proj=tmerc +lon_0=14.2 +ellps=GRS80", LOCAL_GRID],
)
def test_any_coordinate_system_is_stored(tmp_path, crs):
    path, result = tmp_path / "plant é 太阳.gpkg", again()
    moved = {name: getattr(result, name).set_crs(crs, allow_override=True) for name in ("panels", "tables", "findings")}
    for _ in range(2):
        write_result(replace(result, **moved), path)
    assert stored(path, "panels").crs.equals(CRS(crs), ignore_axis_order=True)
    assert read_layer(path, "panels").crs.equals(CRS(crs), ignore_axis_order=True)
    validate(path)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """More modules than two levels of the R-tree hold, then edited, so that SQLite has to rework the packed tree."""
    path = tmp_path_factory.mktemp("large") / "plant.gpkg"
    write_result(survey(3000), path)
    edit(path, "DELETE FROM panels WHERE fid % 3 = 0 AND fid < 900")
    edit(path, "UPDATE panels SET geom = (SELECT geom FROM panels WHERE fid = 1) WHERE fid > 2950")
    draw(path, "panels", shapely.box(500_100, 4_999_990, 500_101, 4_999_992), panel_id="drawn")
    validate(path)
    return path, stored(path, "panels")


@given(st.floats(-10, 490), st.floats(-25, 5), st.floats(0.01, 60), st.floats(0.01, 20))
def test_the_spatial_index_finds_every_module_in_a_window(large, x, y, width, height):
    path, panels = large
    window = (500_000 + x, 5_000_000 + y, 500_000 + x + width, 5_000_000 + y + height)
    found = pyogrio.read_dataframe(path, layer="panels", bbox=window, columns=["panel_id"])
    assert sorted(found.panel_id) == sorted(panels.panel_id[panels.intersects(shapely.box(*window))])


def test_given_columns_of_any_name_and_type_are_stored(tmp_path):
    result = survey(2, {})
    own = {
        "FID": [7, 9],
        "geom": ["a", None],
        "Tier": ["upper", "lower"],
        'say "hi"; DROP TABLE runs': [1.5, np.inf],
        "serial": pd.array([2**60 + 1, None], dtype="Int64"),
        "Serial": [True, False],
        "fitted": [datetime.date(2020, 5, 17), None],
        "tested": pd.to_datetime(["2021-02-03 04:05:06", None]),
        "mixed": ["x", 3],
    }
    result, path = replace(result, panels=result.panels.assign(**own)), tmp_path / "plant.gpkg"
    write_result(result, path)
    write_result(replace(result, continues=True), path)
    panels = stored(path, "panels")
    assert list(panels.FID_2) == [7, 9]
    assert list(panels.Tier_2) == ["upper", "lower"]
    assert list(panels.Serial_2) == [True, False]
    assert list(panels.mixed) == ["x", "3"]
    assert panels['say "hi"; DROP TABLE runs'].isna().tolist() == [False, True]
    assert panels.fitted.iloc[0] == pd.Timestamp("2020-05-17")
    assert panels.tested.iloc[0] == pd.Timestamp("2021-02-03 04:05:06Z")
    assert read_layer(path, "panels").serial[0] == 2**60 + 1
    assert not kept(path)
    validate(path)


@pytest.mark.parametrize("version", ["1.2", "1.4"])
def test_other_layers_stay_and_namesakes_are_kept(tmp_path, version):
    path = tmp_path / "project.gpkg"
    fence = gpd.GeoDataFrame({"name": ["north"]}, geometry=[shapely.Point(15, 45, 3)], crs=4326)
    for name in ("fence", "Panels", "findings", "runs"):
        fence.to_file(path, layer=name, dataset_options={"VERSION": version})
    edit(path, "CREATE VIEW mine AS SELECT * FROM Panels")
    _, notes = write_result(survey(), path)
    assert kept(path) == {"panels_kept", "findings_kept", "runs_kept"}
    for name in ("fence", *kept(path)):
        assert pyogrio.read_dataframe(path, layer=name, bbox=(14, 44, 16, 46)).equals(fence)
    assert all(name in " ".join(notes) for name in kept(path))
    assert list(read_layer(path, "mine")["name"]) == ["north"]
    fence.to_file(path, layer="panels_kept", mode="a")
    assert len(pyogrio.read_dataframe(path, layer="panels_kept", bbox=(14, 44, 16, 46))) == 2
    assert pyogrio.read_info(path, layer="panels_kept", force_feature_count=True)["features"] == 2
    validate(path)


def test_the_users_view_and_index_outlive_a_run(plant):
    edit(plant, "CREATE VIEW warm AS SELECT fid, panel_id FROM panels WHERE thermal_class = 'hot_spot'")
    edit(plant, "CREATE INDEX by_table ON panels (table_id)")
    write_result(again(faults={"hot_spot": [[0]]}), plant)
    assert list(read_layer(plant, "warm").panel_id) == ["T001-1-01"]
    edit(plant, "DROP INDEX by_table")  # raises if it has gone


def test_a_newer_format_is_refused(plant):
    edit(plant, "UPDATE runs SET format_version = 2")
    before = stored(plant, "panels")
    for attempt in (lambda: check_geopackage(plant), lambda: write_result(again(faults={}), plant)):
        with pytest.raises(OutputError, match=r"plant\.gpkg was written by a newer"):
            attempt()
    for attempt in (lambda: read_layer(plant, "panels"), lambda: read_run(plant)):
        with pytest.raises(LayerError, match="newer"):
            attempt()
    assert stored(plant, "panels").equals(before)


def test_reading_names_what_is_missing(tmp_path):
    path = tmp_path / "plant.gpkg"
    with pytest.raises(LayerError, match="does not exist"):
        read_layer(path, "panels")
    assert not path.exists()
    write_result(survey(faults=None), path)
    with pytest.raises(LayerError, match="no layer `findings`"):
        read_layer(path, "findings")
    path.write_text("These are my notes, and not a database at all.")
    with pytest.raises(LayerError, match="not a GeoPackage"):
        read_run(path)
