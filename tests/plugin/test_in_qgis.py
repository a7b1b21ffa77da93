from dataclasses import fields

import geopandas as gpd
import pandas as pd

from pv_gis.jobs import JOBS


def test_toolbox_has_every_job_and_option_with_help_and_icon(qgis):
    toolbox = qgis.scenario("toolbox")
    for name, job in JOBS.items():
        assert {item.name.upper() for item in fields(job.options)} <= set(toolbox[name.replace(" ", "_")]["parameters"])
    assert all(entry["help"] and entry["icon"] for entry in toolbox.values())
    assert sorted(toolbox["inspect"]["basic"]) == ["OUTPUT", "RGB", "THERMAL"]


def test_inputs_can_be_project_layers_memory_layers_or_a_selection(qgis, survey, plant):
    counts = qgis.scenario("detect_in_selection_and_memory", survey)
    assert counts == {"selection": 12, "memory": 7, "name": len(plant.corners)}


def test_rejected_finding_leaves_the_report_and_survives_the_next_inspection(qgis, survey, tmp_path):
    seen = qgis.scenario("review", survey)
    assert seen["first_tree"] == seen["second_tree"] == {"plant": ["findings", "tables", "panels"]}
    assert seen["renderer"] != "singleSymbol"
    assert "unsaved edits" in seen["unsaved"]
    reported = pd.read_csv(tmp_path / "findings.csv", dtype=str)
    assert len(reported) == seen["findings"] - 1
    assert seen["rejected"] not in reported.to_numpy()
    assert {name: verdict for name, verdict in seen["verdicts"].items() if verdict} == {seen["rejected"]: "rejected"}
    # Only the second run knew the modules' power, so the open layer shows its result.
    assert seen["losses"] > 0


def test_review_panel_stores_verdicts_and_goes_on_where_it_stopped(qgis, survey, tmp_path):
    seen = qgis.scenario("review_panel", survey)
    findings = gpd.read_file(tmp_path / "plant.gpkg", layer="findings")
    edits = findings[["verdict", "note"]].fillna("").to_numpy().tolist()
    assert edits == [["confirmed", ""], ["rejected", "a cloud"], *[["", ""]] * (len(findings) - 2)]
    assert seen == {"reopened": [f"3 of {len(findings)}"], "left": []}


def test_cancel_from_a_live_event_loop_ends_the_child_process(qgis):
    seen = qgis.scenario("interrupt", "cancel")
    assert (seen["running"], seen["left"], seen["succeeded"]) == (1, 0, False)
    assert "unexpectedly" not in seen["log"]


def test_crash_of_the_core_is_a_readable_error(qgis):
    seen = qgis.scenario("interrupt", "kill")
    assert not seen["succeeded"]
    assert "PV Inspection stopped unexpectedly. It crashed" in seen["log"]
    assert "Traceback" not in seen["log"]


def test_python_is_found_in_each_systems_layout(qgis, tmp_path):
    layouts = {
        "OSGeo4W/apps/Python312": "python.exe",
        "windows venv": "Scripts/python.exe",
        "QGIS-LTR.app/Contents/MacOS": "bin/python3",
        "QGIS.app/Contents/MacOS": "python",
        "conda": "bin/python",
    }
    for folder, name in layouts.items():
        (tmp_path / folder / name).parent.mkdir(parents=True)
        (tmp_path / folder / name).touch()
    expected = [f"{folder}/{name}" for folder, name in layouts.items()]
    assert qgis.scenario("find_python", *layouts, "empty") == [*expected, "None"]
