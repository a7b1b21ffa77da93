import shutil

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest

from pv_gis.simulate.files import write_thermal
from pv_gis.simulate.rgb.module import random_style, render_module


def test_inspect_gives_counts_layers_and_a_report(qgis, survey, plant, tmp_path):
    results = qgis.results(
        "pv_gis:inspect",
        THERMAL=survey / "thermal.tif",
        RGB=survey / "rgb.tif",
        OUTPUT="plant.gpkg",
        REPORT="report.html",
        IRRADIANCE=800,
        MODULE_WATTS=400,
        SITE="--Les Mées=2",
    )
    panels, findings = (gpd.read_file(results["OUTPUT"], layer=name) for name in ("panels", "findings"))
    assert results["OUTPUT"] == str(tmp_path / "plant.gpkg")
    assert results["MODULES"] == len(panels) == len(plant.corners)
    assert results["TABLES"] == len(set(plant.table))
    assert results["FINDINGS"] == len(findings) > 0
    assert results["LOSS_KW"] == pytest.approx(findings["loss_kw"].sum(), abs=0.01)
    assert (panels["fault_class"].notna() | panels["fault_note"].notna()).all()
    assert "--Les Mées=2" in (tmp_path / "report.html").read_text(encoding="utf-8")

    scores = qgis.results("pv_gis:evaluate", FOUND=results["PANELS_LAYER"], TRUTH=survey / "truth.gpkg")
    assert scores["F1"] == 1
    qgis.results("pv_gis:report", PLANT="plant.gpkg", OUTPUT="modules.csv", MODULES="true")
    assert len(pd.read_csv(tmp_path / "modules.csv")) == len(plant.corners)


def test_thermal_can_be_given_once_per_flight_block(qgis, plant, tmp_path):
    west, south, east, north = plant.bounds
    middle = (west + east) / 2
    write_thermal(plant, tmp_path / "west.tif", bounds=(west, south, middle + 4, north))
    write_thermal(plant, tmp_path / "east.tif", bounds=(middle - 4, south, east, north))
    results = qgis.results("pv_gis:detect", THERMAL=["west.tif", "east.tif"], OUTPUT="plant.gpkg")
    assert results["MODULES"] == len(plant.corners)


@pytest.mark.parametrize(
    ("flags", "parameters", "expected"),
    [
        ((), {"THERMAL": "nowhere.tif"}, "nowhere.tif"),
        (("--json",), {"THERMAL": "notes.tif"}, "notes.tif"),
        ((), {"THERMAL": "notes.tif", "GSD": 3}, "“Pixel size (m)” (GSD) is 3"),
    ],
)
def test_bad_input_exits_2_with_the_cores_message(qgis, tmp_path, flags, parameters, expected):
    (tmp_path / "notes.tif").write_text("no raster")
    done = qgis.process("pv_gis:inspect", *flags, OUTPUT="plant.gpkg", **parameters)
    assert done.returncode == 2
    assert expected in done.stderr
    assert "Traceback" not in done.stdout + done.stderr
    assert not (tmp_path / "plant.gpkg").exists()


def test_remedy_names_the_toolboxs_algorithm_and_no_command(qgis, survey):
    done = qgis.process("pv_gis:detect", THERMAL=survey / "thermal.tif", METHOD="maskrcnn", OUTPUT="plant.gpkg")
    assert "Make them with “Train Mask R-CNN”" in done.stderr


def test_fault_training_gets_a_layer_in_its_own_file(qgis, survey):
    labels = f"{survey / 'truth.gpkg'}|layername={pyogrio.list_layers(survey / 'truth.gpkg')[0, 0]}"
    done = qgis.process("pv_gis:train_faults", RGB=survey / "rgb.tif", PANELS=labels, CLASS_COLUMN="x", OUTPUT="a.onnx")
    assert f"{labels} has no column x" in done.stderr


def test_run_leaves_nothing_beside_its_input(qgis, survey, tmp_path):
    shutil.copy(survey / "thermal.tif", tmp_path)
    qgis.results("pv_gis:detect", THERMAL="thermal.tif", OUTPUT="plant.gpkg")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["plant.gpkg", "thermal.tif"]


def test_classify_lists_each_photo(qgis, tmp_path):
    (tmp_path / "photos" / "row 1").mkdir(parents=True)
    rng = np.random.default_rng(0)
    for name in ("a.png", "row 1/b.png"):
        cv2.imwrite(str(tmp_path / "photos" / name), render_module(random_style(rng), "good", rng, (160, 96)))
    assert qgis.results("pv_gis:classify", PHOTOS="photos", OUTPUT="classes.csv")["PHOTOS"] == 2
    assert list(pd.read_csv(tmp_path / "classes.csv")["file"]) == ["a.png", "row 1/b.png"]


def test_model_chains_inspect_into_a_native_algorithm(qgis, survey, tmp_path):
    pins = qgis.scenario("save_model", "pins.model3")
    qgis.results("pins.model3", flight=survey / "thermal.tif", **{pins: tmp_path / "pins.gpkg"})
    points, truth = gpd.read_file(tmp_path / "pins.gpkg"), gpd.read_file(survey / "truth.gpkg")
    faulty = truth[truth["thermal_class"] != "normal"].union_all().buffer(0.5)
    assert set(points.geom_type) == {"Point"}
    assert points.within(faulty).mean() > 0.8
