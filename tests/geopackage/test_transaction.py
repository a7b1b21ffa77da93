import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from flights import edit, inspect, opened, reported, stored, validate

from pv_gis.errors import OutputError
from pv_gis.files import check_output
from pv_gis.geopackage import transaction
from pv_gis.geopackage.access import check_geopackage

EXITS = {"killed": {-9}, "cancelled": {130}, "killed in a write": {-25}, "full": {0, 2}, "raced": {0, 3}}


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork and limits on file size")
@pytest.mark.parametrize("start", ["new", "existing", "format 1"])
def test_a_mishap_leaves_the_earlier_result_or_the_whole_new_one(plant, next_june, format_1, tmp_path, start):
    edit(plant, "UPDATE findings SET verdict = 'rejected' WHERE fid = 1")
    path = tmp_path / "out" / "plant.gpkg"
    path.parent.mkdir()
    files = {"new": [next_june], "existing": [next_june, plant], "format 1": [format_1.with_name("2.tif"), format_1]}
    script = Path(__file__).with_name("mishaps.py")
    done = subprocess.run([sys.executable, script, path, *files[start]], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    before, after, outcomes = json.loads(done.stdout)
    assert before != after
    for mishap, attempts in outcomes.items():
        for attempt in attempts:
            assert set(attempt["codes"]) <= EXITS[mishap], mishap
            assert attempt["left"] in {0: [after], 2: [before]}.get(attempt["codes"][0], [before, after]), mishap
            assert attempt["backups"] in ([], [before], [after] * (mishap == "raced")), mishap
            assert attempt["strays"] == [], mishap
    assert len(outcomes["killed"]) >= 15
    assert outcomes["full"][0]["codes"] == [2]


@pytest.mark.parametrize("hold", ["BEGIN IMMEDIATE", "BEGIN; SELECT * FROM panels"], ids=["writer", "reader"])
def test_a_locked_file_is_reported_and_left_alone(plant, june, monkeypatch, hold):
    monkeypatch.setattr(transaction, "LOCK_WAIT_S", 0.01)
    monkeypatch.setattr("pv_gis.geopackage.access.FIRST_WAIT_S", 0.01)
    before = plant.read_bytes()
    with closing(sqlite3.connect(plant)) as other:
        other.executescript(hold)
        for attempt in (lambda: check_geopackage(plant), lambda: inspect(june, plant)):
            with pytest.raises(OutputError, match=r"plant\.gpkg is locked .* QGIS"):
                attempt()
    assert plant.read_bytes() == before


def test_an_edit_that_is_still_in_another_programs_log_follows(plant, next_june):
    with opened(plant) as dataset:
        dataset.ReleaseResultSet(dataset.ExecuteSQL("PRAGMA journal_mode = WAL"))
        dataset.ExecuteSQL("UPDATE findings SET note = 'first' WHERE fid = 1")
        inspect(next_june, plant)
        dataset.ExecuteSQL("UPDATE findings SET note = 'second' WHERE fid = 2")
    assert list(stored(plant, "findings").note.dropna()) == ["first", "second"]
    assert len(stored(plant, "observations")) == 2 * 96
    validate(plant)


def test_the_log_of_a_deleted_file_does_not_corrupt_its_successor(plant, june):
    log = plant.with_name("plant.gpkg-wal")
    with closing(sqlite3.connect(plant)) as other:
        other.executescript("PRAGMA journal_mode = WAL; DELETE FROM observations; DROP TABLE runs")
        orphan = log.read_bytes()
    plant.unlink()
    log.write_bytes(orphan)
    inspect(june, plant)
    assert len(stored(plant, "observations")) == 96
    validate(plant)


def test_checking_changes_nothing(plant):
    before = plant.read_bytes()
    check_geopackage(plant)
    check_geopackage(plant.with_name("new.gpkg"))
    assert plant.read_bytes() == before
    assert list(plant.parent.iterdir()) == [plant]


def test_an_empty_file_becomes_a_geopackage(june, tmp_path):
    path = tmp_path / "reserved.gpkg"
    path.touch()
    check_geopackage(path)
    inspect(june, path)
    validate(path)


def test_an_unusable_output_is_reported_before_the_work(june, tmp_path):
    raster, database = tmp_path / "thermal.gpkg", tmp_path / "other.gpkg"
    raster.write_bytes(b"II*\0" * 100)
    with closing(sqlite3.connect(database)) as db:
        db.execute("CREATE TABLE mine (a)")
    (tmp_path / "folder.gpkg").mkdir()
    (tmp_path / "strings.csv").touch()
    causes = {
        "absent/plant.gpkg": "no folder",
        "folder.gpkg": "is a folder",
        "thermal.gpkg": "not a GeoPackage",
        "other.gpkg": "not a GeoPackage",
        "x" * 300 + ".gpkg": "can't be used",
    }
    for name, cause in causes.items():
        with pytest.raises(OutputError, match=cause):
            check_geopackage(tmp_path / name)
    with pytest.raises(OutputError, match="also an input"):
        check_output(tmp_path / "folder.gpkg/../strings.csv", [tmp_path / "strings.csv"])
    with pytest.raises(OutputError, match="not a GeoPackage"):
        inspect(june, raster)
    assert raster.read_bytes() == b"II*\0" * 100


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid() == 0, reason="permissions don't bind this user")
def test_a_read_only_file_or_folder_is_reported_before_the_work(plant):
    plant.chmod(0o444)
    with pytest.raises(OutputError, match="read-only"):
        check_geopackage(plant)
    plant.parent.chmod(0o555)
    with pytest.raises(OutputError, match="Permission denied"):
        check_geopackage(plant.with_name("new.gpkg"))
    plant.parent.chmod(0o755)


def test_each_run_leaves_the_state_before_it_as_a_backup(plant, june):
    for note in ("first", "second"):
        edit(plant, f"UPDATE findings SET note = '{note}'")
        inspect(june, plant)
    restored = plant.with_name("plant.gpkg.bak").rename(plant.with_name("restored.gpkg"))
    assert (len(stored(restored, "runs")), set(stored(restored, "findings")["note"])) == (2, {"second"})
    assert sorted(plant.parent.iterdir()) == [plant, restored]
    validate(restored)


def test_a_locked_file_still_gives_a_report_with_its_edits(plant, monkeypatch):
    monkeypatch.setattr("pv_gis.report.content.FIRST_WAIT_S", 0.01)
    edit(plant, "UPDATE findings SET class = 'glass_breakage'")
    with closing(sqlite3.connect(plant)) as other:
        other.executescript("BEGIN; SELECT * FROM panels")
        assert reported(plant)[0]["safety_findings"] == 3
