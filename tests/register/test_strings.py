import geopandas as gpd
import numpy as np
import pyproj
import pytest
import shapely
from plain_layouts import around, regular

from pv_gis.errors import AlignmentError, LayerError
from pv_gis.geometry.frame import Frame
from pv_gis.geometry.modules import Modules
from pv_gis.layout.address import locate
from pv_gis.register.strings import name_strings
from pv_gis.simulate.plant import CRS

CORNERS = regular(rows=8, angle_deg=20)
SHIFT_M = np.array([2.8, -2.9])
# Half a tier to a string, and four rows to an inverter.
STRINGS = [f"S{number:02}" for number in range(64)]
INVERTERS = ["East", "West"]


def outlines(modules_each, shift_m=SHIFT_M):
    return shapely.convex_hull(shapely.multipoints((CORNERS + shift_m).reshape(-1, 4 * modules_each, 2)))


def named(path, shapes, crs=CRS, **columns):
    gpd.GeoDataFrame(columns, geometry=shapes, crs=CRS).to_crs(crs).to_file(path)
    return name_strings(path, Frame(pyproj.CRS(CRS)), locate(Modules.of(CORNERS)), around(CORNERS))


@pytest.mark.parametrize(
    ("file", "column", "crs"),
    [("a.dxf", "Layer", CRS), ("a.geojson", "name", "EPSG:4326"), ("a.shp", "STRING_NO", "EPSG:3857")],
)
def test_a_drawing_that_is_4_m_off_names_every_module(tmp_path, file, column, crs):
    names, notes = named(tmp_path / file, outlines(10), crs, **{column: STRINGS})
    assert names["string_id"].tolist() == np.repeat(STRINGS, 10).tolist()
    assert names["inverter"].isna().all()
    assert "m west" in notes[0]


def test_strings_inside_inverter_outlines_give_both_names(tmp_path):
    names, _ = named(tmp_path / "a.gpkg", [*outlines(320), *outlines(10)], name=INVERTERS + STRINGS)
    assert names["string_id"].tolist() == np.repeat(STRINGS, 10).tolist()
    assert names["inverter"].tolist() == np.repeat(INVERTERS, 320).tolist()


@pytest.mark.parametrize("margin_m", [0, 1.2])
def test_inverter_outlines_alone_are_aligned_though_they_hold_ground(tmp_path, margin_m):
    names, _ = named(tmp_path / "a.gpkg", shapely.buffer(outlines(320), margin_m), inverter=[7, 8])
    assert names["inverter"].tolist() == ["7"] * 320 + ["8"] * 320
    assert names["string_id"].isna().all()


def test_an_inverter_is_read_from_its_strings_names(tmp_path):
    names, _ = named(tmp_path / "a.gpkg", outlines(10), name=[f"INV-{n // 32}.S{n % 32}" for n in range(64)])
    assert names["inverter"].tolist() == ["INV-0"] * 320 + ["INV-1"] * 320


def test_what_could_not_be_matched_is_listed(tmp_path):
    shapes = outlines(10)
    shapes[30] = shapely.affinity.translate(shapes[30], 200, 0)
    names, notes = named(tmp_path / "a.gpkg", shapes, string=STRINGS)
    assert names["string_id"].isna().to_numpy().nonzero()[0].tolist() == list(range(300, 310))
    assert notes[1].endswith(": S30.")
    assert notes[2].startswith("10 modules")


def test_a_few_strings_of_many_equal_ones_are_named_only_where_they_lie(tmp_path):
    names, _ = named(tmp_path / "a.gpkg", outlines(10, 0)[24:32], string=STRINGS[24:32])
    assert names["string_id"][240:320].tolist() == np.repeat(STRINGS[24:32], 10).tolist()
    names, notes = named(tmp_path / "b.gpkg", outlines(10)[24:32], string=STRINGS[24:32])
    assert names["string_id"].isna().all()
    assert "equally well" in notes[0]


def test_a_drawing_of_another_place_or_without_names_is_refused(tmp_path):
    with pytest.raises(AlignmentError, match=r"far\.gpkg doesn't fit"):
        named(tmp_path / "far.gpkg", outlines(10, 500), string=STRINGS)
    other = shapely.polygons(regular(rows=12, per_row=4, angle_deg=-30, tiers=1, cols=1, module_m=(15, 2)) + SHIFT_M)
    with pytest.raises(AlignmentError, match=r"other\.gpkg doesn't fit"):
        named(tmp_path / "other.gpkg", other, string=STRINGS[:48])
    with pytest.raises(LayerError, match="has no names"):
        named(tmp_path / "bare.dxf", outlines(10))
