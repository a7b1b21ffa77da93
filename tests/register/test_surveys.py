"""Which flight a run belongs to, the order of flights, and the settings that stay."""

import re
import threading

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely
from flights import (
    FIELD,
    SPOT,
    STRING,
    SUBSTRING,
    WATTS,
    edit,
    findings,
    fly,
    inspect,
    judge,
    open_findings,
    outline,
    panels,
    reported,
    stored,
    write_shapes,
)

from pv_gis import inspect_plant
from pv_gis.cli import main
from pv_gis.errors import LayerError, OptionError
from pv_gis.simulate.files import write_rgb
from pv_gis.thermal.standard import SHIPPED

FIRE = {"T003-1-05": ("hot_spot", 90)}
IN_BLOCKS = ["F-T001-1-04", "F-T002-2-09", "F-T004-2-06"]
NORTH, SOUTH = (0, 11, 0, 0), (0, 0, 0, -11)


def surveys(path):
    return stored(path, "runs")["survey"].tolist()


def test_an_older_flight_fills_in_history_and_leaves_todays_state_alone(june, tmp_path):
    path, today = (
        tmp_path / "plant.gpkg",
        fly(tmp_path / "2026.tif", FIRE | {"T004-2-06": ("substring", 5)}, shift_m=(2, 1), seed=2),
    )
    inspect(today, path, survey_time="2026-06-21")
    before = panels(path)
    assert inspect(june, path, survey_time="2024-06-21").counts["safety_findings"] == 1
    assert findings(path)["history"].to_dict() == {
        "F-T003-1-05": "new",
        SUBSTRING: "persisting",
        SPOT: "resolved",
        STRING: "resolved",
    }
    assert panels(path).equals(before)
    assert findings(path).geometry[SPOT].equals(before.geometry["T001-1-04"])


def test_the_first_year_again_is_no_third_survey_and_resolves_nothing(june, tmp_path):
    path = tmp_path / "plant.gpkg"
    for raster in (june, fly(tmp_path / "later.tif", FIRE, shift_m=(3, -2), seed=2), june):
        counts = inspect(raster, path).counts
    assert (surveys(path), counts["findings"], counts["safety_findings"]) == ([1, 2, 1], 1, 1)
    assert stored(path, "observations").groupby("survey").size().tolist() == [96, 96]


def test_a_flight_is_known_by_its_pixels_and_not_by_its_bytes(june, plant, tmp_path):
    rasterio.shutil.copy(june, copy := tmp_path / "copy.tif", compress="lzw", blockysize=1)
    with rasterio.open(copy, "r+") as raster:
        raster.build_overviews([2, 4])
    inspect(copy, plant)
    with rasterio.open(copy, "r+") as raster:
        raster.write(raster.read(window=((300, 301), (300, 301))) + np.float32(0.01), window=((300, 301), (300, 301)))
    inspect(copy, plant)
    assert surveys(plant) == [1, 1, 2]


@pytest.fixture(scope="module")
def blocks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blocks")
    faults = {name[2:]: ("substring", 5) for name in IN_BLOCKS}
    return [fly(folder / f"{name}.tif", faults, cut=cut) for name, cut in (("north", NORTH), ("south", SOUTH))]


@pytest.mark.parametrize("first", ["together", "dated"])
def test_blocks_that_are_run_one_at_a_time_are_one_survey(blocks, tmp_path, first):
    path, options = tmp_path / "plant.gpkg", {"survey_time": "2025-05-01"} if first == "dated" else {}
    for rasters in ([blocks] if first == "together" else []) + blocks:
        counts = inspect(rasters, path, **options).counts
    assert set(surveys(path)) == {1}
    assert counts["modules"] == len(stored(path, "observations")) == 96
    assert findings(path)["history"].to_dict() == dict.fromkeys(IN_BLOCKS, "new")


def test_undated_blocks_become_one_survey_when_they_are_run_together(blocks, tmp_path):
    for rasters in (*blocks, blocks):
        inspect(rasters, path := tmp_path / "plant.gpkg")
    assert (surveys(path), len(stored(path, "observations"))) == ([1, 1, 1], 96)
    assert findings(path)["history"].to_dict() == dict.fromkeys(IN_BLOCKS, "new")


def test_two_runs_at_once_both_count(june, tmp_path):
    west, south, east, north = FIELD.bounds
    middle, both_measured, path = outline("T002-2-01").bounds[1] - 1.5, threading.Barrier(2), tmp_path / "plant.gpkg"

    def run(name, box):
        waits = iter([both_measured.wait])

        def progress(stage, done):
            if stage.startswith("Writing"):
                next(waits, lambda timeout: None)(timeout=300)

        area = write_shapes(tmp_path / f"{name}.gpkg", [shapely.box(*box)])
        inspect_plant(june, output=path, area=area, progress=progress, workers=1)

    halves = {"north": (west, middle, east, north), "south": (west, south, east, middle)}
    threads = [threading.Thread(target=run, args=half) for half in halves.items()]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert surveys(path) == [1, 1]
    assert {"hot_spot", "substring"} <= set(open_findings(path)["class"])
    assert (panels(path)["presence"] == "present").sum() == 96 and panels(path).index.is_unique


def test_an_area_that_cuts_a_string_leaves_it_one_finding(june, plant, tmp_path):
    judge(plant, STRING, verdict="confirmed")
    _, south, east, north = FIELD.bounds
    area = write_shapes(tmp_path / "east.gpkg", [shapely.box(outline("T002-1-06").bounds[0], south, east, north)])
    assert inspect(june, plant, area=area).counts["findings"] == 3
    assert findings(plant).loc[STRING, ["modules", "verdict"]].tolist() == [12, "confirmed"]


def test_a_rerun_without_the_rgb_raster_keeps_what_that_showed(june, plant, tmp_path):
    inspect(june, plant, rgb=write_rgb(FIELD, tmp_path / "rgb.tif", 0.03))
    before = panels(plant)["fault_class"], findings(plant)["rgb_picture"], stored(plant, "tables")["rgb_shift_x_m"]
    assert all(column.notna().mean() > 0.5 for column in before)
    inspect(june, plant)
    after = panels(plant)["fault_class"], findings(plant)["rgb_picture"], stored(plant, "tables")["rgb_shift_x_m"]
    assert all(now.equals(then) for now, then in zip(after, before, strict=True))


def test_a_run_that_only_adds_the_site_forgets_nothing(june, tmp_path):
    path, strict = tmp_path / "plant.gpkg", tmp_path / "strict.toml"
    strict.write_text(
        SHIPPED.read_text("utf-8").replace('"substring", from_k = 2, coa = 2', '"substring", from_k = 2, coa = 3'),
        "utf-8",
    )
    inspect(june, path, irradiance=700, module_watts=550, standard=strict, inspector="QA")
    judge(path, SUBSTRING, verdict="confirmed")
    strict.unlink()
    columns = ["coa", "loss_kw", "delta_t_norm_k"]
    before = findings(path)[columns]
    assert main(["inspect", str(june), "-o", str(path), "--site", "Hill"]) == 0
    assert findings(path)[columns].equals(before) and before["coa"][SUBSTRING] == 3
    run = stored(path, "runs").iloc[-1]
    assert run[["site", "inspector", "irradiance", "module_watts"]].tolist() == ["Hill", "QA", "[700]", 550]


def test_a_new_flight_keeps_the_plants_settings_and_not_the_last_flights(next_june, plant):
    inspect(next_june, plant)
    run = stored(plant, "runs").iloc[-1]
    assert (run["module_watts"], run["irradiance"]) == (WATTS, "[]") and run.isna()["survey_time"]


def test_each_block_keeps_its_own_irradiance(blocks, tmp_path):
    inspect(blocks, path := tmp_path / "plant.gpkg", irradiance=(700, 900))
    inspect(blocks[::-1], path)
    assert panels(path)["irradiance_w_m2"][["T001-1-01", "T004-2-01"]].tolist() == [700, 900]


@pytest.mark.parametrize("wrong", [{"irradiance": 300}, {"unit": "black-hot"}, {"unit": "fahrenheit"}], ids=str)
def test_a_wrong_option_leaves_no_trace_once_the_run_is_repeated_rightly(next_june, plant, wrong):
    for name in (SPOT, STRING):
        judge(plant, name, verdict="confirmed", note=name)
    inspect(next_june, plant, irradiance=1000)
    columns = ["history", "verdict", "note", "coa", "loss_kw", "needs_review"]
    right = findings(plant)[columns]
    inspect(next_june, plant, **wrong)
    inspect(next_june, plant, irradiance=1000)
    assert findings(plant)[columns].sort_index().equals(right.sort_index())
    assert set(right["history"]) == {"persisting"} and len(panels(plant)) == 96


def test_a_verdict_on_a_first_survey_outlives_a_run_in_the_wrong_unit(june, plant):
    judge(plant, SPOT, verdict="rejected")
    inspect(june, plant, unit="black-hot")
    assert inspect(june, plant).counts["findings"] == 2
    assert findings(plant)["verdict"].fillna("").to_dict() == {SPOT: "rejected", STRING: "", SUBSTRING: ""}


def test_the_unit_of_a_raster_that_states_none_stays_with_its_flight(june, tmp_path):
    with rasterio.open(june) as source:
        counts, profile = np.nan_to_num((source.read() + 273.15) * 10).astype("uint16"), source.profile
    with rasterio.open(raw := tmp_path / "raw.tif", "w", **profile | {"dtype": "uint16", "nodata": 0}) as raster:
        raster.write(counts)
    first = inspect_plant(raw, output=tmp_path / "plant.gpkg", unit="decikelvin")["t_mean_c"]
    assert first.notna().all() and inspect_plant(raw, output=tmp_path / "plant.gpkg")["t_mean_c"].equals(first)


def test_correcting_a_setting_in_any_run_regrades_as_a_rerun_would(june, plant, tmp_path):
    inspect(june, plant)
    edit(plant, "UPDATE runs SET irradiance = '620', module_watts = 500 WHERE run_id = 1")
    inspect(june, fresh := tmp_path / "fresh.gpkg", irradiance=620, module_watts=500)
    assert reported(plant)[0] == reported(fresh)[0]
    for layer, columns in (
        (findings, ["coa", "loss_kw", "delta_t_norm_k"]),
        (panels, ["delta_t_norm_k", "irradiance_w_m2"]),
    ):
        np.testing.assert_allclose(layer(plant)[columns], layer(fresh)[columns], atol=0.03)


def test_the_report_warns_of_the_irradiance_as_it_was_corrected_for_each_block(blocks, tmp_path):
    inspect(blocks, path := tmp_path / "plant.gpkg", irradiance=(85, 900))
    edit(path, "UPDATE runs SET irradiance = '850, 500'")
    assert main(["report", str(path), "-o", str(page := tmp_path / "report.html")]) == 0
    assert re.findall(r"block (\d), (\d+) W/m², is below", page.read_text("utf-8")) == [("2", "500")]


def test_correcting_a_date_puts_the_surveys_in_order(plant, tmp_path):
    inspect(fly(tmp_path / "healthy.tif", seed=2), plant, survey_time="2025-06-21")
    assert reported(plant)[0]["findings"] == 0
    edit(plant, "UPDATE runs SET survey_time = '2023-06-21' WHERE run_id = 2")
    assert reported(plant)[0]["findings"] == 3
    assert panels(plant)["thermal_class"]["T002-1-03"] == "warm_string"


@pytest.mark.parametrize("time", ["21/06/2024", "2024-13-01", "2999-06-21", "0224-06-21"])
def test_a_date_that_cannot_be_is_refused(june, plant, time):
    with pytest.raises(OptionError, match="--survey-time"):
        inspect(june, plant, survey_time=time)
    edit(plant, f"UPDATE runs SET survey_time = '{time}'")
    with pytest.raises(LayerError, match="`survey_time` of run 1"):
        reported(plant)


def test_the_date_of_another_survey_is_refused_for_known_pixels(next_june, plant):
    inspect(next_june, plant, survey_time="2025-06-21")
    before = plant.read_bytes()
    with pytest.raises(OptionError, match="2024-06-21 and 2025-06-21"):
        inspect(next_june, plant, survey_time="2024-06-21")
    assert plant.read_bytes() == before


def test_a_table_of_thresholds_that_is_none_is_named_with_its_run(plant):
    edit(plant, "UPDATE runs SET standard = 'IEC'")
    with pytest.raises(LayerError, match="Correct `standard` of run 1"):
        reported(plant)


@pytest.mark.parametrize("order", [(2024, 2025, 2026), (2026, 2025, 2024), (2026, 2024, 2025, 2024)], ids=str)
def test_a_module_that_is_gone_is_missing_in_whatever_order_the_flights_are_entered(june, tmp_path, order):
    gone, path = ["T001-2-12", "T003-1-05"], tmp_path / "plant.gpkg"
    rasters = {
        2024: june,
        2025: fly(tmp_path / "2025.tif", removed=gone[:1], shift_m=(1, 2), seed=2),
        2026: fly(tmp_path / "2026.tif", removed=gone, shift_m=(-2, 1), seed=3),
    }
    for year in order:
        inspect(rasters[year], path, survey_time=f"{year}-06-21")
    assert panels(path).query("presence != 'present'")["presence"].to_dict() == dict.fromkeys(gone, "missing")
    assert open_findings(path)["history"].to_dict() == {"M-T001-2-12": "persisting", "M-T003-1-05": "new"}
