"""A register that the first release wrote is reported on as it is, and migrates with nothing lost."""

import shutil
import sqlite3
from contextlib import closing

import pandas as pd
import pyogrio
import pytest
import rasterio
from flights import (
    FIELD,
    SPOT,
    SUBSTRING,
    findings,
    fly,
    ids_of,
    inspect,
    opened,
    panels,
    reported,
    stored,
    validate,
)

GRADED = ["class", "coa", "loss_kw", "action", "history", "verdict", "status", "note", "panel_id", "modules"]


def test_it_is_reported_on_as_its_own_release_did_and_stays_unchanged(format_1):
    before = format_1.read_bytes()
    then = pd.read_csv(format_1.with_name("findings.csv"), index_col="finding_id")
    then["history"] = then["history"].fillna("new")  # A drawn finding had none.
    now = reported(format_1)[1]
    pd.testing.assert_frame_equal(now[GRADED], then[GRADED], check_like=True)
    assert list(now.loc[:, :"lon"]) == list(then.loc[:, :"lon"]), "its columns keep their order"
    assert format_1.read_bytes() == before and not list(format_1.parent.glob("*.bak"))


@pytest.mark.parametrize("flights", [["2.tif"], ["1.tif", "2.tif"]], ids=["latest", "first"])
def test_it_migrates_with_nothing_lost(format_1, flights):
    old_panels, old_findings = stored(format_1, "panels"), stored(format_1, "findings")
    for name in flights:
        inspect(format_1.with_name(name), format_1)
    runs = stored(format_1, "runs")
    assert runs["survey"].tolist() == [1, 2, *(int(name[0]) for name in flights)], "its flights are recognised"
    assert runs.iloc[-1][["site", "wind", "irradiance", "module_watts", "survey_time"]].tolist() == [
        "Hill",
        3,
        "[900.0]",
        400,
        "June 2025",
    ]

    listed = findings(format_1)
    assert stored(format_1, "findings")["finding_id"][old_findings.index[:-1]].equals(old_findings["finding_id"][:-1])
    assert listed["verdict"].dropna().to_dict() == {
        SPOT: "rejected",
        "F-T003-2-03": "rejected",
        "WO-17": "confirmed",
        "U-1": "confirmed",
    }
    assert listed.loc["F-T004-1-02", ["status", "history"]].tolist() == ["repaired", "resolved"]
    assert listed.loc[SUBSTRING, ["class", "coa"]].tolist() == ["glass_breakage", 3]
    homes = ["coa_override", "loss_kw_override", "action_override", "delta_t_k_typed"]
    assert listed[homes].dropna(how="all").T.to_dict("list") == {"F-T001-2-09": [3, 0.25, "Call the maker.", 9.5]}
    assert listed.loc["WO-17", ["needs_review_2", "string_id", "history"]].tolist() == [
        "by the owner",
        "A1",
        "persisting",
    ]
    assert listed.loc["U-1", ["note", "panel_id"]].tolist() == ["loose clamp", "T004-1-08"]
    assert listed.geometry["F-T003-1-10"].area < 0.6 and len(listed) == 9 and not listed["needs_review"].any()

    modules = panels(format_1)
    assert set(modules.index) == set(ids_of(FIELD)) - {"T004-2-12", "T001-1-01"} | {"Roof 1", "T002-2-13"}
    assert modules["serial"].dropna().to_dict() == {"T002-1-06": "SN1", "T002-2-13": "SN2"}
    assert modules.loc["T003-1-01", ["t_max_c_typed", "fault_class"]].tolist() == [99.5, "soiling"]
    assert modules.geometry["T003-1-03"].equals(old_panels.set_index("panel_id").geometry["T003-1-03"])
    assert stored(format_1, "tables", "table_id")["washed"].dropna().to_dict() == {"T002": "May"}
    seen = stored(format_1, "observations")
    assert "cable tie" in set(seen["thermal_cause"]) and seen.query("panel_id == 'Roof 1'")["survey"].tolist() == [1, 2]
    assert len(stored(format_1, "fence")) == 4 and len(pyogrio.read_dataframe(format_1, sql="SELECT * FROM warm")) == 1
    assert stored(format_1, "layer_styles").query("f_table_name == 'panels' and useAsDefault")[
        "styleName"
    ].tolist() == ["Mine"]
    assert (
        modules["substrings"].dtype == float
        and "OFTReal"
        in pyogrio.read_info(format_1, "panels")["ogr_types"][list(modules.reset_index()).index("substrings")]
    )
    validate(format_1)

    backup = format_1.with_name("plant.gpkg.format1.bak").rename(format_1.with_name("backup.gpkg"))
    assert stored(backup, "findings").equals(old_findings) and stored(backup, "panels").equals(old_panels)


def test_a_verdict_of_format_1_is_outgrown_by_the_flight_that_upgrades_the_file(format_1):
    fire = fly(format_1.with_name("3.tif"), {"T001-1-04": ("hot_spot", 90)}, seed=3)
    inspect(fire, format_1, irradiance=900)
    assert findings(format_1).loc[SPOT, ["verdict", "needs_review", "coa"]].tolist() == ["rejected", True, 3]


def test_the_new_release_alone_resolves_nothing_and_sees_a_repair(format_1):
    was_open = set(findings(format_1).query("history != 'resolved'").index)
    with rasterio.open(again := format_1.with_name("2.tif"), "r+") as raster:  # One pixel makes it another flight.
        raster.write(raster.read(window=((300, 301), (300, 301))) + 1, window=((300, 301), (300, 301)))
    inspect(again, format_1, irradiance=900)
    assert set(findings(format_1).query("history in ('resolved', 'worse')").index) & was_open == set()

    repaired = shutil.copy(format_1.with_name("plant.gpkg.format1.bak"), format_1.with_name("repaired.gpkg"))
    inspect(fly(format_1.with_name("3.tif"), seed=3), repaired, irradiance=900)
    assert set(findings(repaired)["history"][[SPOT, SUBSTRING, "WO-17"]]) == {"resolved"}


def test_it_migrates_while_another_program_has_it_open(format_1):
    with opened(format_1) as dataset:
        dataset.ReleaseResultSet(dataset.ExecuteSQL("PRAGMA journal_mode = WAL"))
        dataset.ExecuteSQL(f"UPDATE findings SET status = 'open' WHERE finding_id = '{SUBSTRING}'")
        inspect(format_1.with_name("2.tif"), format_1)
        dataset.ExecuteSQL(f"UPDATE findings SET note = 'after' WHERE finding_id = '{SUBSTRING}'")
    assert findings(format_1).loc[SUBSTRING, ["status", "note", "coa"]].tolist() == ["open", "after", 3]
    validate(format_1)


def test_a_copy_without_its_hashes_keeps_verdicts_and_columns(format_1):
    with closing(sqlite3.connect(format_1)) as db:
        db.execute("DROP TABLE pv_gis_fingerprints")
    inspect(format_1.with_name("2.tif"), format_1)
    assert findings(format_1).loc[SPOT, ["verdict", "note"]].tolist() == ["rejected", "bird"]
    assert panels(format_1)["serial"]["T002-1-06"] == "SN1"
