import cv2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from surveyed import flown, graded, true_modules, with_fault

from pv_gis.errors import OptionError
from pv_gis.findings.grading import grade
from pv_gis.findings.pictures import take_pictures
from pv_gis.geometry.frame import Frame
from pv_gis.register.panels import panels_of
from pv_gis.simulate.plant import CRS, ORIGIN, make_plant
from pv_gis.thermal.standard import PATTERNS, SHIPPED, load_standard
from pv_gis.work import Work

FRAME = Frame.at(CRS, *ORIGIN)
PLANT = make_plant(16 * 56, seed=1, cols=28, fault_share=0)


def listed(plant, **columns):
    modules = true_modules(plant)
    known = {"thermal_class": plant.thermal_class, "delta_t_k": plant.delta_t_k, "thermal_cause": "offline"}
    return graded(panels_of(modules, FRAME).assign(**known, **columns), modules, module_watts=500)


def at(table, tier=None, col=None):
    return (PLANT.table == table) & np.isin(PLANT.tier, tier or PLANT.tier) & np.isin(PLANT.col, col or PLANT.col)


def test_warm_string_is_one_finding_that_covers_its_modules():
    plant = with_fault(PLANT, at(3, 2) | at(3, 1, 9), "warm_string", 4)
    found = listed(with_fault(plant, at(3, 2, 14), "glint", 9))
    assert found[["class", "members", "coa", "loss_kw"]].to_numpy().tolist() == [
        ["warm_string", np.flatnonzero(at(3, 2)).tolist(), 2, 14.0],
        ["warm_module", np.flatnonzero(at(3, 1, 9)).tolist(), 2, 0.5],
    ]
    assert "monitoring" not in found["action"][0]


def test_a_string_down_one_column_of_a_roof_is_one_finding():
    roof = make_plant(160, seed=1, tiers=8, cols=20, fault_share=0)
    found = listed(with_fault(roof, roof.col == 5, "warm_string", 4))
    assert found[["class", "modules"]].to_numpy().tolist() == [["warm_string", 8]]


def test_string_findings_follow_the_wiring():
    strings = np.char.add(PLANT.table.astype(str), np.where(PLANT.col > 14, "b", "a")).astype(object)
    wiring = {"string_id": strings, "inverter": (PLANT.table > 4).astype(int).astype(str)}
    plant = with_fault(PLANT, (PLANT.table <= 4) | (at(9) & ~at(9, 1, 3)), "warm_string", 4)
    expected = [PLANT.table <= 4, strings == "9a", strings == "9b"]
    assert listed(plant, **wiring)["members"].tolist() == [np.flatnonzero(rows).tolist() for rows in expected]


def test_thermal_and_rgb_evidence_come_together_and_rgb_alone_has_no_grade():
    visible = np.where(at(1, 1, 1) | at(2, 1, 1), "glass_breakage", "good")
    found = listed(with_fault(PLANT, at(1, 1, 1), "hot_spot", 15), fault_class=visible)
    assert found[["class", "source"]].to_numpy().tolist() == [["hot_spot", "both"], ["glass_breakage", "rgb"]]
    assert found["coa"][0] == 3
    assert "test the module. If the RGB picture bears out glass breakage: Shock risk" in found["action"][0]
    assert found.loc[1, ["coa", "loss_kw", "delta_t_k"]].isna().all()


@given(st.lists(st.tuples(st.integers(0, 850), st.integers(1, 40), st.sampled_from([*PATTERNS, "glint"])), max_size=8))
def test_each_faulty_module_is_in_exactly_one_finding(runs):
    plant = PLANT
    for start, length, pattern in runs:
        plant = with_fault(plant, np.isin(np.arange(len(PLANT)), range(start, start + length)), pattern, 5)
    members = listed(plant)["members"].explode().to_numpy(int)
    findings_of_module = np.bincount(members, minlength=len(plant))
    assert (findings_of_module[np.isin(plant.thermal_class, PATTERNS)] == 1).all()
    assert (findings_of_module[plant.thermal_class == "normal"] == 0).all()
    assert findings_of_module.max() <= 1


@pytest.mark.parametrize(
    ("facts", "coa", "loss_kw"),
    [
        ({"class": "hot_spot", "delta_t_k": 6}, 1, 0.004),
        ({"class": "hot_spot", "delta_t_k": 8, "delta_t_norm_k": 11}, 2, 0.008),
        ({"class": "hot_spot", "delta_t_k": 55, "cell_delta_t_k": 30}, 2, 0.008),
        ({"class": "hot_spot", "delta_t_k": 55, "cell_delta_t_k": 45}, 3, 0.02),
        ({"class": "hot_spot"}, np.nan, 0.008),
        ({"class": "substring", "substrings": 2}, 2, 0.4 * 2 / 3),
        ({"class": "junction_box", "delta_t_k": 5}, 2, 0),
        ({"class": "hail"}, np.nan, np.nan),
    ],
)
def test_grades_are_the_standards(facts, coa, loss_kw):
    grades = grade(pd.DataFrame([facts]), load_standard(), 400)
    np.testing.assert_allclose(grades.loc[0, ["coa", "loss_kw"]].to_numpy(float), [coa, loss_kw], atol=1e-3)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("coa = 3", "coa = 4", "coa of 1, 2 or 3"),
        ("from_k = 3", "form_k = 3", "unknown key 'form_k'"),
        ('"patchwork"', '"other"', "no rule for patchwork"),
        ("max_gsd_m", "gsd", "'max_gsd_m' is missing"),
        ("rules = [", "rules = ", "line"),
    ],
)
def test_faulty_table_is_refused_with_its_cause(tmp_path, old, new, cause):
    path = tmp_path / "own.toml"
    path.write_text(SHIPPED.read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(OptionError, match=f"own.toml.*{cause}"):
        load_standard(path)


def test_picture_is_north_up_and_shows_the_fault(tmp_path):
    plant = with_fault(make_plant(40, seed=2, cols=20, fault_share=0), np.arange(40) == 27, "hot_spot", 30)
    rasters = flown(plant, tmp_path / "thermal.tif")
    found = take_pictures(true_modules(plant), np.array([27]), np.array([False]), rasters, [], None, Work())
    red = cv2.imdecode(np.frombuffer(found["thermal_picture"][0], np.uint8), cv2.IMREAD_COLOR)[..., 2]
    shown = (np.argwhere(red > 220).mean(axis=0)[::-1] - (80, 60)) * (1, -1)
    values = cv2.imread(str(rasters[0].path), cv2.IMREAD_UNCHANGED)
    hot = rasters[0].to_metres(np.argwhere(values > 65).mean(axis=0)[::-1] + 0.5) - plant.corners[27].mean(axis=0)
    np.testing.assert_allclose(shown * 1.4 * np.ptp(plant.corners[27, :, 1]) / 120, hot, atol=0.06)
    assert found["rgb_picture"][0] is None
