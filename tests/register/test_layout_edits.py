"""The layout is the user's: what they draw, reshape, rename or delete stays so. And no alignment is guessed."""

from dataclasses import replace

import numpy as np
import pytest
import rasterio
import shapely
from flights import (
    FAULTS,
    FIELD,
    SPOT,
    STRING,
    SUBSTRING,
    draw,
    edit,
    findings,
    fly,
    ids_of,
    inspect,
    make_field,
    outline,
    panels,
    stored,
    validate,
    write_shapes,
)

from pv_gis import detect_panels, flight, inspect_plant
from pv_gis.cli import main
from pv_gis.errors import AlignmentError, OptionError
from pv_gis.geometry.modules import Modules
from pv_gis.simulate.files import write_thermal
from pv_gis.simulate.plant import make_plant


def detector_that(monkeypatch, misses=(), invents=(), unmapped=(), shift_m=(0, 0)):
    """Make the next runs map worse than they would."""
    find_modules = flight.find_modules

    def find(*arguments):
        found = find_modules(*arguments)
        missed = shapely.affinity.translate(shapely.union_all([outline(name) for name in misses]), *shift_m)
        modules = found.modules[~shapely.contains_xy(missed, found.modules.centres)]
        phantoms = Modules.of([shapely.get_coordinates(shape)[:4] for shape in invents], 0.85)
        return replace(found, modules=Modules.concatenate([modules, phantoms]), unmapped=np.array(unmapped, object))

    monkeypatch.setattr(flight, "find_modules", find)


def test_a_module_drawn_without_a_table_is_named_and_measured(june, tmp_path, monkeypatch):
    detector_that(monkeypatch, misses=["T004-2-06"])
    inspect(june, path := tmp_path / "plant.gpkg")
    draw(path, "panels", shape := outline("T004-2-06"))
    inspect(june, path)
    module = panels(path).loc["T004-2-06"]
    assert module[["table_id", "tier", "col", "origin", "thermal_class"]].tolist() == [
        "T004",
        2,
        6,
        "drawn",
        "substring",
    ]
    assert module.geometry.equals(shape) and SUBSTRING in findings(path).index


def test_modules_stay_as_the_user_left_them_through_reruns_and_new_flights(june, next_june, plant):
    shrunk = outline("T003-1-03").buffer(-0.2, join_style="mitre")
    draw(plant, "panels", shrunk, "panel_id = 'T003-1-03'")
    edit(
        plant,
        "DELETE FROM panels WHERE panel_id IN ('T001-2-12', 'T004-2-06')",
        "UPDATE panels SET panel_id = 'Roof 1' WHERE panel_id = 'T001-1-04'",
        "UPDATE tables SET table_id = 'East' WHERE table_id = 'T003'",
        "ALTER TABLE panels ADD COLUMN serial TEXT",
        "UPDATE panels SET serial = 'SN1' WHERE panel_id = 'T002-1-01'",
    )
    for job, raster, shift_m in (
        (inspect_plant, june, (0, 0)),
        (detect_panels, next_june, (2, -1)),
        (inspect_plant, next_june, (2, -1)),
        (inspect_plant, june, (2, -1)),
    ):
        job(raster, output=plant)
        now = panels(plant)
        assert set(now.index) == set(ids_of(FIELD)) - {"T001-2-12", "T004-2-06", "T001-1-04"} | {"Roof 1"}
        assert now.geometry["T003-1-03"].hausdorff_distance(shapely.affinity.translate(shrunk, *shift_m)) < 0.05
        assert now["t_mean_c"].notna().all() and now["serial"].dropna().to_dict() == {"T002-1-01": "SN1"}
        assert findings(plant)["panel_id"].fillna("").to_dict() == {STRING: "", SPOT: "Roof 1"}
        assert stored(plant, "tables", "table_id")["modules"].to_dict() == {
            "T001": 23,
            "T002": 24,
            "East": 24,
            "T004": 23,
        }
    assert stored(plant, "observations").query("panel_id == 'Roof 1'")["survey"].tolist() == [1, 2]
    validate(plant)


@pytest.mark.parametrize("rerun", [True, False], ids=["same flight", "next flight"])
def test_a_phantom_goes_unless_somebody_wrote_on_it(june, next_june, tmp_path, monkeypatch, rerun):
    phantoms = [shapely.affinity.translate(outline(name), 1.02) for name in ("T001-1-12", "T003-1-12")]
    with monkeypatch.context() as patch:
        detector_that(patch, invents=phantoms)
        inspect(june, path := tmp_path / "plant.gpkg")
    assert len(panels(path)) == 98
    edit(path, "UPDATE panels SET inverter = 'A' WHERE panel_id = 'T003-1-13'")
    inspect(june if rerun else next_june, path)
    assert set(panels(path).index) - set(ids_of(FIELD)) == {"T003-1-13"}
    assert "M-T001-1-13" not in findings(path).index


def test_modules_that_the_detector_loses_are_measured_and_only_a_bare_place_is_missing(plant, tmp_path, monkeypatch):
    lost = [f"T004-2-{col:02}" for col in range(3, 13)]
    detector_that(monkeypatch, misses=lost)
    inspect(fly(tmp_path / "2.tif", FAULTS, removed=["T001-2-12"], seed=2), plant, irradiance=1000)
    assert panels(plant).query("presence != 'present'")["presence"].to_dict() == {"T001-2-12": "missing"}
    assert findings(plant)["history"][[SUBSTRING, "M-T001-2-12"]].tolist() == ["persisting", "new"]


def test_a_module_that_the_later_flight_did_not_map_is_not_missing(june, next_june, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        detector_that(patch, misses=["T003-1-05"], shift_m=(2, -1))
        inspect(next_june, path := tmp_path / "plant.gpkg", survey_time="2025-06-21")
    inspect(june, path, survey_time="2024-06-21")
    assert panels(path).query("presence != 'present'")["presence"].to_dict() == {"T003-1-05": "not_observed"}


def washed_out(source, path):
    """Grey, with the ground white and the modules within a few levels of it."""
    with rasterio.open(source) as raster:
        celsius, profile = raster.read(), raster.profile | {"dtype": "uint8", "nodata": 0}
    module_c = np.nanpercentile(celsius, 92)
    west_to_east = np.linspace(-4, 4, celsius.shape[2])
    grey = np.clip(250 + west_to_east + 2 * (module_c - celsius), 1, 255)
    with rasterio.open(path, "w", **profile) as raster:
        raster.write(np.nan_to_num(grey).astype("uint8"))
    return path


def test_a_washed_out_plant_that_is_flown_again_has_no_missing_module(plant, next_june, tmp_path):
    inspect(washed_out(next_june, tmp_path / "white.tif"), plant, shift=(-2, 1))
    assert set(panels(plant)["presence"]) == {"present"} and len(panels(plant)) >= 96


def test_string_names_do_not_erase_the_given_inverters_nor_a_typed_name(june, tmp_path):
    outlines, path = shapely.polygons(FIELD.corners), tmp_path / "plant.gpkg"
    given = write_shapes(tmp_path / "given.gpkg", outlines, inverter=np.where(FIELD.table > 2, "B", "A"))
    hulls = [shapely.union_all(outlines[FIELD.string == number]).convex_hull for number in range(1, 9)]
    for prefix in ("old", "new"):
        strings = write_shapes(tmp_path / f"{prefix}.gpkg", hulls, string_id=[f"{prefix}{n}" for n in range(1, 9)])
        inspect(june, path, panels=given, strings=strings)
        edit(path, "UPDATE panels SET string_id = 'typed' WHERE panel_id = 'T001-1-01'")
    assert panels(path)["inverter"].value_counts().to_dict() == {"A": 48, "B": 48}
    assert panels(path)["string_id"][:2].tolist() == ["typed", "new1"]
    assert findings(path).loc[STRING, ["inverter", "string_id"]].tolist() == ["A", "new3"]


@pytest.fixture(scope="module")
def long_field(tmp_path_factory):
    field, folder = make_field(rows=8, per_row=2), tmp_path_factory.mktemp("long")
    detect_panels(fly(folder / "whole.tif", plant=field), folder / "plant.gpkg")
    return field, folder / "plant.gpkg"


@pytest.mark.parametrize("cut", [(0, 28, 0, 0), (0, 21, 0, -21)], ids=["with a corner", "without"])
@pytest.mark.parametrize("shift_m", [(0, 14), (0, -14), (14, 0)], ids=str)
def test_a_partial_flight_that_is_14_m_off_gets_the_right_ids_or_none(long_field, tmp_path, cut, shift_m):
    field, register = long_field
    raster = fly(tmp_path / "part.tif", plant=field, cut=cut, shift_m=shift_m, seed=2)
    with pytest.raises(AlignmentError, match="--shift"):
        detect_panels(raster, previous=register)
    arguments = [str(raster), "--previous", str(register), "-o", str(tmp_path / "next.gpkg")]
    assert main(["detect", *arguments, "--shift", *(str(0.3 - metres) for metres in shift_m)]) == 0
    now = panels(tmp_path / "next.gpkg").loc[ids_of(field)]
    assert shapely.contains_xy(now.geometry.to_numpy(), field.corners.mean(axis=1) + shift_m).all()
    assert len(panels(tmp_path / "next.gpkg")) == len(field)


def test_a_field_beside_the_known_ones_extends_the_register(plant, tmp_path):
    field = make_plant(60, seed=3, cols=15, fault_share=0)
    before = panels(plant)
    inspect(write_thermal(field, tmp_path / "east.tif", 0.05, shift_m=(60, 0)), plant, survey_time="2024-06-21")
    assert panels(plant)[:96].equals(before)
    assert panels(plant)["table_id"][96:].value_counts().to_dict() == {"T005": 30, "T006": 30}
    assert set(findings(plant)["history"]) == {"new"}


@pytest.mark.parametrize("shift_m", [(0, -25), (5000, 0)], ids=["in the same place", "elsewhere"])
def test_another_plant_is_refused_and_nothing_is_replaced(plant, tmp_path, shift_m):
    raster = write_thermal(make_plant(90, 4, (30,), 3, 9), tmp_path / "other.tif", 0.06, shift_m=shift_m)
    before = plant.read_bytes()
    with pytest.raises(AlignmentError, match=r"plant\.gpkg is not a survey of this plant"):
        inspect(raster, plant)
    assert plant.read_bytes() == before


def test_the_whole_plant_far_off_is_not_taken_for_a_further_field(plant, tmp_path):
    with pytest.raises(AlignmentError, match=r"has the same array (59\.9|60\.0)\d m west"):
        inspect(fly(tmp_path / "off.tif", shift_m=(60, 0), seed=2), plant)
    with pytest.raises(OptionError, match="two numbers"):
        inspect(tmp_path / "off.tif", plant, shift=-60)


def test_unmapped_ground_is_told_counts_against_coverage_and_hides_no_module(june, tmp_path, monkeypatch):
    table = ids_of(FIELD)[FIELD.table == 4]
    area, path = shapely.union_all([outline(name) for name in table]).convex_hull, tmp_path / "plant.gpkg"
    with monkeypatch.context() as patch:
        detector_that(patch, misses=table, unmapped=[area])
        summary = inspect(june, path, report=tmp_path / "report.html")
    assert summary.counts["unmapped_m2"] == stored(path, "unmapped")["area_m2"].item() == round(area.area, 1)
    assert "44 m² look like modules but could not be mapped, 25 %" in summary.lines[0]
    assert '"covered">7' in (tmp_path / "report.html").read_text("utf-8")

    west, _, east, north = FIELD.bounds
    inspect(june, path, area=write_shapes(tmp_path / "north.gpkg", [shapely.box(west, area.centroid.y, east, north)]))
    assert 0 < stored(path, "unmapped")["area_m2"].item() < 0.6 * area.area
    assert "unmapped_m2" not in inspect(june, path).counts

    gone = fly(tmp_path / "2.tif", removed=["T004-1-12"], seed=2)
    detector_that(monkeypatch, misses=table, unmapped=[area])
    assert "unmapped_m2" not in inspect(gone, path).counts, "the register has outlines there"
    assert "missing" not in set(panels(path)["presence"])
