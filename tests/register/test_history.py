import re
import shutil
import subprocess
from dataclasses import replace

import geopandas as gpd
import numpy as np
import pytest
import shapely
from plain_layouts import regular

from pv_gis import detect_panels, inspect_plant
from pv_gis.errors import AlignmentError, LayerError
from pv_gis.evaluate import match
from pv_gis.geopackage.access import read_layer
from pv_gis.simulate.appearance import Look
from pv_gis.simulate.files import truth, write_thermal
from pv_gis.simulate.plant import CRS, ORIGIN, furnish, make_plant
from pv_gis.thermal.standard import SHIPPED

ADDRESS = np.indices((5, 2, 20)).reshape(3, -1).T + 1
# Modules by their row in the truth: 40 to a table, tables from north to south.
STAYS, WORSENS, REPAIRED, FAILS, REMOVED, FAR_SOUTH = 10, 34, 52, 95, 79, 190
STRING = list(range(100, 120))


def flight(path, faults, width=1.0, cut=(0, 0, 0, 0), shift_m=(0, 0), removed=()):
    plant = furnish(regular(rows=5, per_row=1, width=width), ADDRESS, Look(), 1, 0)
    for row, delta_k in faults.items():
        plant.thermal_class[row], plant.delta_t_k[row] = "warm_string" if row in STRING else "substring", delta_k
    kept = plant[np.delete(np.arange(len(plant)), list(removed))]
    write_thermal(kept, path, 0.05, tuple(np.add(plant.bounds, cut)), shift_m)
    return path, truth(plant).translate(*shift_m).to_numpy()


@pytest.fixture(scope="module")
def years(tmp_path_factory):
    """Three flights. The first misses the west end, and the second the last table."""
    folder, string = tmp_path_factory.mktemp("years"), dict.fromkeys(STRING, 5)
    first = {STAYS: 5, WORSENS: 4, REPAIRED: 5, FAR_SOUTH: 5, **string}
    later = {STAYS: 5, WORSENS: 8, FAILS: 5, FAR_SOUTH: 5}
    return [
        flight(folder / "1.tif", first, cut=(11, 0, 0, 0)),
        flight(folder / "2.tif", later | string, 0.8, (0, 12, 0, 0), (3, -4), [REMOVED]),
        flight(folder / "3.tif", later, shift_m=(-1, -2)),
    ]


@pytest.fixture(scope="module")
def first_survey(years, tmp_path_factory):
    path = tmp_path_factory.mktemp("first") / "first.gpkg"
    inspect_plant(years[0][0], output=path, irradiance=1000)
    return path


@pytest.fixture
def register(first_survey, tmp_path):
    return shutil.copy(first_survey, tmp_path / "plant.gpkg")


def ids_in(path, outlines):
    """The id of each true module that the register has."""
    panels = read_layer(path, "panels")
    assert panels["panel_id"].is_unique
    own, true, _ = match(panels.geometry.to_numpy(), outlines)
    return dict(zip(true.tolist(), panels["panel_id"][own], strict=True))


def states(path, ids):
    rows = {panel_id: row for row, panel_id in ids.items()}
    findings = read_layer(path, "findings")
    assert findings["finding_id"].is_unique
    return {rows.get(one.panel_id, "string"): one.history for one in findings.itertuples()}


def test_three_surveys_keep_every_id_and_tell_what_became_of_each_finding(years, register):
    first = ids_in(register, years[0][1])
    assert states(register, first) == dict.fromkeys([STAYS, WORSENS, REPAIRED, FAR_SOUTH, "string"], "new")
    finding_ids = set(read_layer(register, "findings")["finding_id"])

    panels = inspect_plant(years[1][0], output=register, irradiance=1000).set_index("panel_id")
    second = ids_in(register, years[1][1])
    assert first.items() < second.items()
    assert panels["presence"][[first[REMOVED], first[FAR_SOUTH]]].tolist() == ["missing", "not_observed"]
    assert finding_ids < set(read_layer(register, "findings")["finding_id"])
    assert states(register, second) == {
        STAYS: "persisting",
        WORSENS: "worse",
        REPAIRED: "resolved",
        FAILS: "new",
        REMOVED: "new",
        FAR_SOUTH: "not_observed",
        "string": "persisting",
    }

    panels = inspect_plant(years[2][0], output=register, irradiance=1000).set_index("panel_id")
    third = ids_in(register, years[2][1])
    assert second.items() < third.items()
    assert (panels.loc[[third[row] for row in range(200)], ["tier", "col"]].to_numpy() == ADDRESS[:, 1:]).all()
    assert states(register, third) == {
        **dict.fromkeys([STAYS, WORSENS, FAILS, FAR_SOUTH], "persisting"),
        **dict.fromkeys([REMOVED, "string"], "resolved"),
    }


def test_running_a_flight_again_is_no_new_survey(years, register, tmp_path):
    for raster, outlines in years:
        inspect_plant(raster, output=register, irradiance=1000)
        ids = ids_in(register, outlines)
        before = states(register, ids)
        inspect_plant(shutil.copy(raster, tmp_path / "renamed.tif"), output=register, irradiance=1000)
        assert (ids_in(register, outlines), states(register, ids)) == (ids, before)
    assert read_layer(register, "runs")["survey"].tolist() == [1, 1, 1, 2, 2, 3, 3]


def test_verdicts_follow_from_the_previous_file_which_is_left_as_it_was(years, register, tmp_path):
    stays = ids_in(register, years[0][1])[STAYS]
    sql = f"UPDATE findings SET verdict = 'confirmed', note = 'diode' WHERE panel_id = '{stays}'"
    subprocess.run(["ogrinfo", "-q", register, "-sql", sql], check=True)
    before = register.read_bytes()
    inspect_plant(years[1][0], output=tmp_path / "next.gpkg", previous=register, irradiance=1000)
    findings = read_layer(tmp_path / "next.gpkg", "findings").dropna(subset="verdict")
    assert findings[["panel_id", "note", "history"]].to_numpy().tolist() == [[stays, "diode", "persisting"]]
    assert register.read_bytes() == before


def test_a_finding_that_was_not_flown_loses_power_at_this_surveys_rating(years, register):
    inspect_plant(years[1][0], output=register, irradiance=1000, module_watts=600)
    waiting = read_layer(register, "findings").query("history == 'not_observed'")
    assert waiting["loss_kw"].tolist() == pytest.approx([0.2], abs=0.001)


def test_too_little_sun_resolves_nothing_and_makes_the_same_heat_worse(years, register):
    inspect_plant(years[2][0], output=register, irradiance=500)
    found = states(register, ids_in(register, years[2][1]))
    assert [found[key] for key in (REPAIRED, "string", STAYS)] == ["not_observed", "not_observed", "worse"]


def test_a_module_that_only_crosses_a_threshold_is_neither_new_nor_resolved(tmp_path):
    (strict := tmp_path / "strict.toml").write_text(
        re.sub(r"from_k = [23],", "from_k = 7,", SHIPPED.read_text("utf-8")), "utf-8"
    )
    surveys = [
        ({FAR_SOUTH: 5, WORSENS: 2.5}, strict, {}),
        ({FAR_SOUTH: 5, WORSENS: 5, FAILS: 5}, None, {FAR_SOUTH: "persisting", WORSENS: "new", FAILS: "new"}),
        ({FAR_SOUTH: 5, WORSENS: 2.5}, strict, {FAR_SOUTH: "persisting", WORSENS: "resolved", FAILS: "resolved"}),
        ({}, None, {FAR_SOUTH: "resolved"}),
    ]
    for year, (faults, standard, expected) in enumerate(surveys):
        raster, outlines = flight(tmp_path / f"{year}.tif", faults, cut=(year / 2, 0, 0, 0), shift_m=(year, 0))
        output = tmp_path / "plant.gpkg"
        inspect_plant(raster, output=output, irradiance=1000, standard=standard or SHIPPED)
        assert states(output, ids_in(output, outlines)) == expected


def test_detecting_first_and_inspecting_later_is_one_survey(years, register):
    detect_panels(years[1][0], register)
    inspect_plant(years[1][0], output=register, irradiance=1000)
    found = states(register, ids_in(register, years[1][1]))
    assert [found[key] for key in (WORSENS, REPAIRED, REMOVED)] == ["worse", "resolved", "new"]


def test_a_register_given_back_as_panels_keeps_what_is_missing_and_what_was_not_flown(years, register):
    before = inspect_plant(years[1][0], output=register).set_index("panel_id")
    after = inspect_plant(years[1][0], output=register, panels=register).set_index("panel_id")
    assert after["presence"].to_dict() == before["presence"].to_dict()
    assert states(register, ids_in(register, years[1][1]))[REMOVED] == "new"


def test_a_given_module_that_is_gone_is_missing_until_it_is_back(years, tmp_path):
    # The last outline is on grass, like one that the detector can never see.
    drawn = [*years[2][1], shapely.affinity.translate(years[2][1][19], 3)]
    gpd.GeoDataFrame({"serial": range(201)}, geometry=drawn, crs=CRS).to_file(given := tmp_path / "given.gpkg")
    for year, state in ((0, None), (1, "new"), (1, "new"), (2, "resolved")):
        panels = inspect_plant(years[year][0], output=(output := tmp_path / "plant.gpkg"), panels=given)
        assert panels["serial"][panels["presence"] == "missing"].tolist() == [REMOVED] * (state == "new")
        assert panels["t_mean_c"][panels["presence"] == "missing"].isna().all()
        findings = read_layer(output, "findings")
        on_it = findings[findings["panel_id"].isin(panels["panel_id"][panels["serial"] == REMOVED])]
        assert on_it[["class", "history"]].to_numpy().tolist() == [["missing", state]] * bool(state)


def test_a_fault_that_comes_back_leaves_the_repaired_one_its_id_and_note(years, register, tmp_path):
    panel_id = ids_in(register, years[0][1])[REPAIRED]
    sql = f"UPDATE findings SET note = 'order 17' WHERE panel_id = '{panel_id}'"
    subprocess.run(["ogrinfo", "-q", register, "-sql", sql], check=True)
    for raster in (years[2][0], flight(tmp_path / "4.tif", {REPAIRED: 5})[0]):
        inspect_plant(raster, output=register, irradiance=1000)
    findings = read_layer(register, "findings").query("panel_id == @panel_id").set_index("history")
    assert findings.loc["resolved", ["finding_id", "note"]].tolist() == [f"F-{panel_id}", "order 17"]
    assert findings["finding_id"]["new"] == f"F-{panel_id}+"


@pytest.mark.parametrize("box", [(5, -40, 13.4, 6), (22, -20, 26, 0)], ids=["cutting tables", "without modules"])
def test_an_area_on_the_same_flight_loses_no_module(years, register, tmp_path, box):
    ids = ids_in(register, years[0][1])
    gpd.GeoSeries([shapely.box(*np.tile(ORIGIN, 2) + box)], crs=CRS).to_file(tmp_path / "area.gpkg")
    inspect_plant(years[0][0], output=register, area=tmp_path / "area.gpkg")
    assert ids_in(register, years[0][1]) == ids


def test_an_area_on_the_same_flight_leaves_the_rest_of_the_register_as_it_was(years, register, tmp_path):
    ids = ids_in(register, years[0][1])
    area = shapely.box(*ORIGIN + np.array([8, -26]), *ORIGIN + np.array([17, -5]))
    gpd.GeoSeries([area], crs=CRS).to_file(tmp_path / "area.gpkg")
    before, found = read_layer(register, "panels").set_index("panel_id"), states(register, ids)
    panels = inspect_plant(years[0][0], output=register, area=tmp_path / "area.gpkg").set_index("panel_id")
    assert (ids_in(register, years[0][1]), states(register, ids)) == (ids, found)
    outside = panels.loc[~panels.centroid.within(area), ["presence", "t_mean_c", "thermal_class", "good_view"]]
    assert outside.to_dict() == before.loc[outside.index, outside.columns].to_dict()


def test_the_owners_names_stay_without_the_drawing(years, tmp_path):
    drawing = truth(furnish(regular(rows=5, per_row=1), ADDRESS, Look(), 1, 0)).dissolve("string", as_index=False)
    drawing[["string", "geometry"]].to_file(tmp_path / "strings.gpkg")
    detect_panels(years[2][0], tmp_path / "plant.gpkg", strings=tmp_path / "strings.gpkg")
    inspect_plant(years[1][0], output=tmp_path / "plant.gpkg")
    assert read_layer(tmp_path / "plant.gpkg", "findings").query("modules == 20")["string_id"].tolist() == ["6"]


@pytest.mark.parametrize("shift_m", [(0, -30), (5000, 0)], ids=["in the same place", "elsewhere"])
def test_another_plant_is_refused_as_previous(register, tmp_path, shift_m):
    raster = write_thermal(make_plant(200, seed=3), tmp_path / "other.tif", 0.06, shift_m=shift_m)
    with pytest.raises(AlignmentError, match=r"plant\.gpkg (is not a survey of this plant|equally well)"):
        detect_panels(raster, tmp_path / "new.gpkg", previous=register)
    assert not (tmp_path / "new.gpkg").exists()


def test_an_ambiguous_flight_is_refused_and_changes_nothing(tmp_path):
    plant = replace(furnish(regular(rows=5, per_row=1), ADDRESS, Look(), 1, 0), seed=2)
    detect_panels(write_thermal(plant, tmp_path / "whole.tif", 0.06), output := tmp_path / "plant.gpkg")
    middle = (*ORIGIN + np.array([5, -37]), *ORIGIN + np.array([15, 7]))
    with pytest.raises(AlignmentError, match="equally well"):
        detect_panels(write_thermal(plant, tmp_path / "part.tif", 0.06, middle, (0.5, 1)), output)
    assert len(read_layer(output, "runs")) == 1
    first = detect_panels(tmp_path / "part.tif", tmp_path / "part.gpkg")
    again = detect_panels(tmp_path / "part.tif", previous=tmp_path / "part.gpkg")
    assert again["panel_id"].tolist() == first["panel_id"].tolist()


def test_a_previous_that_is_no_survey_is_named(years, tmp_path):
    with pytest.raises(LayerError, match=r"absent\.gpkg does not exist"):
        detect_panels(years[0][0], previous=tmp_path / "absent.gpkg")
    truth(make_plant(10)).to_file(tmp_path / "drawing.gpkg", layer="panels")
    with pytest.raises(LayerError, match=r"drawing\.gpkg was not written by PV Inspection"):
        detect_panels(years[0][0], previous=tmp_path / "drawing.gpkg")
