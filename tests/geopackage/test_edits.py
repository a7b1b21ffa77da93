import shutil
from dataclasses import replace

import pandas as pd
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from registers import FAULTS, PICTURE, again, draw, edit, kept, layers, next_year, stored, survey, validate

from pv_gis.geopackage.access import read_layer, read_run, write_result

SPOT, OTHER_SPOT, STRING = "F-T001-1-04", "F-T002-1-06", "S-T001-2-01"
PATCH = shapely.box(500_012.2, 5_000_000.5, 500_012.8, 5_000_001.5)


def judge(path, finding, **values):
    settings = ", ".join(f"{name} = {value!r}" for name, value in values.items())
    edit(path, f"UPDATE findings SET {settings} WHERE finding_id = '{finding}'")


def add_serial(path, panel="T002-1-01"):
    edit(
        path,
        "ALTER TABLE panels ADD COLUMN serial TEXT",
        f"UPDATE panels SET serial = 'SN1' WHERE panel_id = '{panel}'",
    )


def findings(path):
    return stored(path, "findings", "finding_id")


def serials(path, layer="panels"):
    return stored(path, layer, "panel_id").serial.dropna().to_dict()


def test_a_rerun_without_edits_keeps_nothing_and_says_nothing(plant):
    for result in (again(), again(modules=30, faults={}), next_year()):
        assert write_result(result, plant)[1] == []
        assert len(findings(plant)) == len(result.findings)
    assert not kept(plant)


def test_verdicts_and_added_columns_outlive_many_runs(plant):
    judge(plant, SPOT, verdict="rejected", note="<b>bird</b> =1")
    judge(plant, STRING, verdict="confirmed", status="assigned")
    add_serial(plant)
    edit(plant, "ALTER TABLE tables ADD COLUMN washed DATE", "UPDATE tables SET washed = '2026-05-01' WHERE fid = 2")
    edit(plant, "ALTER TABLE findings ADD COLUMN done BOOLEAN", "UPDATE findings SET done = 1 WHERE fid = 2")
    edit(plant, "ALTER TABLE findings ADD COLUMN unused MEDIUMINT")
    for result in (again(), again(faults={"substring": [[0]]} | FAULTS), next_year(), next_year("later", crs=4326)):
        returned, _ = write_result(result, plant)
        now = findings(plant)
        assert now.verdict.dropna().to_dict() == {SPOT: "rejected", STRING: "confirmed"}
        assert (now.note[SPOT], now.status[STRING], now.done[OTHER_SPOT]) == ("<b>bird</b> =1", "assigned", True)
        assert "unused" in now
        assert serials(plant) == {"T002-1-01": "SN1"}
        assert stored(plant, "tables", "table_id").washed["T002"] == pd.Timestamp("2026-05-01")
        assert returned.findings.set_index("finding_id").verdict[SPOT] == "rejected"
    assert not kept(plant)
    validate(plant)


def test_features_keep_their_numbers_for_edits_that_qgis_has_not_saved_yet(plant):
    before = stored(plant, "findings").finding_id
    write_result(again(faults={"substring": [[0]]} | FAULTS), plant)
    assert stored(plant, "findings").finding_id[before.index].equals(before)


def test_a_correction_holds_for_its_flight_and_hides_no_new_fault(plant):
    judge(plant, SPOT, **{"class": "glass_breakage", "coa": 3})
    edit(plant, "UPDATE panels SET thermal_class = 'normal', inverter = 'A1' WHERE panel_id = 'T002-1-06'")
    for result in (again(), again(), next_year()):
        write_result(result, plant)
        assert tuple(findings(plant).loc[SPOT, ["class", "coa"]]) == ("glass_breakage", 3)
        assert stored(plant, "panels", "panel_id").thermal_class["T002-1-06"] == "normal"
    assert not kept(plant)
    write_result(next_year("later", faults={"hot_spot": [[3]], "substring": [[25]]}), plant)
    assert tuple(stored(plant, "panels", "panel_id").loc["T002-1-06", ["thermal_class", "inverter"]]) == (
        "substring",
        "A1",
    )
    assert stored(plant, "panels_kept", "panel_id").thermal_class["T002-1-06"] == "normal"


def test_a_rejection_is_lifted_when_a_new_flight_shows_another_fault(plant):
    judge(plant, SPOT, verdict="rejected", note="bird")
    _, notes = write_result(next_year(faults={"substring": [[3]]}), plant)
    assert pd.isna(findings(plant).verdict[SPOT])
    assert findings(plant).note[SPOT] == "bird"
    assert stored(plant, "findings_kept", "finding_id").verdict[SPOT] == "rejected"
    assert "checked again" in notes[0]


def test_a_rejected_spot_does_not_swallow_the_string_around_it(plant):
    judge(plant, SPOT, verdict="rejected")
    write_result(again(faults={"warm_string": [range(10)]}), plant)
    assert findings(plant).verdict.fillna("").to_dict() == {SPOT: "rejected", "S-T001-1-01": ""}


def test_a_verdict_follows_a_string_whose_first_module_changed(plant):
    judge(plant, STRING, verdict="confirmed")
    write_result(again(faults={"warm_string": [range(11, 20)]}), plant)
    assert findings(plant).verdict.to_dict() == {"S-T001-2-02": "confirmed"}


def test_a_judged_finding_stays_when_it_is_not_found_and_is_recognised_when_it_is(plant):
    judge(plant, SPOT, verdict="confirmed")
    for result, count in ((again(faults={}), 1), (again(faults={}), 1), (again(), 3)):
        write_result(result, plant)
        assert findings(plant).verdict.dropna().to_dict() == {SPOT: "confirmed"}
        assert findings(plant).thermal_picture[SPOT] == PICTURE
        assert len(findings(plant)) == count


def test_a_note_follows_a_string_that_history_lists_as_resolved(plant):
    judge(plant, STRING, status="repaired")
    result = next_year(faults={})
    write_result(replace(result, findings=next_year().findings.assign(history="resolved")), plant)
    assert findings(plant).status.dropna().to_dict() == {STRING: "repaired"}
    assert len(findings(plant)) == 3
    write_result(next_year("later"), plant)
    assert pd.isna(findings(plant).status[STRING]), "a string that fails again is not repaired"
    assert findings(plant).history[findings(plant).status == "repaired"].tolist() == ["resolved"]


def test_a_drawn_finding_stays_and_moves_with_the_plant(plant):
    draw(plant, "findings", PATCH, note="cracked frame")
    draw(plant, "findings", PATCH, finding_id="F-T001-1-01", note="named")
    faults = {"substring": [[0]]} | FAULTS
    for result, shift_m in ((again(), 0), (again(faults=faults), 0), (next_year(faults=faults), 3)):
        write_result(result, plant)
        now = findings(plant)
        assert now.index.is_unique and now.index.notna().all()
        assert len(now) == len(result.findings) + 2
        assert list(now[now.source == "user"].note) == ["cracked frame", "named"]
        assert now[now.source == "user"].centroid.x.tolist() == pytest.approx([500_012.5 + shift_m] * 2, abs=1e-3)
    assert not kept(plant)
    validate(plant)


def test_a_deleted_finding_comes_back_rejected(plant):
    edit(plant, f"DELETE FROM findings WHERE finding_id IN ('{SPOT}', '{STRING}')")
    for result in (again(faults=None), again(), again()):
        write_result(result, plant)
    assert findings(plant).verdict.dropna().to_dict() == {SPOT: "rejected", STRING: "rejected"}


def test_a_reshaped_finding_keeps_its_shape(plant):
    draw(plant, "findings", PATCH)
    edit(plant, "UPDATE findings SET geom = (SELECT geom FROM findings WHERE fid = 4) WHERE fid = 1")
    edit(plant, "DELETE FROM findings WHERE fid = 4")
    for _ in range(2):
        write_result(again(), plant)
        assert findings(plant).geometry[SPOT].equals(PATCH)


@pytest.mark.parametrize(
    "change",
    [
        lambda path: draw(path, "panels", PATCH, panel_id="mine"),
        lambda path: edit(path, "DELETE FROM panels WHERE fid = 2"),
        lambda path: edit(path, "UPDATE panels SET geom = (SELECT geom FROM tables WHERE fid = 1) WHERE fid = 2"),
        lambda path: edit(path, "UPDATE panels SET serial = 'on a module that is not found again' WHERE fid = 40"),
    ],
    ids=["drawn", "deleted", "reshaped", "orphaned"],
)
def test_a_layer_whose_edits_cannot_follow_is_kept(plant, change):
    add_serial(plant)
    change(plant)
    edited = stored(plant, "panels")
    _, notes = write_result(again(modules=39), plant)
    assert stored(plant, "panels_kept").equals(edited)
    assert "panels_kept" in notes[0]
    assert serials(plant) == {"T002-1-01": "SN1"}
    write_result(again(modules=39), plant)
    assert kept(plant) == {"panels_kept"}
    validate(plant)


def test_corrected_modules_given_back_lose_nothing(plant):
    add_serial(plant)
    judge(plant, SPOT, verdict="rejected")
    draw(plant, "panels", PATCH, panel_id="mine", serial="SN2")
    edit(plant, "DELETE FROM panels WHERE fid = 2")
    given = stored(plant, "panels")[["panel_id", "table_id", "serial", "geometry"]].assign(origin="given")
    result = replace(again(), panels=given.merge(again().panels[["panel_id", "finding_id"]], how="left"))
    for _ in range(2):
        write_result(result, plant)
        assert serials(plant) == {"T002-1-01": "SN1", "mine": "SN2"}
        assert findings(plant).verdict[SPOT] == "rejected"
    assert kept(plant) == {"panels_kept"}


def test_a_newer_drawing_replaces_given_values_but_not_typed_ones(plant):
    for serial in ("old", "new"):
        write_result(replace(again(), panels=again().panels.assign(Serial=serial)), plant)
        if serial == "old":
            edit(plant, "UPDATE panels SET Serial = 'typed' WHERE fid = 1")
    write_result(again(), plant)
    assert stored(plant, "panels").Serial.tolist() == ["typed"] + ["new"] * 39


def test_edits_follow_from_a_layer_that_a_script_wrote_anew(plant):
    for layer in ("panels", "findings"):
        frame = stored(plant, layer).iloc[::-1].reset_index(drop=True)
        frame.loc[0, "note"] = "by script"
        frame.to_file(plant, layer=layer)
    write_result(again(), plant)
    assert findings(plant).note.dropna().to_dict() == {STRING: "by script"}
    assert stored(plant, "panels", "panel_id").note.dropna().to_dict() == {"T002-2-10": "by script"}
    assert list(findings(plant).thermal_picture) == [PICTURE] * 3
    assert not kept(plant)
    validate(plant)


def test_verdicts_follow_in_a_file_that_was_copied_layer_by_layer(plant):
    judge(plant, SPOT, verdict="rejected")
    edit(plant, "DROP TABLE pv_gis_fingerprints")
    write_result(again(), plant)
    assert findings(plant).verdict.dropna().to_dict() == {SPOT: "rejected"}
    assert kept(plant) == {"panels_kept", "tables_kept", "findings_kept"}


def test_detect_leaves_an_inspection_as_it_was(plant):
    judge(plant, SPOT, verdict="rejected")
    before = findings(plant), stored(plant, "panels")
    write_result(again(faults=None), plant)
    assert findings(plant).equals(before[0])
    assert stored(plant, "panels").equals(before[1])
    assert read_run(plant)["job"] == "inspect"


def test_edits_do_not_follow_equal_ids_into_another_plant(plant):
    judge(plant, SPOT, verdict="rejected")
    add_serial(plant)
    write_result(survey(flight="elsewhere"), plant)
    assert findings(plant).verdict.isna().all()
    assert "serial" not in stored(plant, "panels")
    assert stored(plant, "findings_kept", "finding_id").verdict[SPOT] == "rejected"
    assert serials(plant, "panels_kept") == {"T002-1-01": "SN1"}
    assert set(stored(plant, "observations").survey_time) == {"elsewhere"}
    assert set(stored(plant, "observations_kept").survey_time) == {"june"}
    validate(plant)


@pytest.mark.parametrize("faults", [FAULTS, None], ids=["inspect", "detect"])
def test_an_unedited_result_of_another_plant_is_replaced_but_never_by_less(plant, faults):
    _, notes = write_result(survey(30, faults, flight="elsewhere"), plant)
    assert len(stored(plant, "panels")) == 30
    assert ("findings_kept" in kept(plant)) == (faults is None)
    assert notes
    validate(plant)


def test_edits_follow_by_place_when_the_same_flight_gets_other_ids(plant):
    judge(plant, SPOT, verdict="rejected")
    add_serial(plant)
    result = survey()
    mirrored = dict(zip(result.panels.panel_id, result.panels.panel_id[::-1], strict=True))
    renamed = {name: getattr(result, name).replace({"panel_id": mirrored}) for name in ("panels", "findings")}
    write_result(replace(result, **renamed), plant)
    assert serials(plant) == {mirrored["T002-1-01"]: "SN1"}
    assert findings(plant).verdict.dropna().to_dict() == {SPOT: "rejected"}


@pytest.mark.parametrize("faults", [FAULTS, None], ids=["inspect", "detect"])
def test_edits_follow_from_a_previous_file_that_stays_untouched(plant, faults):
    judge(plant, SPOT, verdict="rejected")
    add_serial(plant)
    draw(plant, "findings", PATCH, note="mine")
    before, path = plant.read_bytes(), plant.with_name("next.gpkg")
    write_result(next_year(faults=faults), path, plant)
    judge(path, STRING, status="closed")
    write_result(next_year(), path, plant)
    now = findings(path)
    assert (now.verdict[SPOT], now.status[STRING], list(now.note.dropna())) == ("rejected", "closed", ["mine"])
    assert len(now) == 4
    assert serials(path) == {"T002-1-01": "SN1"}
    assert stored(path, "observations").groupby("survey_time").size().to_dict() == {"june": 40, "next june": 40}
    assert not kept(path)
    assert plant.read_bytes() == before
    validate(path)


def test_each_flight_is_observed_once_and_annotations_stay(plant):
    edit(plant, "UPDATE observations SET thermal_cause = 'cable tie' WHERE fid = 4", "UPDATE runs SET site = 'Hill'")
    for result in (again(), next_year(faults={}), replace(next_year(faults={}), same_flight=True)):
        write_result(result, plant)
    seen = stored(plant, "observations")
    module = seen[(seen.panel_id == "T001-1-04") & ~seen.edited]
    assert module[["survey", "survey_time", "thermal_class"]].values.tolist() == [
        [1, "june", "hot_spot"],
        [2, "next june", "normal"],
    ]
    assert list(seen.thermal_cause.dropna()) == ["cable tie"]
    assert read_run(plant)["site"] == "Hill"
    assert list(read_layer(plant, "runs").run_id) == [1, 2, 3, 4]


def test_typed_conditions_survive_a_repeated_run_from_a_previous_file(plant):
    edit(plant, "UPDATE runs SET site = 'Hill'")
    path = plant.with_name("next.gpkg")
    for _ in range(2):
        write_result(next_year(), path, plant)
    assert not kept(path)
    edit(path, "UPDATE runs SET wind = 3 WHERE run_id = 2")
    write_result(next_year(), path, plant)
    assert list(stored(path, "runs_kept").wind.dropna()) == [3]
    assert read_run(path)["site"] == "Hill"


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    path = tmp_path_factory.mktemp("pristine") / "plant.gpkg"
    write_result(survey(), path)
    edit(path, *(f"ALTER TABLE {layer} ADD COLUMN remark TEXT" for layer in ("panels", "tables", "findings")))
    return path


PLACES = [
    ("panels", "remark"),
    ("panels", "thermal_class"),
    ("tables", "remark"),
    ("findings", "class"),
    ("findings", "note"),
]
RUNS = st.builds(
    survey,
    modules=st.sampled_from([30, 40, 60]),
    faults=st.sampled_from([FAULTS, {}, None, {"substring": [[3], [11]]}, {"warm_string": [range(20)]}]),
    flight=st.sampled_from(["june", "july"]),
    continues=st.booleans(),
)


@settings(max_examples=12)
@given(
    st.lists(
        st.tuples(st.lists(st.tuples(st.sampled_from(PLACES), st.integers(0, 39)), max_size=4), RUNS),
        min_size=2,
        max_size=3,
    )
)
def test_whatever_was_typed_is_still_in_the_file(pristine, steps):
    path = shutil.copy(pristine, pristine.with_name("copy.gpkg"))

    def typed():
        frames = (stored(path, name) for name in {*kept(path), "panels", "tables", "findings"} & layers(path))
        return {text for frame in frames for text in frame.to_numpy().ravel() if str(text).startswith("typed")}

    for step, (entries, result) in enumerate(steps):
        for number, ((layer, column), row) in enumerate(entries):
            if layer in layers(path) and column in (frame := stored(path, layer)) and len(frame):
                fid = frame.index[row % len(frame)]
                edit(path, f"UPDATE {layer} SET {column} = 'typed {step} {number}' WHERE fid = {fid}")
        before = typed()
        write_result(result, path)
        assert typed() == before


def test_shapes_moved_with_an_sql_function_are_read_as_gdal_reads_them(plant):
    edit(plant, *(f"UPDATE {layer} SET geom = ST_Translate(geom, 0.05, 0, 0)" for layer in ("panels", "findings")))
    for layer in ("panels", "findings"):
        assert shapely.equals(read_layer(plant, layer).geometry.values, stored(plant, layer).geometry.values).all()
    write_result(again(), plant)
    assert "panels_kept" in kept(plant)


def test_edits_follow_from_any_chunk_of_a_large_layer(plant, monkeypatch):
    monkeypatch.setattr("pv_gis.geopackage.container.CHUNK_ROWS", 7)
    add_serial(plant)
    edit(plant, "UPDATE panels SET t_max_c = 99.5 WHERE panel_id = 'T002-2-10'")
    assert write_result(again(), plant)[1] == []
    assert serials(plant) == {"T002-1-01": "SN1"}
    assert stored(plant, "panels", "panel_id").query("t_max_c == 99.5").index.tolist() == ["T002-2-10"]
