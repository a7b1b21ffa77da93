"""--panels, as drawings and corrected results come."""

from pathlib import Path

import geopandas as gpd
import pandas as pd
import pytest
import shapely
from osgeo import gdal

from pv_gis import detect_panels
from pv_gis.cli import main
from pv_gis.errors import LayerError
from pv_gis.simulate.files import truth, write_thermal
from pv_gis.simulate.plant import make_plant

gdal.UseExceptions()
PLANT = make_plant(40)
NAMES = [f"M{number}" for number in range(40)]


@pytest.fixture(scope="module")
def thermal(tmp_path_factory):
    return write_thermal(PLANT, tmp_path_factory.mktemp("given") / "thermal.tif", 0.06)


def drawing(path: Path, **columns):
    truth(PLANT)[["geometry"]].assign(**columns).to_file(path)
    return path


def test_own_columns_with_the_products_names_are_kept(thermal, tmp_path):
    path = drawing(tmp_path / "a.gpkg", Block="B7", origin="Spain", thermal_class="ours", inverter="I1", col="left")
    panels = detect_panels(thermal, panels=path)
    expected = {"Block_2": "B7", "origin_2": "Spain", "thermal_class_2": "ours", "inverter": "I1", "col_2": "left"}
    assert panels.loc[0, list(expected)].to_dict() == expected
    assert "inverter_2" not in panels


@pytest.mark.filterwarnings("ignore:Column names longer", "ignore:Normalized")
@pytest.mark.parametrize("name", ["a.gpkg", "a.shp"])
def test_a_result_given_back_gains_no_columns(name, thermal, tmp_path):
    first = detect_panels(thermal)
    first.to_file(tmp_path / name)
    assert list(detect_panels(thermal, panels=tmp_path / name)) == list(first)


def test_a_layer_without_shapes_is_refused(thermal, tmp_path):
    detect_panels(thermal, tmp_path / "a.gpkg")
    with pytest.raises(LayerError, match="Choose from: panels, tables"):
        detect_panels(thermal, panels=f"{tmp_path / 'a.gpkg'}|layername=runs")


def test_text_typed_in_place_of_a_number_does_not_stop_the_next_run(thermal, tmp_path):
    detect_panels(thermal, tmp_path / "a.gpkg")
    with gdal.OpenEx(tmp_path / "a.gpkg", gdal.OF_UPDATE) as file:
        file.ExecuteSQL("UPDATE panels SET tier = 'top' WHERE fid = 3")
    assert len(detect_panels(thermal, tmp_path / "a.gpkg")) == 40


def test_a_layer_of_curves_is_refused_with_the_way_out(thermal, tmp_path):
    detect_panels(thermal, tmp_path / "a.gpkg").to_file(tmp_path / "b.gpkg", layer="panels")
    gdal.VectorTranslate(tmp_path / "a.gpkg", tmp_path / "b.gpkg", accessMode="overwrite", geometryType="CURVEPOLYGON")
    with pytest.raises(LayerError, match="Segmentize"):
        detect_panels(thermal, tmp_path / "a.gpkg")


def test_a_repeated_id_is_told_and_not_lost(thermal, tmp_path):
    ids = ["A", "A", *NAMES[2:]]
    path = drawing(tmp_path / "a.gpkg", panel_id=ids)
    panels = detect_panels(thermal, panels=path)
    assert panels["panel_id"].is_unique
    assert panels["panel_id_2"].tolist() == ids
    assert "`panel_id` of an earlier one: 1." in " ".join(panels.attrs["notes"])


def test_a_module_drawn_twice_counts_once_and_keeps_its_name(thermal, tmp_path):
    outlines = truth(PLANT)[["geometry"]]
    pd.concat([outlines, outlines.assign(name=NAMES)]).to_file(tmp_path / "a.gpkg")
    assert detect_panels(thermal, panels=tmp_path / "a.gpkg")["panel_id"].tolist() == NAMES


def test_placemarks_are_known_by_their_names(thermal, tmp_path):
    assert detect_panels(thermal, panels=drawing(tmp_path / "a.kml", Name=NAMES))["panel_id"].tolist() == NAMES


def test_hatches_are_known_by_the_texts_inside(thermal, tmp_path):
    outlines = truth(PLANT)[["geometry"]]
    outlines.to_file(tmp_path / "a.dxf")
    texts = "".join(
        f"0\nTEXT\n8\n0\n10\n{x}\n20\n{y}\n40\n0.2\n1\n{name}\n"
        for name, (x, y) in zip(NAMES, shapely.get_coordinates(outlines.centroid), strict=True)
    )
    hatched = (tmp_path / "a.dxf").read_text()
    (tmp_path / "a.dxf").write_text(hatched.replace("\nENTITIES\n", f"\nENTITIES\n{texts}"))
    assert detect_panels(thermal, panels=tmp_path / "a.dxf")["panel_id"].tolist() == NAMES


def test_an_area_without_any_given_module_is_refused(thermal, tmp_path):
    west, south, *_ = truth(PLANT).total_bounds
    gpd.GeoSeries([shapely.box(west - 3, south - 3, west - 1, south - 1)], crs=32633).to_file(tmp_path / "area.gpkg")
    with pytest.raises(LayerError, match="inside --area"):
        detect_panels(thermal, panels=drawing(tmp_path / "a.gpkg"), area=tmp_path / "area.gpkg")


def test_given_modules_beyond_the_flight_are_accounted_for(thermal, tmp_path, capsys):
    outlines = truth(PLANT).geometry
    pd.concat([outlines, outlines[:5].translate(200)]).to_file(tmp_path / "a.gpkg")
    assert main(["detect", str(thermal), "--panels", str(tmp_path / "a.gpkg"), "-o", str(tmp_path / "b.gpkg")]) == 0
    assert "did not see them: 5 modules." in capsys.readouterr().out
