"""Patterns within a module, their look-alikes, and what follows from their cause and heat."""

import cv2
import geopandas as gpd
import numpy as np
import pytest
from surveyed import Painting, assessed, findings_of, true_modules, with_fault

from pv_gis import inspect_plant
from pv_gis.simulate.plant import make_plant
from pv_gis.thermal.standard import PATTERNS

HEALTHY = make_plant(240, seed=8, cols=20, fault_share=0)
SOME = np.arange(len(HEALTHY)) % 17 == 3
FORMS = ["celsius", "grey"]


@pytest.fixture
def painting(tmp_path):
    return Painting(HEALTHY, tmp_path / "thermal.tif", gsd_m=0.03)


def classes(where, name):
    return np.where(where, name, "normal").tolist()


@pytest.mark.parametrize("form", FORMS)
def test_a_hot_half_cell_at_the_frame_is_found(painting, form):
    painting.celsius += 12 * painting.mask(SOME, along=(0.02, 0.18), down=(0.3, 0.342))
    assert painting.assessed(form)["thermal_class"].tolist() == classes(SOME, "hot_spot")


@pytest.mark.parametrize("form", FORMS)
def test_half_a_substring_costs_a_sixth(painting, form):
    painting.celsius += 4 * painting.mask(SOME, along=(0.02, 0.34), down=(0.5, 0.99))
    found = findings_of(HEALTHY, painting.opened(form))
    assert found["class"].tolist() == ["substring"] * SOME.sum()
    assert found["loss_modules"].to_numpy() == pytest.approx(1 / 6, abs=1e-3)


@pytest.mark.parametrize("form", FORMS)
def test_a_hot_cell_that_most_modules_have_in_the_same_place_is_found(painting, form):
    batch = np.random.default_rng(0).random(len(HEALTHY)) < 0.8
    painting.celsius += 25 * painting.mask(batch, along=(0.17, 0.33), down=(0.58, 0.67))
    assert painting.assessed(form)["thermal_class"].tolist() == classes(batch, "hot_spot")


def test_a_plant_that_is_all_patchwork_is_found(tmp_path):
    plant = with_fault(HEALTHY, True, "patchwork", 4)
    assert set(Painting(plant, tmp_path / "thermal.tif").assessed()["thermal_class"]) == {"patchwork"}


def hot_ground_in_rounded_corners(painting):
    tables = (painting.mask(slice(None)) > 0.5).astype(np.uint8)
    rounded = cv2.morphologyEx(tables, cv2.MORPH_OPEN, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (41, 41)))
    share = cv2.GaussianBlur(rounded.astype(np.float32), (0, 0), 1)
    painting.celsius = share * painting.celsius + (1 - share) * (58 + (painting.celsius - 40) / 5)


def slipped_outlines(painting):
    painting.celsius = np.roll(painting.celsius, (3, 3), axis=(0, 1))


def few_levels_and_jpeg(painting):
    grey = (np.rint(painting.celsius) * 4).astype(np.uint8)
    painting.celsius = cv2.imdecode(cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, 60])[1], 0) / 4


def burnt_in_text(painting):
    marks = np.zeros(painting.celsius.shape, np.uint8)
    cv2.putText(marks, "Flight 7 North", (260, 300), cv2.FONT_HERSHEY_SIMPLEX, 0.9, 1, 2)
    assert (marks * painting.mask(slice(None))).sum() > 500
    painting.celsius[marks > 0] = 55


@pytest.mark.parametrize(
    "look_alike", [hot_ground_in_rounded_corners, slipped_outlines, few_levels_and_jpeg, burnt_in_text]
)
def test_look_alikes_are_no_faults(painting, look_alike):
    look_alike(painting)
    assert not painting.assessed("grey")["thermal_class"].isin(PATTERNS).any()


def test_weeds_along_a_table_are_one_finding_with_the_grade_of_its_heat(painting):
    overgrown = (HEALTHY.table == 2) & (HEALTHY.tier == 2) & (HEALTHY.col > 5) & (HEALTHY.col <= 11)
    leaves = cv2.GaussianBlur(np.random.default_rng(0).normal(size=painting.celsius.shape), (0, 0), 1.3) > -0.03
    painting.celsius += 18 * painting.mask(overgrown, along=(0.34, 0.5), down=(0.75, 0.84))
    painting.celsius -= 10 * leaves * painting.mask(overgrown, down=(0.84, 1.1))
    found = findings_of(HEALTHY, painting.opened())
    assert found[["class", "modules", "coa"]].to_numpy().tolist() == [["vegetation", 6, 2]]
    assert found["loss_modules"][0] < 1
    assert "polarity" not in found["action"][0]


@pytest.mark.parametrize(("pattern", "delta_t_k"), [("junction_box", 105), ("patchwork", 20), ("warm_module", 45)])
def test_great_heat_is_a_safety_matter_in_any_pattern(tmp_path, pattern, delta_t_k):
    plant = with_fault(HEALTHY, np.arange(len(HEALTHY)) == 50, pattern, delta_t_k)
    found = findings_of(plant, Painting(plant, tmp_path / "thermal.tif", gsd_m=0.03).opened())
    assert found["coa"].tolist() == [3]
    assert found["action"][0].startswith("Switch the string off")


def hot_cell(painting, rows):
    return painting.mask(rows, along=(0.17, 0.33), down=(0.58, 0.67))


def test_an_open_module_with_a_hot_cell_loses_all_its_power(painting):
    painting.celsius += 5 * painting.mask(50) + 15 * hot_cell(painting, 50)
    found = findings_of(HEALTHY, painting.opened())
    assert found[["class", "thermal_class", "loss_modules"]].to_numpy().tolist() == [["warm_module", "hot_spot", 1]]


def test_a_dangerous_cell_in_a_warm_string_is_a_finding_of_its_own(painting):
    painting.celsius += 4 * painting.mask((HEALTHY.table == 2) & (HEALTHY.tier == 1)) + 55 * hot_cell(painting, 50)
    found = findings_of(HEALTHY, painting.opened())
    assert found[["modules", "coa", "loss_modules"]].to_numpy().tolist() == [[19, 2, 19], [1, 3, 1]]


def test_heat_beyond_the_rasters_range_is_said_to_be_unknown(painting):
    painting.celsius = (painting.celsius + 90 * hot_cell(painting, 50) + 12 * hot_cell(painting, 150)).clip(max=75)
    table, notes = assessed(painting.opened(), true_modules(HEALTHY))
    assert table.index[table["thermal_class"] == "hot_spot"].tolist() == [50, 150]
    assert table.index[~table["good_view"]].tolist() == [50]
    assert any("1 of 240" in note and "may be a safety matter" in note for note in notes)


def test_without_temperatures_the_spot_that_stands_out_most_comes_first(painting, tmp_path):
    for row, rise_k in ((30, 10), (90, 30), (150, 20)):
        painting.celsius += rise_k * painting.mask(row, along=(0.17, 0.33), down=(0.58, 0.67))
    raster, plant = painting.opened("grey")[0].path, tmp_path / "plant.gpkg"
    inspect_plant(raster, output=plant)
    found = gpd.read_file(plant, layer="findings")
    assert found["table_id"].tolist() == [f"T00{HEALTHY.table[row]}" for row in (90, 150, 30)]
