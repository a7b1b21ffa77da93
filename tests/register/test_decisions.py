"""Verdicts, classes and overrides: what they change, how long they hold, and that file and report agree on it."""

import shutil

import pygeodiff
import pytest
import shapely
from flights import (
    SPOT,
    STRING,
    SUBSTRING,
    WATTS,
    draw,
    edit,
    findings,
    fly,
    inspect,
    judge,
    make_field,
    open_findings,
    outline,
    panels,
    reported,
    stored,
    validate,
)

from pv_gis.errors import OutputError
from pv_gis.report import write_report


def test_a_rejected_string_does_not_hide_the_tables_that_fail_around_it(tmp_path):
    field, path = make_field(rows=6, per_row=3), tmp_path / "plant.gpkg"
    inspect(fly(tmp_path / "1.tif", {"T008-1": ("warm_string", 5)}, field), path, module_watts=WATTS)
    judge(path, "S-T008-1-01", verdict="rejected")
    assert reported(path)[0]["findings"] == 0
    off = {f"T{table:03}": ("warm_string", 5) for table in (4, 5, 6, 7, 8, 9, 11)}
    counts = inspect(fly(tmp_path / "2.tif", off, field, seed=2), path).counts
    assert counts["loss_kw"] + counts.get("possible_loss_kw", 0) == pytest.approx(7 * 24 * 0.4)
    edit(path, "UPDATE sightings SET maybe_seam = 1")
    write_report(path, page := tmp_path / "report.html")
    assert "+ 67.20 if confirmed" in page.read_text("utf-8"), "a class's loss of 0.00 would mislead"
    grown = findings(path).query("verdict == 'rejected'")
    assert grown[["needs_review", "history"]].to_numpy().tolist() == [[True, "worse"]]

    judge(path, grown.index[0], needs_review=0)
    assert reported(path)[0]["findings"] == counts["findings"] - 1
    assert not findings(path)["needs_review"].any()


def test_a_spot_that_was_called_soiling_counts_as_detected_once_it_is_a_fire_risk(tmp_path):
    path = tmp_path / "plant.gpkg"
    inspect(fly(tmp_path / "1.tif", {"T001-1-04": ("hot_spot", 8)}), path)
    judge(path, SPOT, class_="soiling", verdict="confirmed", coa_override=1)
    assert reported(path)[1].loc[SPOT, ["coa", "action"]].tolist() == [1, "Clean the module."]
    assert (
        inspect(fly(tmp_path / "2.tif", {"T001-1-04": ("hot_spot", 90)}, seed=2), path).counts["safety_findings"] == 1
    )
    columns = ["class", "verdict", "coa_override", "needs_review", "coa"]
    assert findings(path).loc[SPOT, columns].tolist() == ["soiling", "confirmed", 1, True, 3]
    assert reported(path)[1].loc[SPOT, ["class", "coa"]].tolist() == ["hot_spot", 3]


def test_a_verdict_holds_while_the_finding_stays_as_it_was(next_june, plant):
    judge(plant, SPOT, verdict="rejected", note="<b>bird</b> =1")
    judge(plant, STRING, verdict="confirmed", status="assigned")
    fids = stored(plant, "findings")["finding_id"]
    assert inspect(next_june, plant, irradiance=1000).counts["findings"] == 2
    assert findings(plant).loc[SPOT, ["verdict", "note", "needs_review"]].tolist() == [
        "rejected",
        "<b>bird</b> =1",
        False,
    ]
    assert stored(plant, "findings")["finding_id"].equals(fids), "edits that QGIS has not saved yet go by fid"


@pytest.mark.parametrize("then", ["report", "inspect"])
def test_file_summary_and_report_agree_on_a_reclassified_finding(june, plant, then):
    judge(plant, SUBSTRING, class_="glass_breakage")
    counts = inspect(june, plant).counts if then == "inspect" else reported(plant)[0]
    in_file, (totals, listed) = findings(plant), reported(plant)
    assert in_file["coa"][SUBSTRING] == listed["coa"][SUBSTRING] == 3
    assert counts["safety_findings"] == totals["safety_findings"] == 1
    assert counts["loss_kw"] == totals["loss_kw"] == pytest.approx(in_file["loss_kw"].sum(), abs=1e-3)
    assert in_file[["coa_override", "loss_kw_override", "action_override"]].isna().all(axis=None)


def test_a_value_typed_over_the_products_gets_a_home(june, next_june, plant):
    judge(plant, SUBSTRING, coa=3, loss_kw=0.25, action="Call the maker.", delta_t_k=9.5)
    edit(plant, "UPDATE panels SET t_max_c = 99.5, fault_class = 'soiling' WHERE panel_id = 'T003-1-01'")
    for raster in (june, next_june):
        inspect(raster, plant, irradiance=1000)
        finding, module = findings(plant).loc[SUBSTRING], panels(plant).loc["T003-1-01"]
        assert finding[["coa", "loss_kw", "action"]].tolist() == [3, 0.25, "Call the maker."]
        assert finding[["coa_override", "loss_kw_override", "delta_t_k_typed"]].tolist() == [3, 0.25, 9.5]
        assert (module["t_max_c_typed"], module["fault_class"]) == (99.5, "soiling") and module["t_max_c"] < 70
    edit(plant, "UPDATE findings SET coa_override = NULL")
    assert reported(plant)[1]["coa"][SUBSTRING] == 2


def test_reviewed_modules_that_prove_to_be_one_string_count_once(tmp_path):
    six = ["T001-1-02", "T001-1-06", "T001-1-10", "T003-2-02", "T003-2-06", "T003-2-10"]
    raster, path = fly(tmp_path / "1.tif", dict.fromkeys(six, ("patchwork", 6))), tmp_path / "plant.gpkg"
    assert inspect(raster, path, module_watts=WATTS).counts["findings"] == 6
    edit(path, "UPDATE findings SET verdict = 'confirmed', note = panel_id")
    edit(path, f"UPDATE panels SET string_id = 'S7' WHERE panel_id IN {tuple(six)}")
    counts = inspect(raster, path).counts
    assert (counts["findings"], counts["loss_kw"] + counts.get("possible_loss_kw", 0)) == (1, pytest.approx(2.4))
    assert sorted(findings(path).query("part_of == 'S-T001-1-02'")["note"]) == six

    edit(path, "UPDATE panels SET string_id = NULL")
    inspect(raster, path)
    assert sorted(open_findings(path)["note"]) == six == sorted(findings(path)["note"])


def test_a_renamed_finding_counts_once_and_keeps_its_name(june, next_june, plant):
    judge(plant, STRING, finding_id="WO-17")
    for raster in (june, next_june):
        inspect(raster, plant)
        assert set(findings(plant).index) == {SPOT, "WO-17", SUBSTRING}
        assert panels(plant)["finding_id"]["T002-1-07"] == "WO-17"


def test_a_drawn_finding_gets_an_address_and_a_picture_and_moves_with_the_plant(june, next_june, plant):
    mark = outline("T003-1-07").centroid.buffer(0.2)
    # What the form fills in by itself.
    draw(
        plant,
        "findings",
        mark,
        class_="warm_module",
        finding_id="U-9",
        source="user",
        verdict="confirmed",
        lat=40.6,
        lon=15.0,
    )
    assert reported(plant)[1].loc["U-9", ["panel_id", "table_id", "loss_kw"]].tolist() == ["T003-1-07", "T003", 0.4]
    inspect(june, plant)
    drawn = findings(plant).loc["U-9"]
    assert drawn["thermal_picture"].startswith(b"\xff\xd8") and drawn.geometry.equals(mark)
    inspect(next_june, plant)
    drawn = findings(plant).loc["U-9"]
    assert (drawn["panel_id"], drawn["history"]) == ("T003-1-07", "not_observed")
    assert drawn.geometry.centroid.distance(shapely.affinity.translate(mark, 2, -1).centroid) < 0.05


def test_a_reshaped_finding_keeps_its_shape_and_a_pasted_one_is_the_users(june, plant):
    mark = outline("T001-1-04").centroid.buffer(0.2)
    draw(plant, "findings", mark, f"finding_id = '{SPOT}'")
    copy = findings(plant).loc[SUBSTRING, ["class", "source", "panel_id", "baseline"]].to_dict()
    draw(
        plant,
        "findings",
        outline("T003-1-07"),
        finding_id=SUBSTRING,
        finding_key=int(findings(plant)["finding_key"][SUBSTRING]),
        **copy,
    )
    inspect(june, plant)
    assert findings(plant).geometry[SPOT].equals(mark)
    assert findings(plant).loc[SUBSTRING + "+", ["source", "panel_id"]].tolist() == ["user", "T003-1-07"]


def test_a_deleted_finding_comes_back_rejected_but_hides_nothing_next_year(june, next_june, plant, tmp_path):
    edit(plant, f"DELETE FROM findings WHERE finding_id = '{STRING}'")
    other = shutil.copy(plant, tmp_path / "other.gpkg")
    inspect(june, plant)
    assert findings(plant)["verdict"].dropna().to_dict() == {STRING: "rejected"}
    assert inspect(next_june, other).counts["findings"] == 3


def test_losses_follow_new_settings_in_a_file_that_was_synced_with_geodiff(june, inspected, plant, tmp_path):
    geodiff = pygeodiff.GeoDiff()
    phone, changes = shutil.copy(inspected, tmp_path / "phone.gpkg"), str(tmp_path / "changes")
    inspect(june, plant, module_watts=500)
    judge(phone, SPOT, note="seen on site")
    geodiff.rebase(str(inspected), str(plant), str(phone), changes)
    counts = inspect(june, phone, module_watts=600).counts
    assert findings(phone).loc[STRING, "loss_kw"] == 7.2 and findings(phone)["loss_kw_override"].isna().all()
    assert findings(phone)["note"][SPOT] == "seen on site" and counts["findings"] == 3
    assert stored(phone, "runs")["module_watts"].tolist() == [400, 500, 600]


def test_edits_follow_from_layers_that_a_script_wrote_anew(june, plant):
    for layer in ("panels", "findings"):
        frame = stored(plant, layer).iloc[::-1].reset_index(drop=True)
        frame.loc[0, "note"] = "by script"
        frame.to_file(plant, layer=layer)
    inspect(june, plant)
    assert findings(plant)["note"].dropna().to_dict() == {SPOT: "by script"}
    assert panels(plant)["note"].dropna().to_dict() == {"T004-2-12": "by script"}
    assert set(panels(plant)["origin"]) <= {"detected", "inferred"}
    assert not [name for layer in (panels, findings) for name in layer(plant) if name.endswith("_typed")]


def test_previous_starts_a_copy_which_later_runs_continue(next_june, plant):
    judge(plant, SPOT, verdict="rejected")
    before, path = plant.read_bytes(), plant.with_name("next.gpkg")
    inspect(next_june, path, previous=plant)
    judge(path, STRING, status="closed")
    inspect(next_june, path, previous=plant)
    assert (findings(path)["verdict"][SPOT], findings(path)["status"][STRING]) == ("rejected", "closed")
    assert stored(path, "runs")["survey"].tolist() == [1, 2, 2] and plant.read_bytes() == before
    validate(path)
    with pytest.raises(OutputError, match="no continuation"):
        inspect(next_june, plant, previous=path)


def test_an_override_that_can_be_no_grade_stays_in_sight_and_does_not_count(june, plant):
    before = reported(plant)[0]
    judge(plant, SUBSTRING, coa_override=7, loss_kw_override=-2)
    summary = inspect(june, plant)
    assert f"Not used for: {SUBSTRING}." in " ".join(summary.lines) and summary.counts["loss_kw"] == before["loss_kw"]
    assert findings(plant).loc[SUBSTRING, ["coa", "coa_override", "loss_kw_override"]].tolist() == [2, 7, -2]


def test_a_name_that_is_typed_a_second_time_stays_with_its_first_owner(june, plant):
    judge(plant, STRING, finding_id=SPOT)
    edit(plant, "UPDATE panels SET panel_id = 'T003-1-03' WHERE panel_id = 'T003-1-02'")
    inspect(june, plant)
    assert findings(plant)["class"][[SPOT, SPOT + "+"]].tolist() == ["hot_spot", "warm_string"]
    assert panels(plant)["col"][["T003-1-03", "T003-1-03+"]].tolist() == [3, 2]


def test_the_address_that_the_form_filled_in_follows_the_shape_and_a_typed_one_does_not(plant):
    draw(plant, "findings", outline("T003-1-07"), finding_id="form", panel_id="T003-1-07", table_id="T003")
    draw(plant, "findings", outline("T003-1-07"), finding_id="typed", panel_id="T003-2-07")
    reported(plant)
    for name in ("form", "typed"):
        draw(plant, "findings", outline("T001-1-01"), f"finding_id = '{name}'")
    assert reported(plant)[1].loc[["form", "typed"], ["panel_id", "table_id"]].to_numpy().tolist() == [
        ["T001-1-01", "T001"],
        ["T003-2-07", "T003"],
    ]
