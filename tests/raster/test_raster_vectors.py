"""--panels, --area and --strings, in the forms that drawings come in."""

import json

import geopandas as gpd
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pyproj import CRS
from raster_forms import UTM

from pv_gis import detect_panels, vector
from pv_gis.errors import LayerError
from pv_gis.geometry.frame import Frame
from pv_gis.vector import quads, read_area, read_panels, read_polygons

FRAME = Frame(CRS(UTM))
X, Y = 500_000, 4_500_000
BOXES = shapely.box(X + 1.1 * np.arange(5), Y, X + 1.1 * np.arange(5) + 1, Y + 2)
pytestmark = pytest.mark.filterwarnings("ignore:'crs' was not provided")


def layer(path, geometries=BOXES, crs=UTM, name=None, **columns):
    table = gpd.GeoDataFrame(columns, geometry=list(geometries), crs=UTM)
    (table.to_crs(crs) if crs else table.set_crs(None, allow_override=True)).to_file(path, layer=name)
    return path


def assert_same_shapes(corners, expected):
    assert shapely.hausdorff_distance(shapely.polygons(corners), expected).max() < 0.002


@pytest.mark.parametrize(
    "suffix, crs",
    [
        ("gpkg", 3857),
        ("gpkg", None),
        ("shp", 32632),
        ("shp", None),
        ("geojson", 4326),
        ("geojson", None),
        ("kml", 4326),
    ],
)
def test_modules_keep_their_place_and_names_in_any_format(suffix, crs, tmp_path):
    lifted = shapely.force_3d(shapely.multipolygons(BOXES[:, None]), 120)
    modules, columns = read_panels(layer(tmp_path / f"Süd.{suffix}", lifted, crs, Name=list("ABCDÉ")), FRAME)
    assert_same_shapes(modules.corners, BOXES)
    assert columns.to_dict("list") == {"Name": list("ABCDÉ")}


def test_invalid_rings_are_mended_and_what_is_no_outline_is_left_out(tmp_path):
    a, b, c, d = (np.array([[0, 0], [1, 0], [1, 2], [0, 2]]) + np.array([X, Y])).tolist()
    spike = [X + 5, Y + 2]
    rings = {"bow tie": [a, c, b, d, a], "open": [a, b, c, d], "spike": [a, b, c, spike, c, d, a], "flat": [a, b, a, a]}
    shapes = {name: {"type": "Polygon", "coordinates": [ring]} for name, ring in rings.items()}
    shapes |= {"nothing": None, "point": {"type": "Point", "coordinates": a}}
    shapes |= {"closed line": {"type": "LineString", "coordinates": [a, b, c, d, a]}}
    features = [{"type": "Feature", "properties": {"kind": kind}, "geometry": shape} for kind, shape in shapes.items()]
    (tmp_path / "a.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    modules, columns = read_panels(tmp_path / "a.geojson", FRAME)
    assert list(columns["kind"]) == ["bow tie", "open", "spike", "closed line"]
    assert_same_shapes(modules.corners, BOXES[0])


def test_multipolygon_of_several_modules_gives_each_its_row(tmp_path):
    sliver = shapely.box(X, Y - 1, X + 0.1, Y - 0.9)
    shapes = [shapely.multipolygons([BOXES[0], sliver]), shapely.multipolygons(BOXES[1:])]
    modules, columns = read_panels(layer(tmp_path / "a.gpkg", shapes, string=["S1", "S2"]), FRAME)
    assert_same_shapes(modules.corners, BOXES)
    assert list(columns["string"]) == ["S1", "S2", "S2", "S2", "S2"]


@given(angle=st.floats(0, 360), reverse=st.booleans(), extra_points=st.booleans())
def test_rectangle_gives_its_own_corners_clockwise(angle, reverse, extra_points):
    rectangle = shapely.affinity.rotate(BOXES[0], angle)
    drawn = shapely.segmentize(rectangle, 0.3) if extra_points else rectangle
    corners = quads([drawn.reverse() if reverse else drawn])
    assert_same_shapes(corners, rectangle)
    assert not shapely.linearrings(corners[0]).is_ccw


def test_drawing_names_its_outlines_by_the_texts_inside(tmp_path):
    def outline(box):
        points = "".join(f"10\n{x}\n20\n{y}\n" for x, y in box.exterior.coords[:4])
        return f"0\nLWPOLYLINE\n8\nSTRINGS\n90\n4\n70\n1\n{points}"

    def label(box, name):
        return f"0\nTEXT\n8\nNAMES\n10\n{box.centroid.x}\n20\n{box.centroid.y}\n40\n0.2\n1\n{name}\n"

    fence = shapely.box(X - 5, Y - 5, X + 20, Y + 20)
    entities = outline(fence) + outline(BOXES[0]) + outline(BOXES[1]) + label(BOXES[1], "S2") + label(BOXES[0], "S1")
    (tmp_path / "a.dxf").write_text(f"0\nSECTION\n2\nENTITIES\n{entities}0\nENDSEC\n0\nEOF\n")
    table = read_polygons(tmp_path / "a.dxf", FRAME)
    assert list(table["Text"].fillna("")) == ["", "S1", "S2"]
    assert list(table.area.round(6)) == [625, 2, 2]


def test_layer_is_chosen_by_its_name_and_never_by_chance(tmp_path):
    path = layer(layer(tmp_path / "a.gpkg", BOXES[:1], name="roads"), BOXES[:2], name="fence")
    with pytest.raises(LayerError, match="roads, fence"):
        read_polygons(path, FRAME)
    assert len(read_polygons(f"{path}|layername=fence", FRAME)) == 2
    layer(layer(path, BOXES[:3], name="panels"), BOXES[:4], name="area")
    assert len(read_polygons(path, FRAME)) == 3
    assert read_area(path, FRAME).area == pytest.approx(8)


def test_wrong_layer_is_named(tmp_path, small_survey, monkeypatch):
    cases = {
        "does not exist": tmp_path / "none.gpkg",
        "another kind of file": small_survey.thermal,
        "no polygons": layer(tmp_path / "points.gpkg", shapely.centroid(BOXES)),
        "over 10 m long": layer(tmp_path / "fenced.gpkg", [*BOXES, shapely.box(X, Y, X + 900, Y + 900)]),
        "not single modules": layer(tmp_path / "tables.gpkg", [shapely.box(X, Y, X + 30, Y + 4)]),
    }
    for words, path in cases.items():
        with pytest.raises(LayerError, match=f"{path.name}.*{words}"):
            read_panels(path, FRAME)
    monkeypatch.setattr(vector, "MAX_MODULES", 4)
    with pytest.raises(LayerError, match="limit is 4"):
        read_panels(layer(tmp_path / "many.gpkg"), FRAME)


def test_given_modules_keep_their_ids_and_columns(tmp_path, small_survey):
    ids = [f"M{number}" for number in range(len(small_survey.truth))]
    drawing = layer(tmp_path / "a.shp", small_survey.truth.geometry, 4326, panel_id=ids, serial=range(len(ids)))
    panels = detect_panels(small_survey.thermal, panels=drawing).sort_values("serial")
    assert list(panels["panel_id"]) == ids
    assert set(panels["origin"]) == {"given"}
    assert shapely.distance(panels.centroid.to_numpy(), small_survey.truth.centroid.to_numpy()).max() < 0.05


def test_area_keeps_only_the_modules_in_it_and_must_be_on_the_raster(tmp_path, small_survey):
    table = small_survey.truth[small_survey.truth["table"] == small_survey.truth["table"][0]]
    area = table.union_all().convex_hull.buffer(0.3)
    panels = detect_panels(small_survey.thermal, area=layer(tmp_path / "a.kml", [area], 4326))
    assert len(panels) == len(table)
    assert panels.within(area).all()
    with pytest.raises(LayerError, match="does not overlap"):
        detect_panels(small_survey.thermal, area=layer(tmp_path / "b.gpkg", [shapely.affinity.translate(area, 900)]))
