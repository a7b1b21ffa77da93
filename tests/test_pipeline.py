"""Whole runs, through Python and the command line."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely

import pv_gis
from pv_gis.cli import main
from pv_gis.evaluate import match, score
from pv_gis.simulate.files import truth, write_rgb, write_thermal
from pv_gis.simulate.plant import make_plant

SAMPLE = Path(__file__).parent.parent / "sample_data"


@pytest.fixture(scope="module")
def angled(tmp_path_factory):
    plant = make_plant(900, 11, (0, 30, 45, 97))
    return plant, write_thermal(plant, tmp_path_factory.mktemp("angled") / "thermal.tif", 0.06)


@pytest.fixture(scope="module")
def reference(angled):
    return pv_gis.detect_panels(angled[1], tile_size=2048, workers=1)


def test_every_module_is_found_once_at_every_angle(angled, reference):
    result = score(reference.geometry, truth(angled[0]).geometry)
    assert (result.false, result.missed) == (0, 0)
    assert result.iou > 0.93
    assert reference["table_id"].nunique() == angled[0].table.max()
    assert reference["panel_id"].is_unique


@pytest.mark.parametrize(("tile_size", "workers"), [(512, 1), (512, 2), (2048, 2), (256, 2)])
def test_tiles_and_workers_do_not_change_the_result(angled, reference, tile_size, workers):
    panels = pv_gis.detect_panels(angled[1], tile_size=tile_size, workers=workers)
    assert panels["panel_id"].tolist() == reference["panel_id"].tolist()
    assert shapely.hausdorff_distance(panels.geometry.to_numpy(), reference.geometry.to_numpy()).max() < 0.005


def test_the_sample_plant_is_inspected_as_it_truly_is(tmp_path, capsys):
    output = tmp_path / "plant.gpkg"
    arguments = [str(SAMPLE / "thermal.tif"), "--rgb", str(SAMPLE / "rgb.tif"), "-o", str(output), "--json"]
    assert main(["inspect", *arguments]) == 0
    events = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert events[0]["event"] == "progress"
    assert (events[-1]["counts"]["modules"], events[-1]["counts"]["tables"]) == (360, 12)
    assert {"panels", "tables", "findings", "runs"} <= set(pyogrio.list_layers(output)[:, 0])

    panels, true = gpd.read_file(output, layer="panels"), gpd.read_file(SAMPLE / "truth.gpkg")
    own, other, _ = match(panels.geometry.to_numpy(), true.geometry.to_numpy())
    panels, true = panels.iloc[own].reset_index(), true.iloc[other].reset_index()
    assert len(own) == 360
    assert panels["panel_id"].tolist() == [f"T{m.table:03}-{m.tier}-{m.col:02}" for m in true.itertuples()]
    assert (panels["thermal_class"] == true["thermal_class"]).mean() > 0.98
    assert (panels["fault_class"].notna() | panels["fault_note"].notna()).all()
    lonlat = shapely.get_coordinates(true.centroid.to_crs(4326))
    assert np.abs(panels[["lon", "lat"]].to_numpy() - lonlat).max() < 1e-6
    shifts = gpd.read_file(output, layer="tables")[["rgb_shift_x_m", "rgb_shift_y_m"]]
    assert np.abs(shifts - (0.9, -0.6)).to_numpy().max() < 0.1

    assert main(["evaluate", str(output), str(SAMPLE / "truth.gpkg")]) == 0
    assert "F1 1.0000" in capsys.readouterr().out


@pytest.mark.parametrize("job", ["detect", "inspect"])
def test_finding_no_modules_is_a_result(job, tmp_path, capsys):
    nothing = make_plant(40)[:0]
    rgb = ["--rgb", str(write_rgb(nothing, tmp_path / "rgb.tif", 0.05))] * (job == "inspect")
    grass = write_thermal(nothing, tmp_path / "grass.tif", 0.06)
    assert main([job, str(grass), *rgb, "-o", str(tmp_path / "out.gpkg")]) == 0
    assert "No modules were found in grass.tif" in capsys.readouterr().out
    assert gpd.read_file(tmp_path / "out.gpkg", layer="panels").empty


def test_bad_input_exits_2_with_one_message_and_writes_nothing(tmp_path, capsys):
    (tmp_path / "notes.tif").write_text("no raster")
    elsewhere = write_rgb(make_plant(10), tmp_path / "elsewhere.tif", 0.1, shift_m=(900, 0))
    thermal, output = str(SAMPLE / "thermal.tif"), tmp_path / "out" / "plant.gpkg"
    output.parent.mkdir()
    for arguments, cause in [
        ([str(tmp_path / "missing.tif")], "missing.tif"),
        ([str(tmp_path / "notes.tif")], "notes.tif"),
        ([thermal, "--rgb", str(elsewhere)], "overlap"),
        ([thermal, "--irradiance", "5"], "--irradiance"),
        ([thermal, "--model", str(tmp_path / "notes.tif")], "is not a detector"),
        ([thermal, "--method", "magic"], "magic"),
    ]:
        assert main(["inspect", *arguments, "-o", str(output)]) == 2
        printed = capsys.readouterr()
        assert (printed.out, printed.err.count("\n")) == ("", 1)
        assert cause in printed.err
        assert not list(output.parent.iterdir())


def test_only_modules_in_the_area_are_found(tmp_path):
    true = gpd.read_file(SAMPLE / "truth.gpkg")
    wanted = true[true["table"] == 5]
    gpd.GeoSeries([wanted.union_all().convex_hull], crs=true.crs).to_crs(4326).to_file(tmp_path / "area.geojson")
    panels = pv_gis.detect_panels(SAMPLE / "thermal.tif", area=tmp_path / "area.geojson")
    assert score(panels.geometry, wanted.geometry).f1 == 1


def test_given_modules_keep_their_ids_and_columns(tmp_path):
    drawing = gpd.read_file(SAMPLE / "truth.gpkg")[["geometry"]].sample(frac=1, random_state=0)
    drawing["ID"], drawing["Serial"] = np.arange(360) + 1000, [f"SN{k}" for k in range(360)]
    drawing.to_crs(4326).to_file(tmp_path / "as-built.shp")
    panels = pv_gis.inspect_plant(SAMPLE / "thermal.tif", panels=tmp_path / "as-built.shp")
    assert panels["panel_id"].tolist() == [str(number) for number in drawing["ID"]]
    assert panels["Serial"].tolist() == drawing["Serial"].tolist()
    assert set(panels["origin"]) == {"given"}
    assert panels["t_mean_c"].between(42, 55).all()


def test_a_corrected_result_keeps_its_addresses_and_a_copied_module_gets_its_own(tmp_path):
    first = pv_gis.detect_panels(SAMPLE / "thermal.tif")
    kept = first[(first["table_id"] != "T001") & (first["panel_id"] != "T005-2-03")]
    copy = first[first["panel_id"] == "T005-2-03"].assign(panel_id="T005-2-02", col=2)
    pd.concat([kept, copy]).to_file(tmp_path / "corrected.gpkg", layer="panels")
    panels = pv_gis.detect_panels(SAMPLE / "thermal.tif", panels=tmp_path / "corrected.gpkg")
    assert panels["panel_id"].tolist() == [*kept["panel_id"], "T005-2-03"]
    assert panels["table_id"].tolist() == [*kept["table_id"], "T005"]


def test_raising_from_progress_cancels_and_writes_nothing(tmp_path):
    def cancel(stage, done):
        if done > 0:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pv_gis.detect_panels(SAMPLE / "thermal.tif", tmp_path / "out.gpkg", progress=cancel, tile_size=256)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("option", [{"gsd": "3 cm"}, {"tile_size": 512.5}, {"workers": 0}, {"gsd": float("nan")}])
def test_python_callers_get_the_same_checks(option):
    with pytest.raises(pv_gis.PvGisError, match=next(iter(option)).replace("_", "-")):
        pv_gis.detect_panels(SAMPLE / "thermal.tif", **option)


def test_help_needs_no_heavy_package():
    code = "import sys, pv_gis.cli; pv_gis.cli.build_parser().format_help(); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_summary_says_why_modules_have_no_rgb_class(tmp_path, capsys):
    coarse = write_rgb(make_plant(360, 5), tmp_path / "rgb.tif", 0.2)
    assert main(["inspect", str(SAMPLE / "thermal.tif"), "--rgb", str(coarse), "-o", str(tmp_path / "out.gpkg")]) == 0
    assert re.search("for 360 modules: .*coarse", capsys.readouterr().out)


@pytest.mark.skipif(sys.platform != "linux", reason="asks the OpenMP runtime of Linux")
def test_opencv_leaves_openmp_its_full_team_of_threads():
    code = "import ctypes, sys, pv_gis, cv2; sys.exit(ctypes.CDLL('libgomp.so.1').omp_get_dynamic())"
    fresh = {name: value for name, value in os.environ.items() if not name.startswith("OPENCV")}
    assert subprocess.run([sys.executable, "-c", code], env=fresh, check=False).returncode == 0
