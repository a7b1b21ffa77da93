import pandas as pd
import pytest

from pv_gis.findings.grading import grade
from pv_gis.report.totals import summarise_findings
from pv_gis.schema import OVERRIDES
from pv_gis.thermal.standard import SHIPPED, load_standard, parse_standard

SWITCH_OFF = "Switch the string off"


def graded(kind, standard=None, **evidence):
    return grade(pd.DataFrame([{"class": kind, **evidence}]), standard or load_standard(), 400).iloc[0]


def test_half_a_substring_loses_a_sixth_of_the_module():
    assert graded("substring", substrings=0.5, delta_t_k=4)["loss_modules"] == pytest.approx(1 / 6, abs=1e-3)


@pytest.mark.parametrize(
    ("kind", "evidence"),
    [("junction_box", {"t_max_c": 153}), ("patchwork", {"cell_delta_t_k": 40}), ("vegetation", {"t_max_c": 121})],
)
def test_great_heat_is_a_safety_matter_in_any_pattern(kind, evidence):
    hot, mild = graded(kind, delta_t_k=5, **evidence), graded(kind, delta_t_k=5, t_max_c=120, cell_delta_t_k=39)
    assert hot["coa"] == 3 and hot["action"].startswith(SWITCH_OFF)
    assert mild["coa"] < 3 and SWITCH_OFF not in mild["action"]


def test_a_cause_decides_action_and_loss_but_keeps_the_grade_that_heat_has_earned():
    weeds = graded("vegetation", thermal_class="patchwork", delta_t_k=5, modules=3)
    assert (weeds["coa"], weeds["loss_modules"]) == (2, 0.3)
    assert weeds["action"].startswith("Cut back")
    assert graded("soiling", detected_class="hot_spot", delta_t_k=15)["coa"] == 2
    assert graded("soiling", detected_class="hot_spot", delta_t_k=5)["coa"] == 1


def test_an_older_table_inherits_new_classes_and_safety_limits():
    lines = SHIPPED.read_text(encoding="utf-8").splitlines()
    older = "\n".join(line for line in lines if not any(new in line for new in ("safety_", "vegetation", "shading")))
    standard = parse_standard(older.replace("Clean the module.", "Wash it."), SHIPPED)
    assert graded("junction_box", standard, delta_t_k=5, t_max_c=153)["coa"] == 3
    assert graded("shading", standard)["loss_modules"] == 0.1
    assert graded("soiling", standard)["action"] == "Wash it."


def summary_of(*rows):
    columns = ["class", "thermal_class", "detected_class", "source", "verdict", "maybe_seam", "delta_t_k", "modules"]
    findings = pd.DataFrame(rows).reindex(columns=[*columns, "needs_review", "finding_id", *OVERRIDES.values()])
    return summarise_findings(findings.join(grade(findings, load_standard(), 500)))


def test_the_loss_of_a_possible_seam_stands_beside_the_total_until_it_is_confirmed():
    module = {"class": "warm_module", "delta_t_k": 4}
    block = {"class": "warm_string", "delta_t_k": 4, "modules": 20, "maybe_seam": True}
    counts = summary_of(module, block).counts
    assert (counts["loss_kw"], counts["possible_loss_kw"]) == (0.5, 10)
    counts = summary_of(module, block | {"verdict": "confirmed"}).counts
    assert counts["loss_kw"] == 10.5 and "possible_loss_kw" not in counts


def test_without_temperatures_the_summary_warns_of_spots():
    assert "may be safety matters" in " ".join(summary_of({"class": "hot_spot"}).lines)
    assert "may be safety matters" not in " ".join(summary_of({"class": "hot_spot", "delta_t_k": 5}).lines)
